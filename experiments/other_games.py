"""The ideas that the studies of chess and Othello try and `fast` does without, as own parts."""

import dataclasses
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import Array

import alphazero_jax as az
from alphazero_jax.models.mixer import Linear, Mixer, MixerNet


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Variant(Mixer):
    @property
    def architecture(self) -> str:
        return f"{__file__}:{type(self).__name__}"


class DensePolicy(_Variant):
    """One dense layer from the whole board to all moves."""

    def module_for(self, game: az.Game) -> nn.Module:
        return super().module_for(dataclasses.replace(game, layout=None))


class _AttentionBlock(nn.Module):
    board: tuple[int, int]

    @nn.compact
    def __call__(self, trunk: Array) -> Array:
        channels = len(trunk)
        bias = self.param("bias", nn.initializers.zeros, (channels, 1, 1))
        hidden = Linear(channels, 0.7, name="own")(trunk)
        hidden += Linear(channels, 0.7, name="others")(self.mixed(trunk))
        return trunk + Linear(channels, 0, name="second")(nn.relu(hidden + bias))

    def mixed(self, trunk: Array) -> Array:
        heads = 2
        width = len(trunk) // 2
        squares = trunk.shape[-1]
        tokens = nn.LayerNorm()(trunk.transpose(1, 2, 0))
        queries, keys, values = (nn.DenseGeneral((heads, width))(tokens) for _ in range(3))
        bias = self.param("bias_of_pairs", nn.initializers.zeros, (1, heads, squares, squares))
        found = nn.dot_product_attention(queries, keys, values, bias)
        return found.reshape(tokens.shape).transpose(2, 0, 1)


class Attention(_Variant):
    """Two heads of attention over the squares, with a learned bias, in place of the kernels."""

    def module_for(self, game: az.Game) -> nn.Module:
        return MixerNet(self.blocks, self.channels, game, _AttentionBlock)


class _OutcomesNet(MixerNet):
    def judged(self, summary: Array) -> tuple[Array, dict[str, Array]]:
        outcomes = nn.Dense(3, kernel_init=nn.initializers.zeros)(summary)
        return nn.softmax(outcomes) @ jnp.array([-1.0, 0.0, 1.0]), {"outcomes": outcomes}


class WinDrawLoss(_Variant):
    """Its value is the chance of a win less that of a loss. `Outcomes` teaches the three."""

    def module_for(self, game: az.Game) -> nn.Module:
        return _OutcomesNet(self.blocks, self.channels, game)


class Outcomes(az.Head):
    name = "outcomes"

    def record(self, game: az.Game, transitions: az.Transition) -> Array:
        return transitions.reward

    def returns(self, records: Array, discounts: Array) -> Array:
        return az.lambda_return(records, discounts)

    def loss(self, game: az.Game, prediction: Array, target: Array) -> Any:
        return optax.softmax_cross_entropy_with_integer_labels(prediction, jnp.int32(target) + 1)


class Material(az.Head):
    """The mover's lead some twenty moves on, as a target beside the value."""

    name = "material"

    def record(self, game: az.Game, transitions: az.Transition) -> Array:
        assert game.material
        return -jax.vmap(game.material)(transitions.next_state)

    def returns(self, records: Array, discounts: Array) -> Array:
        return az.lambda_return(records * jnp.where(discounts == 0, 1, 0.05), 0.95 * discounts)


class MovesLeft(az.Head):
    name = "moves_left"

    def record(self, game: az.Game, transitions: az.Transition) -> Array:
        return jnp.full_like(transitions.reward, 0.01)

    def returns(self, records: Array, discounts: Array) -> Array:
        return az.lambda_return(records, jnp.abs(discounts))
