"""Variance-aware PUCT (Weichart, 2025), which is UCB-V with a prior."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
from jax import Array

from alphazero_jax.search.rules.priors import ScaledValues
from alphazero_jax.search.rules.rule import Node

_MOST_ON_THE_UNIT_SCALE = 0.25


@dataclasses.dataclass(frozen=True, kw_only=True)
class PuctV(ScaledValues):
    """PUCT with a bonus that follows s^2, the variance below a move.

    A move scores Q + P (sqrt(2 s^2 n) + 3 ln n) / (1 + N).
    """

    reads_spread = True

    def usual(self) -> Mapping[str, Any]:
        return {"q_scale": "siblings", "unvisited": "loss"}

    def select(self, node: Node) -> Array:
        assert node.spread
        count = 1 + node.weights.sum()
        _, span = self.extent(node)
        variances = node.spread.variances / span**2
        if self.q_scale == "siblings":  # A narrow span would stretch them without bound.
            variances = jnp.minimum(variances, _MOST_ON_THE_UNIT_SCALE)
        doubt = jnp.sqrt(2 * variances * count) + 3 * jnp.log(count)
        return node.best(self.values(node) + node.prior * doubt / (1 + node.weights))
