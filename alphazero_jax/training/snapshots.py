"""Snapshots of a run: its network, and a rating against earlier snapshots."""

import functools
import logging

from alphazero_jax.config.match import MatchConfig
from alphazero_jax.config.run import TrainConfig
from alphazero_jax.errors import UserError
from alphazero_jax.game_names import is_go
from alphazero_jax.networks.files import load_network, save_network
from alphazero_jax.networks.network import Network
from alphazero_jax.play.entrants import Entrant
from alphazero_jax.play.match import play_match
from alphazero_jax.play.players import policy_player
from alphazero_jax.reports.progress import snapshot_ratings
from alphazero_jax.storage.metrics import Metrics, read_lines, write_lines
from alphazero_jax.storage.workdir import Workdir

_log = logging.getLogger(__name__)

_OPPONENT_AGES = (1, 3)  # An older opponent keeps errors from adding up along the chain.


def take_snapshot(
    run: Workdir, config: TrainConfig, network: Network, iteration: int, history: list[Metrics]
) -> Metrics:
    """Exports `network` and rates its raw policy. Returns what that adds to its line of metrics."""
    save_network(network, run.snapshot_file(iteration))
    if config.monitor.pairs == 0:
        return {}
    earlier = [0, *(line["iteration"] for line in history if "matches" in line)]
    opponents = [earlier[-age] for age in _OPPONENT_AGES if age <= len(earlier)]
    conditions = own_match(config, config.monitor.pairs, seed=iteration)
    matches = []
    for opponent in opponents:
        try:
            rival = load_network(run.snapshot_file(opponent))
        except UserError:
            _log.warning("snapshot %d is missing or damaged, so it is not played", opponent)
            continue
        own = play_match([_entrant(network), _entrant(rival)], conditions).players[0]
        matches.append({"opponent": opponent, "points": own.points, "games": own.games})
    if not matches:
        return {"matches": []}
    ratings = snapshot_ratings([*history, {"iteration": iteration, "matches": matches}])
    return {"elo": ratings[iteration].elo, "matches": matches}


def own_match(config: TrainConfig, pairs: int, seed: int) -> MatchConfig:
    """Returns the conditions for two networks of a run."""
    rules = {"komi": config.komi, "ko": config.ko} if is_go(config.game) else {}
    return MatchConfig().updated({"game": config.game, "pairs": pairs, "seed": seed, **rules})


def discard_after(run: Workdir, iteration: int) -> None:
    """Deletes what is recorded of the iterations that are about to be played again."""
    games = (*run.games.glob("*.sgf"), *run.games.glob("*.pgn"))
    for path in (*run.snapshots.glob("*.safetensors"), *games):
        number = path.stem.partition("-")[0]
        if number.isdecimal() and int(number) > iteration:
            path.unlink()
    lines = read_lines(run.openings_file)
    write_lines(run.openings_file, [line for line in lines if line["iteration"] <= iteration])


def _entrant(network: Network) -> Entrant:
    return Entrant(
        "snapshot", functools.partial(policy_player, network=network.config), network.params
    )
