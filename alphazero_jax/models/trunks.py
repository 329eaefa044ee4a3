"""Two more trunks for any game: KataGo's nested bottleneck, and a transformer as in Leela Chess.

In Go they get the heads of `pooled`, and so play any size. Elsewhere they get those of `mixer`.
Their blocks take `[B, H, W, C]` and start as the identity.
"""

import dataclasses
import functools
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from alphazero_jax.config.settings import setting
from alphazero_jax.errors import UserError
from alphazero_jax.games.game import Game
from alphazero_jax.games.go.game import GoGame
from alphazero_jax.models.convolution import Conv3x3
from alphazero_jax.models.mixer import MixerNet, channels_first, channels_last, offsets
from alphazero_jax.models.pooled import PooledResNet, pool
from alphazero_jax.models.towers import Tower

_KEEP_VARIANCE = nn.initializers.he_normal()
_ZEROS = nn.initializers.zeros
_FARTHEST = 8  # Squares that are farther apart than this share one bias.
_Block = Callable[..., nn.Module]


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Trunk(Tower):
    square_outputs = ("ownership",)
    plays_any_size = True

    def with_heads(self, game: Game, block: _Block) -> nn.Module:
        """Returns a tower of such blocks under our heads.

        `block` is told whether it is to pool the board, as every second one is in Go.
        """
        if isinstance(game, GoGame):
            return PooledResNet(self.blocks, self.channels, 2, counting=True, block=block)
        return MixerNet(self.blocks, self.channels, game, functools.partial(_Transposed, block))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Bottleneck(_Trunk):
    """A tower of nested bottleneck blocks."""

    name = "bottleneck"

    def module_for(self, game: Game) -> nn.Module:
        return self.with_heads(game, _NestedBlock)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Transformer(_Trunk):
    """A tower of attention over the squares."""

    name = "transformer"
    heads: int = setting(2, "Heads of attention, which share the channels.", low=1, high=256)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.channels % self.heads:
            raise UserError(f"heads must divide the {self.channels} channels, not be {self.heads}")

    def module_for(self, game: Game) -> nn.Module:
        return self.with_heads(game, lambda _, name: _AttentionBlock(self.heads, name=name))


class _Transposed(nn.Module):
    block: _Block
    board: tuple[int, int]

    @nn.compact
    def __call__(self, trunk: Array) -> Array:
        return channels_first(self.block(False, name="block")(channels_last(trunk, self.board)))


class _Pointwise(nn.Module):
    """A linear layer on each square's channels."""

    features: int
    kernel_init: nn.initializers.Initializer = _KEEP_VARIANCE

    @nn.compact
    def __call__(self, inputs: Array) -> Array:
        matrix = self.param("matrix", self.kernel_init, (inputs.shape[-1], self.features))
        rows = inputs.reshape(-1, len(matrix)) @ matrix + self.param("bias", _ZEROS, self.features)
        return rows.reshape(*inputs.shape[:-1], -1)


class _NestedBlock(nn.Module):
    """A 1x1 down to half the channels, two residual pairs of 3x3, and a 1x1 up."""

    pools: bool

    @nn.compact
    def __call__(self, trunk: Array) -> Array:
        width = -(-trunk.shape[-1] // 2)
        inner = _Pointwise(width)(nn.relu(trunk))
        for pair in range(2):
            active = nn.relu(inner)
            hidden = Conv3x3(width, _KEEP_VARIANCE)(active)
            if self.pools and not pair:
                hidden += _Pointwise(width, _ZEROS)(pool(active))[:, None, None]
            inner += Conv3x3(width, _ZEROS)(nn.relu(hidden))
        return trunk + _Pointwise(trunk.shape[-1], _ZEROS)(nn.relu(inner))


class _AttentionBlock(nn.Module):
    """A block of attention over the squares, with a bias for each offset, and two layers."""

    heads: int

    @nn.compact
    def __call__(self, trunk: Array) -> Array:
        count, height, width, channels = trunk.shape
        normal = nn.initializers.lecun_normal()
        seen = _Pointwise(3 * channels, normal)(nn.RMSNorm()(trunk))
        parts = seen.reshape(count, height * width, 3, self.heads, -1).transpose(2, 0, 3, 1, 4)
        queries, keys, values = parts
        scores = queries @ keys.swapaxes(2, 3) * queries.shape[-1] ** -0.5
        found = jax.nn.softmax(scores + self._bias(height, width).astype(scores.dtype)) @ values
        trunk += _Pointwise(channels, _ZEROS)(found.swapaxes(1, 2).reshape(trunk.shape))
        hidden = nn.relu(_Pointwise(2 * channels)(nn.RMSNorm()(trunk)))
        return trunk + _Pointwise(channels, _ZEROS)(hidden)

    def _bias(self, height: int, width: int) -> Array:
        """Returns `[heads, N, N]`. It starts random near a square, and low far from it."""
        apart = np.arange(-_FARTHEST, _FARTHEST + 1)
        distance = np.maximum(abs(apart[:, None]), abs(apart))
        table = self.param("offsets", nn.initializers.normal(0.25), (self.heads, *distance.shape))
        rows = offsets(height, _FARTHEST)
        columns = offsets(width, _FARTHEST)
        table = 4 * table - 2 * np.log1p(distance)
        spread = jnp.einsum("kij,iab,jcd->kacbd", table, rows, columns)
        return spread.reshape(self.heads, height * width, -1)
