"""Runs an optax rule on stacks of like arrays, so that one kernel serves a whole stack.

Muon takes some thirty small kernels for each matrix, which were most of a step's.
"""

import collections
from collections.abc import Callable, Hashable
from typing import Any

import jax
import jax.numpy as jnp
import optax

from alphazero_jax.models.model import Params


def update_in_stacks(
    rule: optax.GradientTransformation,
    kind_of: Callable[[Any, jax.Array], Hashable],
    gradients: Params,
    state: Any,
    params: Params,
) -> tuple[Params, Any]:
    """Returns the updates and the state, which keep the structure of `params`.

    Args:
        rule: gets a dictionary of stacks, whose keys are pairs of a kind and a shape.
        kind_of: takes a parameter's path and array. Only those of one kind are stacked.
        gradients, state, params: as for `rule.update`, but of the separate arrays.
    """
    structure: Any
    named, structure = jax.tree.flatten_with_path(params)
    members = collections.defaultdict(list)
    for index, (path, array) in enumerate(named):
        members[kind_of(path, array), array.shape].append(index)

    def is_like_params(tree: Any) -> bool:
        return bool(jax.tree.structure(tree, is_leaf=_is_masked) == structure)

    def stacked(tree: Any) -> Any:
        if not is_like_params(tree):
            return tree
        arrays = structure.flatten_up_to(tree)
        stacks = {key: [arrays[index] for index in members[key]] for key in members}
        return {key: jax.tree.map(lambda *each: jnp.stack(each), *stacks[key]) for key in stacks}

    def unstacked(like: Any, stacks: Any) -> Any:
        if not is_like_params(like):
            return stacks
        arrays = {
            index: stacks[key] if _is_masked(stacks[key]) else stacks[key][row]
            for key in members
            for row, index in enumerate(members[key])
        }
        return structure.unflatten(arrays[index] for index in sorted(arrays))

    given = jax.tree.map(stacked, (gradients, state, params), is_leaf=is_like_params)
    found = rule.update(*given)
    updates, state = jax.tree.map(unstacked, (gradients, state), found, is_leaf=is_like_params)
    return updates, state


def _is_masked(node: Any) -> bool:
    return isinstance(node, optax.MaskedNode)
