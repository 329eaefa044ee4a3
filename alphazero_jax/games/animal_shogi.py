"""Animal shogi on pgx's rules, whose own hash misses a repetition that takes captures and drops."""

import jax.numpy as jnp
import numpy as np
import pgx
from jax import Array
from pgx.animal_shogi import AnimalShogi

from alphazero_jax.games.traits import Traits
from alphazero_jax.games.usi import AnimalUsi


class _Env(AnimalShogi):
    """The third occurrence of a position draws."""

    def _init(self, key: Array) -> pgx.State:
        return _remembered(super()._init(key))

    def _step(self, state: pgx.State, action: Array, key: Array | None) -> pgx.State:
        return _remembered(super()._step(state, action, key))


def animal_shogi() -> tuple[pgx.Env, Traits]:
    return _Env(), Traits(256, AnimalUsi(), count_planes=(193,))


def _remembered(state: pgx.State) -> pgx.State:
    """Puts the position itself in the history, as two numbers, where pgx has put its hash."""
    halves = (state._board.reshape(2, 6) + 1) @ 11 ** np.arange(6)
    position = jnp.uint32((halves * 27 + state._hand @ 3 ** np.arange(3)) * 2 + state._turn + 1)
    history = state._hash_history.at[state._step_count].set(position)
    repeats = (history == position).all(axis=1).sum() - 1
    return state.replace(
        _hash_history=history,
        _rep_history=state._rep_history.at[0].set(repeats.astype(state._rep_history.dtype)),
        terminated=state.terminated | (repeats >= 2),
    )
