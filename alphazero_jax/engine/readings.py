"""From a searched tree, or from a decision without one, to the moves that a person is shown."""

import jax
import jax.numpy as jnp
import mctx
import numpy as np
from flax import struct
from jax import Array

from alphazero_jax.engine.opinions import Candidate
from alphazero_jax.search.players import NO_MOVE, Decision
from alphazero_jax.search.search import Search
from alphazero_jax.search.tree import NO_NODE, ROOT, action_of, ancestors, node_at

_LONGEST_VARIATION = 12
_LEAST_SHOWN = 0.001


class Reading(struct.PyTreeNode):
    """The `[A]` moves of one position, for its mover.

    Attributes:
        chosen: the action to play.
        is_shown: whether a move was looked at.
        is_allowed: whether it may be shown without that.
        leads: the mean `score` output below a move, or else the root's; NaN without one.
        lines: `[A, T]` the actions that are expected to follow, from the move's own on.
    """

    chosen: Array
    is_shown: Array
    is_allowed: Array
    visits: Array
    values: Array
    priors: Array
    leads: Array
    lines: Array

    def candidates(self, least: int = 1) -> tuple[Candidate, ...]:
        """As `Thinker.candidates`. The arrays must be on the host."""
        actions = self.lines[:, 0]
        keys = -self.priors, -self.values, -self.visits, actions != self.chosen, ~self.is_shown
        moves = [move for move in np.lexsort(keys) if self.is_allowed[move]]
        shown = int(np.count_nonzero(self.is_shown & self.is_allowed))
        return tuple(
            Candidate(
                tuple(self.lines[move][self.lines[move] != NO_MOVE].tolist()),
                max(int(self.visits[move]), int(move == moves[0])),
                float(np.clip((self.values[move] + 1) / 2, 0, 1)),
                float(self.priors[move]),
                None if np.isnan(self.leads[move]) else float(self.leads[move]),
            )
            for move in moves[: max(least, 1, shown)]
        )


def of_tree(search: Search, tree: mctx.Tree, chosen: Array, allowed: Array) -> Reading:
    visits, children, root = tree.children_visits, tree.children_index, node_at(tree, ROOT)

    def follow(nodes: Array, _: None) -> tuple[Array, Array]:
        best = visits[nodes].argmax(axis=-1)
        goes_on = (nodes != NO_NODE) & (visits[nodes, best] > 0)
        actions = jnp.where(goes_on, action_of(tree, nodes, best), NO_MOVE)
        return jnp.where(goes_on, children[nodes, best], NO_NODE), actions

    _, lines = jax.lax.scan(follow, children[ROOT], length=_LONGEST_VARIATION - 1)
    lines = jnp.vstack([action_of(tree, ROOT, jnp.arange(len(allowed))), lines])
    found = root.visits, search.move_values(root), root.prior, _leads(tree), lines.T
    return Reading(chosen, root.visits > 0, allowed, *found)


def of_decision(decision: Decision) -> Reading:
    """Every move gets the position's own value and lead."""
    policy, actions = decision.policy, jnp.arange(len(decision.policy))
    is_chosen, ones = actions == decision.move, jnp.ones_like(policy)
    masks = is_chosen | (policy >= _LEAST_SHOWN), is_chosen | (policy > 0)
    values, leads = decision.value * ones, decision.outputs.get("score", jnp.nan) * ones
    return Reading(decision.move, *masks, ones, values, policy, leads, actions[:, None])


def _leads(tree: mctx.Tree) -> Array:
    leads, unknown = tree.extra_data.leads, jnp.full(tree.children_visits.shape[1], jnp.nan)
    if leads is None:
        return unknown
    movers = tree.embeddings.current_player
    leads = jnp.where(movers == movers[ROOT], leads, -leads)
    moves = tree.action_from_parent[ancestors(tree, stops=tree.parents == ROOT)]
    sums, counts = (jax.ops.segment_sum(x, moves, len(unknown)) for x in (leads, 1 + 0 * leads))
    return jnp.where(counts > 0, sums / counts, leads[ROOT])
