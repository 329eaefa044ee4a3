"""A convolution whose gradient is fast on a CPU."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array


class Conv(nn.Module):
    """`nn.Conv(features, (side, side))` on `[B, H, W, C]`, with the same parameters and results."""

    features: int
    kernel_init: nn.initializers.Initializer = nn.initializers.lecun_normal()
    use_bias: bool = True
    side: int = 3

    @nn.compact
    def __call__(self, inputs: Array) -> Array:
        shape = self.side, self.side, inputs.shape[-1], self.features
        outputs: Array = _convolve(inputs, self.param("kernel", self.kernel_init, shape))
        if not self.use_bias:
            return outputs
        return outputs + self.param("bias", nn.initializers.zeros, (self.features,))


class Conv3x3(Conv):
    """Flax names a layer's weights after its class, and stored networks have this one."""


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
    (_, height, width, channels), side = inputs.shape, len(kernel)
    margin = side // 2, side // 2
    wide = jnp.pad(inputs, ((0, 0), (0, 0), margin, (0, 0)))
    tall = jnp.pad(upstream, ((0, 0), margin, (0, 0), (0, 0)))
    columns = jnp.concatenate([wide[:, :, x : x + width] for x in range(side)], axis=-1)
    rows = jnp.concatenate([tall[:, y : y + height] for y in reversed(range(side))], axis=-1)
    products = rows.reshape(-1, rows.shape[-1]).T @ columns.reshape(-1, side * channels)
    to_kernel = products.reshape(side, -1, side, channels).transpose(0, 2, 3, 1)
    return _plain(upstream, kernel[::-1, ::-1].swapaxes(2, 3)), to_kernel


_convolve = jax.custom_vjp(_plain)
_convolve.defvjp(
    lambda inputs, kernel: (_plain(inputs, kernel), (inputs, kernel)),
    lambda saved, upstream: jax.lax.platform_dependent(
        *saved, upstream, cpu=_cpu_gradients, default=_plain_gradients
    ),
)
