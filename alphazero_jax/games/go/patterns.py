"""The features of AlphaGo's rollout and tree policies (Silver et al., 2016, Extended Data Table 4).

A pattern is a hash that is the same under all eight symmetries. Everything is unbatched.
"""

import functools
import hashlib

import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from alphazero_jax.games.go.bitset import Board
from alphazero_jax.games.go.position import DIAGONALS, SIDES, Position, neighbour
from alphazero_jax.games.go.tactics import consequences, occupied, recent_move

SQUARE = (*SIDES, *DIAGONALS)
DIAMOND = (*SQUARE, (-2, 0), (2, 0), (0, -2), (0, 2))
DISTANCES = 17

_Offsets = tuple[tuple[int, int], ...]


class Features(struct.PyTreeNode):
    """What a linear policy knows of each point. Under `jit`, what it does not read costs nothing.

    Attributes:
        square: `[P]` uint32, the 3x3 pattern around it: colours, and liberties as 1, 2 or more.
        diamond: `[P]` uint32, the same of the 12 nearest points.
        responses: `[12]` uint32, the diamond around the last move, with each point of it marked.
        place: `[P]` which point of that diamond it is, in the order of `DIAMOND`; or else 12.
        nakade: `[P]` uint32, the shape of the stones just captured around it; 0 off that shape.
        saves: `[P]` whether it takes a chain out of atari.
        self_atari: `[P]` whether it leaves its own chain with one liberty.
        distances: `[2, P]` Manhattan, to the last two moves, up to 17; 0 if there was none.
    """

    square: Array
    diamond: Array
    responses: Array
    place: Array
    nakade: Array
    saves: Array
    self_atari: Array
    distances: Array


def features(board: Board) -> Features:
    position, after = board.position, consequences(board)
    places, distances, diamonds = map(jnp.asarray, _tables(position.size))
    last_two, cells = jnp.stack([recent_move(position, age) for age in (0, 1)]), _cells(position)
    around_last = jnp.append(cells, jnp.zeros(1, cells.dtype))[diamonds[last_two[0]]]
    keys = _keys(DIAMOND)
    captured = occupied(position, 1) & ~occupied(position, 0)
    return Features(
        square=_pattern(cells, SQUARE),
        diamond=_pattern(cells, DIAMOND),
        responses=((keys * around_last).sum(axis=1, keepdims=True) + 8 * keys).min(axis=0),
        place=places[last_two[0]],
        nakade=jnp.where(captured, _pattern(captured.astype(jnp.uint32), DIAMOND) + 1, 0),
        saves=after.saves,
        self_atari=after.liberties == 1,
        distances=distances[last_two],
    )


def slot_of(pattern: Array, slots: int) -> Array:
    """Returns a pattern's row in a table. Rare patterns share theirs with others."""
    mixed = (pattern ^ pattern >> 15) * np.uint32(0x9E3779B1)
    return ((mixed >> 4) % np.uint32(slots)).astype(jnp.int32)


def _cells(position: Position) -> Array:
    """Returns `[P]`: 1 if empty, 2 to 4 for the mover's stones and 5 to 7 for the others."""
    is_opposing = position.stones == -position.sign
    return (1 + jnp.minimum(position.liberties, 3) + 3 * is_opposing).astype(jnp.uint32)


def _pattern(cells: Array, offsets: _Offsets) -> Array:
    around = [neighbour(cells, offset) for offset in offsets]
    hashes = (sum(k * cell for k, cell in zip(row, around, strict=True)) for row in _keys(offsets))
    return functools.reduce(jnp.minimum, map(jnp.asarray, hashes))


@functools.cache
def _keys(offsets: _Offsets) -> np.ndarray:
    """Returns `[8, K]`: per symmetry, a multiplier for each offset. Stored weights rely on them."""
    keys = np.frombuffer(hashlib.shake_128(b"patterns").digest(4 * len(offsets)), "<u4") | 1
    flips = [(rows, columns) for rows in (1, -1) for columns in (1, -1)]
    turned = [[(a * y, b * x)[::order] for y, x in offsets] for a, b in flips for order in (1, -1)]
    return np.asarray(keys[np.array([list(map(offsets.index, each)) for each in turned])])


@functools.cache
def _tables(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """By the last move: `[P + 1, P]` places and distances, and `[P + 1, 12]` its diamond."""
    points = size * size
    at = np.stack(np.divmod(np.arange(points), size), axis=1)
    steps = at - at[:, None]
    is_there = np.pad((steps[:, :, None] == DIAMOND).all(axis=-1), ((0, 1), (0, 0), (0, 0)))
    places = np.where(is_there.any(axis=2), is_there.argmax(axis=2), len(DIAMOND))
    distances = np.pad(np.minimum(np.abs(steps).sum(axis=-1), DISTANCES), ((0, 1), (0, 0)))
    diamonds = np.where(is_there.any(axis=1), is_there.argmax(axis=1), points)
    return places.astype(np.int8), distances.astype(np.int8), diamonds.astype(np.int32)
