"""The stages that learn people's moves: the linear policies, and AlphaGo's policy network."""

import dataclasses
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import optax
from jax import Array

from alphazero_jax.games.go.alphago_planes import SENSIBLE_PLANE
from alphazero_jax.games.go.patterns import features
from alphazero_jax.networks.alphago import policy_logits
from alphazero_jax.networks.linear import linear_logits
from alphazero_jax.networks.parts import Parts
from alphazero_jax.records.drawing import Drawn
from alphazero_jax.search.rollouts import sensible_points
from alphazero_jax.training.stages.imitation import Imitation, Lessons, Measures, unpacked

_EXCLUDED = -1e3


@dataclasses.dataclass(frozen=True)
class Rollout(Imitation):
    name = "rollout"
    makes: ClassVar[tuple[str, ...]] = ("rollout", "tree")

    def encode(self, drawn: Drawn) -> Any:
        return drawn.boards.bare  # Their features are quick to find, and larger than they are.

    def turned(self, key: Array, lessons: Lessons) -> Lessons:
        return lessons  # A pattern is the same under every symmetry.

    def measure(self, parts: Parts, lessons: Lessons) -> Measures:
        seen, allowed = (
            jax.vmap(features)(lessons.inputs),
            jax.vmap(sensible_points)(lessons.inputs),
        )
        measures = {}
        for part in self.makes:
            logits = jax.vmap(linear_logits, (None, 0))(parts[part], seen)
            found = _move_measures(logits, allowed, lessons.moves)
            measures[f"{part}_loss"], measures[f"{part}_accuracy"] = found
        return measures


@dataclasses.dataclass(frozen=True)
class DefaultPolicy(Rollout):
    """Darkforest has no tree policy."""

    makes = ("rollout",)


@dataclasses.dataclass(frozen=True)
class Supervised(Imitation):
    name = "supervised"
    makes = ("supervised",)

    def measure(self, parts: Parts, lessons: Lessons) -> Measures:
        planes = unpacked(lessons.inputs)
        logits = policy_logits(self.network, parts["supervised"], planes)[:, :-1]
        allowed = planes[..., SENSIBLE_PLANE].reshape(logits.shape)
        loss, is_right = _move_measures(logits, allowed, lessons.moves)
        return {"policy_loss": loss, "move_accuracy": is_right}


def _move_measures(logits: Array, allowed: Array, moves: Array) -> tuple[Array, Array]:
    """A move that fills its player's own eye teaches nothing, and counts as a miss."""
    logits, is_played = (
        jnp.where(allowed, logits, _EXCLUDED),
        jax.nn.one_hot(moves, logits.shape[1]),
    )
    losses = optax.softmax_cross_entropy(logits, is_played * allowed)
    return jnp.asarray(losses), jnp.argmax(logits, axis=1) == moves
