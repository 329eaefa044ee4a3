"""The session of a search, whose trees grow in short steps and are kept from move to move."""

import functools
import time
from collections.abc import Sequence
from typing import Any, cast

import jax
import jax.numpy as jnp
import mctx
import numpy as np
import pgx
from jax import Array
from jax.sharding import Mesh
from jax.stages import Traced

from alphazero_jax import runtime
from alphazero_jax.engine.analysis_info import AnalysisInfo, of_tree
from alphazero_jax.engine.session import Narrow, SearchSession
from alphazero_jax.platforms import fusion_barrier
from alphazero_jax.runtime import REPLICATED, SHARDED
from alphazero_jax.search.evaluators import EXCLUDED
from alphazero_jax.search.listing import listed
from alphazero_jax.search.players import NO_MOVE
from alphazero_jax.search.search import Search
from alphazero_jax.search.tree import ROOT, child_of, moves_at, subtree, with_pending

_STEP_SECONDS = 0.04  # The longest that input waits.
_MOST_SIMULATIONS = 2**24  # Float32 means stop moving here.
_LEAST_TREE_BYTES = 2**28
_MOST_TREE_BYTES = 2**29
_BYTES_OF_ALL_TREES = 2**30
_MOST_NODES = 2**17
_SLOTS_MOVED_AT_ONCE = 128


class TreeSession(SearchSession):
    """The session of a search whose tree grows step by step.

    With one position, every device holds its tree and evaluates a share of the leaves. With more,
    the devices share the positions. With `simulations`, it stops at that many for each.
    """

    def __init__(self, search: Search, key: Array, simulations: int | None, positions: int) -> None:
        search = _with_room(search, simulations)
        shared = positions if positions > 1 else search.leaves
        self._mesh = runtime.make_mesh(None if shared % jax.local_device_count() == 0 else 1)
        trees_per_device = -(-positions // self._mesh.size)
        runtime.require_memory(self._mesh, {"nodes": 2 * trees_per_device * search.tree_bytes()})
        everywhere = runtime.shardings(self._mesh, REPLICATED)
        self._search, self._key = jax.device_put((search, key), everywhere)
        where = runtime.shardings(self._mesh, SHARDED if positions > 1 else REPLICATED)
        self._emptied = functools.partial(
            jax.jit(_empty_trees, static_argnums=1, out_shardings=where), self._search, positions
        )
        self._trees = self._emptied()
        self._limit = simulations
        self._calls = 0
        self._left = 0
        self._rate = 0.0  # In simulations per second.

    def set_position(
        self,
        states: pgx.State,
        moves: Sequence[int] | None,
        seconds: float,
        *,
        most: int | None = None,
        narrow: Narrow | None = None,
    ) -> None:
        limit = min(most or self._limit or 0, _MOST_SIMULATIONS)
        self._left = limit or _MOST_SIMULATIONS
        self.simulations = 0
        self._states = states
        self._narrow = narrow
        if len(states.rewards) > 1:
            self._trees = self._emptied()
        else:
            node = np.int32(ROOT)
            for move in [NO_MOVE] if moves is None or not self._search.reuse_tree else moves:
                node = np.int32(_child(self._trees, node, move))
            self._trees = _kept(self._trees, node)
        expected = min(self._left, max(self._rate * min(seconds, 60), 1))
        self._owners = self._run(_start, states, np.int32(limit or expected))

    def think(self, seconds: float) -> bool:
        leaves = self._search.leaves
        rounds = max(int(self._rate * min(seconds, _STEP_SECONDS) / leaves), 1)
        count = min(rounds * leaves, self._left)
        started = time.perf_counter()
        self._run(_grow, None, (np.int32(count), self._narrow))
        self._left, self.simulations = self._left - count, self.simulations + count
        if count:  # A slow step counts at once, and fast ones only by degrees.
            rate = count / (time.perf_counter() - started)
            self._rate = min(rate, 1.5 * self._rate or rate)
        return self._left > 0

    def analysis(self) -> AnalysisInfo:
        found = _read(self._search, self._key, self._calls, self._states, self._trees)
        return cast(AnalysisInfo, jax.device_get(found))

    def owners(self) -> np.ndarray | None:
        return None if self._owners is None else np.asarray(self._owners)

    def _run(self, work: Any, rows: Any, shared: Any) -> Any:
        """Changes the trees by `work`, and returns its other result."""
        self._calls += 1
        given = self._trees, self._search, self._key, self._calls, rows, shared
        self._trees, found = jax.block_until_ready(_on_mesh(work, self._mesh, *given))
        return found


def traced_step(search: Search, mesh: Mesh) -> Traced:
    """Returns the program by which an engine grows its tree, traced on shapes."""
    trees = jax.eval_shape(functools.partial(_empty_trees, count=1), search)
    given = trees, search, jax.random.key(0), 0, None, (np.int32(0), None)
    return _on_mesh.trace(_grow, mesh, *given)


def _empty_trees(search: Search, count: int) -> mctx.Tree:
    shapes = search.own_game().state_shapes(count)
    trees = search.empty_trees(jax.tree.map(jnp.zeros_like, shapes))
    has_rounds = search.leaves > 1
    return with_pending(trees, jnp.zeros_like(trees.children_visits) if has_rounds else None)


def _with_room(search: Search, simulations: int | None) -> Search:
    """Returns the search with a tree that is large enough for its budget.

    A search against the clock gets a share of memory, since each device holds its tree.
    """

    def sized(nodes: int) -> Search:  # The budget is an argument here, so all compile alike.
        return search.replace(nodes=nodes, simulations=1, seconds=None)

    if simulations or search.nodes:
        return sized(search.replace(simulations=simulations or 1).capacity)
    share = _BYTES_OF_ALL_TREES // jax.local_device_count()
    room = min(max(share, _LEAST_TREE_BYTES), _MOST_TREE_BYTES)
    return sized(min(16 * room // sized(16).tree_bytes(), _MOST_NODES))


@functools.partial(jax.jit, static_argnums=(0, 1), donate_argnums=2)
def _on_mesh(
    work: Any,
    mesh: Mesh,
    trees: mctx.Tree,
    search: Search,
    key: Array,
    call: Array,
    rows: Any,
    shared: Any,
) -> Any:
    """Runs `work`, whose `rows` have one for each tree."""
    arguments = jax.random.fold_in(key, call), trees, rows, shared
    if len(trees.parents) == 1:
        return search.on_mesh(work, mesh, *arguments)
    specs = REPLICATED, REPLICATED, SHARDED, SHARDED, REPLICATED
    return runtime.on_each_device(work, mesh, specs, SHARDED)(search, *arguments)


@functools.partial(jax.jit, donate_argnums=0)
def _kept(trees: mctx.Tree, node: Array) -> mctx.Tree:
    """Returns what lies below `node`. As a program of its own, this works in place."""
    tree = subtree(jax.tree.map(lambda field: field[0], trees), node, _SLOTS_MOVED_AT_ONCE)
    return jax.tree.map(lambda field: field[None], tree)


def _start(
    search: Search, key: Array, trees: mctx.Tree, states: pgx.State, budget: Array
) -> tuple[mctx.Tree, Array | None]:
    """Returns the started trees, and any ownership at their roots.

    A kept tree was searched without the root's own mask of moves, so this applies it.
    """
    trees, outputs = search.start(jax.random.split(key), states, trees, budget)
    allowed = fusion_barrier(_allowed(states, trees))
    logits = jnp.where(allowed, trees.children_prior_logits[:, ROOT], EXCLUDED)
    logits = jnp.where(allowed & (logits == EXCLUDED).all(axis=1, keepdims=True), 0, logits)
    logits, visits = fusion_barrier((logits, trees.children_visits[:, ROOT] * allowed))
    trees = trees.replace(
        children_prior_logits=trees.children_prior_logits.at[:, ROOT].set(logits),
        children_visits=trees.children_visits.at[:, ROOT].set(visits),
    )
    return trees, outputs.get("ownership")


def _grow(
    search: Search, key: Array, trees: mctx.Tree, _: None, step: tuple[Array, Narrow | None]
) -> tuple[mctx.Tree, None]:
    count, narrow = step
    if narrow and search.plays_the_game:
        return search.grow(key, trees, count, functools.partial(narrow, search.own_game())), None
    return search.grow(key, trees, count), None


def _allowed(states: pgx.State, trees: mctx.Tree) -> Array:
    """Returns `[B, A]` which of the roots' edges are legal moves."""
    moves = moves_at(trees, (slice(None), ROOT))
    return jax.vmap(listed, (0, 0, None))(states.legal_action_mask, moves, False)


@jax.jit
def _child(trees: mctx.Tree, node: Array, move: Array) -> Array:
    return jax.vmap(child_of, (0, None, None))(trees, node, move)[0]


@jax.jit
def _read(
    search: Search, key: Array, call: Array, states: pgx.State, trees: mctx.Tree
) -> AnalysisInfo:
    chosen = search.conclude(jax.random.fold_in(key, -call), states, trees).move
    rows = trees, chosen, _allowed(states, trees)
    if len(chosen) > 1:
        return jax.vmap(functools.partial(of_tree, search))(*rows)
    # Under `vmap`, the branch that follows proofs would always run.
    found = of_tree(search, *jax.tree.map(lambda field: field[0], rows))
    return cast(AnalysisInfo, jax.tree.map(lambda field: field[None], found))
