"""Recursive Monte Carlo tree search (Frankston and Howard, 2026)."""

import dataclasses

import jax
import jax.numpy as jnp
from jax import Array

from alphazero_jax.config.settings import setting
from alphazero_jax.search.backups import Backup
from alphazero_jax.search.recursive_loop import RecursiveLoop
from alphazero_jax.search.rules.priors import NoisyRoot
from alphazero_jax.search.rules.regularized import regularized_policy
from alphazero_jax.search.rules.rule import Node, Root

_WHOLE = 2**22  # Whole numbers add up exactly, so a move without a prior gets no share.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Rmcts(NoisyRoot, Backup):
    """Splits a budget by the prior, in `RecursiveLoop`. The values only count on the way up."""

    exploration: float = setting(1.0, "The constant c.", low=0.001)
    loop = RecursiveLoop()

    def split(self, node: Node, budget: Array) -> Array:
        """Returns `[A]` each move's share of the budget, rounded at random so that they add up."""
        totals = jnp.cumsum(jnp.int32(node.prior * _WHOLE))
        whole, part = jnp.divmod(jnp.where(totals < totals[-1], totals / totals[-1], 1) * budget, 1)
        return jnp.diff(jnp.int32(whole) + (part > jax.random.uniform(node.key)), prepend=0)

    def select(self, node: Node) -> Array:
        return self.split(node, jnp.int32(1)).argmax()

    def value(self, node: Node) -> Array:
        below = node.weights.sum()
        total = node.raw_weight * node.raw_value + below * (self._policy(node) * node.q).sum()
        return total / (node.raw_weight + below)

    def conclude(self, node: Node, root: Root) -> tuple[Array, Array]:
        return node.best(self._policy(node)), self._policy(node)

    def shares(self, node: Node, root: Root) -> Array:
        return self._policy(node)

    def _policy(self, node: Node) -> Array:
        tried = node.allowed & (node.visits > 0)
        weight = self.exploration / jnp.sqrt(jnp.maximum(node.weights.sum(), 1))
        among = jnp.where(tried.any(), tried, node.allowed)
        return regularized_policy(node.prior, node.q, among, weight)
