"""A Go position as both boards describe it, and what follows from its stones alone.

Points are numbered row by row from the top left, as in pgx, and the move after the last point is
the pass. Shapes use `P` for the number of points. Everything is unbatched: callers `vmap`.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

BLACK = 0
WHITE = 1
NO_KO = -1
HISTORY_LENGTH = 8

SIDES = ((-1, 0), (1, 0), (0, -1), (0, 1))
DIAGONALS = ((-1, -1), (-1, 1), (1, -1), (1, 1))


class Position(struct.PyTreeNode):
    """What planes, move masks and scoring read.

    Attributes:
        stones: `[P]` int8; 1 for Black, -1 for White, 0 for empty.
        history: `[P]` uint16; bit `2t` is a black stone `t` moves ago, bit `2t + 1` a white one.
        liberties: `[P]` int16; the exact liberties of each stone's chain, 0 on empty points.
        color: `BLACK` or `WHITE`, to move.
        ko: the point where the mover may not retake at once, or `NO_KO`.
        passes: passes in a row.
        move_number: moves played so far, passes included.
        komi: points added to White's area.
    """

    stones: Array
    history: Array
    liberties: Array
    color: Array
    ko: Array
    passes: Array
    move_number: Array
    komi: Array

    @property
    def size(self) -> int:
        return math.isqrt(self.stones.shape[-1])

    @property
    def sign(self) -> Array:
        """The value in `stones` of the mover's stones."""
        return (1 - 2 * self.color).astype(jnp.int8)


def history_bits(stones: Array) -> Array:
    """Returns `stones` as the two newest bits of `Position.history`."""
    return (stones > 0).astype(jnp.uint16) | (stones < 0).astype(jnp.uint16) << 1


def has_neighbour(size: int, offset: tuple[int, int]) -> np.ndarray:
    """Returns `[P]`: whether the point at a (row, column) offset is on the board."""
    moved = np.stack(np.divmod(np.arange(size * size), size)) + np.array(offset)[:, None]
    return np.asarray(((moved >= 0) & (moved < size)).all(axis=0))


def neighbour(values: Array, offset: tuple[int, int]) -> Array:
    """Returns `values[..., P]` as found at a (row, column) offset; zero beyond the edge."""
    size = math.isqrt(values.shape[-1])
    shift = offset[0] * size + offset[1]
    zero = np.zeros((), values.dtype)
    shifted = jax.lax.pad(values, zero, [(0, 0, 0)] * (values.ndim - 1) + [(-shift, shift, 0)])
    return jnp.where(has_neighbour(size, offset), shifted, zero) if offset[1] else shifted


def beside(points: Array) -> Array:
    """Returns `[P]`: whether a point has one of `points` next to it."""
    up, down, left, right = (neighbour(points, side) for side in SIDES)
    return up | down | left | right


def pack_bits(points: Array, width: int) -> Array:
    """Packs `[..., P]` booleans into uint32 words of `width` bits each, at most 24.

    As a matrix product, which is far faster on a CPU than shifts and sums. Powers of two are exact
    in every float format, and so are their sums in float32.
    """
    words, bits = np.divmod(np.arange(points.shape[-1]), width)
    weights = (words[:, None] == np.arange(words[-1] + 1)) * 2.0 ** bits[:, None]
    return (points.astype(jnp.float32) @ weights.astype(np.float32)).astype(jnp.uint32)


def true_eyes(position: Position) -> Array:
    """Returns `[P]`: the empty points that the mover surrounds and the opponent cannot falsify."""
    stones = position.stones * position.sign
    surrounded = (stones == 0) & ~beside(stones <= 0)
    spoilers = sum(neighbour((stones < 0).astype(jnp.int8), corner) for corner in DIAGONALS)
    inner = np.all([has_neighbour(position.size, side) for side in SIDES], axis=0)
    return surrounded & (spoilers <= inner.astype(np.int8))


def ownership(stones: Array) -> Array:
    """Returns `[P]` int8: 1 on Black's area, -1 on White's, and 0 on points that reach both."""
    size = math.isqrt(stones.shape[-1])
    black, white = _reach(stones)[..., None] >> np.arange(size, dtype=np.uint32) & 1
    return (black.astype(jnp.int8) - white.astype(jnp.int8)).reshape(-1)


def area_score(stones: Array, komi: Array | float) -> Array:
    """Returns Black's lead by Tromp-Taylor counting: every stone is alive."""
    black, white = jax.lax.population_count(_reach(stones)).astype(jnp.int32).sum(axis=-1)
    return (black - white).astype(jnp.float32) - komi


def _reach(stones: Array) -> Array:
    """Returns `[2, size]`: per colour and row, a bit for each point that is or reaches it."""
    size = math.isqrt(stones.shape[-1])
    rows = pack_bits(stones == np.array([[1], [-1]], np.int8), width=size)
    empty = ~(rows[0] | rows[1]) & (1 << size) - 1

    def spread(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        reached, _ = carry
        padded = jnp.pad(reached, ((0, 0), (1, 1)))
        grown = reached | empty & (reached << 1 | reached >> 1 | padded[:, 2:] | padded[:, :-2])
        return grown, (grown != reached).any()

    return jax.lax.while_loop(lambda carry: carry[1], spread, (rows, rows.any()))[0]


def within_board(komi: float, points: int) -> np.float32:
    """Returns a komi that decides every game alike, and that cannot overflow a network."""
    return np.float32(np.clip(komi, -points - 1, points + 1))
