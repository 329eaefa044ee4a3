"""The compact forms in which replay holds a batch of planes and policies."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from alphazero_jax.games.traits import Traits


def pack_planes(traits: Traits, planes: Array) -> tuple[Array, Array | None]:
    """Returns `[B, H, W, C]` planes as bits, and `[B, K]` the numbers of the count planes, if any.

    Planes of which nothing is known stay as they are.
    """
    if planes.dtype == bool:
        return jnp.packbits(planes, axis=-1), None
    if traits.count_planes is None:
        return planes, None
    return jnp.packbits(planes != 0, axis=-1), planes[:, 0, 0, np.array(traits.count_planes)]


def unpack_planes(traits: Traits, like: Array, packed: Array, counts: Array | None) -> Array:
    if like.dtype != bool and counts is None:
        return packed
    planes = jnp.unpackbits(packed, axis=-1, count=like.shape[-1]).astype(like.dtype)
    if counts is None:
        return planes
    scales = jnp.ones_like(planes[:, 0, 0]).at[:, np.array(traits.count_planes)].set(counts)
    return planes * scales[:, None, None]


def pack_policy(traits: Traits, policy: Array) -> tuple[Array, Array | None]:
    """Returns `[B, A]` probabilities in float16, or where few are legal, those and their moves."""
    if traits.most_legal is None or 2 * traits.most_legal >= policy.shape[-1]:
        return policy.astype(jnp.float16), None
    probabilities, moves = jax.lax.top_k(policy, traits.most_legal)
    return probabilities.astype(jnp.float16), moves.astype(jnp.int16)


def unpack_policy(num_actions: int, probabilities: Array, moves: Array | None) -> Array:
    probabilities = probabilities.astype(jnp.float32)
    if moves is None:
        return probabilities
    rows = jnp.arange(len(moves))[:, None]
    return jnp.zeros((len(moves), num_actions)).at[rows, moves].set(probabilities)
