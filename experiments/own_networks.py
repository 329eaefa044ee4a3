"""Two ordinary Flax networks, each also written our way, for `own_networks.toml`."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from alphazero_jax.models.convolution import Conv


class Mlp(nn.Module):
    """A residual MLP of `nn.Dense` layers."""

    num_actions: int

    def layer(self) -> nn.Module:
        return nn.Dense(128)

    @nn.compact
    def __call__(self, planes: Array) -> tuple[Array, Array]:
        hidden = self.layer()(planes.reshape(len(planes), -1))
        for _ in range(2):
            hidden += self.layer()(nn.relu(self.layer()(nn.LayerNorm()(hidden))))
        return _outputs(nn.relu(nn.LayerNorm()(hidden)), self.num_actions)


class ResNet(nn.Module):
    """A ResNet of `nn.Conv` layers."""

    num_actions: int

    def layer(self) -> nn.Module:
        return nn.Conv(16, (3, 3))

    @nn.compact
    def __call__(self, planes: Array) -> tuple[Array, Array]:
        hidden = self.layer()(planes)
        for _ in range(2):
            hidden += self.layer()(nn.relu(self.layer()(nn.relu(hidden))))
        features = nn.LayerNorm()(nn.relu(hidden).reshape(len(planes), -1))
        return _outputs(features, self.num_actions)


class OurMlp(Mlp):
    def layer(self) -> nn.Module:
        return _NamedDense(128)


class OurResNet(ResNet):
    def layer(self) -> nn.Module:
        return Conv(16)


class _NamedDense(nn.Module):
    """Muon knows its weights by their name."""

    features: int

    @nn.compact
    def __call__(self, inputs: Array) -> Array:
        shape = inputs.shape[-1], self.features
        matrix: Array = self.param("matrix", nn.initializers.lecun_normal(), shape)
        return inputs @ matrix + self.param("bias", nn.initializers.zeros, shape[1:])


def _outputs(features: Array, num_actions: int) -> tuple[Array, Array]:
    return nn.Dense(num_actions)(features), jnp.tanh(nn.Dense(1)(features))
