"""Proven bounds on results, under any rule. Each function takes one node that has `bounds`."""

import jax.numpy as jnp
from jax import Array

from alphazero_jax.search.evaluators import EXCLUDED
from alphazero_jax.search.rules.rule import Bounds, Node, Root, Rule, argmax


def proved(node: Node, is_whole: Array) -> Bounds:
    """Returns a node's own bounds. A legal move that is never tried might still win."""
    moves = _moves(node)
    best = best_proven(node)
    high = jnp.where(is_whole, moves.high.max(where=node.allowed, initial=-1), 1)
    return Bounds(moves.low[best], high, moves.plies[best])


def worth_trying(node: Node) -> Node:
    """Allows only the moves that could beat what is proved, or else those that are not solved.

    So a position that is won goes on to look for a quicker win.
    """
    moves = _moves(node)
    tried = _first_with_any(_is_open(node), node.allowed & (moves.low < moves.high), node.allowed)
    return node.replace(logits=jnp.where(tried, node.logits, EXCLUDED))


def contending(node: Node) -> Node:
    """Returns the node as if the moves that are proved no better than another were illegal."""
    assert node.spread
    kept = _first_with_any(_is_open(node), _keeps_the_bound(node))
    spread = node.spread.replace(weights=node.weights * kept)
    logits = jnp.where(kept, node.logits, EXCLUDED)
    return node.replace(logits=logits, visits=node.visits * kept, spread=spread)


def concluded(rule: Rule, node: Node, root: Root) -> tuple[Array, Array]:
    """Returns what `Rule.conclude` does, but with a proven move unless the rule's looks better."""
    rest = contending(node)
    best = best_proven(node)
    move, policy = rule.conclude(rest, root.replace(spent=root.spent * rest.allowed))
    policy = jnp.where(rest.visits.any(), policy, rest.prior)

    proved_value = _moves(node).low[best]
    q_estimate = jnp.where(node.visits[move] > 0, node.q[move], node.value)
    settles = ~_is_open(node).any() | (proved_value > -1) & (proved_value > q_estimate)
    keeps = _keeps_the_bound(node)
    return jnp.where(settles, best, move), jnp.where(settles, keeps / keeps.sum(), policy)


def best_proven(node: Node) -> Array:
    """Returns the quickest of the proven wins, or else a draw, or else the longest resistance."""
    moves = _moves(node)
    low = jnp.where(node.allowed, moves.low, -jnp.inf)
    return argmax(low, -jnp.sign(moves.low) * moves.plies, node.logits)


def _moves(node: Node) -> Bounds:
    assert node.bounds
    return node.bounds


def _floor(node: Node) -> Array:
    return _moves(node).low.max(where=node.allowed, initial=-1)


def _is_open(node: Node) -> Array:
    return node.allowed & (_moves(node).high > _floor(node))


def _keeps_the_bound(node: Node) -> Array:
    return node.allowed & (_moves(node).low == _floor(node))


def _first_with_any(*masks: Array) -> Array:
    return jnp.select([mask.any() for mask in masks], masks, False)
