"""Winograd's 3x3 convolution (Lavin and Gray, 2016), in under a third of the multiplications."""

import functools

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from alphazero_jax.models.convolution import convolve
from alphazero_jax.platforms import by_platform

_NODES = 0, 1, -1, 0.5, -2  # Small ones keep the rounding error near that of a plain convolution.
_LEAST_POINTS = 500  # With fewer, transforming the kernel costs more than it saves.


class WinogradConv(nn.Module):
    """A convolution without a bias on square `[H, W, B, C]` boards, by Winograd on a CPU."""

    features: int
    side: int = 3

    @nn.compact
    def __call__(self, inputs: Array) -> Array:
        shape = self.side, self.side, inputs.shape[-1], self.features
        kernel = self.param("kernel", nn.initializers.lecun_normal(), shape)
        is_large = inputs[..., 0].size >= _LEAST_POINTS and inputs.dtype == jnp.float32
        if self.side == 3 and is_large:
            return by_platform(inputs, kernel, cpu=winograd, accelerator=_direct)
        return _direct(inputs, kernel)


def _direct(inputs: Array, kernel: Array) -> Array:
    return jnp.moveaxis(convolve(jnp.moveaxis(inputs, 2, 0), kernel), 0, 2)


def winograd(inputs: Array, kernel: Array) -> Array:
    """Convolves `[H, W, B, C]` inputs with a 3x3 kernel by Winograd's method.

    Every step is a matrix product, which is what XLA runs best.
    """
    size, _, batch, channels = inputs.shape
    there, of_kernel, back = _transforms(size)
    nodes = len(of_kernel)
    tiles = len(there) // len(of_kernel)

    def on_both_axes(matrix: np.ndarray, board: Array) -> Array:
        rows = (matrix @ board.reshape(len(board), -1)).reshape(len(matrix), len(board), -1)
        return jnp.broadcast_to(matrix, (len(matrix), *matrix.shape)) @ rows

    spread = on_both_axes(there, inputs).reshape(nodes, tiles, nodes, -1).swapaxes(1, 2)
    weights = np.kron(of_kernel, of_kernel) @ kernel.reshape(9, -1)
    products = spread.reshape(nodes**2, -1, channels) @ weights.reshape(nodes**2, channels, -1)
    products = products.reshape(nodes, nodes, tiles, -1).swapaxes(1, 2).reshape(nodes * tiles, -1)
    return on_both_axes(back, products).reshape(size, size, batch, -1)


@functools.cache
def _transforms(size: int) -> tuple[np.ndarray, ...]:
    """Returns the matrices from a line of the board to its tiles, for a kernel, and back."""
    side = min((3, 4), key=lambda side: (side + 2) * -(-size // side))
    nodes = side + 2
    tiles = -(-size // side)

    def powers(count: int) -> np.ndarray:  # The last node is infinity.
        return np.vstack(
            [np.vander(_NODES[: nodes - 1], count, increasing=True), np.eye(count)[-1]]
        )

    there = np.zeros((nodes, tiles, tiles * side + 2))
    back = np.zeros((tiles * side, nodes, tiles))
    for tile in range(tiles):
        there[:, tile, tile * side :][:, :nodes] = np.linalg.inv(powers(nodes)).T
        back[tile * side :][:side, :, tile] = powers(side).T
    matrices = there[..., 1 : size + 1].reshape(-1, size), powers(3), back[:size].reshape(size, -1)
    return tuple(matrix.astype(np.float32) for matrix in matrices)
