"""The 3x3 surroundings of the empty points of a Go board, numbered up to symmetry."""

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from alphazero_jax.models.spreading import shifts
from alphazero_jax.platforms import fusion_barrier

SHAPES = 1107
"""How many there are. It is also the number that stones get."""
_RING = ((-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1))
_OFF_BOARD = 3


def shape_numbers(stones: Array) -> Array:
    """Returns each point's number. `stones` `[H, W, B]` is 0 on empty points, and else 1 or 2."""
    least, known = shape_codes()
    numbers = jnp.asarray(np.searchsorted(known, least).clip(max=SHAPES - 1), jnp.int16)
    code = sum(seen << 2 * place for place, seen in enumerate(_ring(stones)))
    found = jnp.int32(numbers.at[code].get(mode="promise_in_bounds"))
    return fusion_barrier(jnp.where(stones == 0, found, SHAPES))


def shape_flags(stones: Array) -> Array:
    """Returns those numbers one-hot, as `[H, W, B, SHAPES + 1]`, without a gather."""
    codes = jnp.where(stones == 0, _least_code(_ring(stones)), -1)
    return jnp.asarray(codes[..., None] == np.append(shape_codes()[1], -1))


@functools.cache
def shape_codes() -> tuple[np.ndarray, np.ndarray]:
    """Returns the least code of each of all `[4 ** 8]` surroundings, and those that can occur."""
    rings = np.arange(4**8)[:, None] >> 2 * np.arange(8) & 3
    edges = ([0] * 8, [1, 1, 0, 0, 0, 0, 0, 1], [1, 1, 1, 1, 0, 0, 0, 1])
    is_possible = np.any([((rings == _OFF_BOARD) == edge).all(axis=1) for edge in edges], axis=0)
    least = _least_code(list(rings.T))
    return least, np.unique(least[is_possible])


def _ring(stones: Array) -> list[Array]:
    return shifts(jnp.pad(stones, ((1, 1), (1, 1), (0, 0)), constant_values=_OFF_BOARD), _RING)


def _least_code(ring: list[Any]) -> Any:
    """Returns the least of the numbers, two bits a point, that symmetries make of eight points."""
    codes = [
        sum(points[(place + turn) % 8] << 2 * place for place in range(8))
        for points, odd in ((ring, 0), (ring[::-1], 1))
        for turn in range(odd, 8, 2)
    ]
    return functools.reduce(lambda a, b: a + (b - a) * (b < a), codes)
