"""Seeded random openings, so that deterministic players do not repeat one game."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pgx
from jax import Array

from alphazero_jax.errors import UserError
from alphazero_jax.games.game import Game
from alphazero_jax.games.go.coordinates import line_numbers

_BATCH = 256
_OVERSAMPLING = 4


def random_openings(game: Game, key: Array, count: int, moves: int) -> np.ndarray:
    """Returns `[count, moves]` openings, all different as far as the board allows."""
    most = game.go.size**2 // 2
    if moves > most:
        raise UserError(f"opening_moves must be at most {most} in {game.name}, not {moves}")
    if moves == 0:
        return np.zeros((count, 0), np.int32)
    batches = range(-(-_OVERSAMPLING * count // _BATCH))
    drawn = np.concatenate([_draw(game, moves, key, batch) for batch in batches])
    _, firsts = np.unique(drawn, axis=0, return_index=True)
    return drawn[np.resize(np.sort(firsts), count)]


@functools.partial(jax.jit, static_argnums=(0, 1))
def _draw(game: Game, moves: int, key: Array, batch: int) -> Array:
    # Off the first two lines; boards under 7x7 have too few such points, and use the second too.
    size = game.go.size
    lines = np.minimum(line_numbers(size), 3 if size >= 7 else 2)
    preference = 100.0 * np.append(lines, 0)

    def play(states: pgx.State, key: Array) -> tuple[pgx.State, Array]:
        move = jax.random.categorical(
            key, jnp.where(states.legal_action_mask, preference, -jnp.inf)
        )
        return game.step(states, move), move

    keys = jax.random.split(jax.random.fold_in(key, batch), moves)
    return jax.lax.scan(play, game.start(key, _BATCH), keys)[1].T
