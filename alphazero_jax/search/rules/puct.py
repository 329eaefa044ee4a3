"""PUCT, with every choice in which the papers differ."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array

from alphazero_jax.config.settings import setting
from alphazero_jax.search.rules import confidence
from alphazero_jax.search.rules.priors import ScaledValues
from alphazero_jax.search.rules.rule import Node, Root

_FORMULA = ("exploration", "exploration_base", "parent_count", "q_scale", "unvisited")
PAPERS = {
    "alphago": (5.0, 0.0, "moves", "signed", "draw"),
    "alphago_zero": (1.25, 0.0, "moves", "signed", "draw"),
    "alphazero": (1.25, 19652.0, "node", "unit", "loss"),
    "muzero": (1.25, 19652.0, "node", "siblings", "loss"),
    "katago": (1.0, 0.0, "moves", "signed", "katago"),
}
"""Each formula as printed. AlphaGo Zero's paper gives no constant, so it has AlphaZero's."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Puct(ScaledValues):
    """PUCT, which takes the move with the highest Q + C P sqrt(N(s)) / (1 + N(s, a)).

    The `paper` fills in what is left None.
    """

    paper: str = setting("alphago_zero", "Whose formula to start from.", choices=tuple(PAPERS))
    exploration: float | None = setting(None, "The constant c.", low=0)
    exploration_base: float | None = setting(
        None, "c_base, by which c grows with the visits; 0 keeps it constant.", low=0
    )
    parent_count: str | None = setting(
        None,
        "Under the root sign, the moves' visits or the node's, which is one more.",
        choices=("moves", "node"),
    )
    forced_playouts: float = setting(0.0, "k: a visited root move gets sqrt(k P N) visits.", low=0)
    prune_target: bool = setting(
        True, "Take forced visits out of the policy target.", needs="forced_playouts>0"
    )
    lcb: bool = setting(False, "Play the move whose Q has the best lower confidence bound.")
    lcb_deviations: float = setting(5.0, "Standard errors below Q.", low=0, needs="lcb=True")
    lcb_share: float = setting(
        0.15,
        "Least visits of such a move, as a share of the most.",
        low=0,
        high=1,
        needs="lcb=True",
    )
    dynamic_exploration: bool = setting(False, "Raise c with the visits, and where values vary.")
    prior_temperature: float = setting(
        1.0, "Divides the logits; above 1 it widens the search.", low=0.1
    )
    sweep: float = setting(
        0.0, "The share of simulations for untried root moves, while there are any.", low=0, high=1
    )
    self_play_noise: ClassVar = {"dirichlet_fraction": 0.25, "forced_playouts": 0.0}

    def usual(self) -> Mapping[str, Any]:
        return dict(zip(_FORMULA, PAPERS[self.paper], strict=True))

    @property
    def reads_spread(self) -> bool:
        return self.lcb or self.dynamic_exploration

    def select(self, node: Node) -> Array:
        node = self._tempered(node)
        return node.best(self.values(node) + self.bonuses(node))

    def select_at_root(self, node: Node, root: Root) -> Array:
        node = self._tempered(node)
        scores = self._at_root.values(node) + self.bonuses(node)
        if self.forced_playouts:
            is_owed = (node.visits > 0) & (node.weights < self._forced_visits(node))
            scores = jnp.where(is_owed, jnp.inf, scores)
        if self.sweep:
            is_behind = (node.visits > 0).sum() < self.sweep * node.visits.sum()
            scores = jnp.where(is_behind & (node.visits == 0), jnp.inf, scores)
        return node.best(scores)

    def conclude(self, node: Node, root: Root) -> tuple[Array, Array]:
        move, policy = super().conclude(node, root)
        if self.forced_playouts and self.prune_target:
            visits = self._pruned_visits(self._tempered(node), best=move)
            policy = visits / visits.sum()
        if self.lcb:
            is_candidate = node.weights >= jnp.maximum(self.lcb_share * node.weights.max(), 1e-9)
            bounds = confidence.lower_bounds(node, self.lcb_deviations)
            move = node.best(jnp.where(is_candidate, bounds, -jnp.inf))
        return move, policy

    def bonuses(self, node: Node) -> Array:
        """Returns `[A]`: the exploration term U."""
        own = node.count if node.spread is None else node.weights.sum() + node.raw_weight
        count = own if self.parent_count == "node" else node.weights.sum()
        weight: Any = self.exploration
        if self.exploration_base:
            weight += jnp.log((count + self.exploration_base + 1) / self.exploration_base)
        if self.dynamic_exploration:
            weight = confidence.dynamic_exploration(node, weight)
        return jnp.sqrt(count) * weight * node.prior / (1 + node.weights)

    @property
    def _at_root(self) -> "Puct":
        """Returns the rule at the root, where KataGo leaves out its reduction if there is noise."""
        is_spared = self.unvisited == "katago" and self.dirichlet_fraction
        return dataclasses.replace(self, reduction=0.0) if is_spared else self

    def _tempered(self, node: Node) -> Node:
        if self.prior_temperature == 1:
            return node
        logits = jnp.where(node.allowed, node.logits / self.prior_temperature, node.logits)
        return node.replace(logits=logits)

    def _forced_visits(self, node: Node) -> Array:
        return jnp.sqrt(self.forced_playouts * node.prior * node.weights.sum())

    def _pruned_visits(self, node: Node, best: Array) -> Array:
        """Takes back the forced visits that PUCT would not have made (Wu, 2019, section 3.2)."""
        values = self.values(node)
        bonuses = self.bonuses(node)
        margins = values[best] + bonuses[best] - values
        # The fewest visits at which a move's score is still below that of the best.
        earned = jnp.where(margins > 0, jnp.floor(bonuses * (1 + node.weights) / margins), jnp.inf)
        kept = jnp.clip(earned, node.weights - jnp.floor(self._forced_visits(node)), node.weights)
        return jnp.where(kept > 1, kept, 0).at[best].set(node.weights[best].astype(kept.dtype))
