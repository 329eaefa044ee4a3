"""The rules of Go on bitsets.

Each stone holds the set of points adjacent to its chain, in `W` words of 32 bits. A move joins or
attacks exactly the chains whose set holds its point, and a chain's liberties are
`popcount(set & empty)`. So a move is a few element-wise operations, with no flood fill.
"""

import functools
import hashlib

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from alphazero_jax.games.go.position import (
    BLACK,
    NO_KO,
    SIDES,
    Position,
    beside,
    has_neighbour,
    history_bits,
    neighbour,
    pack_bits,
)
from alphazero_jax.platforms import fusion_barrier

_BITS = np.uint32(1) << np.arange(32, dtype=np.uint32)
_OLDEST = np.uint8(255)


class Board(struct.PyTreeNode):
    """A position with what the rules need to go on from it.

    Attributes:
        position: the position.
        adjacent: `[W, P]` uint32; the points next to each stone's chain, and 0 on empty points.
        seen: `[2, T]` uint32; 64-bit hashes of the last `T` positions. None under simple ko.
        ages: `[P]` uint8; 1 where the last move was, up to 255 for older stones; or None.
    """

    position: Position
    adjacent: Array
    seen: Array | None
    ages: Array | None = None

    @property
    def bare(self) -> "Board":
        """The board under simple ko and without ages, which is all that a playout needs."""
        return Board(self.position, self.adjacent, None)


def empty_board(size: int, komi: Array | float, remembered: int, *, ages: bool = False) -> Board:
    """Returns the start of a game in which none of the last `remembered` positions may recur."""
    points = size * size
    position = Position(
        stones=jnp.zeros(points, jnp.int8),
        history=jnp.zeros(points, jnp.uint16),
        liberties=jnp.zeros(points, jnp.int16),
        color=jnp.int32(BLACK),
        ko=jnp.int32(NO_KO),
        passes=jnp.int32(0),
        move_number=jnp.int32(0),
        komi=jnp.float32(komi),
    )
    seen = jnp.zeros((2, remembered), jnp.uint32) if remembered else None
    oldest = jnp.full(points, _OLDEST) if ages else None
    return Board(position, jnp.zeros_like(neighbour_sets(size)), seen, oldest)


def set_up(board: Board, stones: Array) -> Board:
    """Returns a game that starts from `stones` `[P]`. Chains without a liberty are removed."""
    stones = stones.astype(jnp.int8)

    def merge(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        sets, _ = carry
        grown = sets
        for side in SIDES:
            grown |= jnp.where(neighbour(stones, side) == stones, neighbour(sets, side), 0)
        return grown, (grown != sets).any()

    singles = jnp.where(stones != 0, neighbour_sets(board.position.size), 0)
    adjacent, _ = jax.lax.while_loop(lambda carry: carry[1], merge, (singles, jnp.bool_(True)))
    alive = _liberties(adjacent, stones) > 0
    stones = jnp.where(alive, stones, 0)
    adjacent = jnp.where(alive, adjacent, 0)
    fresh = empty_board(board.position.size, board.position.komi, remembered=0)
    history = history_bits(stones) * 0x5555  # They have always been there, and are no last move.
    position = fresh.position.replace(
        stones=stones, history=history, liberties=_liberties(adjacent, stones)
    )
    seen = _remember(jax.tree.map(jnp.zeros_like, board.seen), position)
    return Board(position, adjacent, seen, jax.tree.map(lambda ages: ages | _OLDEST, board.ages))


def play(board: Board, move: Array) -> Board:
    """Returns the board after a legal `move`."""
    before = board.position
    size = before.size
    points = before.stones.shape[-1]
    is_pass = move == points
    point = jnp.minimum(move, points - 1)

    touched = (board.adjacent[point // 32] >> (point % 32).astype(jnp.uint32) & 1 == 1) & ~is_pass
    joined = touched & (before.stones == before.sign)
    captured = touched & ~joined & (before.liberties == 1)
    chain = joined | (np.arange(points) == move)

    around = jnp.asarray(_neighbour_points(size))[point]
    is_friend = before.stones[around] == before.sign
    friends = jnp.where(is_friend, board.adjacent[:, around], 0)
    merged = jnp.asarray(neighbour_sets(size))[:, point]
    merged |= friends[:, 0] | friends[:, 1] | friends[:, 2] | friends[:, 3]

    stones = jnp.where(chain, before.sign, jnp.where(captured, 0, before.stones))
    adjacent = jnp.where(chain, merged[:, None], jnp.where(captured, 0, board.adjacent))
    # XLA would redo the work above for each of the mask's shifts of `stones`.
    signed = fusion_barrier(set_sizes(_liberty_sets(adjacent, stones)) * stones)
    stones = jnp.sign(signed).astype(jnp.int8)
    liberties = jnp.abs(signed).astype(jnp.int16)

    # One sum finds a lone captured stone: two or more add up to at least `2 * points`.
    captures = jnp.where(captured, points + np.arange(points), 0).sum() - points
    is_ko = (captures >= 0) & (captures < points) & ~is_friend.any() & (liberties[point] == 1)
    position = before.replace(
        stones=stones,
        history=before.history << 2 | history_bits(stones),
        liberties=liberties,
        color=1 - before.color,
        ko=jnp.where(is_ko, captures, NO_KO),
        passes=jnp.where(is_pass, before.passes + 1, 0),
        move_number=before.move_number + 1,
    )
    ages = board.ages
    if ages is not None:
        ages = jnp.where(np.arange(points) == move, 1, ages + (ages < _OLDEST))
    return Board(position, adjacent, _remember(board.seen, position), ages)


def legal_moves(board: Board) -> Array:
    """Returns `[P + 1]`: the moves that are neither suicide nor forbidden by the ko rule."""
    position = board.position
    empty = position.stones == 0
    own = position.stones == position.sign
    in_atari = position.liberties == 1
    gives_liberty = empty | (own != in_atari)
    legal = empty & beside(gives_liberty) & (np.arange(empty.size) != position.ko)
    if board.seen is not None:
        legal &= ~_repeats(board, board.seen, capturable=in_atari & ~own)
    return jnp.append(legal, True)


def point_set(points: Array) -> Array:
    """Returns `[P]` booleans as one `[W, 1]` set."""
    halves = pack_bits(points, width=16)
    low, high = jnp.pad(halves, (0, halves.size % 2)).reshape(-1, 2).T
    return (low | high << 16)[:, None]


def set_sizes(sets: Array) -> Array:
    """Returns `[P]` from `[W, P]`. The sum is written out, since XLA may not vectorise its own."""
    return functools.reduce(jnp.add, jax.lax.population_count(sets).astype(jnp.int32))


@functools.cache
def point_sets(size: int) -> np.ndarray:
    """Returns `[W, P]`: the set of each point alone."""
    words, bits = np.divmod(np.arange(size * size), 32)
    return np.where(words == np.arange(words[-1] + 1)[:, None], _BITS[bits], np.uint32(0))


def _liberty_sets(adjacent: Array, stones: Array) -> Array:
    return adjacent & point_set(stones == 0)


def _liberties(adjacent: Array, stones: Array) -> Array:
    return set_sizes(_liberty_sets(adjacent, stones)).astype(jnp.int16)


def _stone_hashes(stones: Array) -> Array:
    """Returns `[2, P]`. A position's hash is their sum, so that chains add up by `scatter_add`."""
    black, white = _hash_keys(stones.shape[-1])
    return jnp.where(stones > 0, black, jnp.where(stones < 0, white, 0))


def _remember(seen: Array | None, position: Position) -> Array | None:
    if seen is None:
        return None
    slot = position.move_number % seen.shape[-1]
    return seen.at[:, slot].set(_stone_hashes(position.stones).sum(axis=-1))


def _repeats(board: Board, seen: Array, capturable: Array) -> Array:
    """Returns `[P]`: whether a stone on that point would bring back an earlier position."""
    stones = board.position.stones
    sign = board.position.sign
    points = np.arange(stones.size)
    # Per word, the highest liberty. A stone in atari has one in a single word.
    free = _liberty_sets(board.adjacent, stones)
    highest = points[::32, None] + 31 - jax.lax.clz(free).astype(jnp.int32)
    last_liberty = jnp.where(free != 0, highest, 0).sum(axis=0)

    hashes = _stone_hashes(stones)
    where_captured = jnp.where(capturable, last_liberty, stones.size)
    removed = jnp.zeros_like(hashes).at[:, where_captured].add(hashes, mode="drop")
    added = _stone_hashes(jnp.full_like(stones, sign))
    low, high = hashes.sum(axis=-1, keepdims=True) + added - removed
    # Most of the reduction is written out, since XLA's own is six times slower on a CPU.
    parts = jnp.pad(seen.T, ((0, -seen.shape[1] % 8), (0, 0)), "edge").reshape(8, -1, 2, 1)
    differences = (part[:, 0] ^ low | part[:, 1] ^ high for part in parts)
    return functools.reduce(jnp.minimum, differences).min(axis=0) == 0


@functools.cache
def _neighbour_points(size: int) -> np.ndarray:
    """Returns `[P, 4]`; beyond the edge stands the point itself, which is empty when played."""
    points = np.arange(size * size, dtype=np.int32)
    moved = [points + has_neighbour(size, side) * (side[0] * size + side[1]) for side in SIDES]
    return np.stack(moved, axis=-1).astype(np.int32)


@functools.cache
def neighbour_sets(size: int) -> np.ndarray:
    """Returns `[W, P]`: the set of each lone stone."""
    sets = np.zeros((-(-size * size // 32), size * size), np.uint32)
    for point, around in enumerate(_neighbour_points(size)):
        for other in set(around) - {point}:
            sets[other // 32, point] |= _BITS[other % 32]
    return sets


@functools.cache
def _hash_keys(points: int) -> np.ndarray:
    """Returns `[colour, 2, P]` random words that never change, since checkpoints hold hashes."""
    stream = hashlib.shake_128(b"go").digest(16 * points)
    return np.frombuffer(stream, "<u4").reshape(2, 2, points)
