"""What the rules that follow a network's prior share: root noise, and Q for untried moves."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from alphazero_jax.config.settings import Settings, setting
from alphazero_jax.search.evaluators import EXCLUDED
from alphazero_jax.search.rules.rule import Node, Rule

_RESULTS = {"loss": -1.0, "draw": 0.0, "win": 1.0}


@dataclasses.dataclass(frozen=True, kw_only=True)
class NoisyRoot(Rule, Settings):
    """A rule that explores in self-play by Dirichlet noise on the root's prior."""

    dirichlet_fraction: float | None = setting(None, "Weight of the root noise.", low=0, high=1)
    dirichlet_alpha: float = setting(
        0.15, "Concentration of the root noise.", low=0.001, needs="dirichlet_fraction>0"
    )
    self_play_noise: ClassVar[Mapping[str, float]] = {"dirichlet_fraction": 0.25}

    def prepare(self, key: Array, logits: Array) -> tuple[Array, Any]:
        if not self.dirichlet_fraction:
            return logits, None
        allowed = logits > EXCLUDED
        # Normalised gamma draws are a Dirichlet draw, here over the allowed moves alone.
        draws = jax.random.loggamma(key, self.dirichlet_alpha, logits.shape)
        noise = jax.nn.softmax(draws, where=allowed)
        prior = jax.nn.softmax(logits)
        noisy = prior + self.dirichlet_fraction * (noise - prior)
        smallest = jnp.finfo(jnp.float32).tiny
        return jnp.where(allowed, jnp.log(jnp.maximum(noisy, smallest)), EXCLUDED), None


@dataclasses.dataclass(frozen=True, kw_only=True)
class ScaledValues(NoisyRoot):
    """A rule with a choice of the scale of Q, and of the Q of an unvisited move."""

    q_scale: str | None = setting(
        None,
        "Q on [-1, 1], on [0, 1], or stretched to [0, 1] between a node and its moves.",
        choices=("signed", "unit", "siblings"),
    )
    unvisited: str | None = setting(
        None,
        "First-play urgency: the Q of an unvisited move. parent and katago subtract the reduction.",
        choices=("draw", "loss", "win", "parent", "katago"),
    )
    reduction: float = setting(
        0.2, "Taken from the parent's value, on [-1, 1].", low=0, needs="unvisited=parent|katago"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, value in self.usual().items():
            if getattr(self, name) is None:
                self._derive(name, value)

    def usual(self) -> Mapping[str, Any]:
        """Returns the values of the settings that are left None."""
        return {"q_scale": "signed", "unvisited": "parent"}

    def values(self, node: Node) -> Array:
        """Returns `[A]`: Q on the rule's scale, for unvisited moves too."""
        q = jnp.where(node.visits > 0, node.q, self._unvisited_value(node))
        if self.q_scale == "signed":
            return q
        low, span = self.extent(node)
        return jnp.clip((q - low) / span, 0, 1) if self.q_scale == "siblings" else (q - low) / span

    def extent(self, node: Node) -> tuple[Array | float, Array | float]:
        """Returns the result that is 0 on the rule's scale, and how much more is 1."""
        if self.q_scale != "siblings":
            return (0, 1) if self.q_scale == "signed" else (-1, 2)
        known = jnp.where(node.visits > 0, node.q, node.value)
        low = jnp.minimum(known.min(), node.value)
        high = jnp.maximum(known.max(), node.value)
        return low, jnp.maximum(high - low, 1e-8)

    def _unvisited_value(self, node: Node) -> Array | float:
        if self.unvisited == "parent":
            return node.value - self.reduction
        if self.unvisited == "katago":
            return node.value - self.reduction * jnp.sqrt(node.prior.sum(where=node.visits > 0))
        return _RESULTS[str(self.unvisited)]
