"""Opens a search session for any player."""

import functools
from typing import Any

import jax
import numpy as np
import pgx
from jax import Array

from alphazero_jax.arena.engines import Engine
from alphazero_jax.engine.analysis_info import AnalysisInfo, of_decision
from alphazero_jax.engine.session import SearchSession
from alphazero_jax.engine.tree_session import TreeSession
from alphazero_jax.models.model import Network
from alphazero_jax.recipes.players import as_player, make_player, split_player
from alphazero_jax.runtime import has_accelerator
from alphazero_jax.search.backups import RunningMean
from alphazero_jax.search.players import Player
from alphazero_jax.search.search import Search

_LEAVES_PER_CORE = 16
_LEAVES_PER_ACCELERATOR = 64
_MOST_DEVICES = 8


def engine_player(
    given: str | Player | Network, *, proves: bool = False
) -> tuple[Player | Engine, int | None]:
    """Returns the player, and the simulations that it was told to stop at, if any.

    A network gets the default search. A search from a text keeps its tree, and with `proves` has
    the solver, unless the text says otherwise.
    """
    if isinstance(given, Network) and "value" in given.config.parts(given.params):
        text = "auto"
        player = make_player("auto", given)
    elif isinstance(given, str):
        text = given
        player = make_player(given)
    else:
        player = as_player(given)
        is_counted = isinstance(player, Search) and not player.seconds
        return player, getattr(player, "simulations", None) if is_counted else None
    if not isinstance(player, Search):
        return player, None
    kind, keys = split_player(text)
    defaults = _engine_defaults(kind, player, proves).items()
    player = player.replace(**{name: value for name, value in defaults if name not in keys})
    return player, player.simulations if "simulations" in keys else None


def _engine_defaults(kind: str, search: Search, proves: bool) -> dict[str, Any]:
    defaults: dict[str, Any] = {}
    if kind == "auto":
        per_device = _LEAVES_PER_ACCELERATOR if has_accelerator() else _LEAVES_PER_CORE
        defaults["leaves"] = per_device * min(jax.local_device_count(), _MOST_DEVICES)
    if search.takes_a_budget and search.plays_the_game:
        defaults["reuse_tree"] = True
        if proves and search.rule.grows_tree and not isinstance(search.backup, RunningMean):
            defaults["solver"] = True
    return defaults


def open_session(
    player: Player, simulations: int | None, seed: int, positions: int = 1
) -> SearchSession:
    """Returns a session for batches of so many `positions`, which stops at any `simulations`."""
    if isinstance(player, Search) and player.takes_a_budget:
        return TreeSession(player, jax.random.key(seed), simulations, positions)
    return _OneCallSession(player, jax.random.key(seed))


class _OneCallSession(SearchSession):
    """The session of a player that decides in one call."""

    def __init__(self, player: Player, key: Array) -> None:
        self._decide = functools.partial(_decide, jax.device_put(player), key)
        self._calls = 0

    def set_position(self, states: pgx.State, *_: object, **__: object) -> None:
        self._calls += 1
        self._analysis, self._owners = jax.device_get(self._decide(self._calls, states))

    def analysis(self) -> AnalysisInfo:
        return self._analysis

    def owners(self) -> np.ndarray | None:
        return self._owners


@jax.jit
def _decide(player: Player, key: Array, call: Array, states: pgx.State) -> Any:
    decision = player.decide(jax.random.fold_in(key, call), states)
    read = jax.vmap(functools.partial(of_decision, player))
    return read(decision, states.legal_action_mask), decision.outputs.get("ownership")
