"""Darkforest's network, which predicts the next few moves (Tian and Zhu, 2016)."""

import dataclasses
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import Array

from alphazero_jax.games.game import Game, Symmetry
from alphazero_jax.learning.heads import Head
from alphazero_jax.models.convolution import Conv
from alphazero_jax.models.linear import LinearPolicies, Tables
from alphazero_jax.models.model import Params
from alphazero_jax.models.towers import Tower
from alphazero_jax.settings import setting

_KEEP_VARIANCE = nn.initializers.he_normal()
_PASS = -1e3  # Below any other move, and finite, so that a softmax needs no mask.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Darkforest(Tower):
    """Its default policy is a collection, `rollout`, beside the Flax variables."""

    name, plays_any_size, policy_has_value = "darkforest", True, False
    stem_channels: int | None = setting(
        None, "Channels of the first convolution; by default as all.", low=1, high=4096
    )
    steps: int = setting(1, "k, the moves that it learns to predict.", low=1, high=16)
    square_slots: int = setting(69_338, "Rollouts' weights for 3x3 patterns.", low=1, high=2**23)

    @property
    def linear_policies(self) -> LinearPolicies:
        return LinearPolicies.of(rollout={"square": self.square_slots, "captures": 1})

    def rollout_tables(self, params: Params) -> Tables:
        return dict(params["rollout"])

    def module_for(self, game: Game) -> nn.Module:
        stem = self.stem_channels or self.channels
        return NextMoves(stem, self.blocks, self.channels, self.steps)

    def param_shapes(self, game: Game) -> Params:
        linear = jax.eval_shape(lambda: self.linear_policies.init(game, jax.random.key(0)))
        return super().param_shapes(game) | linear["params"]

    def part_of(self, path: tuple[str, ...]) -> str:
        return "rollout" if path[0] == "rollout" else "policy"

    def lack_of(self, part: str) -> str:
        own = {
            "policy": "supervised policy; train --stage=supervised makes one",
            "rollout": "rollout policy; train --stage=rollout makes one",
            "value": "value head; play it as darkforest or policy",
        }
        return own.get(part) or super().lack_of(part)


class NextMoves(nn.Module):
    """A 5x5 convolution of `stem` filters, `layers` of 3x3, and a softmax for each of `steps`.

    It has no value head, and gives 0.
    """

    stem: int
    layers: int
    channels: int
    steps: int

    @nn.compact
    def __call__(self, features: Array, training: bool, axis_name: str | None) -> tuple[Any, ...]:
        for side, filters in ((5, self.stem), *[(3, self.channels)] * self.layers):
            features = nn.relu(Conv(filters, _KEEP_VARIANCE, side=side)(features))
            features = nn.BatchNorm(not training, momentum=0.9, axis_name=axis_name)(features)
        points = Conv(self.steps)(features).reshape(len(features), -1, self.steps).swapaxes(1, 2)
        logits = jnp.pad(points, ((0, 0), (0, 0), (0, 1)), constant_values=_PASS)
        return logits[:, 0], jnp.zeros(len(logits)), {"later": logits[:, 1:]} if training else {}


@dataclasses.dataclass(frozen=True, kw_only=True)
class LaterMovesHead(Head):
    """Its target is `[k - 1]` moves. The k-th has the weight 1 / k, and a pass has none."""

    name: str = "later"

    def turn(self, target: Array, symmetry: Symmetry) -> Array:
        return symmetry.turn_moves(target)

    def loss(self, game: Game, prediction: Array, target: Array) -> Array:
        surprises = optax.softmax_cross_entropy_with_integer_labels(prediction, target)
        weights = (target < game.num_actions - 1) / jnp.arange(2, target.shape[1] + 2)
        return (weights * surprises).sum(axis=1)
