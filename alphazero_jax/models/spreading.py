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
from alphazero_jax.models.products import dot, outer_sums, packed, unpacked
from alphazero_jax.platforms import fusion_barrier

Offsets = tuple[tuple[int, int], ...]
Rings = tuple[tuple[Offsets, float], ...]
"""Points that look alike under symmetry, each with a share that keeps their sum the size of one."""

NEAR: Rings = ((((0, 0),), 1.0), (SIDES, 0.4), (DIAGONALS, 0.4))
_JUMPS = tuple((2 * y, 2 * x) for y, x in SIDES)
_KNIGHTS = tuple((a * y, b * x) for y, x in DIAGONALS for a, b in ((1, 2), (2, 1)))
FAR: Rings = ((_JUMPS, 0.4), (_KNIGHTS, 0.25))


class Chains(struct.PyTreeNode):
    """The `N = H * W * B` points of a batch, grouped.

    Attributes:
        rows: `[N]` the point that stands for each one's chain.
        scales: `[N, 1]` one over the root of that chain's size, and 0 on empty points.
    """

    rows: Array
    scales: Array

    @classmethod
    def of(cls, labels: Array, occupied: Array) -> "Chains":
        """Takes `[H, W, B]` each; a label is the number of a point of its own board."""
        count = labels.shape[-1]
        rows = fusion_barrier((jnp.int32(labels) * count + jnp.arange(count)).reshape(-1))
        sizes = _sum_by_row(jnp.ones((len(rows), 1)), rows)
        return cls(rows, fusion_barrier(occupied.reshape(-1, 1) * jax.lax.rsqrt(sizes)))

    def pooled(self, features: Array) -> Array:
        """Returns `[H, W, B, C]` the scaled sum over each point's chain."""
        sums = _sum_by_row(features.reshape(len(self.rows), -1), self.rows)
        return (sums * self.scales).reshape(features.shape)


def reach(rings: Rings) -> int:
    """Returns how many lines away the farthest point is."""
    return max(y for offsets, _ in rings for y, _ in offsets)


def shifts(padded: Array, offsets: Offsets, margin: int = 1) -> list[Array]:
    """Returns the board as seen at each offset, from a board with that margin."""
    height, width = (side - 2 * margin for side in padded.shape[:2])
    corners = ((margin + y, margin + x) for y, x in offsets)
    return [padded[top : top + height, left : left + width] for top, left in corners]


def spread(rings: Rings, features: Array, chains: Chains | None, dtype: str = "float32") -> Array:
    """Returns `[H, W, B, K C]` what each point sees: a sum for each ring, and for its chain.

    It is `packed` for a product in `dtype`.
    """
    margin = reach(rings)
    padded = jnp.pad(packed(features, dtype), ((margin, margin), (margin, margin), (0, 0), (0, 0)))
    parts = [
        functools.reduce(operator.add, map(unpacked, shifts(padded, offsets, margin))) * share
        for offsets, share in rings
    ]
    if chains is not None:
        parts.append(chains.pooled(features))
    return jnp.concatenate([packed(part, dtype) for part in parts], axis=-1)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 4))
def convolve(
    rings: Rings, features: Array, chains: Chains | None, matrix: Array, dtype: str = "float32"
) -> Array:
    """Returns the `product` of what each point sees and `matrix`."""
    return dot(spread(rings, features, chains, dtype), matrix, dtype)


def _convolve_backwards(
    rings: Rings, dtype: str, saved: tuple[Array, Chains | None, Array], upstream: Array
) -> tuple[Array, None, Array]:
    """Returns the gradients of the features and the matrix.

    Spreading is symmetric, so it is its own transpose, and one serves both gradients.
    """
    features, chains, matrix = saved
    channels = features.shape[-1]
    outputs = matrix.shape[-1]
    seen = spread(rings, upstream, chains, dtype)
    transposed = matrix.reshape(-1, channels, outputs).swapaxes(1, 2).reshape(-1, channels)
    sums = outer_sums(features, seen, dtype)
    to_matrix = sums.reshape(channels, -1, outputs).swapaxes(0, 1).reshape(matrix.shape)
    return dot(seen, transposed, dtype), None, to_matrix


def _sum_by_row(values: Array, rows: Array) -> Array:
    sums = jnp.zeros_like(values).at[rows].add(values, mode="promise_in_bounds")
    return sums.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)


convolve.defvjp(lambda *given: (convolve(*given), given[1:4]), _convolve_backwards)
