"""Players from their text form, `KIND[:key=value,...]`, and matches between them."""

import dataclasses
import functools
import os
import shlex
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from alphazero_jax.config import DEFAULT_GAME, MatchConfig, SearchConfig
from alphazero_jax.errors import UserError, unknown
from alphazero_jax.networks.files import load_network
from alphazero_jax.networks.network import Network
from alphazero_jax.play.engines import Engine, gnugo
from alphazero_jax.play.match import play_match
from alphazero_jax.play.pairings import Entrant
from alphazero_jax.play.players import RandomPlayer, policy_player, search_player
from alphazero_jax.play.standings import MatchGame, MatchResult
from alphazero_jax.search.search import rule_settings
from alphazero_jax.settings import Setting
from alphazero_jax.storage.files import PathLike

_SEARCH_KEYS = ("net", "simulations", "loop", "temperature", "temperature_moves")
_KEYS = {
    "random": (),
    "policy": ("net", "temperature"),
    "puct": (*_SEARCH_KEYS, *rule_settings("puct")),
    "gumbel": (*_SEARCH_KEYS, *rule_settings("gumbel")),
    "gnugo": ("level",),
}
_LEVEL = Setting("GNU Go's strength.", low=0, high=10, kind=int)


@dataclasses.dataclass(frozen=True)
class _Parsed:
    player: Entrant | Engine
    network: Network | None = None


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
    config = MatchConfig().updated(settings or {})
    parsed = [_parse(spec) for spec in players]
    networks = {each.player.name: each.network for each in parsed if each.network}
    game = config.game or next((network.game for network in networks.values()), DEFAULT_GAME)
    for name, network in networks.items():
        network.require_game(game, name)
    return play_match(
        [each.player for each in parsed],
        config.updated({"game": game}),
        out=Path(out).expanduser() if out else None,
        on_game=on_game,
    )


def _parse(spec: str) -> _Parsed:
    kind, _, rest = spec.partition(":")
    if kind != "gtp" and kind not in _KEYS:
        raise unknown("player", kind, [*_KEYS, "gtp"])
    try:
        if kind == "gtp":
            return _Parsed(Engine(spec, _command(rest)))
        keys = _keys(rest, _KEYS[kind])
        if kind == "random":
            return _Parsed(Entrant(spec, lambda _: RandomPlayer()))
        if kind == "gnugo":
            return _Parsed(gnugo(spec, _LEVEL.checked("level", keys.get("level", 10))))
        return _with_network(spec, kind, keys)
    except UserError as error:
        raise UserError(f"player {spec}: {error}") from error


def _with_network(spec: str, kind: str, keys: dict[str, str]) -> _Parsed:
    source = keys.pop("net", "")
    search = SearchConfig().updated(keys)
    if not source:
        raise UserError(f"it needs a network, as in {kind}:net=go9")
    network = load_network(source)
    if kind == "policy":
        make = functools.partial(
            policy_player, network=network.config, temperature=search.temperature
        )
        return _Parsed(Entrant(spec, make, network.params), network)
    search = search.updated({"rule": kind})
    make_searcher = functools.partial(search_player, network=network.config, search=search)
    return _Parsed(Entrant(spec, make_searcher, network.params), network)


def _keys(text: str, known: Sequence[str]) -> dict[str, str]:
    keys: dict[str, str] = {}
    for item in filter(str.strip, text.split(",")):
        name, equals, value = (part.strip() for part in item.partition("="))
        if not equals:
            raise UserError(f"{item!r} has no value; write key=value")
        if name not in known:
            raise unknown("key", name, known)
        if name in keys:
            raise UserError(f"{name} is given twice; keep one")
        keys[name] = value
    return keys


def _command(text: str) -> tuple[str, ...]:
    try:
        words = shlex.split(text)
    except ValueError:
        raise UserError("its command has an unclosed quote; close it") from None
    if not words:
        raise UserError("it needs a command line, as in 'gtp:gnugo --mode gtp'")
    program = shutil.which(os.path.expanduser(words[0]))
    if program is None:
        raise UserError(f"there is no program {words[0]!r}; install it or give its full path")
    return (program, *words[1:])
