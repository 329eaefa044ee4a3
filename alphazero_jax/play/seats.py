"""A `Player` as one side of a table: compiled once, sharded over a mesh, with its clock."""

import functools
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pgx
from jax import Array
from jax.sharding import Mesh

from alphazero_jax import runtime
from alphazero_jax.games.game import Game
from alphazero_jax.networks.network import Params
from alphazero_jax.play.clock import Clock
from alphazero_jax.play.players import NO_MOVE, Memory, Player
from alphazero_jax.play.table import Table, put_rows, take_rows
from alphazero_jax.runtime import REPLICATED, SHARDED


class DeviceSeat:
    """Between its moves, the player's memory of each game waits on the host."""

    def __init__(
        self,
        game: Game,
        player: Player,
        params: Params,
        mesh: Mesh,
        batch: int,
        clock: Clock | None = None,
        simulations: int | None = None,
    ) -> None:
        """A clock or a number of `simulations` lowers the player's own budget."""
        self.batch, self._clock, self._simulations = batch, clock, simulations
        self._params = jax.device_put(params, runtime.shardings(mesh, REPLICATED))
        has_budget = bool(clock or simulations)
        self._program = _compile(game, player, mesh, batch, has_budget, *_signature(self._params))
        self._init = functools.partial(_init, player)
        self.bytes_per_game = runtime.tree_bytes(jax.eval_shape(self._init, game.state_shapes()))
        self._memory: Memory = None
        self._known = np.zeros(0, int)  # How many moves of each game the memory has seen.

    def start(self, table: Table, key: Array) -> None:
        """Forgets earlier games. A clock learns the player's speed, on nobody's time."""
        self._forget(table)
        if self._clock and not self._clock.is_set:
            while not self._clock.is_set:
                self._move(table, np.arange(self.batch) % len(table.moves), key)
            self._forget(table)

    def choose(self, table: Table, lanes: np.ndarray, key: Array) -> np.ndarray:
        batches = np.split(lanes, range(self.batch, len(lanes), self.batch))
        return np.concatenate([self._move(table, batch, key) for batch in batches])

    def _forget(self, table: Table) -> None:
        self._memory = jax.tree.map(np.array, self._init(table.states))
        self._known = np.zeros(len(table.moves), int)

    def _move(self, table: Table, lanes: np.ndarray, key: Array) -> np.ndarray:
        """Decides at most one batch. Fetching and storing the memory are on the player's clock."""
        started = time.perf_counter()
        simulations = self._clock.simulations if self._clock else self._simulations
        budget = np.int32(simulations) if simulations else None
        questions = self._questions(table, np.pad(lanes, (0, self.batch - len(lanes)), "edge"))
        answers = self._program(self._params, key, budget, *questions)
        moves, memory = take_rows(answers, slice(len(lanes)))
        put_rows(self._memory, lanes, memory)
        self._known[lanes] = [len(table.moves[lane]) + 1 for lane in lanes]
        if self._clock:
            self._clock = self._clock.after((time.perf_counter() - started) / self.batch)
        return np.asarray(moves)

    def _questions(self, table: Table, lanes: np.ndarray) -> tuple[Any, ...]:
        # Memory follows one reply. After an opening, or two moves by one side, it starts afresh.
        unseen = [table.moves[lane][self._known[lane] :] for lane in lanes]
        replies = np.array([moves[0] if len(moves) == 1 else NO_MOVE for moves in unseen], np.int32)
        # The lane and the move number give each call its own random numbers.
        ids = np.array([(lane, len(table.moves[lane])) for lane in lanes], np.int32)
        return *take_rows((table.states, self._memory), lanes), replies, ids


def _signature(params: Params) -> tuple[Any, tuple[Any, ...]]:
    leaves, structure = jax.tree.flatten(params)
    return structure, tuple(jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves)


@functools.partial(jax.jit, static_argnums=0)
def _init(player: Player, states: pgx.State) -> Memory:
    return player.init(states)


@functools.lru_cache(maxsize=64)
def _compile(
    game: Game,
    player: Player,
    mesh: Mesh,
    batch: int,
    has_budget: bool,
    structure: Any,
    leaves: tuple[Any, ...],
) -> Callable[..., tuple[Array, Memory]]:
    """Compiles ahead of the first move, so that a player's seconds per move leave it out."""

    def decide(
        params: Params,
        key: Array,
        budget: Array | None,
        states: pgx.State,
        memory: Memory,
        replies: Array,
        ids: Array,
    ) -> tuple[Array, Memory]:
        key = runtime.device_key(functools.reduce(jax.random.fold_in, ids[0], key))
        decision = player.decide(params, key, states, player.observe(memory, replies), budget)
        return decision.move, player.observe(decision.memory, decision.move)

    specs = (REPLICATED,) * 3 + (SHARDED,) * 4
    program = jax.jit(
        runtime.on_each_device(decide, mesh, specs, SHARDED),
        in_shardings=runtime.shardings(mesh, specs),
    )
    states = game.state_shapes(batch)
    return program.lower(
        jax.tree.unflatten(structure, leaves),
        jax.random.key(0),
        jnp.int32(1) if has_budget else None,
        states,
        jax.eval_shape(player.init, states),
        np.zeros(batch, np.int32),
        np.zeros((batch, 2), np.int32),
    ).compile()
