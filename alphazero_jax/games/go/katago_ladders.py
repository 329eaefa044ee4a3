"""Ladders as KataGo's networks learned them: for both sides' chains, and never through a ko."""

import jax.numpy as jnp
from jax import Array

from alphazero_jax.games.go.bitboards import Bitboards, first, has_any, size_of, until_empty
from alphazero_jax.games.go.ladders import options, play, read_out

_MOST_STEPS = 50_000  # KataGo plays up to 25,000 moves, and ours take a step to return too.


def laddered(layout: Bitboards, own: Array, opposing: Array, ko: Array) -> Array:
    """Returns `[2, W, 1]`: the stones that a ladder captures, and the mover's moves that start one.

    A chain in atari may move first. One with two liberties is attacked first.
    """
    empty = layout.board & ~(own | opposing)

    def read_chain(left: Array, found: Array) -> tuple[Array, Array]:
        is_own = has_any(first(left) & own)
        hunted = jnp.where(is_own, own, opposing)
        hunters = jnp.where(is_own, opposing, own)
        chain = layout.flood(first(left), hunted)
        liberties = layout.beside(chain) & empty
        in_atari = size_of(liberties) == 1

        def read_move(left: Array, captures: Array) -> tuple[Array, Array]:
            move = first(left)
            flight = jnp.stack([hunted, hunters, options(layout, chain, hunted, hunters)[1]])
            start = jnp.where(in_atari, flight, jnp.stack([hunters, hunted, move]))
            return left ^ move, captures | move * _is_caught(layout, first(chain), start)

        tried = jnp.where(in_atari, liberties, liberties & ~ko) * (size_of(liberties) <= 2)
        captures = until_empty(read_move, tried, jnp.zeros_like(own))
        marks = chain * has_any(captures), captures * ~(is_own | in_atari)
        return left & ~chain, found | jnp.stack(marks)

    sides = jnp.stack([own, opposing])
    free = _with_three_liberties(layout, empty)
    left = sides & ~layout.flood(sides & free, sides)
    return jnp.asarray(until_empty(read_chain, left[0] | left[1], jnp.zeros_like(sides)))


def _with_three_liberties(layout: Bitboards, empty: Array) -> Array:
    above, below = layout.above_and_below(empty)
    left = empty << 1
    right = empty >> 1
    return above & below & (left | right) | left & right & (above | below)


def _is_caught(layout: Bitboards, prey: Array, start: Array) -> Array:
    deepest = 3 * layout.size**2 // 2
    flees_first = has_any(prey & start[0])

    def replies(depth: Array, own: Array, opposing: Array, ko: Array) -> tuple[Array, Array]:
        ko *= flees_first | (depth > 1)  # The prey's first move may take any ko.
        chain, moves = options(layout, prey, own, opposing)
        liberties = layout.beside(chain) & layout.board & ~(own | opposing)
        is_hunted = has_any(prey & own)
        is_endless = depth >= deepest
        has_fled = (size_of(liberties) > 1) | has_any(ko)
        is_trapped = _in_double_ko(layout, chain, liberties * ~is_hunted, own, opposing)
        has_caught = (size_of(liberties) < 2) | is_trapped | is_endless
        return moves & ~ko * ~is_endless, jnp.where(is_hunted, has_fled & ~is_endless, has_caught)

    wins, loses = read_out(layout, start, replies, deepest + 1, _MOST_STEPS)
    return jnp.where(flees_first, loses, wins)


def _in_double_ko(
    layout: Bitboards, chain: Array, liberties: Array, hunters: Array, hunted: Array
) -> Array:
    """Returns whether both liberties of a chain are kos, and no fill or capture gains one."""
    empty = layout.board & ~(hunters | hunted)
    are_eyes = (size_of(liberties) == 2) & ~has_any(layout.beside(liberties) & (empty | hunters))

    def check(left: Array, holds: Array) -> tuple[Array, Array]:
        mouth = first(left)
        is_ko = has_any(play(layout, hunters, hunted, mouth)[2])
        filled = layout.beside(layout.flood(mouth, hunted | mouth)) & empty & ~mouth
        cannot_capture = size_of(options(layout, chain, hunted, hunters)[1]) == 2
        return left ^ mouth, holds & is_ko & (size_of(filled) <= 2) & cannot_capture

    return jnp.asarray(until_empty(check, liberties * are_eyes, are_eyes))
