"""A 3x3 convolution whose gradient is fast on a CPU."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array


class Conv3x3(nn.Module):
    """`nn.Conv(features, (3, 3))` on `[B, H, W, C]`, with the same parameters and results."""

    features: int
    kernel_init: nn.initializers.Initializer = nn.initializers.lecun_normal()
    use_bias: bool = True

    @nn.compact
    def __call__(self, inputs: Array) -> Array:
        kernel = self.param("kernel", self.kernel_init, (3, 3, inputs.shape[-1], self.features))
        outputs: Array = _convolve(inputs, kernel)
        if not self.use_bias:
            return outputs
        return outputs + self.param("bias", nn.initializers.zeros, (self.features,))


def _plain(inputs: Array, kernel: Array) -> Array:
    layout = ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(inputs, kernel, (1, 1), "SAME", dimension_numbers=layout)


def _plain_gradients(inputs: Array, kernel: Array, upstream: Array) -> tuple[Array, Array]:
    to_inputs, to_kernel = jax.vjp(_plain, inputs, kernel)[1](upstream)
    return to_inputs, to_kernel


def _cpu_gradients(inputs: Array, kernel: Array, upstream: Array) -> tuple[Array, Array]:
    """The same gradients as one forward convolution and one matrix product.

    Inside a loop, XLA's CPU backend runs the kernel's gradient at a few percent of that speed.
    """
    _, height, width, channels = inputs.shape
    wide = jnp.pad(inputs, ((0, 0), (0, 0), (1, 1), (0, 0)))
    tall = jnp.pad(upstream, ((0, 0), (1, 1), (0, 0), (0, 0)))
    columns = jnp.concatenate([wide[:, :, x : x + width] for x in range(3)], axis=-1)
    rows = jnp.concatenate([tall[:, 2 - y : 2 - y + height] for y in range(3)], axis=-1)
    products = rows.reshape(-1, rows.shape[-1]).T @ columns.reshape(-1, 3 * channels)
    to_kernel = products.reshape(3, -1, 3, channels).transpose(0, 2, 3, 1)
    return _plain(upstream, kernel[::-1, ::-1].swapaxes(2, 3)), to_kernel


_convolve = jax.custom_vjp(_plain)
_convolve.defvjp(
    lambda inputs, kernel: (_plain(inputs, kernel), (inputs, kernel)),
    lambda saved, upstream: jax.lax.platform_dependent(
        *saved, upstream, cpu=_cpu_gradients, default=_plain_gradients
    ),
)
