"""A convolution whose gradient is fast on a CPU."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from alphazero_jax.platforms import by_platform

_CACHED_POINTS = 800  # Their shifted copies still fit a core's cache.


class Conv(nn.Module):
    """`nn.Conv(features, (side, side))` on `[B, H, W, C]`, with a faster gradient on a CPU."""

    features: int
    kernel_init: nn.initializers.Initializer = nn.initializers.lecun_normal()
    use_bias: bool = True
    side: int = 3

    @nn.compact
    def __call__(self, inputs: Array) -> Array:
        shape = self.side, self.side, inputs.shape[-1], self.features
        outputs: Array = convolve(inputs, self.param("kernel", self.kernel_init, shape))
        if not self.use_bias:
            return outputs
        return outputs + self.param("bias", nn.initializers.zeros, (self.features,))


class Conv3x3(Conv):
    """A 3x3 `Conv`, under the class name after which stored networks' weights are called."""


def _plain(inputs: Array, kernel: Array) -> Array:
    layout = ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(inputs, kernel, (1, 1), "SAME", dimension_numbers=layout)


def _plain_gradients(inputs: Array, kernel: Array, upstream: Array) -> tuple[Array, Array]:
    to_inputs, to_kernel = jax.vjp(_plain, inputs, kernel)[1](upstream)
    return to_inputs, to_kernel


def _cpu_gradients(inputs: Array, kernel: Array, upstream: Array) -> tuple[Array, Array]:
    """Returns a convolution's gradients, by one forward convolution and some matrix products.

    Inside a loop, XLA's CPU backend runs the kernel's gradient at a few percent of that speed.
    """
    batch, height, width, _ = inputs.shape
    fitting = range(1, max(_CACHED_POINTS // (height * width), 1) + 1)
    together = max(count for count in fitting if batch % count == 0)
    groups = [array.reshape(-1, together, *array.shape[1:]) for array in (inputs, upstream)]

    def add(total: Array, group: list[Array]) -> tuple[Array, None]:
        return total + _kernel_gradient(group[0], group[1], len(kernel)), None

    to_kernel, _ = jax.lax.scan(add, jnp.zeros_like(kernel), groups)
    return _plain(upstream, kernel[::-1, ::-1].swapaxes(2, 3)), to_kernel


def _kernel_gradient(inputs: Array, upstream: Array, side: int) -> Array:
    _, height, width, channels = inputs.shape
    margin = (side // 2, side // 2)
    wide = jnp.pad(inputs, ((0, 0), (0, 0), margin, (0, 0)))
    tall = jnp.pad(upstream, ((0, 0), margin, (0, 0), (0, 0)))
    columns = jnp.concatenate([wide[:, :, x : x + width] for x in range(side)], axis=-1)
    rows = jnp.concatenate([tall[:, y : y + height] for y in reversed(range(side))], axis=-1)
    products = rows.reshape(-1, rows.shape[-1]).T @ columns.reshape(-1, side * channels)
    return products.reshape(side, -1, side, channels).transpose(0, 2, 3, 1)


convolve = jax.custom_vjp(_plain)
convolve.defvjp(
    lambda inputs, kernel: (_plain(inputs, kernel), (inputs, kernel)),
    lambda saved, upstream: by_platform(
        *saved, upstream, cpu=_cpu_gradients, accelerator=_plain_gradients
    ),
)
