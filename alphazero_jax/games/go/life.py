"""Stones that no number of the opponent's moves can capture (Benson, 1976), and their area."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from alphazero_jax.games.go.bitboards import Bitboards, first, has_any, size_of, until_empty


def areas(layout: Bitboards, stones: Array) -> Array:
    """Returns both sides' areas from their stones, each as `[2, W, 1]`.

    That is Tromp-Taylor's count, but stones within unconditional territory are dead.
    """
    sure, plain = _areas_of_both(layout, stones)
    return jnp.asarray(sure | plain & ~sure[::-1])


@jax.jit
def pass_alive_owners(stones: Array | np.ndarray) -> Array:
    """Returns who keeps each of `[P]` points however often it passes: 1, -1, or 0 for neither."""
    layout = Bitboards(math.isqrt(stones.size))
    sides = layout.pack(jnp.stack([stones > 0, stones < 0])[:, None])
    black, white = layout.unpack(_areas_of_both(layout, sides)[0])[:, 0]
    return jnp.int8(black) - white


def _areas_of_both(layout: Bitboards, stones: Array) -> tuple[Array, Array]:
    sides = jnp.stack([stones, stones[::-1]])
    sure, plain = jax.lax.map(lambda both: _areas_of(layout, *both), sides)
    return sure, plain


def _areas_of(layout: Bitboards, own: Array, opposing: Array) -> tuple[Array, Array]:
    """Returns what one side keeps however often it passes, and what it has as the board stands."""
    rest = layout.board & ~own * has_any(own)
    alive = _pass_alive(layout, own, empty=rest & ~opposing, rest=rest)
    walled = rest & ~layout.flood(rest & layout.beside(own & ~alive), rest)
    invaded = layout.flood(opposing & rest, rest)

    def drop_if_roomy(left: Array, kept: Array) -> tuple[Array, Array]:
        region = layout.flood(first(left), left)
        has_room_for_two_eyes = size_of(region & ~layout.beside(own)) > 1
        return left & ~region, kept & ~(region * has_room_for_two_eyes)

    return alive | until_empty(drop_if_roomy, walled & invaded, walled), own | rest & ~invaded


def _pass_alive(layout: Bitboards, own: Array, empty: Array, rest: Array) -> Array:
    """Returns the chains with two vital regions: those in which each empty point is a liberty."""
    small = rest & ~layout.flood(empty & ~layout.beside(own), rest)

    def sift(_: Array, alive: Array) -> tuple[Array, Array]:
        eyes = small & ~layout.flood(small & layout.beside(own & ~alive), small)

        def keep_if_two(left: Array, kept: Array) -> tuple[Array, Array]:
            chain = layout.flood(first(left), own)
            vital = eyes & ~layout.flood(eyes & empty & ~layout.beside(chain), eyes)
            has_two = has_any(vital & ~layout.flood(first(vital), vital))
            return left & ~chain, kept | chain * has_two

        kept = until_empty(keep_if_two, alive & layout.beside(eyes), jnp.zeros_like(own))
        return alive ^ kept, kept

    return jnp.asarray(until_empty(sift, own, own))
