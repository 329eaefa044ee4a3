"""Playouts by a learned linear policy, on the bitset board under simple ko."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from alphazero_jax.games.go import bitset
from alphazero_jax.games.go.patterns import features
from alphazero_jax.games.go.position import area_score, true_eyes
from alphazero_jax.networks.linear import Tables, linear_logits


def roll_out(
    tables: Tables, key: Array, boards: bitset.Board, max_moves: int
) -> tuple[Array, Array]:
    """Plays a batch to the end. Nobody fills their own true eye, or passes while a move is left.

    Returns:
        `[B]` the mover's result by area, and `[B]` the stones that were played.
    """

    def is_live(board: bitset.Board) -> Array:
        return (board.position.passes < 2) & (board.position.move_number < max_moves)

    def step(board: bitset.Board, seed: Array, count: Array) -> tuple[bitset.Board, Array]:
        allowed = sensible_points(board) & is_live(board)
        noise = _gumbel(seed, board.position.move_number, allowed.size)
        scores = jnp.where(allowed, linear_logits(tables, features(board)) + noise, -jnp.inf)
        move = jnp.argmax(jnp.append(scores, jnp.finfo(jnp.float32).min))
        return bitset.play(board, move), count + (move < allowed.size)

    seeds = jax.random.bits(key, boards.position.passes.shape)
    end, counts = jax.lax.while_loop(
        lambda carry: is_live(carry[0]).any(),
        lambda carry: jax.vmap(step)(carry[0], seeds, carry[1]),
        (boards.replace(seen=None), jnp.zeros(len(seeds), jnp.int32)),
    )
    leads = jax.vmap(area_score)(end.position.stones, end.position.komi)
    return jnp.sign(leads) * boards.position.sign, counts


def sensible_points(board: bitset.Board) -> Array:
    """Returns `[P]`: the legal moves that fill no true eye of the mover's."""
    return bitset.legal_moves(board)[:-1] & ~true_eyes(board.position)


def _gumbel(seed: Array, move_number: Array, points: int) -> Array:
    """`[P]` noise from MurmurHash3's finaliser. JAX's own generator costs more than the move."""
    bits = seed + (move_number * points + np.arange(points)).astype(jnp.uint32) * np.uint32(
        0x9E3779B9
    )
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        bits = (bits ^ bits >> shift) * np.uint32(factor)
    return -jnp.log(-jnp.log(((bits >> 9).astype(jnp.float32) + 0.5) * 2.0**-23))
