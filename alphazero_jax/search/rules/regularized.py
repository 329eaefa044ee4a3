"""Search as regularised policy optimisation (Grill et al., 2020)."""

import dataclasses

import jax
import jax.numpy as jnp
from jax import Array

from alphazero_jax.config.settings import setting
from alphazero_jax.errors import UserError
from alphazero_jax.search.rules.priors import ScaledValues
from alphazero_jax.search.rules.rule import Node, Root

_NEWTON_STEPS = 8
_LEAST_PRIOR = 1e-9


@dataclasses.dataclass(frozen=True, kw_only=True)
class Regularized(ScaledValues):
    """The policy that PUCT's visits only approach. Where it is not used, they are."""

    exploration: float = setting(1.25, "The constant c.", low=0.001)
    to_select: bool = setting(True, "Simulations draw their moves from the regularised policy.")
    to_act: bool = setting(True, "It chooses the move to play.")
    to_learn: bool = setting(True, "It is the policy target.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.to_select or self.to_act or self.to_learn):
            raise UserError("to_select, to_act and to_learn are all off, which is puct; use that")

    def policy(self, node: Node) -> Array:
        """Returns `[A]` the regularised policy, with lambda = c sqrt(N) / (moves + N)."""
        count = jnp.maximum(node.weights.sum(), 1)
        weight = self.exploration * jnp.sqrt(count) / (node.allowed.sum() + count)
        return regularized_policy(node.prior, self.values(node), node.allowed, weight)

    def select(self, node: Node) -> Array:
        if self.to_select:
            return jax.random.categorical(node.key, jnp.log(self.policy(node)))
        bonuses = node.prior * jnp.sqrt(node.weights.sum()) / (1 + node.weights)
        return node.best(self.values(node) + self.exploration * bonuses)

    def conclude(self, node: Node, root: Root) -> tuple[Array, Array]:
        move, by_visits = super().conclude(node, root)
        policy = self.policy(node)
        return node.best(policy) if self.to_act else move, policy if self.to_learn else by_visits

    def shares(self, node: Node, root: Root) -> Array:
        return self.policy(node) if self.to_act else node.weights


def regularized_policy(prior: Array, q: Array, among: Array, weight: Array) -> Array:
    """Returns `[A]` weight P / (alpha - Q) `among` some moves, with the alpha that sums it to 1."""
    prior = jnp.maximum(prior, _LEAST_PRIOR) * among
    pulls = weight * prior / prior.sum()
    gaps = jnp.where(among, q.max(where=among, initial=-jnp.inf) - q, 1)

    def closer(_: Array, margin: Array) -> Array:
        # Newton's method on one over the sum, which is nearly straight and is never overshot.
        policy = pulls / (margin + gaps)
        return margin + policy.sum() * (policy.sum() - 1) / (policy / (margin + gaps)).sum()

    policy = pulls / (jax.lax.fori_loop(0, _NEWTON_STEPS, closer, (pulls - gaps).max()) + gaps)
    return policy / policy.sum()
