"""The networks of AlphaGo Zero and AlphaZero (Silver et al., 2017 and 2018)."""

import dataclasses
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from alphazero_jax.games.game import Game
from alphazero_jax.models.convolution import Conv3x3
from alphazero_jax.models.model import logits_by_square
from alphazero_jax.models.towers import Tower

_VALUE_UNITS = 256


@dataclasses.dataclass(frozen=True, kw_only=True)
class DualRes(Tower):
    """AlphaGo Zero's network: one residual tower under both heads.

    The names of its variants say whether the heads share a tower, and whether it is residual.
    """

    name = "dual_res"

    def module_for(self, game: Game) -> nn.Module:
        kinds = self.name.startswith("dual"), self.name.endswith("res")
        return ZeroNet(self.blocks, self.channels, game.num_actions, game.board_turns, *kinds)


class SepRes(DualRes):
    """Residual towers, one for the policy and one for the value."""

    name = "sep_res"


class DualConv(DualRes):
    """One plain convolutional tower under both heads."""

    name = "dual_conv"


class SepConv(DualRes):
    """Plain convolutional towers, one for the policy and one for the value."""

    name = "sep_conv"


class ZeroNet(nn.Module):
    """A tower with a policy head and a value head. A layer that batch norm follows has no bias.

    Attributes:
        blocks: after the first convolution; each has two convolutions, or one if it is plain.
        channels: of every 3x3 convolution.
        moves: the game's number of actions.
        board_turns: as in `Game`. With it, the policy head is convolutional.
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
        self, planes: Array, training: bool, axis_name: str | None, scalars: Array | None = None
    ) -> tuple[Any, ...]:
        def norm(features: Array) -> Array:
            return nn.BatchNorm(not training, momentum=0.9, axis_name=axis_name)(features)

        def convolve(features: Array) -> Array:
            return norm(Conv3x3(self.channels, use_bias=False)(features))

        def squeeze(features: Array, count: int) -> Array:
            """Applies a 1x1 convolution, and flattens the result for a fully connected layer."""
            squeezed = nn.relu(norm(nn.Dense(count, use_bias=False)(features)))
            return squeezed.reshape(len(features), -1)

        def tower() -> Array:
            features = convolve(planes)
            if scalars is not None:
                features += nn.Dense(self.channels, use_bias=False)(scalars)[:, None, None]
            features = nn.relu(features)
            for _ in range(self.blocks):
                hidden = nn.relu(convolve(features))
                features = nn.relu(features + convolve(hidden)) if self.is_residual else hidden
            return features

        features = tower()
        if self.board_turns is None:
            logits = nn.Dense(self.moves)(squeeze(features, count=2))
        else:
            kinds = self.moves // (features.shape[1] * features.shape[2])
            logits = logits_by_square(Conv3x3(kinds)(nn.relu(convolve(features))), self.board_turns)
        hidden = nn.Dense(_VALUE_UNITS)(squeeze(features if self.is_dual else tower(), count=1))
        return logits, jnp.tanh(nn.Dense(1)(nn.relu(hidden))), {"features": features}
