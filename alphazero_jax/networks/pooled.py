"""Convolutions and global pooling, after KataGo. In Go one network plays any board size."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from alphazero_jax.networks.convolution import Conv3x3
from alphazero_jax.networks.signature import Evaluation, Inputs, logits_by_square

_KEEP_VARIANCE = nn.initializers.he_normal()
_ZEROS = nn.initializers.zeros


def score_unit(points: int) -> float:
    """The lead that counts as 1 inside a network, so that weights carry over between sizes."""
    return points / 4


def _pool(features: Array) -> Array:
    """`[B, H, W, C]` to `[B, 2C]`: each channel's mean and maximum."""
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
            hidden += bias(_pool(active))[:, None, None]
        return trunk + Conv3x3(channels, _ZEROS, name="second")(nn.relu(hidden))


class PooledResNet(nn.Module):
    """In Go, policy and ownership per point; pass, value and score from the pooled board.

    Any other game gives its `moves` and `Traits.board_turns`, and gets a policy and a value.
    """

    blocks: int
    channels: int
    pooling_every: int
    moves: int | None = None
    board_turns: int | None = None

    @nn.compact
    def __call__(
        self, inputs: Inputs, *, training: bool = False, axis_name: str | None = None
    ) -> Evaluation:
        trunk = Conv3x3(self.channels, name="stem")(inputs.planes.astype(jnp.float32))
        if inputs.scalars is not None:
            bias = nn.Dense(self.channels, use_bias=False, kernel_init=_ZEROS, name="scalars")
            trunk += bias(inputs.scalars)[:, None, None]
        for block in range(1, self.blocks + 1):
            pools = self.pooling_every > 0 and block % self.pooling_every == 0
            trunk = _Block(pools, name=f"block_{block}")(trunk)
        trunk = nn.relu(trunk)

        summary = _pool(trunk)
        if inputs.scalars is not None:
            summary = jnp.concatenate([summary, inputs.scalars], axis=-1)
        summary = nn.relu(nn.Dense(2 * self.channels, name="summary")(summary))
        if self.moves:
            value = nn.Dense(1, kernel_init=_ZEROS, name="board")(summary)[:, 0]
            return Evaluation(self._logits(trunk, self.moves), jnp.tanh(value))

        per_point = nn.Dense(2, kernel_init=_ZEROS, name="points")(trunk)
        placements, ownership = per_point.reshape(len(trunk), -1, 2).transpose(2, 0, 1)
        passing, value, score = nn.Dense(3, kernel_init=_ZEROS, name="board")(summary).T
        logits = jnp.concatenate([placements, passing[:, None]], axis=-1)
        score *= score_unit(placements.shape[-1])
        return Evaluation(logits, jnp.tanh(value), jnp.tanh(ownership), score)

    def _logits(self, trunk: Array, moves: int) -> Array:
        if self.board_turns is None:
            return nn.Dense(moves, kernel_init=_ZEROS, name="moves")(trunk.reshape(len(trunk), -1))
        kinds = moves // (trunk.shape[1] * trunk.shape[2])
        planes = nn.Dense(kinds, kernel_init=_ZEROS, name="points")(trunk)
        return logits_by_square(planes, self.board_turns)
