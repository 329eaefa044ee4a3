"""Lists the legal moves of games in which those are few of all, such as chess and shogi."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from alphazero_jax.platforms import fusion_barrier

_WORD = 32
_GATHERS_BYTES = np.uint32(0x01020408)  # Times four bytes of 0 or 1, it has them as bits 24 to 27.


def list_moves(legal: Array, width: int) -> Array:
    """Returns `[width]` the actions of an `[A]` mask in order, and then `A` to fill the row.

    It counts by words of bits. A sort, or a scatter by a running sum, would cost a move's time.
    """
    # Not NumPy's zeros: an empty constant in a sharded program crashes JAX 0.11's compiler.
    padding = jnp.zeros(-len(legal) % _WORD, jnp.uint8)
    # A padding that is fused with the mask's own work runs a byte at a time.
    flags = jnp.concatenate([fusion_barrier(jnp.uint8(legal)), padding])
    flags = fusion_barrier(flags).reshape(-1, 8, 4)
    fours = fusion_barrier(
        jax.lax.bitcast_convert_type(flags, jnp.uint32) * _GATHERS_BYTES >> 24 & 15
    )
    words = fusion_barrier((fours << np.arange(0, _WORD, 4, dtype=np.uint32)).sum(axis=1))
    counts = jnp.int32(jax.lax.population_count(words))
    totals = _running_sums(counts)
    ranks = jnp.arange(width)
    which = fusion_barrier(_running_sums(jnp.zeros(width).at[totals].add(1, mode="drop")))
    word = fusion_barrier(words[which])
    left = fusion_barrier(ranks - (totals - counts)[which])
    place = jnp.zeros_like(ranks)
    for half in (16, 8, 4, 2, 1):
        below = jnp.int32(jax.lax.population_count(word >> jnp.uint32(place) & (1 << half) - 1))
        place = place + half * (left >= below)
        left = left - below * (left >= below)
    return fusion_barrier(
        jnp.int16(jnp.where(ranks < totals[-1], _WORD * which + place, len(legal)))
    )


def _running_sums(counts: Array) -> Array:
    """Returns the cumulative sums by a product, which is several times quicker than `cumsum`."""
    earlier = np.tri(len(counts), dtype=np.float32).T
    return jnp.int32(jnp.dot(jnp.float32(counts), earlier, precision="highest"))


def listed(values: Array, moves: Array | None, blank: float = 0) -> Array:
    """Returns one position's `[A]` values for its `[K]` listed moves, if it has a list."""
    return values if moves is None else values.at[moves].get(mode="fill", fill_value=blank)


def unlisted(values: Array, moves: Array | None, actions: int, blank: float = 0) -> Array:
    """Returns the values of listed moves by action, which is the inverse of `listed`."""
    if moves is None:
        return values
    return jnp.full(actions, blank, values.dtype).at[moves].set(values, mode="drop")
