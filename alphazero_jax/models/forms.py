"""Two ways to compute the layers of the isotropic network from the same weights.

A CPU lacks multiplications, so it adds up a point's neighbours before it multiplies. An accelerator
lacks memory bandwidth, so it spreads the weights into an ordinary kernel and keeps 16-bit features.
"""

import abc
import dataclasses
import functools
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from alphazero_jax.models import spreading
from alphazero_jax.models.products import product
from alphazero_jax.models.shapes import shape_flags, shape_numbers
from alphazero_jax.models.spreading import FAR, NEAR, Chains, Rings


@dataclasses.dataclass(frozen=True)
class Form(abc.ABC):
    """The operations on a batch of boards' features, whose last axis has the channels.

    Attributes:
        dtype: the type of the factors in its products.
        batch_axis: the axis of the boards. The other two are the rows and the columns.
    """

    dtype: str
    batch_axis: ClassVar[int]

    def arranged(self, boards: Array) -> Array:
        """Returns `[B, H, W, ...]` boards in this form's order of axes."""
        return jnp.moveaxis(boards, 0, self.batch_axis)

    def by_board(self, features: Array) -> Array:
        """Returns features in this form's order of axes as `[B, H, W, ...]`."""
        return jnp.moveaxis(features, self.batch_axis, 0)

    def maximum(self, features: Array) -> Array:
        """Returns `[B, C]` in float32."""
        return jnp.float32(features.max(axis=self._board_axes))

    @abc.abstractmethod
    def mean(self, features: Array) -> Array:
        """Returns `[B, C]` in float32."""

    @abc.abstractmethod
    def chains(self, labels: Array, occupied: Array) -> Any:
        """Groups the points. A label is the number of a point that a chain's stones share."""

    @abc.abstractmethod
    def embed_shapes(self, table: Array, stones: Array) -> Array:
        """Returns the table's row for the surroundings of each point."""

    @abc.abstractmethod
    def product(self, features: Array, matrix: Array) -> Array:
        """Returns `features @ matrix`, as features."""

    @abc.abstractmethod
    def read_out(self, features: Array, matrix: Array) -> Array:
        """Returns `features @ matrix` as `[D, B, H * W]` in float32."""

    @abc.abstractmethod
    def convolve(
        self, features: Array, chains: Any, near: Array, far: Array | None, bias: Array
    ) -> Array:
        """Returns a linear function of what each point sees.

        Args:
            features: with `C` channels.
            chains: what `chains` returned, or None.
            near: `[3 C, D]` the weights of the `NEAR` rings, and `C` more rows for any chains.
            far: `[2 F, D]` those of the `FAR` rings, for the first `F` channels; or None.
            bias: `[D]`, or `[B, D]` for each board.
        """

    @property
    def _board_axes(self) -> tuple[int, ...]:
        return tuple(axis for axis in range(3) if axis != self.batch_axis)


class Summed(Form):
    """The form for a CPU: `[H, W, B, C]` features in float32, with gathers and scatters."""

    batch_axis = 2

    def mean(self, features: Array) -> Array:
        points = features.shape[0] * features.shape[1]  # A product is faster than the reduction.
        means = jnp.full(points, 1 / points) @ features.reshape(points, -1)
        return means.reshape(features.shape[2:])

    def chains(self, labels: Array, occupied: Array) -> Chains:
        return Chains.of(labels, occupied)

    def embed_shapes(self, table: Array, stones: Array) -> Array:
        return _rows(table, shape_numbers(stones))

    def product(self, features: Array, matrix: Array) -> Array:
        return product(features, matrix, self.dtype)

    def read_out(self, features: Array, matrix: Array) -> Array:
        return product(features, matrix).reshape(-1, features.shape[2], matrix.shape[1]).T

    def convolve(
        self, features: Array, chains: Chains | None, near: Array, far: Array | None, bias: Array
    ) -> Array:
        hidden = spreading.convolve(NEAR, features, chains, near, self.dtype)
        if far is not None:
            seen = spreading.spread(FAR, features[..., : len(far) // len(FAR)], None)
            hidden += self.product(seen, far)
        return hidden + bias


class Convolved(Form):
    """The form for an accelerator: `[B, H, W, C]` features in `dtype`, with products alone."""

    batch_axis = 0

    def mean(self, features: Array) -> Array:
        return features.mean(axis=self._board_axes, dtype=jnp.float32)

    def chains(self, labels: Array, occupied: Array) -> Array:
        """Returns `[B, P, Q]`: one over the root of a chain's size, between each two of its stones.

        The `Q` points are those of a board with a spare row above and below. The first reaches all.
        """
        width = labels.shape[-1]
        labels = jax.lax.collapse(labels, 1)
        is_shared = labels[:, :, None] == labels[:, None]
        scales = occupied.reshape(labels.shape) * jax.lax.rsqrt(is_shared.sum(-1, jnp.float32))
        links = jnp.pad(is_shared * scales[..., None], ((0, 0), (0, 0), (width, width)))
        return (links + (np.arange(links.shape[-1]) == 0)).astype(self.dtype)

    def embed_shapes(self, table: Array, stones: Array) -> Array:
        return _embedded(table, stones, self.dtype)

    def product(self, features: Array, matrix: Array) -> Array:
        # cuDNN fuses a convolution with the sum that follows it, and XLA a product only at times.
        return self._slide(features, matrix[None, None])

    def read_out(self, features: Array, matrix: Array) -> Array:
        points = jax.lax.collapse(features, 1, 3)
        return jnp.einsum(
            "bpc,cd->dbp", points, matrix.astype(self.dtype), preferred_element_type=jnp.float32
        )

    def convolve(
        self, features: Array, chains: Array | None, near: Array, far: Array | None, bias: Array
    ) -> Array:
        channels = features.shape[-1]
        of_rings, of_chains = jnp.split(near, [len(NEAR) * channels])
        kernel = _kernel(NEAR, of_rings)
        if far is not None:
            outer = _kernel(FAR, far)
            outer = jnp.pad(outer, ((0, 0), (0, 0), (0, channels - outer.shape[2]), (0, 0)))
            kernel = jnp.pad(kernel, ((1, 1), (1, 1), (0, 0), (0, 0))) + outer
        bias = bias.astype(self.dtype)
        if chains is None:
            return self._slide(features, kernel) + bias[..., None, None, :]
        # The bias rides on the first spare point. Adding it apart would take one more pass.
        sent = self._slide(features, of_chains[None, None], padding=((1, 1), (0, 0)))
        sent = jax.lax.collapse(sent, 1, 3)
        bias = jnp.broadcast_to(bias, sent[:, 0].shape)
        sent = jax.lax.dynamic_update_index_in_dim(sent, bias, 0, axis=1)
        return self._slide(features, kernel) + (chains @ sent).reshape(*features.shape[:-1], -1)

    def _slide(self, features: Array, kernel: Array, padding: Any = "SAME") -> Array:
        factors = features.astype(self.dtype), kernel.astype(self.dtype)
        layout = "NHWC", "HWIO", "NHWC"
        return jax.lax.conv_general_dilated(*factors, (1, 1), padding, dimension_numbers=layout)


def _kernel(rings: Rings, matrix: Array) -> Array:
    """Returns the `[S, S, C, D]` kernel that has each ring's `C` rows at all of its offsets."""
    margin = spreading.reach(rings)
    shares = np.zeros((len(rings), 2 * margin + 1, 2 * margin + 1, 1, 1), np.float32)
    for ring, (offsets, share) in enumerate(rings):
        rows, columns = np.transpose(offsets) + margin
        shares[ring, rows, columns] = share
    return (shares * matrix.reshape(len(rings), 1, 1, -1, matrix.shape[-1])).sum(axis=0)


def _rows(table: Array, numbers: Array) -> Array:
    return table.at[numbers].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _flags(stones: Array, dtype: str) -> Array:
    return jnp.moveaxis(shape_flags(jnp.moveaxis(stones, 0, 2)), 2, 0).astype(dtype)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _embedded(table: Array, stones: Array, dtype: str) -> Array:
    """Returns the table's row for the shape around each point.

    A TPU gathers slowly. So does a GPU scatter the gradient, most of which is for a few rows.
    """

    def gathered(table: Array, stones: Array) -> Array:
        return _rows(table, jnp.moveaxis(shape_numbers(jnp.moveaxis(stones, 0, 2)), 2, 0))

    def multiplied(table: Array, stones: Array) -> Array:
        return _flags(stones, dtype) @ table

    return jax.lax.platform_dependent(table.astype(dtype), stones, tpu=multiplied, default=gathered)


def _embedded_backwards(dtype: str, stones: Array, upstream: Array) -> tuple[Array, None]:
    flags = _flags(stones, dtype)
    return jnp.einsum("bhws,bhwc->sc", flags, upstream, preferred_element_type=jnp.float32), None


_embedded.defvjp(lambda *given: (_embedded(*given), given[1]), _embedded_backwards)
