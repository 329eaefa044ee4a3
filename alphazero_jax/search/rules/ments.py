"""Maximum-entropy tree search, MENTS (Xiao et al., 2019)."""

import dataclasses

import jax
import jax.numpy as jnp
from jax import Array

from alphazero_jax.config.settings import setting
from alphazero_jax.search.backups import Backup
from alphazero_jax.search.rules.priors import NoisyRoot
from alphazero_jax.search.rules.rule import Node, Root


@dataclasses.dataclass(frozen=True, kw_only=True)
class Ments(NoisyRoot, Backup):
    """Draws moves from softmax(Q / tau) and a fading uniform share, and backs up soft values."""

    softness: float = setting(0.1, "The temperature tau.", low=0.001)
    exploration: float = setting(0.1, "The uniform share is this over ln(e + N).", low=0)

    def select(self, node: Node) -> Array:
        share = jnp.minimum(self.exploration / jnp.log(jnp.e + node.visits.sum()), 1)
        policy = (1 - share) * self._policy(node) + share * node.allowed / node.allowed.sum()
        return jax.random.categorical(node.key, jnp.log(policy))

    def value(self, node: Node) -> Array:
        return self.softness * jax.nn.logsumexp(self._logits(node))

    def conclude(self, node: Node, root: Root) -> tuple[Array, Array]:
        return node.best(self._policy(node)), self._policy(node)

    def shares(self, node: Node, root: Root) -> Array:
        return self._policy(node)

    def _policy(self, node: Node) -> Array:
        return jax.nn.softmax(self._logits(node))

    def _logits(self, node: Node) -> Array:
        """Returns Q / tau.

        Before any visit the soft value is the evaluator's, and the policy its prior.
        """
        untried = node.raw_value / self.softness + jax.nn.log_softmax(node.logits)
        logits = jnp.where(node.visits > 0, node.q / self.softness, untried)
        return jnp.where(node.allowed, logits, -jnp.inf)
