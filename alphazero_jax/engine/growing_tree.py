"""One tree that grows in short steps, on every device, and is kept from move to move."""

import functools
import time
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import mctx
import numpy as np
import pgx
from jax import Array
from jax.sharding import Mesh
from jax.stages import Traced

from alphazero_jax import runtime
from alphazero_jax.engine.opinions import Candidate, Narrow, Thinker
from alphazero_jax.engine.readings import Reading, of_tree
from alphazero_jax.platforms import fusion_barrier
from alphazero_jax.search.evaluators import EXCLUDED
from alphazero_jax.search.listing import listed
from alphazero_jax.search.players import NO_MOVE
from alphazero_jax.search.search import Search
from alphazero_jax.search.tree import ROOT, child_of, moves_at, subtree, with_pending

_STEP_SECONDS = 0.04  # The longest that input waits.
_MOST_SIMULATIONS = 2**24  # Float32 means stop moving here.
_LEAST_TREE_BYTES, _MOST_TREE_BYTES, _BYTES_OF_ALL_TREES = 2**28, 2**29, 2**30
_MOST_NODES = 2**17
_SLOTS_MOVED_AT_ONCE = 128


class GrowingTree(Thinker):
    """With `simulations`, it stops at that many for each position."""

    def __init__(self, search: Search, key: Array, simulations: int | None) -> None:
        search = _with_room(search, simulations)
        self._limit = simulations
        self._mesh = runtime.make_mesh(None if search.leaves % jax.local_device_count() == 0 else 1)
        runtime.require_memory(self._mesh, {"nodes": 2 * search.tree_bytes()})
        everywhere = runtime.shardings(self._mesh, runtime.REPLICATED)
        self._search, self._key = jax.device_put((search, key), everywhere)
        self._trees = jax.jit(_empty_trees, out_shardings=everywhere)(self._search)
        self._calls, self._left, self._rate = 0, 0, 0.0  # The rate is in simulations per second.

    def look_at(
        self,
        states: pgx.State,
        moves: Sequence[int] | None,
        seconds: float,
        *,
        most: int | None = None,
        narrow: Narrow | None = None,
    ) -> None:
        node, limit = np.int32(ROOT), min(most or self._limit or 0, _MOST_SIMULATIONS)
        for move in [NO_MOVE] if moves is None or not self._search.reuse_tree else moves:
            node = np.int32(_child(self._trees, node, move))
        self._left, self.simulations = limit or _MOST_SIMULATIONS, 0
        budget = np.int32(min(self._left, max(self._rate * min(seconds, 60), 1)))
        self._states, self._narrow = states, narrow
        self._trees = _kept(self._trees, node)
        self._run(_start, states, np.int32(limit or budget))

    def think(self, seconds: float) -> bool:
        leaves = self._search.leaves
        rounds = max(int(self._rate * min(seconds, _STEP_SECONDS) / leaves), 1)
        count, started = min(rounds * leaves, self._left), time.perf_counter()
        self._run(_grow, np.int32(count), self._narrow)
        self._left, self.simulations = self._left - count, self.simulations + count
        if count:  # A slow step counts at once, and fast ones only by degrees.
            rate = count / (time.perf_counter() - started)
            self._rate = min(rate, 1.5 * self._rate or rate)
        return self._left > 0

    def candidates(self, least: int = 1) -> tuple[Candidate, ...]:
        reading = _read(self._search, self._key, self._calls, self._states, self._trees)
        return Reading.candidates(jax.device_get(reading), least)

    def _run(self, work: Any, *arguments: Any) -> None:
        self._calls += 1
        given = self._trees, self._search, self._key, self._calls, *arguments
        self._trees = jax.block_until_ready(_on_mesh(work, self._mesh, *given))


def traced_step(search: Search, mesh: Mesh) -> Traced:
    """Returns the program by which an engine grows its tree, traced on shapes."""
    trees = jax.eval_shape(_empty_trees, search)
    return _on_mesh.trace(_grow, mesh, trees, search, jax.random.key(0), 0, np.int32(0), None)


def _empty_trees(search: Search) -> mctx.Tree:
    shapes = search.own_game().state_shapes()
    trees = search.empty_trees(jax.tree.map(jnp.zeros_like, shapes))
    has_rounds = search.leaves > 1
    return with_pending(trees, jnp.zeros_like(trees.children_visits) if has_rounds else None)


def _with_room(search: Search, simulations: int | None) -> Search:
    """A search against the clock gets a share of memory, since each device holds its tree."""

    def sized(nodes: int) -> Search:  # The budget is an argument here, so all compile alike.
        return search.replace(nodes=nodes, simulations=1, seconds=None)

    if simulations or search.nodes:
        return sized(search.replace(simulations=simulations or 1).capacity)
    share = _BYTES_OF_ALL_TREES // jax.local_device_count()
    room = min(max(share, _LEAST_TREE_BYTES), _MOST_TREE_BYTES)
    return sized(min(16 * room // sized(16).tree_bytes(), _MOST_NODES))


@functools.partial(jax.jit, static_argnums=(0, 1), donate_argnums=2)
def _on_mesh(
    work: Any, mesh: Mesh, trees: mctx.Tree, search: Search, key: Array, call: Array, *more: Any
) -> mctx.Tree:
    return search.on_mesh(work, mesh, jax.random.fold_in(key, call), trees, *more)


@functools.partial(jax.jit, donate_argnums=0)
def _kept(trees: mctx.Tree, node: Array) -> mctx.Tree:
    """Returns what lies below `node`. As a program of its own, this works in place."""
    tree = subtree(jax.tree.map(lambda field: field[0], trees), node, _SLOTS_MOVED_AT_ONCE)
    return jax.tree.map(lambda field: field[None], tree)


def _start(
    search: Search, key: Array, trees: mctx.Tree, states: pgx.State, budget: Array
) -> mctx.Tree:
    """A kept tree was searched without the root's own mask of moves, so this applies it."""
    trees, _ = search.start(jax.random.split(key), states, trees, budget)
    allowed = fusion_barrier(_allowed(states, trees))
    logits = jnp.where(allowed, trees.children_prior_logits[:, ROOT], EXCLUDED)
    logits = jnp.where(allowed & (logits == EXCLUDED).all(), 0, logits)
    logits, visits = fusion_barrier((logits, trees.children_visits[:, ROOT] * allowed))
    return trees.replace(
        children_prior_logits=trees.children_prior_logits.at[:, ROOT].set(logits),
        children_visits=trees.children_visits.at[:, ROOT].set(visits),
    )


def _grow(
    search: Search, key: Array, trees: mctx.Tree, count: Array, narrow: Narrow | None
) -> mctx.Tree:
    if narrow and search.plays_the_game:
        return search.grow(key, trees, count, functools.partial(narrow, search.own_game()))
    return search.grow(key, trees, count)


def _allowed(states: pgx.State, trees: mctx.Tree) -> Array:
    return listed(states.legal_action_mask[0], moves_at(trees, (0, ROOT)), False)


@jax.jit
def _child(trees: mctx.Tree, node: Array, move: Array) -> Array:
    return jax.vmap(child_of, (0, None, None))(trees, node, move)[0]


@jax.jit
def _read(search: Search, key: Array, call: Array, states: pgx.State, trees: mctx.Tree) -> Reading:
    tree = jax.tree.map(lambda field: field[0], trees)
    chosen = search.conclude(jax.random.fold_in(key, -call), states, trees).move[0]
    return of_tree(search, tree, chosen, _allowed(states, trees))
