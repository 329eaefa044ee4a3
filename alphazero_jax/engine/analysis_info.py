"""From a searched tree, or from a decision without one, to the moves that a person is shown."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import mctx
import numpy as np
from flax import struct
from jax import Array

from alphazero_jax.engine.candidates import Candidate
from alphazero_jax.search import solver
from alphazero_jax.search.players import NO_MOVE, Decision, Player
from alphazero_jax.search.rules.rule import Node, argmax
from alphazero_jax.search.search import Search
from alphazero_jax.search.tree import NO_NODE, ROOT, action_of, ancestors, node_at

_LONGEST_VARIATION = 12
_LEAST_SHOWN = 0.001


class AnalysisInfo(struct.PyTreeNode):
    """The `[A]` moves of one position, for its mover.

    Attributes:
        chosen: the action to play.
        is_shown: whether a move was looked at.
        is_allowed: whether it may be shown without that.
        leads: the mean `score` output below a move, or else the root's; NaN without one.
        mates: as `Candidate.mate`, and 0 without a proof.
        lines: `[A, T]` the actions that are expected to follow, from the move's own on.
    """

    chosen: Array
    is_shown: Array
    is_allowed: Array
    visits: Array
    values: Array
    priors: Array
    leads: Array
    mates: Array
    lines: Array

    def candidates(self, least: int = 1) -> tuple[Candidate, ...]:
        """Returns the move to play, and then the others by their visits, from arrays on the host.

        Unvisited ones follow by their priors, if it takes those to make `least`.
        """
        actions = self.lines[:, 0]
        keys = -self.priors, -self.values, -self.visits, actions != self.chosen, ~self.is_shown
        moves = [move for move in np.lexsort(keys) if self.is_allowed[move]]
        shown = int(np.count_nonzero(self.is_shown & self.is_allowed))
        return tuple(map(self._candidate, moves[: max(least, 1, shown)]))

    def _candidate(self, move: int) -> Candidate:
        line = self.lines[move]
        visits = max(int(self.visits[move]), int(line[0] == self.chosen))
        return Candidate(
            variation=tuple(line[line != NO_MOVE].tolist()),
            visits=visits,
            win_rate=float(np.clip((self.values[move] + 1) / 2, 0, 1)) if visits else 0.0,
            prior=float(self.priors[move]),
            lead=None if np.isnan(self.leads[move]) else float(self.leads[move]),
            mate=int(self.mates[move]) or None,
        )


def of_decision(player: Player, decision: Decision, allowed: Array) -> AnalysisInfo:
    """Reads one position's decision, in which the `[A]` `allowed` moves could be chosen."""
    if isinstance(player, Search):
        return of_tree(player, decision.tree, decision.move, allowed)
    return _of_policy(decision)


def of_tree(search: Search, tree: mctx.Tree, chosen: Array, allowed: Array) -> AnalysisInfo:
    root = node_at(tree, ROOT)
    mates = _mates(root)
    by_visits = functools.partial(_lines, tree, _most_visited)
    by_proofs = functools.partial(_lines, tree, _by_proof)
    # Following proofs is slower.
    lines = jax.lax.cond(mates.any(), by_proofs, by_visits) if search.solver else by_visits()
    is_visited = root.visits > 0
    return AnalysisInfo(
        chosen=chosen,
        is_shown=is_visited,
        is_allowed=allowed,
        visits=root.visits,
        values=jnp.where(is_visited, search.move_values(root), root.value),
        priors=root.prior,
        leads=_leads(tree),
        mates=mates,
        lines=lines,
    )


def _lines(tree: mctx.Tree, choose: Callable[[mctx.Tree, Array], Array]) -> Array:
    """Returns `[A, T]` each root move, and then the moves that `choose` picks at each node."""

    def follow(nodes: Array, _: None) -> tuple[Array, Array]:
        moves = jax.vmap(choose, (None, 0))(tree, nodes)
        goes_on = (nodes != NO_NODE) & (tree.children_visits[nodes, moves] > 0)
        actions = jnp.where(goes_on, action_of(tree, nodes, moves), NO_MOVE)
        return jnp.where(goes_on, tree.children_index[nodes, moves], NO_NODE), actions

    children = tree.children_index[ROOT]
    _, replies = jax.lax.scan(follow, children, length=_LONGEST_VARIATION - 1)
    return jnp.vstack([action_of(tree, ROOT, jnp.arange(len(children))), replies]).T


def _most_visited(tree: mctx.Tree, index: Array) -> Array:
    return argmax(jnp.float32(tree.children_visits[index]))


def _by_proof(tree: mctx.Tree, index: Array) -> Array:
    node = node_at(tree, index)
    proof = solver.proved(node, tree.extra_data.stats.is_whole[index])
    return jnp.where(proof.low == proof.high, solver.best_proven(node), _most_visited(tree, index))


def _of_policy(decision: Decision) -> AnalysisInfo:
    """Returns the analysis of a decision that has a policy and no tree.

    Every move gets the position's own value and lead.
    """
    policy = decision.policy
    actions = jnp.arange(len(policy))
    ones = jnp.ones_like(policy)
    is_chosen = actions == decision.move
    return AnalysisInfo(
        chosen=decision.move,
        is_shown=is_chosen | (policy >= _LEAST_SHOWN),
        is_allowed=is_chosen | (policy > 0),
        visits=ones,
        values=decision.value * ones,
        priors=policy,
        leads=decision.outputs.get("score", jnp.nan) * ones,
        mates=0 * ones,
        lines=actions[:, None],
    )


def _mates(root: Node) -> Array:
    if root.bounds is None:
        return jnp.zeros_like(root.q)
    is_solved = root.bounds.low == root.bounds.high
    return is_solved * jnp.sign(root.bounds.low) * root.bounds.plies


def _leads(tree: mctx.Tree) -> Array:
    leads = tree.extra_data.leads
    unknown = jnp.full(tree.children_visits.shape[1], jnp.nan)
    if leads is None:
        return unknown
    movers = tree.embeddings.current_player
    leads = jnp.where(movers == movers[ROOT], leads, -leads)
    moves = tree.action_from_parent[ancestors(tree, tree.parents == ROOT, tree.extra_data.size)]
    sums, counts = (jax.ops.segment_sum(x, moves, len(unknown)) for x in (leads, 1 + 0 * leads))
    return jnp.where(counts > 0, sums / counts, leads[ROOT])
