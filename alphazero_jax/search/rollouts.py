"""Playouts by a learned linear policy, on the bitset board under simple ko."""

import jax
import jax.numpy as jnp
import pgx
from jax import Array

from alphazero_jax.games.game import Game
from alphazero_jax.games.go import bitset
from alphazero_jax.games.go.game import as_go
from alphazero_jax.games.go.patterns import features
from alphazero_jax.games.go.position import area_score
from alphazero_jax.models.linear import Tables, linear_logits, sensible_points
from alphazero_jax.platforms import fusion_barrier

_LIKELIEST = 2**22  # The sum over 361 points fits 31 bits.


def roll_out(
    tables: Tables, key: Array, boards: bitset.Board, max_moves: int
) -> tuple[Array, Array]:
    """Plays a batch to the end. Nobody fills their own true eye, or passes while a move is left.

    Returns:
        `[B]` the mover's result by area, and `[B]` the stones that were played.
    """

    def is_live(board: bitset.Board) -> Array:
        return (board.position.passes < 2) & (board.position.move_number < max_moves)

    def step(board: bitset.Board, draw: Array, count: Array) -> tuple[bitset.Board, Array]:
        allowed = sensible_points(board) & is_live(board)
        move = _sample(linear_logits(tables, features(board)), allowed, draw)
        return bitset.play(board, move), count + (move < allowed.size)

    draws = jax.random.uniform(key, (max_moves, len(boards.position.passes)))
    end, counts, _ = jax.lax.while_loop(
        lambda carry: is_live(carry[0]).any(),
        lambda carry: (*jax.vmap(step)(carry[0], draws[carry[2]], carry[1]), carry[2] + 1),
        (boards.bare, jnp.zeros(draws.shape[1], jnp.int32), 0),
    )
    leads = jax.vmap(area_score)(end.position.stones, end.position.komi)
    return jnp.sign(leads) * boards.position.sign, counts


def rollout_results(game: Game, tables: Tables, key: Array, states: pgx.State) -> Array:
    """Returns `[B]` the movers' results of one playout of Go each, by a linear policy's weights."""
    return roll_out(tables, key, as_go(game).bitset.board(states), game.max_moves)[0]


def _sample(logits: Array, allowed: Array, draw: Array) -> Array:
    """Returns a point by the softmax and a uniform `draw`, or the pass if none is allowed.

    On a CPU `categorical` costs more than the rest of the move. Whole numbers add up exactly.
    """
    shares = jnp.exp(jnp.clip(logits - logits.max(where=allowed, initial=-1e9), -20, 0))
    weights = fusion_barrier((shares * _LIKELIEST).astype(jnp.int32) * allowed)
    totals = jnp.cumsum(weights)
    rank = jnp.minimum((draw * totals[-1]).astype(jnp.int32), totals[-1] - 1)
    return (totals <= jnp.maximum(rank, 0)).sum()
