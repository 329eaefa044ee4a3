"""Thompson sampling, with a normal belief about each move's result."""

import dataclasses

import jax
import jax.numpy as jnp
from jax import Array

from alphazero_jax.config.settings import setting
from alphazero_jax.search.rules.priors import NoisyRoot
from alphazero_jax.search.rules.rule import Node


@dataclasses.dataclass(frozen=True, kw_only=True)
class Thompson(NoisyRoot):
    """Tries the move with the best draw from its belief. The prior counts as one visit."""

    deviation: float = setting(0.1, "Standard deviation of one simulation's result.", low=0)
    prior_scale: float = setting(0.1, "The result that a unit of logits is worth.", low=0)

    def select(self, node: Node) -> Array:
        gaps = jnp.where(node.allowed, node.logits - node.logits.max(), 0)
        count = 1 + node.weights
        means = (node.value + self.prior_scale * gaps + node.weights * node.q) / count
        noise = jax.random.normal(node.key, means.shape)
        return node.best(means + self.deviation * noise / jnp.sqrt(count))
