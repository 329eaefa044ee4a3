"""Any of our players as a `Thinker`."""

import functools

import jax
import pgx
from jax import Array

from alphazero_jax.arena.engines import Engine
from alphazero_jax.engine.growing_tree import GrowingTree
from alphazero_jax.engine.opinions import Candidate, Thinker
from alphazero_jax.engine.readings import Reading, of_decision
from alphazero_jax.recipes.players import split_player
from alphazero_jax.search.players import Player
from alphazero_jax.search.search import Search


def for_thinking(player: Player | Engine, text: str | None) -> tuple[Player | Engine, int | None]:
    """Returns the player, and the simulations that it was told to stop at, if any.

    A search that was made from a `text` keeps its tree, unless that says otherwise.
    """
    if not isinstance(player, Search):
        return player, None
    if text is None:
        return player, None if player.seconds else player.simulations
    _, keys = split_player(text)
    if player.loop == "linear" and player.plays_the_game and "reuse_tree" not in keys:
        player = player.replace(reuse_tree=True)
    return player, player.simulations if "simulations" in keys else None


def make_thinker(player: Player, simulations: int | None, seed: int) -> Thinker:
    if isinstance(player, Search) and player.loop == "linear":
        return GrowingTree(player, jax.random.key(seed), simulations)
    return _AtOnce(player, jax.random.key(seed))


class _AtOnce(Thinker):
    """A player that decides in one call."""

    def __init__(self, player: Player, key: Array) -> None:
        self._decide, self._calls = functools.partial(_decide, jax.device_put(player), key), 0

    def look_at(self, states: pgx.State, *_: object, **__: object) -> None:
        self._calls += 1
        self._reading: Reading = jax.device_get(self._decide(self._calls, states))

    def candidates(self, least: int = 1) -> tuple[Candidate, ...]:
        return self._reading.candidates(least)


@jax.jit
def _decide(player: Player, key: Array, call: Array, states: pgx.State) -> Reading:
    decision = player.decide(jax.random.fold_in(key, call), states)
    return of_decision(jax.tree.map(lambda field: field[0], decision))
