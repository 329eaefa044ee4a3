"""Ladders, read out move by move inside `jit`.

The hunter plays on one of the prey's two liberties. The prey answers on its last liberty, or
captures a chain that touches it. It has escaped with three liberties, or when a limit is reached.
Every choice of both sides is tried, depth first, on a stack of fixed size.

Sets of points are `[W, 1]` words of `Bitboards`.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from alphazero_jax.games.go.bitboards import Bitboards, first, has_any, size_of, until_empty
from alphazero_jax.games.go.position import Position

MOVES_PER_LINE = 8
"""A reading goes at most this many moves deep per line of the board. A plain ladder takes 4."""
MOST_STEPS = 2000

Replies = Callable[[Array, Array, Array, Array], tuple[Array, Array]]
"""From the depth, both sides' stones and the ko to the mover's moves, and whether it has won."""

_MOVER, _OPPONENT, _OPTIONS = range(3)


class _Reading(struct.PyTreeNode):
    """The state of a depth-first reading.

    Attributes:
        stack: `[D, 3, W, 1]` per depth: the mover's stones, the opponent's, and the untried moves.
        depth: the frame in use. It ends at -1 if the first mover wins, and at -2 if not.
        steps: those taken so far.
    """

    stack: Array
    depth: Array
    steps: Array


def ladder_moves(positions: Position) -> tuple[Array, Array]:
    """Returns `[B, P]` twice: the mover's moves that capture in a ladder, and that escape one."""
    layout = Bitboards(positions.size)
    stones = positions.stones * positions.sign[:, None]
    own = stones > 0
    opposing = stones < 0
    liberties = positions.liberties
    ko = np.arange(layout.size**2) == positions.ko[:, None]
    prey = own & (liberties == 1) | opposing & (liberties == 2)
    read = functools.partial(_read_position, layout)
    captures, escapes = layout.board_by_board(read, jnp.stack([own, opposing, ko, prey]))
    return captures, escapes


def _read_position(layout: Bitboards, sets: Array) -> Array:
    own, opposing, ko, prey = sets

    def read_chain(left: Array, found: Array) -> tuple[Array, Array]:
        stone = first(left)
        is_escape = has_any(stone & own)
        chain, moves = options(layout, stone, own, opposing)

        def read_move(left: Array, wins: Array) -> tuple[Array, Array]:
            move = first(left)
            is_won = _mover_wins(layout, stone, jnp.stack([own, opposing, move]), is_escape)
            return left ^ move, wins | move * is_won

        wins = until_empty(read_move, moves & ~ko, jnp.zeros_like(own))
        return left & ~chain, found | jnp.stack([wins * ~is_escape, wins * is_escape])

    found: Array = until_empty(read_chain, prey, jnp.zeros_like(sets[:2]))
    return found


def _mover_wins(layout: Bitboards, prey: Array, frame: Array, is_escape: Array) -> Array:
    """Reads the one move in `frame`. `prey` is a stone of the hunted chain."""

    def replies(_: Array, own: Array, opposing: Array, ko: Array) -> tuple[Array, Array]:
        return options(layout, prey, own, opposing)[1] & ~ko, jnp.bool_(False)

    wins, loses = read_out(layout, frame, replies, MOVES_PER_LINE * layout.size, MOST_STEPS)
    return wins | ~loses & is_escape


def read_out(
    layout: Bitboards, start: Array, replies: Replies, deepest: int, most_steps: int
) -> tuple[Array, Array]:
    """Returns whether the mover wins, and whether it loses. At a limit it does neither.

    `start` `[3, W, 1]` has the mover's stones, the opponent's and the moves to try.
    """

    def step(reading: _Reading) -> _Reading:
        frame = reading.stack[reading.depth]
        move = first(frame[_OPTIONS])
        own, opposing, ko, is_legal = play(layout, frame[_MOVER], frame[_OPPONENT], move)
        answers, is_refuted = replies(reading.depth + 1, opposing, own, ko)
        tried = frame[_MOVER], frame[_OPPONENT], frame[_OPTIONS] ^ move
        frames = *tried, opposing, own, answers
        pair = jnp.stack(frames).reshape(2, *frame.shape)
        stack = jax.lax.dynamic_update_slice_in_dim(reading.stack, pair, reading.depth, axis=0)
        # Whoever has no move left has lost, and so has the move of theirs that led here.
        deeper = jnp.where(has_any(move), is_legal & ~is_refuted, -2)
        return _Reading(stack, reading.depth + deeper, reading.steps + 1)

    def goes_on(reading: _Reading) -> Array:
        return (reading.depth >= 0) & (reading.depth < deepest) & (reading.steps < most_steps)

    stack = jnp.broadcast_to(start, (deepest + 1, *start.shape))
    end = jax.lax.while_loop(goes_on, step, _Reading(stack, jnp.int32(0), jnp.int32(0)))
    return end.depth == -1, end.depth == -2


def play(layout: Bitboards, own: Array, opposing: Array, move: Array) -> tuple[Array, ...]:
    """Returns both sides' stones after `move`, the ko, and whether it was no suicide."""
    own |= move
    empty = layout.board & ~(own | opposing)
    around = layout.beside(move) & layout.board
    captured = opposing & ~layout.flood(opposing & layout.beside(empty), opposing)
    is_legal = has_any(layout.beside(layout.flood(move, own)) & (empty | captured))
    is_ko = (size_of(captured) == 1) & ~has_any(around & (own | empty))
    return own, opposing ^ captured, captured * is_ko, is_legal


def options(layout: Bitboards, prey: Array, own: Array, opposing: Array) -> tuple[Array, Array]:
    """Returns the prey's chain and the mover's moves. A chain that is gone or free leaves none."""
    empty = layout.board & ~(own | opposing)
    is_hunted = has_any(prey & own)
    stones = jnp.where(is_hunted, own, opposing)
    chain = layout.flood(prey & stones, stones)
    liberties = layout.beside(chain) & empty

    def add_capture(left: Array, moves: Array) -> tuple[Array, Array]:
        hunter = layout.flood(first(left), opposing)
        last = layout.beside(hunter) & empty
        return left & ~hunter, moves | last * (size_of(last) == 1)

    # A stone with two liberties of its own is in no atari.
    above, below = layout.above_and_below(empty)
    left = empty << 1
    right = empty >> 1
    is_safe = above & below | left & right | (above | below) & (left | right)
    hunters = layout.beside(chain) & opposing & ~is_safe
    return chain, until_empty(
        add_capture, hunters * is_hunted, liberties * (size_of(liberties) < 3)
    )
