"""Snapshots of a run: its network, a few of its games, and a rating against earlier snapshots."""

import functools
import logging

import jax
import numpy as np

from alphazero_jax.config import MatchConfig, TrainConfig
from alphazero_jax.errors import UserError
from alphazero_jax.networks.files import load_network, save_network
from alphazero_jax.networks.network import Network
from alphazero_jax.play.match import play_match
from alphazero_jax.play.pairings import Entrant
from alphazero_jax.play.players import policy_player
from alphazero_jax.play.selfplay import PlayedGames
from alphazero_jax.records.sgf import GameRecord, result_text
from alphazero_jax.reports.progress import snapshot_ratings
from alphazero_jax.storage.files import write_atomically
from alphazero_jax.storage.metrics import Metrics
from alphazero_jax.storage.workdir import Workdir

_log = logging.getLogger(__name__)

_OPPONENT_AGES = (1, 3)  # An older opponent keeps errors from adding up along the chain.
_SAMPLE_GAMES = 2


def take_snapshot(
    run: Workdir, config: TrainConfig, network: Network, iteration: int, history: list[Metrics]
) -> Metrics:
    """Exports `network` and rates its raw policy. Returns what that adds to its line of metrics."""
    save_network(network, run.snapshot_file(iteration))
    if config.monitor.pairs == 0:
        return {}
    earlier = [0, *(line["iteration"] for line in history if "matches" in line)]
    opponents = [earlier[-age] for age in _OPPONENT_AGES if age <= len(earlier)]
    conditions = MatchConfig(
        game=config.game, komi=config.komi, ko="simple", pairs=config.monitor.pairs, seed=iteration
    )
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


def save_sample_games(run: Workdir, size: int, iteration: int, games: PlayedGames) -> None:
    games = jax.device_get(games)
    name = f"self-play, iteration {iteration}"
    for number, lane in enumerate(np.flatnonzero(games.length)[:_SAMPLE_GAMES], start=1):
        lead, outcome = float(games.score[lane]), games.outcome[lane]
        # On pgx's board a repeated position loses, and so does a tie for Black.
        result = (
            result_text(lead) if np.sign(lead) == outcome else f"{'B' if outcome > 0 else 'W'}+F"
        )
        moves = tuple(games.moves[lane, : games.length[lane]].tolist())
        record = GameRecord(size, float(games.komi[lane]), moves, result, name, name)
        write_atomically(run.games / f"{iteration:06d}-{number}.sgf", record.to_sgf())


def discard_after(run: Workdir, iteration: int) -> None:
    """Deletes the snapshots and games of iterations that are about to be played again."""
    for path in (*run.snapshots.glob("*.safetensors"), *run.games.glob("*.sgf")):
        number = path.stem.partition("-")[0]
        if number.isdecimal() and int(number) > iteration:
            path.unlink()


def _entrant(network: Network) -> Entrant:
    return Entrant(
        "snapshot", functools.partial(policy_player, network=network.config), network.params
    )
