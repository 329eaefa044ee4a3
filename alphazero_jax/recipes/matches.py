"""What players in their text form can do: play a match or a person, or search."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from alphazero_jax.config.go import refuse_outside_go
from alphazero_jax.config.match import MatchConfig
from alphazero_jax.errors import UserError, about
from alphazero_jax.game_names import DEFAULT_GAME, is_go, is_own_game
from alphazero_jax.networks.files import DEFAULT_NETWORK, load_network
from alphazero_jax.networks.network import Network
from alphazero_jax.play.engines import Engine
from alphazero_jax.play.entrants import Entrant
from alphazero_jax.play.inspection import SearchResult, search_once
from alphazero_jax.play.match import play_match
from alphazero_jax.play.openings import opening_lines
from alphazero_jax.play.sitting import Sitting
from alphazero_jax.play.standings import MatchGame, MatchResult
from alphazero_jax.recipes.players import PlayerSpec, parse_player
from alphazero_jax.storage.files import PathLike


def match(
    players: Sequence[str],
    settings: Mapping[str, object] | None = None,
    *,
    out: PathLike | None = None,
    on_game: Callable[[MatchGame], object] | None = None,
    on_progress: Callable[[float], object] | None = None,
) -> MatchResult:
    """Plays a round robin.

    Args:
        players: two or more, each in its text form, such as `gumbel:net=go9,simulations=64`.
        settings: values by the names of the `match` command's flags, such as `{"pairs": 100}`.
        out: a directory for one file per game: SGF for Go, and PGN for the others.
        on_game: called with each game as it ends.
        on_progress: called now and then with a guess at the share of the match that is done.

    Raises:
        UserError: before any game, if a player or a setting is wrong.
        MatchError: at the end, if an outside engine failed; it holds the finished games.
    """
    entered, config = enter(players, settings)
    return play_match(
        entered,
        config,
        out=Path(out).expanduser() if out else None,
        on_game=on_game,
        on_progress=on_progress or (lambda _: None),
    )


def search_position(
    player: str, moves: str = "", settings: Mapping[str, object] | None = None
) -> SearchResult:
    """Searches one position, and returns the whole tree.

    Args:
        player: a search in its text form, such as `rave:simulations=1000`.
        moves: the game so far, such as `"E5 C3 pass"`. Black starts.
        settings: `game`, `komi`, `ko` and `seed`, as for a match.
    """
    (entrant,), config = enter([player], settings)
    if isinstance(entrant, Engine) or entrant.seconds:
        raise UserError(f"{player} is no search with a number of simulations; try uct")
    return search_once(entrant, moves.split(), config)


def sit_down(
    player: str | None = None, settings: Mapping[str, object] | None = None, *, color: str = "first"
) -> Sitting:
    """Starts a person's game against a player.

    Args:
        player: in its text form; by default `go9` in Go, and else UCT.
        settings: `game`, `komi`, `ko`, `handicap` and `seed`, as for a match.
        color: the person's: `first`, `second`, or the game's own name for a side.
    """
    if player is None:
        player = "uct:seconds=1,leaves=16"
        if is_go(match_config(settings).game or DEFAULT_GAME):
            player = f"gumbel:net={DEFAULT_NETWORK},simulations=256"
    (opponent,), config = enter([player], settings)
    return Sitting(opponent, config, color)


def with_game(config: MatchConfig, networks: Mapping[str, Network]) -> MatchConfig:
    """Sets the game, by default to the first network's, and checks that each can play it."""
    game = config.game or next((network.game for network in networks.values()), DEFAULT_GAME)
    if is_own_game(game) and not config.game:
        raise UserError(f"a network's file never runs a game's code; add --game={game}")
    for name, network in networks.items():
        network.require_game(game, name)
    return config.updated({"game": game})


def match_config(settings: Mapping[str, object] | None) -> MatchConfig:
    """Given openings are played once each, unless the settings say how many pairs."""
    config = MatchConfig.of(settings or {})
    if config.openings and "pairs" not in (settings or {}):
        return config.updated({"pairs": len(opening_lines(config.openings))})
    return config


def require_playable(name: str, spec: PlayerSpec, game: str | None) -> None:
    """Refuses a player that only knows Go in any other game."""
    if game and not is_go(game) and (spec.engine or spec.search.random_symmetry):
        what = "speaks GTP, which" if spec.engine else "has random_symmetry, which"
        raise UserError(f"{name} {what} is for Go, not {game}; choose another player")


def enter(
    players: Sequence[str], settings: Mapping[str, object] | None
) -> tuple[list[Entrant | Engine], MatchConfig]:
    """Returns players from their text form, and the conditions with the game filled in."""
    config = match_config(settings)
    specs, networks = {text: parse_player(text) for text in players}, {}
    for text, spec in specs.items():
        if spec.net:
            with about(f"player {text}"):
                networks[text] = load_network(spec.net)
                spec.take_from(networks[text])
    config = with_game(config, networks)
    refuse_outside_go(str(config.game), settings or {})
    for text, spec in specs.items():
        require_playable(text, spec, config.game)
    return [specs[text].enter(text, networks.get(text)) for text in players], config
