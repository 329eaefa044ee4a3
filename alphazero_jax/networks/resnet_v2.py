"""The network of pgx's AlphaZero example: pre-activation blocks, batch norm and dense heads."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from alphazero_jax.networks.convolution import Conv3x3
from alphazero_jax.networks.signature import Evaluation, Inputs


class ResNetV2(nn.Module):
    """A policy and value network for one board size."""

    blocks: int
    channels: int
    moves: int

    @nn.compact
    def __call__(
        self, inputs: Inputs, *, training: bool = False, axis_name: str | None = None
    ) -> Evaluation:
        def activate(features: Array) -> Array:
            norm = nn.BatchNorm(not training, momentum=0.9, axis_name=axis_name)
            return nn.relu(norm(features))

        def head(features: Array, planes: int) -> Array:
            return activate(nn.Dense(planes)(features)).reshape(len(features), -1)

        trunk = Conv3x3(self.channels)(inputs.planes.astype(jnp.float32))
        if inputs.scalars is not None:
            trunk += nn.Dense(self.channels, use_bias=False)(inputs.scalars)[:, None, None]
        for _ in range(self.blocks):
            hidden = Conv3x3(self.channels)(activate(trunk))
            trunk += Conv3x3(self.channels)(activate(hidden))
        trunk = activate(trunk)

        logits = nn.Dense(self.moves)(head(trunk, planes=2))
        hidden = nn.relu(nn.Dense(self.channels)(head(trunk, planes=1)))
        return Evaluation(logits=logits, value=jnp.tanh(nn.Dense(1)(hidden))[:, 0])
