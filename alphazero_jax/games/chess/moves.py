"""Chess's legal moves, on bitboards and without a loop, a scatter or a lookup by square.

The board is the mover's view: square `8 * file + rank`, with the mover's side at rank 0. A bitboard
is two 32-bit words. Most arrays are `[7, 2, 16]`: a distance, a word and a direction.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from alphazero_jax.platforms import fusion_barrier

PAWN, KNIGHT, BISHOP, ROOK, QUEEN, KING = range(1, 7)
UNDERPROMOTIONS = 9
JUMPS = ((-2, -1), (-2, 1), (-1, -2), (-1, 2), (2, -1), (2, 1), (1, -2), (1, 2))

_HALF = ((0, 1), (1, 0), (1, 1), (-1, 1), *JUMPS[:4])
_DIRECTIONS = [(sign * files, sign * ranks) for files, ranks in _HALF for sign in (1, -1)]
_UP = 0
_RIGHT = 2
_LEFT = 3
_OPPOSITE = np.arange(16) ^ 1
_ALL = np.uint32(2**32 - 1)
_FILE, _RANK = np.divmod(np.arange(64), 8)
_DISTANCE = np.arange(1, 8)[:, None, None]


@functools.cache
def steps(size: int) -> list[tuple[int, int]]:
    """Returns how far each kind of move goes, in files and ranks."""
    distances = [distance for distance in range(1 - size, size) if distance]
    lines = [(x * d, y * d) for x, y in ((0, 1), (1, 0), (1, 1), (1, -1)) for d in distances]
    return [(0, 1), (1, 1), (-1, 1)] * 3 + lines + list(JUMPS)


def _bits(squares: Any) -> Any:
    """Packs `[..., 64]` booleans into `[..., 2, 1]` words."""
    halves = squares.reshape(*squares.shape[:-1], 2, 32).astype(np.uint32)
    return (halves << np.arange(32, dtype=np.uint32)).sum(axis=-1, dtype=np.uint32)[..., None]


def _only(*directions: int) -> np.ndarray:
    return _ALL * np.isin(np.arange(16), directions)


_STEPS = _DISTANCE * np.array(_DIRECTIONS)
_TARGETS = np.stack([_FILE, _RANK], axis=-1) + _STEPS[:, :, None]
_NEXT = _ALL * (_DISTANCE == 1)
_SECOND = _ALL * (_DISTANCE == 2)
_STRAIGHT = _only(0, 1, 2, 3)
_DIAGONAL = _only(4, 5, 6, 7)
_TAKING = _only(4, 6)
_LINES = _STRAIGHT | _DIAGONAL
_STAYS_ON = _bits((_TARGETS // 8 == 0).all(axis=-1))[..., 0].swapaxes(1, 2) & (_LINES | _NEXT)
_WORDS, _SHIFT = np.divmod(np.uint32((_STEPS @ (8, 1))[:, None] % 64), np.uint32(32))
_PUSHES = _only(_UP) & (_NEXT | _SECOND & _bits(_RANK == 1))
_OF_KINDS = np.array([np.argwhere((step == _STEPS).all(axis=-1))[0] for step in steps(8)]).T
_IS_UNDERPROMOTION = np.arange(len(steps(8))) < UNDERPROMOTIONS
# Queen's side and king's: the squares that must be empty, and those that must be safe.
_CASTLINGS = ((_LEFT, (1, 2, 3), (2, 3, 4)), (_RIGHT, (5, 6), (4, 5, 6)))


def legal_moves(board: Array, castling: Array, en_passant: Array) -> tuple[Array, Array, Array]:
    """Returns `[2, 73]` where each kind of move can start, whether the mover is in check, and
    whether it can take in passing.

    Args:
        board: `[64]` pieces, the opponent's negative.
        castling: `[2]` the mover's rights, on the queen's side and the king's.
        en_passant: the square that a pawn has just passed over, or -1.
    """
    pieces = np.arange(1, 7, dtype=np.int8)[:, None]
    ours, theirs = fusion_barrier(_bits(board == np.stack([pieces, -pieces])))
    own, enemy = fusion_barrier(jnp.stack([_union(ours, 0), _union(theirs, 0)]))
    pawns = ours[PAWN - 1]
    king = ours[KING - 1]
    passed = _bits(np.arange(64) == en_passant)

    # What each square sees in each direction. The king hides nothing, since it may step back.
    past_king = _is_clear((own | enemy) & ~king)
    rays = fusion_barrier(_union(_ahead(_sliders(theirs)) & past_king, 0))
    to_king = fusion_barrier(_union(_ahead(king) & past_king, 0))
    steppers = theirs[PAWN - 1] & _TAKING | theirs[KNIGHT - 1] & ~_LINES | theirs[KING - 1] & _LINES
    threats = rays | _ahead(steppers)[0]
    checks = _any(threats & king)
    pins = to_king & rays[:, _OPPOSITE]
    no_answer = jnp.where(checks, ~to_king[:, _OPPOSITE], 0)
    attacked, no_answer, pinned = fusion_barrier(_union(jnp.stack([threats, no_answer, pins]), 2))[
        ..., None
    ]
    free = ~pinned | pins | pins[:, _OPPOSITE]
    answers = ~no_answer

    takers = pawns & free & _TAKING & _ahead(passed)[0]
    leaving = takers | passed >> 1  # Both pawns leave their rank, which may open it.
    opens = [_any(to_king[:, [d]] & leaving) & _any(rays[:, [d ^ 1]] & leaving) for d in (2, 3)]
    takers = jnp.where(_any(answers & (passed | passed >> 1)) & ~(opens[0] | opens[1]), takers, 0)

    starts = (_sliders(ours) | ours[KNIGHT - 1] & ~_LINES) & _ahead(answers & ~own)
    starts |= pawns & _PUSHES & _ahead(answers & ~(own | enemy))
    starts |= pawns & _TAKING & _NEXT & _ahead(answers & enemy)
    starts &= free & _is_clear(own | enemy)
    starts |= _NEXT & (takers | king & _LINES & _ahead(~(own | attacked)))
    for side, (direction, empty, safe) in enumerate(_CASTLINGS):
        in_the_way = (own | enemy) & _home(empty) | attacked & _home(safe)
        starts |= (
            jnp.where(castling[side] & ~_any(in_the_way), king, 0) & _SECOND & _only(direction)
        )

    by_kind = fusion_barrier(starts).swapaxes(0, 1)[:, _OF_KINDS[0], _OF_KINDS[1]]
    by_kind &= jnp.where(_IS_UNDERPROMOTION, pawns & _bits(_RANK == 6), _ALL)
    return fusion_barrier(by_kind), checks.any(), takers.any()


def attacks(board: Array) -> Array:
    """Returns `[20, 2]` bitboards, ten for the mover and then ten for the opponent.

    They are the squares that each of a side's six kinds attacks, those that it attacks twice, and
    those from which a knight, a bishop and a rook would check its king.
    """
    pieces = np.arange(1, 7, dtype=np.int8)[:, None]
    sides = fusion_barrier(_bits(board == np.stack([pieces, -pieces])))
    is_clear = fusion_barrier(_is_clear(fusion_barrier(_bits(board != 0))))
    pawns = np.stack([_TAKING[_OPPOSITE], _TAKING])
    far = np.arange(6)[:, None, None] != KING - 1
    others = np.broadcast_to([~_LINES, _DIAGONAL, _STRAIGHT, _LINES, _LINES], (2, 5, 16))
    ways = np.concatenate([pawns[:, None], others], axis=1)[:, :, None]

    ahead = jax.vmap(jax.vmap(_ahead))(sides)
    sight = fusion_barrier(_union(ahead & is_clear, 2))
    by_way = fusion_barrier(
        jnp.where(far & (pieces[..., None] != PAWN), sight, ahead[:, :, 0]) & ways
    )
    once = twice = jnp.zeros((2, 2), jnp.uint32)
    for way in jnp.unstack(fusion_barrier(_union(by_way, 1)), axis=-1):
        once, twice = once | way, twice | once & way
    checks = _union(sight[:, KING - 1, None] & ways[:, KNIGHT - 1 : ROOK], 3)
    return fusion_barrier(jnp.hstack([_union(by_way, 3), twice[:, None], checks]).reshape(-1, 2))


def as_mask(by_kind: Array) -> Array:
    """Returns `[4672]` booleans from the first result of `legal_moves`."""
    return fusion_barrier(
        by_kind[:, None] >> np.arange(32, dtype=np.uint32)[:, None] & 1 == 1
    ).ravel()


def _ahead(bits: Array) -> Array:
    """Returns `[7, 2, 16]` the squares from which each step lands on `[2, 1 or 16]` `bits`."""
    is_high = (_WORDS + np.arange(2)[:, None]) % 2 == 1
    near = jnp.where(is_high, bits[1], bits[0])
    far = jnp.where(is_high, bits[0], bits[1])
    return (near >> _SHIFT | far << 32 - _SHIFT) & _STAYS_ON


def _is_clear(occupied: Array) -> Array:
    """Returns `[7, 2, 16]` the squares from which each step passes over no piece."""
    blocked = fusion_barrier(_ahead(occupied))
    earlier = (blocked[n] & _ALL * (n + 1 < _DISTANCE) for n in range(6))
    return ~functools.reduce(jnp.bitwise_or, earlier)


def _sliders(pieces: Array) -> Array:
    """Returns `[2, 16]` those that slide in each direction."""
    return (
        pieces[ROOK - 1] & _STRAIGHT | pieces[BISHOP - 1] & _DIAGONAL | pieces[QUEEN - 1] & _LINES
    )


def _union(bits: Array, axis: int) -> Array:
    return jax.lax.reduce_or(bits, (axis,))


def _any(bits: Array) -> Array:
    return bits[0] | bits[1] != 0


def _home(files: tuple[int, ...]) -> Any:
    return _bits(np.isin(_FILE, files) & (_RANK == 0))
