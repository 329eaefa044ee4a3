"""The features of AlphaGo's rollout and tree policies (Silver et al., 2016, Extended Data Table 4).

A pattern is a hash that is the same under all eight symmetries. Everything is unbatched.
"""

import functools
import hashlib

import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from alphazero_jax.games.go.bitset import Board, point_set
from alphazero_jax.games.go.position import DIAGONALS, SIDES, Position, beside, neighbour
from alphazero_jax.games.go.tactics import occupied, recent_move
from alphazero_jax.platforms import fusion_barrier

SQUARE = (*SIDES, *DIAGONALS)
DIAMOND = (*SQUARE, (-2, 0), (2, 0), (0, -2), (0, 2))
DISTANCES = 17
_OWN, _OPPOSING = 1, 4  # A cell is one of these plus its liberties, or 1 if empty.

_Offsets = tuple[tuple[int, int], ...]


class Features(struct.PyTreeNode):
    """What a linear policy knows of each point. Under `jit`, what it does not read costs nothing.

    Attributes:
        square: `[P]` uint32, the 3x3 pattern around it: colours, and liberties as 1, 2 or more.
        diamond: `[P]` uint32, the same of the 12 nearest points.
        near: `[12]` the points of the diamond around the last move; `P` for one off the board.
        responses: `[12]` uint32, that diamond's pattern with each of its points marked.
        nakade: `[12]` uint32, the shape of the stones just captured around each; 0 off that shape.
        saves: `[P]` whether it takes a chain out of atari.
        captures: `[P]` whether it captures.
        self_atari: `[P]` whether it leaves its own chain with one liberty.
        distances: `[2, P]` Manhattan, to the last two moves, up to 17; 0 if there was none.
    """

    square: Array
    diamond: Array
    near: Array
    responses: Array
    nakade: Array
    saves: Array
    captures: Array
    self_atari: Array
    distances: Array


def features(board: Board) -> Features:
    position = board.position
    distances, diamonds = map(jnp.asarray, _tables(position.size))
    last_two = jnp.stack([recent_move(position, age) for age in (0, 1)])
    cells = _cells(position)
    near = diamonds[last_two[0]]
    keys = _keys(DIAMOND)
    captured = jnp.append(occupied(position, 1) & ~occupied(position, 0), False)
    around_last = cells.at[near].get(mode="fill", fill_value=0)
    shapes = (keys[:, None] * captured[diamonds[near]]).sum(axis=-1).min(axis=0)
    own_atari = cells == _OWN + 1
    opposing_atari = cells == _OPPOSING + 1
    is_besieger = opposing_atari & ((board.adjacent & point_set(own_atari)).max(axis=0) > 0)
    # What each neighbour adds to a new stone's liberties. One that two share counts twice.
    gifts = jnp.where(cells <= _OWN + 3, jnp.where(cells == _OWN, 1, cells - 2), opposing_atari)
    fields = gifts + 16 * own_atari.astype(jnp.uint32) + 256 * is_besieger.astype(jnp.uint32)
    sums = jnp.asarray(sum(neighbour(fields, side) for side in SIDES))  # One shift for all three.
    liberties = sums % 16
    return Features(
        square=_pattern(cells, SQUARE),
        diamond=_pattern(cells, DIAMOND),
        responses=((keys * around_last).sum(axis=1, keepdims=True) + 8 * keys).min(axis=0),
        near=near,
        nakade=jnp.where(captured[near], shapes + 1, 0),
        saves=(sums >= 256) | (sums >= 16) & (liberties > 1),
        captures=beside(opposing_atari),
        self_atari=liberties == 1,
        distances=distances[last_two],
    )


def slot_of(pattern: Array, slots: int) -> Array:
    """Returns a pattern's row in a table. Rare patterns share theirs with others."""
    mixed = (pattern ^ pattern >> 15) * np.uint32(0x9E3779B1)
    return ((mixed >> 9).astype(jnp.int32) * np.float32(slots / 2**23)).astype(jnp.int32)


def _cells(position: Position) -> Array:
    """Returns `[P]`: 1 if empty, 2 to 4 for the mover's stones and 5 to 7 for the others."""
    is_opposing = position.stones == -position.sign
    return (jnp.where(is_opposing, _OPPOSING, _OWN) + jnp.minimum(position.liberties, 3)).astype(
        jnp.uint32
    )


def _pattern(cells: Array, offsets: _Offsets) -> Array:
    """Returns `[P]` the least of the hashes that the symmetries give each point's surroundings."""
    # Fused with the shifts or with the look-up, or as a reduction, XLA would not vectorise this.
    around = fusion_barrier([neighbour(cells, offset) for offset in offsets])
    hashes = (sum(map(jnp.multiply, keys, around)) for keys in _keys(offsets))
    return fusion_barrier(functools.reduce(jnp.minimum, map(jnp.asarray, hashes)))


@functools.cache
def _keys(offsets: _Offsets) -> np.ndarray:
    """Returns `[8, K]`: per symmetry, a multiplier for each offset. Stored weights rely on them."""
    keys = np.frombuffer(hashlib.shake_128(b"patterns").digest(4 * len(offsets)), "<u4") | 1
    flips = [(rows, columns) for rows in (1, -1) for columns in (1, -1)]
    turned = [[(a * y, b * x)[::order] for y, x in offsets] for a, b in flips for order in (1, -1)]
    return np.asarray(keys[np.array([list(map(offsets.index, each)) for each in turned])])


@functools.cache
def _tables(size: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns for each move `[P + 1, P]` its distances and `[P + 1, 12]` its diamond's points."""
    points = size * size
    at = np.stack(np.divmod(np.arange(points), size), axis=1)
    steps = at - at[:, None]
    is_there = np.pad((steps[:, :, None] == DIAMOND).all(axis=-1), ((0, 1), (0, 0), (0, 0)))
    distances = np.pad(np.minimum(np.abs(steps).sum(axis=-1), DISTANCES), ((0, 1), (0, 0)))
    diamonds = np.where(is_there.any(axis=1), is_there.argmax(axis=1), points)
    return distances.astype(np.int8), diamonds.astype(np.int32)
