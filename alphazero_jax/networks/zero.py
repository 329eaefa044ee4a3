"""The networks of AlphaGo Zero and AlphaZero (Silver et al., 2017 and 2018)."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from alphazero_jax.networks.convolution import Conv3x3
from alphazero_jax.networks.signature import Evaluation, Inputs, logits_by_square

_VALUE_UNITS = 256


class ZeroNet(nn.Module):
    """A tower with a policy head and a value head. A layer that batch norm follows has no bias.

    Attributes:
        blocks: after the first convolution; each has two convolutions, or one if it is plain.
        channels: of every 3x3 convolution.
        moves: the game's number of actions.
        board_turns: as in `Traits`. With it, the policy head is convolutional.
        is_dual: whether the heads share one tower.
        is_residual: whether the blocks have skip connections.
    """

    blocks: int
    channels: int
    moves: int
    board_turns: int | None
    is_dual: bool
    is_residual: bool

    @nn.compact
    def __call__(
        self, inputs: Inputs, *, training: bool = False, axis_name: str | None = None
    ) -> Evaluation:
        def norm(features: Array) -> Array:
            return nn.BatchNorm(not training, momentum=0.9, axis_name=axis_name)(features)

        def convolve(features: Array) -> Array:
            return norm(Conv3x3(self.channels, use_bias=False)(features))

        def squeeze(features: Array, planes: int) -> Array:
            """A 1x1 convolution, flattened for a fully connected layer."""
            squeezed = nn.relu(norm(nn.Dense(planes, use_bias=False)(features)))
            return squeezed.reshape(len(features), -1)

        def tower() -> Array:
            features = convolve(inputs.planes.astype(jnp.float32))
            if inputs.scalars is not None:
                features += nn.Dense(self.channels, use_bias=False)(inputs.scalars)[:, None, None]
            features = nn.relu(features)
            for _ in range(self.blocks):
                hidden = nn.relu(convolve(features))
                features = nn.relu(features + convolve(hidden)) if self.is_residual else hidden
            return features

        features = tower()
        if self.board_turns is None:
            logits = nn.Dense(self.moves)(squeeze(features, planes=2))
        else:
            kinds = self.moves // (features.shape[1] * features.shape[2])
            logits = logits_by_square(Conv3x3(kinds)(nn.relu(convolve(features))), self.board_turns)
        hidden = nn.Dense(_VALUE_UNITS)(squeeze(features if self.is_dual else tower(), planes=1))
        return Evaluation(logits, value=jnp.tanh(nn.Dense(1)(nn.relu(hidden)))[:, 0])
