"""KataGo's correction of subtree value bias. Functions take one tree; callers `vmap`.

A network that misjudges a local shape does so wherever the search meets it. So nodes with the same
last two moves and surroundings pool their errors, which are their raw values against their search.
"""

import jax
import jax.numpy as jnp
import mctx
from jax import Array

from alphazero_jax.games.hashing import hash_of
from alphazero_jax.platforms import fusion_barrier
from alphazero_jax.search.node_stats import Bias
from alphazero_jax.search.tree import first_with_key, is_first, node_at, same, with_stats

_LEAST_WEIGHT = 1e-3


def unplaced(surroundings: Array, moves: Array) -> Bias:
    """Returns the stats of `[B]` leaves, before `placed` has found their buckets."""
    nothing = jnp.zeros((len(moves), 2))
    return Bias(jnp.int32(moves), surroundings, jnp.zeros(len(moves), jnp.int32), nothing, nothing)


def placed(tree: mctx.Tree, slots: Array) -> mctx.Tree:
    """Puts `[K]` new nodes into their buckets."""
    bias = tree.extra_data.stats.bias
    traits = bias.bucket[slots], bias.move[slots], bias.move[tree.parents[slots]]
    own = jax.vmap(hash_of)(traits)[:, 0]
    buckets = bias.bucket.at[slots].set(own, mode="drop")
    firsts = first_with_key(buckets[:, None], tree.extra_data.size, own[:, None])
    leaders = bias.leader.at[slots].set(firsts, mode="drop")
    return with_stats(tree, bias=bias.replace(bucket=buckets, leader=leaders))


def regrouped(tree: mctx.Tree) -> mctx.Tree:
    """Makes the buckets of a kept tree again, since its nodes have moved and some are gone."""
    bias = tree.extra_data.stats.bias
    order = jnp.argsort(bias.bucket, stable=True)
    leaders = order[jnp.searchsorted(bias.bucket[order], bias.bucket)]
    totals = jnp.zeros_like(bias.totals).at[leaders].add(bias.error)
    return with_stats(tree, bias=bias.replace(leader=leaders, totals=totals))


def observed(tree: mctx.Tree, nodes: Array, power: float) -> mctx.Tree:
    """Brings the errors of `[K]` nodes up to date. Each weighs its search's weight to a `power`."""

    def error(index: Array) -> Array:
        node = node_at(tree, index)
        total = node.weights.sum()
        mean = (node.weights * node.q).sum() / jnp.maximum(total, _LEAST_WEIGHT)
        return jnp.stack([mean - node.raw_value, 1]) * total**power * (total > 0)

    bias = tree.extra_data.stats.bias
    errors = jax.vmap(error)(nodes)
    counts = is_first(same(nodes)) & (nodes < len(tree.parents))
    errors, changes = fusion_barrier((errors, (errors - bias.error[nodes]) * counts[:, None]))
    totals = bias.totals.at[bias.leader[nodes]].add(changes)
    errors = bias.error.at[nodes].set(errors, mode="drop")
    return with_stats(tree, bias=bias.replace(error=errors, totals=totals))


def mean_error(tree: mctx.Tree, index: Array) -> Array:
    """Returns how much better than their raw values the nodes of one's bucket turned out."""
    bias = tree.extra_data.stats.bias
    error, weight = bias.totals[bias.leader[index]]
    return jnp.where(weight > _LEAST_WEIGHT, error / weight, 0)
