"""Matrix products whose factors may be rounded to 16 bits, in the forms that a CPU runs fastest.

Sums and results are always float32.
"""

import functools

import jax
import jax.numpy as jnp
from jax import Array

from alphazero_jax.platforms import fusion_barrier


def packed(values: Array, dtype: str) -> Array:
    """Rounds finite values to the bits of a bfloat16, if that is the `dtype`.

    On a CPU, XLA converts to float32 and back around every copy of a bfloat16, and that costs as
    much as the product saves. Bits have no gradient.
    """
    if dtype != "bfloat16" or values.dtype == jnp.uint16:
        return values
    return jnp.uint16(jax.lax.bitcast_convert_type(values, jnp.uint32) + 0x8000 >> 16)


def unpacked(values: Array) -> Array:
    if values.dtype != jnp.uint16:
        return values
    return jax.lax.bitcast_convert_type(jnp.uint32(values) << 16, jnp.float32)


def dot(features: Array, matrix: Array, dtype: str) -> Array:
    """Returns `[..., C] @ [C, D]`, of factors that may be `packed` already."""

    def rounded(values: Array) -> Array:
        values = packed(values, dtype)
        return values.view(dtype) if values.dtype == jnp.uint16 else values.astype(dtype)

    result = jnp.dot(rounded(_rows(features)), rounded(matrix), preferred_element_type=jnp.float32)
    return result.reshape(*features.shape[:-1], -1)


def outer_sums(left: Array, right: Array, dtype: str) -> Array:
    """Returns `[C, D]`, the sum of the outer products of `[..., C]` and `[..., D]`.

    A CPU is faster if the narrower one is stored transposed.
    """
    left = packed(_rows(left), dtype)
    right = packed(_rows(right), dtype)
    if left.shape[1] > right.shape[1]:
        turned: Array = jax.lax.optimization_barrier(outer_sums(right, left, dtype))
        return turned.T
    # XLA would fold a mere barrier into the product, and then widen both factors.
    keep = fusion_barrier if dtype == "bfloat16" else jax.lax.optimization_barrier
    return dot(keep(left.T), right, dtype)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def product(features: Array, matrix: Array, dtype: str = "float32") -> Array:
    """Returns `[..., C] @ [C, D]`. Its gradients are products in `dtype` too."""
    return dot(features, matrix, dtype)


def _product_backwards(
    dtype: str, saved: tuple[Array, Array], upstream: Array
) -> tuple[Array, ...]:
    features, matrix = saved
    return dot(upstream, matrix.T, dtype), outer_sums(features, upstream, dtype)


def _rows(features: Array) -> Array:
    return features.reshape(-1, features.shape[-1])


product.defvjp(lambda *given: (product(*given), given[:2]), _product_backwards)
