"""Two tree loops that build the same `mctx.Tree`: mctx's own, and one in linear time.

mctx maps an unbatched `while_loop` over the batch, which copies whole tree arrays at every level of
a backup. The linear loop is batched by hand, and touches only the nodes on the path.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import mctx
from jax import Array

from alphazero_jax.search.evaluators import EXCLUDED
from alphazero_jax.search.rules import ROOT, Rule

Expand = Callable[[Array, Array, Any], tuple[mctx.RecurrentFnOutput, Any]]
"""`(key, moves, states)` to the evaluation of the next states, and those states."""


def mctx_loop(
    rule: Rule, expand: Expand, key: Array, root: mctx.RootFnOutput, extra: Any, simulations: int
) -> mctx.Tree:
    return mctx.search(
        None,
        key,
        root=root,
        recurrent_fn=lambda _, key, moves, states: expand(key, moves, states),
        root_action_selection_fn=lambda _, tree, __: jnp.int32(rule.select_at_root(tree)),
        interior_action_selection_fn=lambda _, tree, node, __: jnp.int32(rule.select(tree, node)),
        num_simulations=simulations,
        invalid_actions=root.prior_logits == EXCLUDED,
        extra_data=extra,
    )


def linear_loop(
    rule: Rule, expand: Expand, key: Array, root: mctx.RootFnOutput, extra: Any, simulations: int
) -> mctx.Tree:
    def simulate(leaf: Array, tree: mctx.Tree) -> mctx.Tree:
        parents, moves = _descend(rule, tree)
        tree = _add_leaf(tree, expand, jax.random.fold_in(key, leaf), parents, moves, leaf)
        return _back_up(tree, leaf)

    return jax.lax.fori_loop(1, simulations + 1, simulate, _new_tree(root, extra, simulations + 1))


def _new_tree(root: mctx.RootFnOutput, extra: Any, nodes: int) -> mctx.Tree:
    batch, moves = root.prior_logits.shape
    per_node, per_edge = (batch, nodes), (batch, nodes, moves)
    tree = mctx.Tree(
        node_visits=jnp.zeros(per_node, jnp.int32),
        raw_values=jnp.zeros(per_node),
        node_values=jnp.zeros(per_node),
        parents=jnp.full(per_node, mctx.Tree.NO_PARENT, jnp.int32),
        action_from_parent=jnp.full(per_node, mctx.Tree.NO_PARENT, jnp.int32),
        children_index=jnp.full(per_edge, mctx.Tree.UNVISITED, jnp.int32),
        children_prior_logits=jnp.zeros(per_edge),
        children_visits=jnp.zeros(per_edge, jnp.int32),
        children_rewards=jnp.zeros(per_edge),
        children_discounts=jnp.zeros(per_edge),
        children_values=jnp.zeros(per_edge),
        embeddings=jax.tree.map(
            lambda field: jnp.zeros(per_node + field.shape[1:], field.dtype), root.embedding
        ),
        root_invalid_actions=root.prior_logits == EXCLUDED,
        extra_data=extra,
    )
    return _fill_node(tree, ROOT, root.prior_logits, root.value, root.embedding)


def _put(array: Array, node: Array | int, values: Array) -> Array:
    """Sets one node, the same in every tree of the batch."""
    return jax.lax.dynamic_update_index_in_dim(array, values.astype(array.dtype), node, axis=1)


def _fill_node(
    tree: mctx.Tree, node: Array | int, logits: Array, values: Array, states: Any
) -> mctx.Tree:
    return tree.replace(
        node_visits=_put(tree.node_visits, node, jnp.ones_like(values)),
        raw_values=_put(tree.raw_values, node, values),
        node_values=_put(tree.node_values, node, values),
        children_prior_logits=_put(tree.children_prior_logits, node, logits),
        embeddings=jax.tree.map(lambda old, new: _put(old, node, new), tree.embeddings, states),
    )


def _descend(rule: Rule, tree: mctx.Tree) -> tuple[Array, Array]:
    """Returns `[B]` nodes and moves: the first edge without a child on each tree's best path."""
    lanes = jnp.arange(len(tree.parents))
    Edge = tuple[Array, Array, Array]

    def edge(nodes: Array, moves: Array) -> Edge:
        return nodes, moves, tree.children_index[lanes, nodes, moves]

    def step(current: Edge) -> Edge:
        nodes, moves, children = current
        goes_on = children != mctx.Tree.UNVISITED
        nodes = jnp.where(goes_on, children, nodes)
        return edge(nodes, jnp.where(goes_on, jax.vmap(rule.select)(tree, nodes), moves))

    first = edge(jnp.full_like(lanes, ROOT), jax.vmap(rule.select_at_root)(tree))
    nodes, moves, _ = jax.lax.while_loop(
        lambda current: (current[2] != mctx.Tree.UNVISITED).any(), step, first
    )
    return nodes, moves


def _add_leaf(
    tree: mctx.Tree, expand: Expand, key: Array, parents: Array, moves: Array, leaf: Array
) -> mctx.Tree:
    lanes = jnp.arange(len(parents))
    output, states = expand(key, moves, jax.tree.map(lambda x: x[lanes, parents], tree.embeddings))
    edges = lanes, parents, moves
    return _fill_node(tree, leaf, output.prior_logits, output.value, states).replace(
        parents=_put(tree.parents, leaf, parents),
        action_from_parent=_put(tree.action_from_parent, leaf, moves),
        children_index=tree.children_index.at[edges].set(leaf),
        children_rewards=tree.children_rewards.at[edges].set(output.reward),
        children_discounts=tree.children_discounts.at[edges].set(output.discount),
    )


def _back_up(tree: mctx.Tree, leaf: Array) -> mctx.Tree:
    """Adds the value of `leaf` to every node and edge above it."""
    batch, capacity = tree.parents.shape
    lanes = jnp.arange(batch)
    Climb = tuple[mctx.Tree, Array, Array]

    def climb(carry: Climb) -> Climb:
        tree, nodes, values = carry
        parents = jnp.maximum(tree.parents[lanes, nodes], ROOT)
        moves = tree.action_from_parent[lanes, nodes]
        values = (
            tree.children_rewards[lanes, parents, moves]
            + tree.children_discounts[lanes, parents, moves] * values
        )
        visits = tree.node_visits[lanes, parents]
        means = (tree.node_values[lanes, parents] * visits + values) / (visits + 1.0)
        # A lane that has reached its root writes out of range, which is dropped.
        targets = jnp.where(nodes == ROOT, capacity, parents)
        at_node, at_edge = (lanes, targets), (lanes, targets, moves)
        below = tree.node_values[lanes, nodes]
        tree = tree.replace(
            node_values=tree.node_values.at[at_node].set(means, mode="drop"),
            node_visits=tree.node_visits.at[at_node].add(1, mode="drop"),
            children_values=tree.children_values.at[at_edge].set(below, mode="drop"),
            children_visits=tree.children_visits.at[at_edge].add(1, mode="drop"),
        )
        return tree, parents, values

    # The states stay out of the loop, so that fields which nothing reads can be compiled away.
    start = tree.replace(embeddings=None), jnp.full_like(lanes, leaf), tree.node_values[:, leaf]
    updated, _, _ = jax.lax.while_loop(lambda carry: (carry[1] != ROOT).any(), climb, start)
    return updated.replace(embeddings=tree.embeddings)
