"""What a network sees of a Go position, and the moves that self-play leaves out."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from alphazero_jax.games.go.bitset import Board
from alphazero_jax.games.go.coordinates import line_numbers
from alphazero_jax.games.go.position import HISTORY_LENGTH, WHITE, Position, true_eyes
from alphazero_jax.games.go.tactics import consequences, occupied
from alphazero_jax.platforms import fusion_barrier


def history_planes(position: Position, color: Array) -> Array:
    """Returns pgx's `[size, size, 17]` planes as `color` sees them.

    They are own and opposing stones over eight positions, newest first, and then "I am White".
    """
    history = position.history.astype(jnp.uint32)
    swapped = (history & 0x5555) << 1 | (history & 0xAAAA) >> 1 | 1 << 2 * HISTORY_LENGTH
    return _unpack(jnp.where(color == WHITE, swapped, history), 2 * HISTORY_LENGTH + 1, position)


def tactical_planes(position: Position) -> Array:
    """Returns `[size, size, 16]` planes from the mover's side.

    They are own and opposing stones, ones, 1, 2 and 3 liberties for each side, the ko, the last
    three moves, White to play, the opponent's pass, and own eyes.
    """
    return stacked(_tactics(position), position)


def chain_planes(board: Board) -> Array:
    """Returns `[size, size, 32]`: the tactical planes, and what either side's move would do."""
    position = board.position
    passed = board.replace(position=position.replace(color=1 - position.color))
    stones = position.stones * position.sign
    lines = line_numbers(position.size)
    planes = [*_tactics(position), true_eyes(passed.position)]
    for after in (consequences(board), consequences(passed)):
        planes += [(stones == 0) & (after.liberties == count) for count in range(4)]
        planes.append((stones == 0) & (after.captures > 0))
    planes += [side & (position.liberties == 4) for side in (stones > 0, stones < 0)]
    return stacked([*planes, *(jnp.asarray(lines == line) for line in (1, 2, 3))], position)


def _tactics(position: Position) -> list[Array]:
    stones = position.stones * position.sign
    own = stones > 0
    opposing = stones < 0
    return [
        own,
        opposing,
        jnp.ones_like(own),
        *(side & (position.liberties == count) for side in (own, opposing) for count in (1, 2, 3)),
        np.arange(stones.size) == position.ko,
        *(occupied(position, age) & ~occupied(position, age + 1) for age in range(3)),
        position.color == WHITE,
        position.passes > 0,
        true_eyes(position),
    ]


def stacked(planes: list[Array], position: Position) -> Array:
    """Returns boolean planes stacked on the last axis.

    Packing and unpacking vectorises over points; stacking on the last axis does not.
    """
    packed = sum(plane.astype(jnp.uint32) << bit for bit, plane in enumerate(planes))
    return _unpack(fusion_barrier(jnp.asarray(packed)), len(planes), position)


def sensible_moves(
    position: Position, legal: Array, *, mask_eyes: bool, pass_after: float
) -> Array:
    """Returns `[P + 1]`: the `legal` moves that are worth a search. There is always one.

    Args:
        position: the position.
        legal: `[P + 1]` the legal moves.
        mask_eyes: leave out the mover's own true eyes.
        pass_after: leave out the pass for this many moves per point, unless it answers a pass.
    """
    points = legal[:-1] & ~true_eyes(position) if mask_eyes else legal[:-1]
    is_late = position.move_number >= round(pass_after * points.size)
    return jnp.append(points, is_late | (position.passes > 0) | ~points.any())


def _unpack(packed: Array, count: int, position: Position) -> Array:
    bits = np.uint32(1) << np.arange(count, dtype=np.uint32)
    return (packed[:, None] & bits != 0).reshape(position.size, position.size, count)
