"""Sets of points for a batch of boards, as `[..., W, B]` uint32.

A word holds as many rows as fit, each followed by a spare bit. The batch is the last axis, so one
vector instruction covers many boards.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from alphazero_jax.platforms import as_one_kernel, by_platform

_SPREADS_PER_CHECK = 4


@dataclasses.dataclass(frozen=True)
class Bitboards:
    """The layout for one board size. Shifts leave stray bits off the board, for callers to mask."""

    size: int

    @property
    def board(self) -> np.ndarray:
        """`[W, 1]` every point."""
        return self._bits.sum(axis=1, keepdims=True, dtype=np.uint32)

    @property
    def edge(self) -> np.ndarray:
        """`[W, 1]` the first line."""
        inner = np.pad(np.ones((self.size - 2, self.size - 2), bool), 1).reshape(-1)
        return self._bits[:, ~inner].sum(axis=1, keepdims=True, dtype=np.uint32)

    def pack(self, points: Array) -> Array:
        """Packs `[..., B, P]` booleans into `[..., W, B]` words."""
        return jnp.where(points[..., None, :, :], self._bits[:, None], 0).sum(axis=-1)

    def unpack(self, words: Array) -> Array:
        """Unpacks `[..., W, B]` words into `[..., B, P]` booleans."""
        return (words[..., None] & self._bits[:, None]).max(axis=-3) != 0

    def beside(self, words: Array) -> Array:
        above, below = self.above_and_below(words)
        return words << 1 | words >> 1 | above | below

    def above_and_below(self, words: Array) -> tuple[Array, Array]:
        """Returns the points moved down one row, and up one."""
        stride = self.size + 1
        across = stride * (32 // stride - 1)
        padded = jnp.pad(words, [(0, 0)] * (words.ndim - 2) + [(1, 1), (0, 0)])
        return (
            words << stride | padded[..., :-2, :] >> across,
            words >> stride | padded[..., 2:, :] << across,
        )

    def flood(self, seeds: Array, within: Array) -> Array:
        """Returns the points of `within` that are connected to `seeds`, which lie in it."""

        def spread(_: object, reached: Array) -> Array:
            # A carry runs along a whole row at once, though only in one direction.
            return reached | within & (self.beside(reached) | (within + reached) ^ within)

        def spread_some(carry: tuple[Array, Array]) -> tuple[Array, Array]:
            reached = jax.lax.fori_loop(0, _SPREADS_PER_CHECK, spread, carry[0])
            return reached, (within & ~reached & self.beside(reached)).max() > 0

        return jax.lax.while_loop(lambda carry: carry[1], spread_some, (seeds, jnp.bool_(True)))[0]

    def board_by_board(self, read: Callable[[Array], Array], points: Array) -> Array:
        """Maps `[I, B, P]` booleans to `[O, B, P]`, by a function of `[I, W, 1]` sets."""
        sets = jnp.moveaxis(self.pack(points), -1, 0)[..., None]
        in_turn = as_one_kernel(functools.partial(jax.lax.map, read))  # None waits for a slow one.
        found = by_platform(sets, cpu=in_turn, accelerator=jax.vmap(read))
        return self.unpack(jnp.moveaxis(found[..., 0], 0, -1))

    @property
    def _bits(self) -> np.ndarray:
        """`[W, P]` each point's bit, in its word."""
        stride = self.size + 1
        rows, columns = np.divmod(np.arange(self.size**2), self.size)
        words, rows = np.divmod(rows, 32 // stride)
        bits = (words == np.arange(words[-1] + 1)[:, None]) << (rows * stride + columns)
        return bits.astype(np.uint32)


def count(words: Array) -> Array:
    """Returns `[..., B]` the size of each set."""
    return _ones(words).sum(axis=-2)


def pick(words: Array, draw: Array) -> Array:
    """Returns one point of each `[W, B]` set, by a uniform `[B]` draw; none if it is empty."""
    earlier = np.tri(len(words), k=-1, dtype=bool)[..., None]
    rank = (draw * count(words)).astype(jnp.int32) - count(jnp.where(earlier, words, 0))
    shift = jnp.zeros_like(words)
    for half in (16, 8, 4, 2, 1):  # The most low bits that hold no more than `rank` points.
        shift += jnp.where(_ones(words & (1 << shift + half) - 1) <= rank, np.uint32(half), 0)
    return jnp.where(rank >= 0, words & 1 << shift, 0) * (rank < _ones(words))


# The rest is for one board, as `[W, 1]`, inside loops that differ from board to board.


def first(points: Array) -> Array:
    words = np.arange(len(points), dtype=np.int32)[:, None]
    return (points & -points) * (words == jnp.where(points != 0, words, len(points)).min())


def has_any(points: Array) -> Array:
    return points.max() > 0


def size_of(points: Array) -> Array:
    return jax.lax.population_count(points).sum()


def until_empty(step: Callable[[Array, Any], tuple[Array, Any]], points: Array, start: Any) -> Any:
    """Repeats `step`, which takes and returns the points that are left and what it has found."""
    return jax.lax.while_loop(lambda c: has_any(c[0]), lambda c: step(*c), (points, start))[1]


def _ones(words: Array) -> Array:
    return jax.lax.population_count(words).astype(jnp.int32)
