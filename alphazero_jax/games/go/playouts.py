"""Uniformly random games of Go, played out on bitboards.

A playout needs no liberty counts and no mask of legal moves. So a stone is placed on trial, one
flood finds the chains without a liberty, and a suicide is taken back and drawn again.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from alphazero_jax.games.go.bitboards import Bitboards, count, pick
from alphazero_jax.games.go.position import Position
from alphazero_jax.platforms import as_one_kernel

_TRIES_PER_DRAW = 16
_SMALL_BATCH_WORDS = 4096  # From here on XLA hands reductions to a library, outside any kernel.


class _Games(struct.PyTreeNode):
    """Games under way.

    Attributes:
        stones: `[2, W, B]` the mover's stones, then the opponent's.
        firsts: `[2, W, B]` the points that each of the two was the first to play on.
        barred: `[W, B]` the ko, and the moves of this turn that proved to be suicide.
        passes: `[B]` passes in a row.
        moves_left: `[B]` until the game is scored as it stands.
    """

    stones: Array
    firsts: Array
    barred: Array
    passes: Array
    moves_left: Array

    @property
    def live(self) -> Array:
        return (self.passes < 2) & (self.moves_left > 0)


def play_out(positions: Position, key: Array, max_moves: int) -> tuple[Array, Array]:
    """Plays a batch of positions to the end under simple ko. Nobody fills their own true eye.

    Returns:
        `[B]` the mover's final lead by area, komi included; and `[B, P]` int8, who played first on
        each point: 1 for the mover, -1 for the opponent and 0 for neither.
    """
    layout = Bitboards(positions.size)
    end, turn = _finish(positions, key, max_moves)
    areas = count(_areas(layout, end))
    firsts = layout.unpack(end.firsts).astype(jnp.int8)
    lead = turn * (areas[0] - areas[1]) - positions.sign * positions.komi
    return lead, turn[:, None] * (firsts[0] - firsts[1])


def final_owners(positions: Position, key: Array, max_moves: int) -> Array:
    """Returns `[B, P]` int8 after the same playouts: 1 on the mover's area, -1 on the other's."""
    layout = Bitboards(positions.size)
    end, turn = _finish(positions, key, max_moves)
    areas = layout.unpack(_areas(layout, end)).astype(jnp.int8)
    return turn[:, None] * (areas[0] - areas[1])


def _finish(positions: Position, key: Array, max_moves: int) -> tuple[_Games, Array]:
    """Returns the ends, and `[B]` 1 where they have the first mover to move, or else -1."""
    layout = Bitboards(positions.size)
    signs = positions.sign
    stones = layout.pack(positions.stones == jnp.stack([signs, -signs])[..., None])
    ko = layout.pack(np.arange(positions.size**2) == positions.ko[:, None])
    start = _Games(
        stones, jnp.zeros_like(stones), ko, positions.passes, max_moves - positions.move_number
    )

    def try_each(games: _Games, draws: Array) -> _Games:
        return jax.lax.scan(functools.partial(_try, layout), games, draws)[0]

    if stones.size < _SMALL_BATCH_WORDS:
        try_each = as_one_kernel(try_each)

    def play_some(carry: tuple[_Games, Array]) -> tuple[_Games, Array]:
        key, draw_key = jax.random.split(carry[1])
        draws = jax.random.uniform(draw_key, (_TRIES_PER_DRAW, len(signs)))
        return try_each(carry[0], draws), key

    end, _ = jax.lax.while_loop(lambda carry: carry[0].live.any(), play_some, (start, key))
    return end, (1 - 2 * ((start.moves_left - end.moves_left) % 2)).astype(jnp.int8)


def _areas(layout: Bitboards, games: _Games) -> Array:
    return layout.flood(games.stones, within=layout.board & ~games.stones[::-1])


def _try(layout: Bitboards, games: _Games, draw: Array) -> tuple[_Games, None]:
    """Tries one random move in each live game, or passes where none is left."""
    own, opposing = games.stones
    empty = layout.board & ~(own | opposing)
    options = jnp.where(games.live, empty & ~games.barred & ~_eyes(layout, own, opposing), 0)
    stone = pick(options, draw)

    placed = jnp.stack([own | stone, opposing])
    breathing = layout.flood(placed & layout.beside(empty & ~stone), within=placed)
    smothered, captured = count(placed ^ breathing)
    moved = games.live & ((smothered == 0) | (captured > 0))

    fresh = stone & ~(games.firsts[0] | games.firsts[1])
    firsts = jnp.stack([games.firsts[1], games.firsts[0] | fresh])
    ko = jnp.where((smothered == 1) & (captured == 1), opposing ^ breathing[1], 0)
    return _Games(
        stones=jnp.where(moved, jnp.stack([breathing[1], placed[0]]), games.stones),
        firsts=jnp.where(moved, firsts, games.firsts),
        barred=jnp.where(moved, ko, games.barred | stone),
        passes=jnp.where(moved, (count(stone) == 0) * (games.passes + 1), games.passes),
        moves_left=games.moves_left - moved,
    ), None


def _eyes(layout: Bitboards, own: Array, opposing: Array) -> Array:
    """Returns the true eyes, as `position.true_eyes` does, but also among occupied points."""
    above, below = layout.above_and_below(opposing)
    a = above << 1
    b = above >> 1
    c = below << 1
    d = below >> 1
    falsified = a & b | c & d | (a | b) & (c | d) | (a | b | c | d) & layout.edge
    return ~(layout.beside(layout.board & ~own) | falsified)
