"""One search on many devices: each holds the whole tree, and evaluates its share of the leaves."""

import dataclasses
import functools
from collections.abc import Callable
from typing import TypeVar

import jax
import mctx
import pgx
from jax import Array
from jax.sharding import Mesh

from alphazero_jax import runtime
from alphazero_jax.networks.network import Params
from alphazero_jax.networks.signature import Evaluation
from alphazero_jax.runtime import AXIS, REPLICATED
from alphazero_jax.search.evaluators import Evaluator
from alphazero_jax.search.search import Search

_T = TypeVar("_T")


@dataclasses.dataclass(frozen=True)
class _SharedEvaluator:
    """For use inside `on_each_device`, where every device has the same states."""

    evaluator: Evaluator
    devices: int

    def __call__(self, params: Params, key: Array, states: pgx.State) -> Evaluation:
        share, left_over = divmod(len(states.rewards), self.devices)
        if left_over:  # The root, for one.
            return self.evaluator(params, key, states)
        first = share * jax.lax.axis_index(AXIS)
        own = jax.tree.map(lambda rows: jax.lax.dynamic_slice_in_dim(rows, first, share), states)
        evaluation = self.evaluator(params, runtime.device_key(key), own)
        gathered: Evaluation = jax.lax.all_gather(evaluation, AXIS, tiled=True)
        return gathered


def shared(work: Callable[..., _T], search: Search, mesh: Mesh) -> Callable[..., _T]:
    """Binds `work(search, ...)`. The mesh shares it if its size divides the search's `leaves`."""
    if search.config.leaves % mesh.size:
        return functools.partial(work, search)
    sharing = dataclasses.replace(search, evaluator=_SharedEvaluator(search.evaluator, mesh.size))
    return runtime.on_each_device(functools.partial(work, sharing), mesh, REPLICATED, REPLICATED)


@functools.partial(jax.jit, static_argnums=(0, 1))
def run_shared(
    search: Search, mesh: Mesh, params: Params, key: Array, states: pgx.State
) -> mctx.Tree:
    """As `Search.run`."""
    return shared(Search.run, search, mesh)(params, key, states)
