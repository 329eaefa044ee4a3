"""The legal moves of shogi, on bitboards with a word for each row.

Everything is as the mover sees it. A board counts its squares file by file from the top right, as
pgx does, and a bitboard has its rows from the top and its bits from the left.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from alphazero_jax.platforms import fusion_barrier

EMPTY, PAWN, LANCE, KNIGHT, SILVER, BISHOP, ROOK, GOLD, KING = range(-1, 8)
PROMOTED = 8
OPPOSING = 14
"""What is added to a piece that is promoted, and to one of the opponent's."""
DROPS = 7
CAMP = 3
# In rows down and columns to the right: the lines, the knight's jumps, and those backwards.
DIRECTIONS = (
    *((-1, 0), (-1, -1), (-1, 1), (0, -1), (0, 1), (1, 0), (1, -1), (1, 1)),
    *((-2, -1), (-2, 1), (2, 1), (2, -1)),
)
STEPS = [(way, far) for way in range(8) for far in range(1, 9)] + [(8, 1), (9, 1)]
"""The direction and the distance of each kind of move. They come again with promotion."""

_ROW = np.uint32(2**9 - 1)
_ROWS = np.arange(9)[:, None, None]
_DOWN, _RIGHT = np.array(DIRECTIONS).T[:, None] * np.arange(1, 9)[:, None]
_END_ROWS = _ROWS + _DOWN
_WAYS = np.arange(len(DIRECTIONS))
_NEXT = _ROW * (np.arange(8)[:, None] == 0)
_IS_STEP = (_END_ROWS >= 0) & (_END_ROWS < 9) & (np.abs(_RIGHT) < 9) & ((_WAYS < 8) | (_NEXT > 0))
_OPPOSITE = np.array([DIRECTIONS.index((-down, -right)) for down, right in DIRECTIONS])
_FIRST_ROW = np.array([1, 1, 2, 0, 0, 0, 0])  # Of each piece, the first from which it can move on.


def _table(ways: dict[tuple[int, ...], tuple[int, ...]]) -> np.ndarray:
    table = np.zeros((OPPOSING, 1, len(DIRECTIONS)), np.uint32)
    for pieces, own in ways.items():
        table[np.ix_(pieces, [0], own)] = _ROW
    return table


_HORSE = PROMOTED + BISHOP
_DRAGON = PROMOTED + ROOK
_SLIDES = _table({(LANCE,): (0,), (BISHOP, _HORSE): (1, 2, 6, 7), (ROOK, _DRAGON): (0, 3, 4, 5)})
_WALKS = _table(
    {
        (PAWN,): (0,),
        (KNIGHT,): (8, 9),
        (SILVER,): (0, 1, 2, 6, 7),
        (GOLD, *range(PROMOTED, _HORSE)): tuple(range(6)),
        (KING, _HORSE, _DRAGON): tuple(range(8)),
    }
)


def legal_moves(board: Array, hand: Array) -> tuple[Array, Array]:
    """Returns `[11259]` the legal moves of a `[81]` board and a `[7]` hand, and if it is check."""
    in_front = jnp.roll(board == OPPOSING + KING, 1)
    both = jnp.stack([board, from_the_other_side(jnp.where(in_front, PAWN, board))])
    (pieces, _), (starts, replies), (answers, _), (is_check, _) = jax.vmap(_on_the_board)(both)

    def of(*kinds: int) -> Array:
        return _union(pieces[np.array(kinds)], 0)[:, None, None]

    stuck = of(PAWN, LANCE) & _ROW * (_END_ROWS < 1) | of(KNIGHT) & _ROW * (_END_ROWS < 2)
    may_promote = of(*range(GOLD)) & _ROW * (np.minimum(_ROWS, _END_ROWS) < CAMP)
    ways, distances = np.array(STEPS).T
    plain, promoting = ((starts & each)[:, distances - 1, ways] for each in (~stuck, may_promote))

    # No pawn may be dropped on a file that has one, or so that it mates.
    no_pawn = _union(pieces[PAWN], 0) | _bits(in_front) * ~replies.any()
    drops = (_bits(board == EMPTY) & answers)[:, None] * ((hand > 0) & (_ROWS[:, 0] >= _FIRST_ROW))
    drops &= ~(no_pawn[:, None] * (np.arange(DROPS) == PAWN))
    by_kind = fusion_barrier(jnp.hstack([plain, promoting, drops]))
    columns = np.arange(9, dtype=np.uint32)[:, None]
    return fusion_barrier(by_kind[:, None] >> columns & 1 == 1).ravel(), is_check


def attacks(board: Array) -> Array:
    """Returns `[14, 9]` bitboards, seven for the mover and then seven for the opponent.

    They are the squares that a side attacks once, twice and three times, those that it attacks
    with its king and from afar, and those from which a rook and a bishop would check its king.
    """
    sides = fusion_barrier(_bits(board == np.arange(2 * OPPOSING).reshape(2, -1, 1)))
    is_clear = _is_clear(fusion_barrier(_bits(board != EMPTY))[:, None])
    found = []
    for pieces, ways in zip(sides, (_OPPOSITE, _WAYS), strict=True):
        rays = fusion_barrier(_union(_ahead(_going(pieces, _SLIDES[..., ways])) & is_clear, 1))
        to_king = fusion_barrier(_union(_ahead(pieces[KING][:, None]) & is_clear, 1))
        once = twice = thrice = jnp.zeros(9, jnp.uint32)
        for way in fusion_barrier(rays | _ahead(_going(pieces, _WALKS[..., ways]))[:, 0]).T:
            once, twice, thrice = once | way, twice | once & way, thrice | twice & way
        beside = _ahead(pieces[KING][:, None])[:, 0] & _WALKS[KING]
        lines = beside, rays, to_king & _SLIDES[ROOK], to_king & _SLIDES[BISHOP]
        found += [once, twice, thrice, *_union(jnp.stack(lines), 2)]
    return fusion_barrier(jnp.stack(found))


def from_the_other_side(boards: Array) -> Array:
    return jnp.where(boards < 0, boards, (boards + OPPOSING) % (2 * OPPOSING))[..., ::-1]


def _on_the_board(board: Array) -> tuple[Array, Array, Array, Array]:
    """Returns `[14, 9]` the mover's pieces, `[9, 8, 12]` where each step can start, `[9]` the
    squares on which a piece leaves the king safe, and whether it is check."""
    ours, theirs = fusion_barrier(_bits(board == np.arange(2 * OPPOSING).reshape(2, -1, 1)))
    own, enemy = fusion_barrier(jnp.stack([_union(ours, 0), _union(theirs, 0)]))[..., None]
    king = ours[KING][:, None]

    # What each square sees in each direction. The king hides nothing, since it may step back.
    past_king = _is_clear((own | enemy) & ~king)
    rays = fusion_barrier(_union(_ahead(_going(theirs, _SLIDES)) & past_king, 1))
    to_king = fusion_barrier(_union(_ahead(king) & past_king, 1))
    threats = fusion_barrier(rays | _ahead(_going(theirs, _WALKS))[:, 0])
    checks = (threats & king).any(axis=0)
    pins = to_king & rays[:, _OPPOSITE]
    no_answer = jnp.where(checks, ~to_king[:, _OPPOSITE], 0)
    attacked, no_answer, pinned = fusion_barrier(_union(jnp.stack([threats, no_answer, pins]), 2))[
        ..., None
    ]
    free = fusion_barrier(~pinned | pins | pins[:, _OPPOSITE])[:, None]

    walkers = _going(ours, _WALKS)[:, None] & _NEXT
    others = (_going(ours, _SLIDES)[:, None] | walkers) & ~king[:, None] & free
    starts = others & _ahead(~(own | no_answer)) & _is_clear(own | enemy)
    starts |= walkers & king[:, None] & _ahead(~(own | attacked))
    return ours, fusion_barrier(starts), ~no_answer[:, 0], checks.any()


def _ahead(bits: Array) -> Array:
    """Returns `[9, 8, 12]` the squares from which each step lands on `[9, 1 or 12]` `bits`."""
    rows = bits.ravel()[np.clip(_END_ROWS, 0, 8) * bits.shape[1] + _WAYS % bits.shape[1]]
    return (rows & _ROW) << 16 >> np.uint32(16 + _RIGHT) & _ROW * _IS_STEP


def _is_clear(occupied: Array) -> Array:
    """Returns `[9, 8, 12]` the squares from which each step passes over no piece."""
    blocked = fusion_barrier(_ahead(occupied))
    earlier = (blocked[:, [n]] & _ROW * (n < np.arange(8)[:, None]) for n in range(7))
    return fusion_barrier(~functools.reduce(jnp.bitwise_or, earlier))


def _going(pieces: Array, table: np.ndarray) -> Array:
    """Returns `[9, 12]` those of one side's pieces that have each direction in the table."""
    return fusion_barrier(_union(pieces[..., None] & table, 0))


def _bits(squares: Array) -> Array:
    """Returns `[..., 9]` words from `[..., 81]` booleans."""
    by_file = squares.reshape(*squares.shape[:-1], 9, 9)
    return (jnp.uint32(by_file) << np.arange(8, -1, -1, dtype=np.uint32)[:, None]).sum(axis=-2)


def _union(bits: Array, axis: int) -> Array:
    return jax.lax.reduce_or(bits, (axis,))
