"""What KataGo's networks read: version 7 of its inputs, for area scoring without suicide."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from alphazero_jax.games.go import life
from alphazero_jax.games.go.bitboards import Bitboards, has_any, size_of
from alphazero_jax.games.go.bitset import Board, legal_moves
from alphazero_jax.games.go.katago_ladders import laddered
from alphazero_jax.games.go.planes import stacked
from alphazero_jax.games.go.position import Position

PLANES = 22
SCALARS = 19
HAS_SUPERKO = 6
"""Its place among the scalars."""
_MOVES_SHOWN = 5
_BOARDS_READ = 3
_KOMI_UNIT = 20


def katago_inputs(boards: Board) -> tuple[Array, Array]:
    """Returns `[B, size, size, 22]` planes and `[B, 19]` scalars, from the mover's side."""
    positions = boards.position
    layout = Bitboards(boards.position.size)
    earlier, is_shown = jax.vmap(_history)(positions)
    read = functools.partial(_read, layout)
    findings = layout.board_by_board(read, earlier[:, : 2 * _BOARDS_READ + 2].swapaxes(0, 1))
    planes, scalars = jax.vmap(_inputs, (0, 0, 0, 1))(boards, earlier, is_shown, findings)
    return planes, scalars


def _history(position: Position) -> tuple[Array, Array]:
    """Returns `[12, P]` the mover's and the opponent's stones, now and before each of five moves;
    and `[5]` whether each move is shown, which it is while the colours took turns."""
    ages = np.arange(_MOVES_SHOWN + 1)
    bits = 2 * ages[:, None] + (np.arange(2) ^ position.color)
    stones = position.history >> bits[..., None] & 1 != 0
    out_of_turn = (stones[:-1] & ~stones[1:])[ages[:-1], ages[:-1] % 2].any(axis=-1)
    is_shown = (jnp.cumsum(out_of_turn) == 0) & (position.move_number > ages[:-1])
    return stones.reshape(-1, stones.shape[-1]), is_shown


def _read(layout: Bitboards, sets: Array) -> Array:
    """Returns the laddered stones of three positions, the moves that ladder now, and both areas."""

    def ladders(sides: Array) -> Array:
        now = sides[0, 0] | sides[0, 1]
        before = sides[1, 0] | sides[1, 1]
        taken = before & ~now
        placed = now & ~before
        friends = jnp.where(has_any(placed & sides[0, 0]), sides[0, 0], sides[0, 1])
        around = layout.beside(placed) & layout.board
        is_ko = ~has_any(around & (friends | ~now) & ~taken) & (size_of(taken) == 1)
        return laddered(layout, sides[0, 0], sides[0, 1], taken * is_ko)

    boards = sets.reshape(-1, 2, *sets.shape[1:])
    found = jax.lax.map(ladders, jnp.stack([boards[:-1], boards[1:]], axis=1))
    return jnp.concatenate([found[:, 0], found[:1, 1], life.areas(layout, boards[0])])


def _inputs(board: Board, earlier: Array, is_shown: Array, findings: Array) -> tuple[Array, Array]:
    position = board.position
    occupied = earlier[::2] | earlier[1::2]
    moves = occupied[:-1] & ~occupied[1:]
    banned = np.arange(position.stones.size) == position.ko
    if has_superko := board.seen is not None:
        banned |= (legal_moves(board.bare) & ~legal_moves(board))[:-1]
    ladders = [findings[0]]
    for age in range(1, _BOARDS_READ):
        ladders.append(jnp.where(is_shown[age - 1], findings[age], ladders[-1]))
    liberties = [position.liberties == count for count in (1, 2, 3)]
    never = jnp.zeros_like(banned)
    planes = [~never, *earlier[:2], *liberties, banned, never, never, *(moves & is_shown[:, None])]
    planes += [*ladders, *findings[_BOARDS_READ:], never, never]

    komi = -position.sign * position.komi
    # A triangular wave, which rises through each komi that allows a tie.
    parity = jnp.abs((komi - position.size % 2 - 0.5) % 2 - 1) - 0.5
    passes = is_shown & ~moves.any(axis=1)
    rules = [has_superko, has_superko / 2, *[0] * 6]  # The zeros are for rules that we lack.
    scalars = [*passes, komi / _KOMI_UNIT, *rules, position.passes > 0, 0, 0, 0, parity]
    return stacked(planes, position), jnp.array(scalars, jnp.float32)
