"""Darkforest's input planes (Tian and Zhu, 2016), as its released code has them."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from alphazero_jax.games.go.bitset import Board
from alphazero_jax.games.go.coordinates import line_numbers

RANKS = 9
_FADING = 0.1


def darkforest_planes(board: Board, *, is_extended: bool) -> Array:
    """Returns float32 `[size, size, 21]` or `[size, size, 25]` from the mover's side.

    The opponent has the highest rank. The standard planes leave out 12 to 15.

    0 to 5: own stones with 1, 2, and 3 or more liberties; the opponent's
    6: the ko
    7 to 9: own stones, the opponent's, and empty points
    10, 11: exp(-0.1 age) on each side's stones
    12, 13: the first line; exp(-d^2 / 2) for the distance d to the centre
    14, 15: the nearest stone is the mover's; is the opponent's
    16 to 24: the opponent's rank, from 1 to 9 dan
    """
    assert board.ages is not None
    position = board.position
    size = board.position.size
    stones = position.stones * position.sign
    liberties = jnp.minimum(position.liberties, 3)
    sides = stones > 0, stones < 0
    planes = [
        *(side & (liberties == count) for side in sides for count in (1, 2, 3)),
        np.arange(size * size) == position.ko,
        *sides,
        stones == 0,
        *(side * jnp.exp(-_FADING * board.ages.astype(jnp.float32)) for side in sides),
    ]
    if is_extended:
        squares = np.square(np.arange(size) - (size - 1) / 2)
        own, opposing = (_distances(side.reshape(size, size)).ravel() for side in sides)
        centre = np.exp(-0.5 * np.add.outer(squares, squares)).ravel()
        # Far from the centre it would be a denormal number, which a CPU multiplies slowly.
        planes += [line_numbers(size) == 1, centre.round(12), own < opposing, opposing < own]
    stacked = jnp.stack([jnp.float32(plane) for plane in planes], axis=-1).reshape(size, size, -1)
    return with_rank(jnp.pad(stacked, ((0, 0), (0, 0), (0, RANKS))), jnp.int32(RANKS))


def with_rank(planes: Array, dan: Array) -> Array:
    """Returns one position's planes with an opponent of that dan, which is cut to 1 to 9."""
    return planes.at[..., -RANKS:].set(jax.nn.one_hot(jnp.clip(dan, 1, RANKS) - 1, RANKS))


def _distances(stones: Array) -> Array:
    """Returns `[size, size]` Manhattan distances to the nearest stone; without one, all equal."""
    size = len(stones)
    steps = np.abs(np.subtract.outer(np.arange(size), np.arange(size))).astype(np.int32)
    in_rows = jnp.where(stones[:, None], steps, 2 * size).min(axis=-1)
    return (steps[..., None] + in_rows).min(axis=1)
