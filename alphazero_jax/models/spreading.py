"""A convolution that treats all directions alike, and that also reaches along chains of stones.

A point sees itself, the sum of its four neighbours, the sum of its four diagonals, and perhaps its
chain. That is a third of a 3x3 kernel's work, and no weight has to be learned in eight directions.
The sums over its jumps and its knight's moves reach farther in the same way.
Features are `[H, W, B, C]`, so that a shift of the board moves long rows.
"""

import functools
import operator

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from alphazero_jax.games.go.position import DIAGONALS, SIDES
from alphazero_jax.runtime import stored

Offsets = tuple[tuple[int, int], ...]
Rings = tuple[tuple[Offsets, float], ...]
"""Points that look alike under symmetry, each with a share that keeps their sum the size of one."""

NEAR: Rings = ((((0, 0),), 1.0), (SIDES, 0.4), (DIAGONALS, 0.4))
_JUMPS = tuple((2 * y, 2 * x) for y, x in SIDES)
_KNIGHTS = tuple((a * y, b * x) for y, x in DIAGONALS for a, b in ((1, 2), (2, 1)))
FAR: Rings = ((_JUMPS, 0.4), (_KNIGHTS, 0.25))


def is_dense() -> bool:
    """Whether to multiply by matrices of 0 and 1, where a CPU would rather gather and scatter."""
    return jax.default_backend() != "cpu"


class Chains(struct.PyTreeNode):
    """The `N = H * W * B` points of a batch, grouped.

    Attributes:
        rows: `[N]` the point that stands for each one's chain; or in the dense form `[B, P, P]`,
            1 where two points share a chain.
        scales: `[N, 1]` one over the root of that chain's size, and 0 on empty points.
    """

    rows: Array
    scales: Array

    @classmethod
    def of(cls, labels: Array, occupied: Array) -> "Chains":
        """Takes `[H, W, B]` each; a label is the number of a point of its own board."""
        count = labels.shape[-1]
        if is_dense():
            by_board = labels.reshape(-1, count).T
            rows = jnp.float32(by_board[:, None] == by_board[:, :, None])
            sizes = rows.sum(axis=-1).T.reshape(-1, 1)
        else:
            rows = stored((jnp.int32(labels) * count + jnp.arange(count)).reshape(-1))
            sizes = _sum_by_row(jnp.ones((len(rows), 1)), rows)
        return cls(rows, stored(occupied.reshape(-1, 1) * jax.lax.rsqrt(sizes)))

    def pooled(self, features: Array) -> Array:
        """Returns `[H, W, B, C]` the scaled sum over each point's chain."""
        if self.rows.ndim == 3:
            sums = jnp.einsum("bpq,qbc->pbc", self.rows, features.reshape(-1, *features.shape[2:]))
        else:
            sums = _sum_by_row(features.reshape(len(self.rows), -1), self.rows)
        return (sums.reshape(len(self.scales), -1) * self.scales).reshape(features.shape)


def shifts(padded: Array, offsets: Offsets, margin: int = 1) -> list[Array]:
    """Returns the board as seen at each offset, from a board with that margin."""
    height, width = (side - 2 * margin for side in padded.shape[:2])
    corners = ((margin + y, margin + x) for y, x in offsets)
    return [padded[top : top + height, left : left + width] for top, left in corners]


def spread(rings: Rings, features: Array, chains: Chains | None) -> Array:
    """Returns `[H, W, B, K C]` what each point sees: a sum for each ring, and for its chain."""
    margin = max(y for offsets, _ in rings for y, _ in offsets)
    padded = jnp.pad(features, ((margin, margin), (margin, margin), (0, 0), (0, 0)))
    parts = [
        functools.reduce(operator.add, shifts(padded, offsets, margin)) * share
        for offsets, share in rings
    ]
    if chains is not None:
        parts.append(chains.pooled(features))
    return jnp.concatenate(parts, axis=-1)


def product(features: Array, matrix: Array, dtype: str = "float32") -> Array:
    """Returns `[..., C] @ [C, D]` in float32. Factors of another `dtype` have no gradient."""
    rows = features.reshape(-1, features.shape[-1])
    if dtype != "float32":
        factors = _rounded(rows, dtype), _rounded(matrix, dtype)
        result = jnp.dot(*factors, preferred_element_type=jnp.float32)
    else:
        result = _product(rows, matrix)
    return result.reshape(*features.shape[:-1], -1)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def convolve(rings: Rings, features: Array, chains: Chains | None, matrix: Array) -> Array:
    """Returns `product(spread(rings, features, chains), matrix)`."""
    return product(spread(rings, features, chains), matrix)


def _convolve_backwards(
    rings: Rings, saved: tuple[Array, Chains | None, Array], upstream: Array
) -> tuple[Array, None, Array]:
    """Spreading is symmetric, so it is its own transpose, and one serves both gradients."""
    features, chains, matrix = saved
    channels, outputs = features.shape[-1], matrix.shape[-1]
    seen = spread(rings, upstream, chains)
    transposed = matrix.reshape(-1, channels, outputs).swapaxes(1, 2).reshape(-1, channels)
    sums = _outer_sums(features.reshape(-1, channels), seen.reshape(-1, seen.shape[-1]))
    to_matrix = sums.reshape(channels, -1, outputs).swapaxes(0, 1).reshape(matrix.shape)
    return product(seen, transposed), None, to_matrix


def _outer_sums(left: Array, right: Array) -> Array:
    """Returns `left.T @ right`. A CPU is faster if the narrower one is stored transposed."""
    if is_dense():
        return left.T @ right
    if left.shape[1] > right.shape[1]:
        turned: Array = jax.lax.optimization_barrier(_outer_sums(right, left))
        return turned.T
    transposed: Array = jax.lax.optimization_barrier(left.T)
    return transposed @ right


def _sum_by_row(values: Array, rows: Array) -> Array:
    sums = jnp.zeros_like(values).at[rows].add(values, mode="promise_in_bounds")
    return sums.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _rounded(values: Array, dtype: str) -> Array:
    """Rounds finite values. XLA's own conversion costs a CPU as much as the product saves."""
    if dtype != "bfloat16" or is_dense():
        return values.astype(dtype)
    bits = jax.lax.bitcast_convert_type(values, jnp.uint32)
    return jax.lax.bitcast_convert_type(jnp.uint16(bits + 0x8000 >> 16), jnp.bfloat16)


convolve.defvjp(lambda *given: (convolve(*given), given[1:]), _convolve_backwards)
_product = jax.custom_vjp(lambda rows, matrix: rows @ matrix)
_product.defvjp(
    lambda rows, matrix: (rows @ matrix, (rows, matrix)),
    lambda saved, upstream: (upstream @ saved[1].T, _outer_sums(saved[0], upstream)),
)
