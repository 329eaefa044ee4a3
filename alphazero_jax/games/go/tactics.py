"""What a move on each point would do, and which moves came last. Unbatched, on the bitset board."""

import functools
import operator

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from alphazero_jax.games.go.bitset import Board, neighbour_sets, point_set, point_sets
from alphazero_jax.games.go.position import SIDES, Position, has_neighbour
from alphazero_jax.platforms import fusion_barrier


class Consequences(struct.PyTreeNode):
    """What a stone of the mover's would do on each of `[P]` points, if it is legal there.

    Attributes:
        captures: the stones that it takes.
        chain: the stones of its chain.
        liberties: that chain's, once the captured stones are gone.
    """

    captures: Array
    chain: Array
    liberties: Array


def consequences(board: Board) -> Consequences:
    position = board.position
    adjacent = board.adjacent
    stones = position.stones * position.sign
    in_atari = position.liberties == 1
    own = stones > 0
    opposing = stones < 0
    itself = point_sets(position.size)

    def from_neighbours(where: Array, sets: Array) -> Array:
        return _union_of_neighbours(jnp.where(where, sets, 0), position.size)

    # The stones next to a chain that have its colour are the chain itself.
    captured = from_neighbours(opposing & in_atari, adjacent & point_set(opposing) | itself)
    around = from_neighbours(own, adjacent) | neighbour_sets(position.size)
    liberties = _count(around & (point_set(stones == 0) | captured) & ~itself)
    chain = _count(around & point_set(own)) + 1
    return Consequences(captures=_count(captured), chain=chain, liberties=liberties)


def chain_labels(board: Board) -> Array:
    """Returns `[P]` int16: the last point of each stone's chain, and each empty point itself."""
    stones = board.position.stones
    friends = jnp.where(stones > 0, point_set(stones > 0), point_set(stones < 0))
    members = board.adjacent & friends | point_sets(board.position.size)
    last = np.arange(31, 32 * len(members), 32)[:, None] - jnp.int32(jax.lax.clz(members))
    return jnp.where(members != 0, last, 0).max(axis=0).astype(jnp.int16)


def occupied(position: Position, age: int) -> Array:
    """Returns `[P]`: the points that held a stone `age` moves ago."""
    return position.history >> 2 * age & 3 != 0


def recent_move(position: Position, age: int) -> Array:
    """Returns the last move, or with an `age` of 1 the one before. Without one, the pass."""
    placed = occupied(position, age) & ~occupied(position, age + 1)
    points = position.stones.size
    return points - jnp.where(placed, np.arange(points, 0, -1, dtype=np.int32), 0).max()


def _union_of_neighbours(sets: Array, size: int) -> Array:
    """Returns `[W, P]` the union of the sets on each point's neighbours.

    Slices of one stored array vectorise, which four fused pads do not.
    """
    padded = jax.lax.optimization_barrier(jnp.pad(fusion_barrier(sets), ((0, 0), (size, size))))

    def on(side: tuple[int, int]) -> Array:
        start = size + side[0] * size + side[1]
        shifted: Array = padded[:, start : start + size * size]
        return shifted & has_neighbour(size, side) * ~np.uint32(0)

    return functools.reduce(operator.or_, map(on, SIDES))


def _count(sets: Array) -> Array:
    return jax.lax.population_count(sets).astype(jnp.int32).sum(axis=0)
