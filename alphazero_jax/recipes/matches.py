"""What players in their text form can be asked to do: play a match, or search one position."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from alphazero_jax.config import DEFAULT_GAME, MatchConfig
from alphazero_jax.errors import UserError, about
from alphazero_jax.networks.files import load_network
from alphazero_jax.networks.network import Network
from alphazero_jax.play.engines import Engine
from alphazero_jax.play.inspection import SearchResult, search_once
from alphazero_jax.play.match import play_match
from alphazero_jax.play.pairings import Entrant
from alphazero_jax.play.standings import MatchGame, MatchResult
from alphazero_jax.recipes.players import parse_player
from alphazero_jax.storage.files import PathLike


def match(
    players: Sequence[str],
    settings: Mapping[str, object] | None = None,
    *,
    out: PathLike | None = None,
    on_game: Callable[[MatchGame], object] | None = None,
) -> MatchResult:
    """Plays a round robin.

    Args:
        players: two or more, each in its text form, such as `gumbel:net=go9,simulations=64`.
        settings: values by the names of the `match` command's flags, such as `{"pairs": 100}`.
        out: a directory for one SGF file per game.
        on_game: called with each game as it ends.

    Raises:
        UserError: before any game, if a player or a setting is wrong.
        MatchError: if an outside engine fails; it holds the finished games.
    """
    entered, config = _enter(players, settings)
    return play_match(entered, config, out=Path(out).expanduser() if out else None, on_game=on_game)


def search_position(
    player: str, moves: str = "", settings: Mapping[str, object] | None = None
) -> SearchResult:
    """Searches one position, and returns the whole tree.

    Args:
        player: a search in its text form, such as `rave:simulations=1000`.
        moves: the game so far, such as `"E5 C3 pass"`. Black starts.
        settings: `game`, `komi`, `ko` and `seed`, as for a match.
    """
    (entrant,), config = _enter([player], settings)
    if isinstance(entrant, Engine) or entrant.seconds:
        raise UserError(f"{player} is no search with a number of simulations; try uct")
    return search_once(entrant, moves.split(), config)


def with_game(config: MatchConfig, networks: Mapping[str, Network]) -> MatchConfig:
    """Sets the game, by default to the first network's, and checks that each can play it."""
    game = config.game or next((network.game for network in networks.values()), DEFAULT_GAME)
    for name, network in networks.items():
        network.require_game(game, name)
    return config.updated({"game": game})


def _enter(
    players: Sequence[str], settings: Mapping[str, object] | None
) -> tuple[list[Entrant | Engine], MatchConfig]:
    config = MatchConfig().updated(settings or {})
    specs, networks = {text: parse_player(text) for text in players}, {}
    for text, spec in specs.items():
        if spec.net:
            with about(f"player {text}"):
                networks[text] = load_network(spec.net)
    entered = [specs[text].enter(text, networks.get(text)) for text in players]
    return entered, with_game(config, networks)
