"""KataGo's networks (Wu, 2019), with global pooling and nested bottlenecks, on any board size."""

import dataclasses
import re
from collections.abc import Iterator
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import pgx
from jax import Array

from alphazero_jax.config.settings import setting
from alphazero_jax.errors import UserError
from alphazero_jax.games.game import Game
from alphazero_jax.games.go.game import as_go
from alphazero_jax.games.go.katago_planes import HAS_SUPERKO, katago_inputs
from alphazero_jax.models.model import Inputs, Model
from alphazero_jax.models.winograd import WinogradConv

LEAD_UNIT = 20.0
MOST_CHANNELS = 4096
_ACTIVATIONS = {"relu": nn.relu, "mish": jax.nn.mish}
_WIDTH = "[1-9][0-9]{0,3}"
_PLAIN = rf"{_WIDTH}(\+{_WIDTH})?"
_BLOCK = rf"({_PLAIN}|{_WIDTH}\({_PLAIN}(,{_PLAIN})*\))"
_USUAL_SIZE = 14  # Pooling also tells the network how far the board's side is from this.


def _width(default: int, of: str, low: int = 1) -> Any:
    return setting(default, f"Channels of {of}.", low=low, high=MOST_CHANNELS)


@dataclasses.dataclass(frozen=True, kw_only=True)
class KataGo(Model):
    """The defaults are the sizes of its b6c96. Its rules are the game's, and its score the lead."""

    name = "katago"
    square_outputs = ("ownership",)
    plays_any_size = True
    engine_keys: ClassVar = {"prior_temperature": 1.0, "backup": "pruned", "random_symmetry": True}
    channels: int = _width(96, "the trunk")
    trunk: str = setting(
        "96,96,64+32,96,64+32,96",
        "Each block's channels: 96 is plain, 64+32 pools 32, and 48(48,32+16) is a bottleneck.",
    )
    stem: int = setting(5, "The side of the first convolution.", low=1, high=9)
    activation: str = setting("relu", "After every layer.", choices=tuple(_ACTIVATIONS))
    policy_channels: int = _width(32, "the policy head")
    pooled_channels: int = _width(32, "its pooling")
    pass_channels: int = _width(0, "a hidden layer for the pass, if any", low=0)
    value_channels: int = _width(32, "the value head")
    value_units: int = _width(64, "its hidden layer")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not re.fullmatch(f"{_BLOCK}(,{_BLOCK})*", self.trunk):
            raise UserError(f"trunk must be blocks as in 96,64+32,48(48,48), not {self.trunk!r}")

    @property
    def architecture(self) -> str:
        return self.name

    def encode(self, game: Game, states: pgx.State) -> Inputs:
        planes, scalars = katago_inputs(as_go(game).bitset.board(states))
        return {"planes": planes, "scalars": scalars}

    def module_for(self, game: Game) -> nn.Module:
        as_go(game)
        return KataGoNet(self)


def _pooled(features: Array, *, for_value: bool = False) -> Array:
    """Pools `[H, W, B, C]` features to `[B, 3 C]`, as KataGo does."""
    mean = features.mean(axis=(0, 1))
    offset = (features.shape[1] - _USUAL_SIZE) / 10
    last = mean * (offset**2 - 0.1) if for_value else features.max(axis=(0, 1))
    return jnp.concatenate([mean, mean * offset, last], axis=-1)


class KataGoNet(nn.Module):
    """The module of a KataGo network.

    Its layers are numbered in the order of KataGo's file. Batch norm is a scale and a bias.
    """

    config: KataGo

    @nn.compact
    def __call__(self, planes: Array, scalars: Array) -> tuple[Any, ...]:
        config = self.config
        activate = _ACTIVATIONS[self.config.activation]
        names = (f"layer_{number}" for number in range(2**20))

        def linear(inputs: Array, width: int, *, bias: bool = False) -> Array:
            return nn.Dense(width, use_bias=bias, name=next(names))(inputs)

        def convolve(inputs: Array, width: int, side: int = 3) -> Array:
            return WinogradConv(width, side, name=next(names))(inputs)

        def normed(inputs: Array) -> Array:
            return jnp.asarray(activate(_Affine(name=next(names))(inputs)))

        def blocks(trunk: Array, words: Iterator[str]) -> Array:
            for word in iter(lambda: next(words, ")"), ")"):
                inputs = normed(trunk)
                width, *pooled = map(int, word.rstrip("(").split("+"))
                if word.endswith("("):
                    trunk += linear(normed(blocks(linear(inputs, width), words)), trunk.shape[-1])
                    continue
                hidden = convolve(inputs, width)
                if pooled:
                    whole = _pooled(normed(convolve(inputs, *pooled)))
                    hidden += linear(whole, width)
                trunk += convolve(normed(hidden), trunk.shape[-1])
            return trunk

        trunk = convolve(jnp.moveaxis(planes, 0, 2), config.channels, config.stem)
        trunk += linear(scalars, config.channels)
        trunk = normed(blocks(trunk, iter(re.findall(r"[0-9+]+\(?|\)", config.trunk))))

        local = linear(trunk, config.policy_channels)
        whole = _pooled(normed(linear(trunk, config.pooled_channels)))
        local += linear(whole, config.policy_channels)
        points = linear(normed(local), 1).reshape(-1, len(planes)).T
        if config.pass_channels:
            whole = activate(linear(whole, config.pass_channels, bias=True))
        logits = jnp.concatenate([points, linear(whole, 1)], axis=-1)

        local = normed(linear(trunk, config.value_channels))
        summary = activate(linear(_pooled(local, for_value=True), config.value_units, bias=True))
        can_be_void = 1 - scalars[:, HAS_SUPERKO, None] * jnp.array([0, 0, 1]) > 0
        win, loss, void = nn.softmax(linear(summary, 3, bias=True), where=can_be_void).T
        lead = LEAD_UNIT * linear(summary, 1, bias=True)[:, 0] * (1 - void)
        ownership = jnp.tanh(linear(local, 1)).reshape(-1, len(planes)).T
        outputs = {"ownership": ownership, "score": lead, "features": jnp.moveaxis(trunk, 2, 0)}
        return logits, win - loss, outputs


class _Affine(nn.Module):
    @nn.compact
    def __call__(self, inputs: Array) -> Array:
        scale = self.param("scale", nn.initializers.ones, inputs.shape[-1:])
        return inputs * scale + self.param("bias", nn.initializers.zeros, inputs.shape[-1:])
