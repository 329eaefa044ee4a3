"""Convolutions and global pooling, after KataGo. In Go one network plays any board size."""

import dataclasses
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from alphazero_jax.config.settings import setting
from alphazero_jax.games.game import Game
from alphazero_jax.games.go.game import GoGame
from alphazero_jax.models.convolution import Conv3x3
from alphazero_jax.models.model import logits_by_square
from alphazero_jax.models.towers import Tower, score_unit

_KEEP_VARIANCE = nn.initializers.he_normal()
_ZEROS = nn.initializers.zeros


@dataclasses.dataclass(frozen=True, kw_only=True)
class Pooled(Tower):
    """A residual tower with global pooling, which in Go plays on any size of board."""

    name = "pooled"
    square_outputs = ("ownership",)
    plays_any_size = True
    pooling_every: int = setting(0, "Every n-th block pools the board; 0 for none.", low=0)
    counting: bool = setting(False, "The value and the score start from the sum of the ownership.")

    def module_for(self, game: Game) -> nn.Module:
        moves = None if isinstance(game, GoGame) else game.num_actions
        size = self.blocks, self.channels, self.pooling_every
        return PooledResNet(*size, moves, game.board_turns, self.counting)


def pool(features: Array) -> Array:
    """Returns `[B, 2C]` the mean and the maximum of each channel of `[B, H, W, C]`."""
    return jnp.concatenate([features.mean(axis=(1, 2)), features.max(axis=(1, 2))], axis=-1)


class _Block(nn.Module):
    """A pre-activation block. It starts as the identity, so the tower needs no normalisation."""

    pools: bool

    @nn.compact
    def __call__(self, trunk: Array) -> Array:
        channels = trunk.shape[-1]
        active = nn.relu(trunk)
        hidden = Conv3x3(channels, _KEEP_VARIANCE, name="first")(active)
        if self.pools:
            bias = nn.Dense(channels, use_bias=False, kernel_init=_ZEROS, name="pooling")
            hidden += bias(pool(active))[:, None, None]
        return trunk + Conv3x3(channels, _ZEROS, name="second")(nn.relu(hidden))


class PooledResNet(nn.Module):
    """A residual network with global pooling.

    In Go, policy and ownership per point; pass, value and score from the pooled board. Any other
    game gives its `moves` and `Game.board_turns`, and gets a policy and a value.
    """

    blocks: int
    channels: int
    pooling_every: int
    moves: int | None = None
    board_turns: int | None = None
    counting: bool = False
    block: Callable[..., nn.Module] = _Block

    @nn.compact
    def __call__(self, planes: Array, scalars: Array | None = None) -> tuple[Any, ...]:
        trunk = Conv3x3(self.channels, name="stem")(planes)
        if scalars is not None:
            bias = nn.Dense(self.channels, use_bias=False, kernel_init=_ZEROS, name="scalars")
            trunk += bias(scalars)[:, None, None]
        for block in range(1, self.blocks + 1):
            pools = self.pooling_every > 0 and block % self.pooling_every == 0
            trunk = self.block(pools, name=f"block_{block}")(trunk)
        return self.predicted(trunk, scalars)

    @nn.nowrap
    def predicted(self, trunk: Array, scalars: Array | None) -> tuple[Any, ...]:
        """Returns the logits, the value and the other outputs, from `[B, H, W, C]` features."""
        trunk = nn.relu(trunk)
        summary = self._summary(trunk, scalars)
        if self.moves:
            value = nn.Dense(1, kernel_init=_ZEROS, name="board")(summary)[:, 0]
            return self._logits(trunk, self.moves), jnp.tanh(value), {"features": trunk}

        per_point = nn.Dense(2, kernel_init=_ZEROS, name="points")(trunk)
        placements, ownership = per_point.reshape(len(trunk), -1, 2).transpose(2, 0, 1)
        ownership = jnp.tanh(ownership)
        unit = score_unit(placements.shape[-1])
        board = nn.Dense(3 + self.counting, kernel_init=_ZEROS, name="board")(summary).T
        passing, value, score = board[:3]
        if self.counting:  # One result per game is too noisy a teacher for every point's owner.
            count = jax.lax.stop_gradient(ownership.sum(axis=1)) / unit
            count += 0 if scalars is None else scalars[:, 0]
            value = value + nn.softplus(board[3] + 1) * count
            score = score + count
        logits = jnp.concatenate([placements, passing[:, None]], axis=-1)
        outputs = {"ownership": ownership, "score": score * unit, "features": trunk}
        return logits, jnp.tanh(value), outputs

    def _summary(self, trunk: Array, scalars: Array | None) -> Array:
        """Returns `[B, 2C]` features of the whole board.

        On large boards, noisy results would switch every plain ReLU off for good.
        """
        pooled = jax.nn.standardize(pool(trunk)) if self.counting else pool(trunk)
        if scalars is not None:
            pooled = jnp.concatenate([pooled, scalars], axis=-1)
        hidden = nn.Dense(2 * self.channels, name="summary")(pooled)
        return nn.leaky_relu(hidden, 0.1) if self.counting else nn.relu(hidden)

    def _logits(self, trunk: Array, moves: int) -> Array:
        if self.board_turns is None:
            return nn.Dense(moves, kernel_init=_ZEROS, name="moves")(trunk.reshape(len(trunk), -1))
        kinds = moves // (trunk.shape[1] * trunk.shape[2])
        planes = nn.Dense(kinds, kernel_init=_ZEROS, name="points")(trunk)
        return logits_by_square(planes, self.board_turns)
