"""PUCT, with every choice in which the papers differ."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from alphazero_jax.search.evaluators import EXCLUDED
from alphazero_jax.search.rules.rule import Node, Root, Rule

_RESULTS = {"loss": -1.0, "draw": 0.0, "win": 1.0}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Puct(Rule):
    """Q + C P sqrt(N(s)) / (1 + N(s, a)). `SearchConfig` describes the fields."""

    exploration: float
    exploration_base: float
    parent_count: str
    q_scale: str
    unvisited: str
    reduction: float = 0.0
    dirichlet_fraction: float = 0.0
    dirichlet_alpha: float = 1.0
    forced_playouts: float = 0.0
    prune_target: bool = True

    def prepare(self, key: Array, logits: Array) -> tuple[Array, Any]:
        if self.dirichlet_fraction == 0:
            return logits, None
        allowed = logits > EXCLUDED
        # Normalised gamma draws are a Dirichlet draw, here over the allowed moves alone.
        draws = jax.random.loggamma(key, self.dirichlet_alpha, logits.shape)
        noise = jax.nn.softmax(draws, where=allowed)
        prior = jax.nn.softmax(logits)
        noisy = prior + self.dirichlet_fraction * (noise - prior)
        smallest = jnp.finfo(jnp.float32).tiny
        return jnp.where(allowed, jnp.log(jnp.maximum(noisy, smallest)), EXCLUDED), None

    def select(self, node: Node) -> Array:
        return node.best(self.values(node) + self.bonuses(node))

    def select_at_root(self, node: Node, root: Root) -> Array:
        scores = self._at_root.values(node) + self.bonuses(node)
        if self.forced_playouts:
            is_owed = (node.visits > 0) & (node.visits < self._forced_visits(node))
            scores = jnp.where(is_owed, jnp.inf, scores)
        return node.best(scores)

    def conclude(self, node: Node, root: Root) -> tuple[Array, Array]:
        move, policy = super().conclude(node, root)
        if not (self.forced_playouts and self.prune_target):
            return move, policy
        visits = self._pruned_visits(node, best=move)
        return move, visits / visits.sum()

    def values(self, node: Node) -> Array:
        """Returns `[A]`: Q on the rule's scale, for unvisited moves too."""
        visited = node.visits > 0
        q = jnp.where(visited, node.q, self._unvisited_value(node))
        if self.q_scale == "signed":
            return q
        if self.q_scale == "unit":
            return (q + 1) / 2
        known = jnp.where(visited, node.q, node.value)
        low, high = jnp.minimum(known.min(), node.value), jnp.maximum(known.max(), node.value)
        return jnp.clip((q - low) / jnp.maximum(high - low, 1e-8), 0, 1)

    def bonuses(self, node: Node) -> Array:
        """Returns `[A]`: the exploration term U."""
        count = node.count if self.parent_count == "node" else node.visits.sum()
        weight: Array | float = self.exploration
        if self.exploration_base:
            weight += jnp.log((count + self.exploration_base + 1) / self.exploration_base)
        return jnp.sqrt(count) * weight * node.prior / (1 + node.visits)

    @property
    def _at_root(self) -> "Puct":
        """KataGo leaves out its reduction at a root with noise."""
        is_spared = self.unvisited == "katago" and self.dirichlet_fraction > 0
        return dataclasses.replace(self, reduction=0.0) if is_spared else self

    def _unvisited_value(self, node: Node) -> Array | float:
        if self.unvisited == "parent":
            return node.value - self.reduction
        if self.unvisited == "katago":
            return node.value - self.reduction * jnp.sqrt(node.prior.sum(where=node.visits > 0))
        return _RESULTS[self.unvisited]

    def _forced_visits(self, node: Node) -> Array:
        return jnp.sqrt(self.forced_playouts * node.prior * node.visits.sum())

    def _pruned_visits(self, node: Node, best: Array) -> Array:
        """Takes back the forced visits that PUCT would not have made (Wu, 2019, section 3.2)."""
        values, bonuses = self.values(node), self.bonuses(node)
        margins = values[best] + bonuses[best] - values
        # The fewest visits at which a move's score is still below that of the best.
        earned = jnp.where(margins > 0, jnp.floor(bonuses * (1 + node.visits) / margins), jnp.inf)
        kept = jnp.clip(earned, node.visits - jnp.floor(self._forced_visits(node)), node.visits)
        return jnp.where(kept > 1, kept, 0).at[best].set(node.visits[best].astype(kept.dtype))


_ALPHAGO_ZERO = Puct(
    exploration=1.25, exploration_base=0, parent_count="moves", q_scale="signed", unvisited="draw"
)
_ALPHAZERO = Puct(
    exploration=1.25, exploration_base=19652, parent_count="node", q_scale="unit", unvisited="loss"
)
PAPERS = {
    "alphago": dataclasses.replace(_ALPHAGO_ZERO, exploration=5.0),
    "alphago_zero": _ALPHAGO_ZERO,
    "alphazero": _ALPHAZERO,
    "muzero": dataclasses.replace(_ALPHAZERO, q_scale="siblings"),
}
"""Each rule as printed. AlphaGo Zero's paper gives no constant, so it has AlphaZero's."""
