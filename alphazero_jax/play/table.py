"""A batch of games in progress, kept on the host, and the loop that plays them out.

Each side is asked only about the live games in which it is to move. Those are sent to the device
in batches of one fixed size, so a player compiles once and finished games cost nothing.
"""

import functools
import time
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import jax
import numpy as np
import pgx
from jax import Array
from jax.sharding import Mesh

from alphazero_jax import runtime
from alphazero_jax.games.game import Game
from alphazero_jax.games.go.position import area_score
from alphazero_jax.networks.network import Params
from alphazero_jax.play.players import Player
from alphazero_jax.runtime import REPLICATED, SHARDED

RESIGN = -1


class Table:
    """Games on the bitset board.

    Attributes:
        states: `[G]` states, as NumPy arrays.
        moves: the moves of each game.
        resigned: `[G]` whether the side to move has resigned.
    """

    def __init__(self, game: Game, komi: float, openings: np.ndarray, batch: int) -> None:
        self.game, self.komi, self._batch = game, komi, batch
        self.states = _take(_start(game, komi), np.zeros(len(openings), int))
        self.moves: list[list[int]] = [[] for _ in openings]
        self.resigned = np.zeros(len(openings), bool)
        for moves in openings.T:
            self.play(np.arange(len(openings)), moves)

    @property
    def live(self) -> np.ndarray:
        return np.asarray(~self.states.terminated & ~self.resigned)

    @property
    def colors(self) -> np.ndarray:
        """`[G]` the colour to move."""
        return np.asarray(self.game.go.position(self.states).color)

    def stones(self, lane: int) -> np.ndarray:
        return np.array(self.game.go.position(self.states).stones[lane])

    def score(self, stones: np.ndarray) -> float:
        """Returns Black's lead with `stones` `[P]` on the board."""
        return float(_area(stones, 0.0)) - self.komi

    def play(self, lanes: np.ndarray, moves: np.ndarray) -> None:
        self.resigned[lanes[moves == RESIGN]] = True
        lanes, moves = lanes[moves != RESIGN], moves[moves != RESIGN].astype(np.int32)
        if lanes.size:
            step = functools.partial(_step, self.game)
            self._put(lanes, _in_batches(step, self._batch, _take(self.states, lanes), moves))
        for lane, move in zip(lanes, moves, strict=True):
            self.moves[lane].append(int(move))

    def resume(self, lane: int) -> None:
        """Lets a game go on that two passes ended."""
        self._put(lane, _resume(self.game, _take(self.states, lane)))

    def _put(self, lanes: np.ndarray | int, states: pgx.State) -> None:
        for field, new in zip(jax.tree.leaves(self.states), jax.tree.leaves(states), strict=True):
            field[lanes] = new


class Seat(Protocol):
    """One side of a table."""

    def choose(self, table: Table, lanes: np.ndarray, key: Array) -> np.ndarray:
        """Returns a legal move or `RESIGN` for each of `lanes`."""


class DeviceSeat:
    """A `Player` with its weights, sharded over a mesh."""

    def __init__(self, game: Game, player: Player, params: Params, mesh: Mesh, batch: int) -> None:
        self._batch = batch
        self._params = jax.device_put(params, runtime.shardings(mesh, REPLICATED))
        self._decide = _compile(game, player, mesh, batch, *_signature(self._params))

    def choose(self, table: Table, lanes: np.ndarray, key: Array) -> np.ndarray:
        def decide(states: pgx.State, ids: np.ndarray) -> Array:
            return self._decide(self._params, key, states, ids)

        # The lane and the move number give each call its own random numbers.
        ids = np.array([(lane, len(table.moves[lane])) for lane in lanes], np.int32)
        return np.asarray(_in_batches(decide, self._batch, _take(table.states, lanes), ids))


def play_out(table: Table, seats: Sequence[Seat], blacks: np.ndarray, key: Array) -> np.ndarray:
    """Plays every game to its end. `blacks` `[G]` says which of the two seats has Black.

    Returns:
        `[2, 2]`: for each seat, the seconds that it took and the moves that it made.
    """
    effort = np.zeros((2, 2))
    while table.live.any():
        for side, seat in enumerate(seats):
            lanes = np.flatnonzero(table.live & (blacks ^ table.colors == side))
            if lanes.size:
                started = time.perf_counter()
                moves = seat.choose(table, lanes, key)
                effort[side] += time.perf_counter() - started, lanes.size
                table.play(lanes, moves)
    return effort


def _signature(params: Params) -> tuple[Any, tuple[Any, ...]]:
    leaves, structure = jax.tree.flatten(params)
    return structure, tuple(jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves)


@functools.lru_cache(maxsize=64)
def _compile(
    game: Game, player: Player, mesh: Mesh, batch: int, structure: Any, leaves: tuple[Any, ...]
) -> Callable[..., Array]:
    """Compiles ahead of the first move, so that a player's seconds per move leave it out."""

    def decide(params: Params, key: Array, states: pgx.State, ids: Array) -> Array:
        key = runtime.device_key(functools.reduce(jax.random.fold_in, ids[0], key))
        return player.decide(params, key, states).move

    specs = REPLICATED, REPLICATED, SHARDED, SHARDED
    program = jax.jit(
        runtime.on_each_device(decide, mesh, specs, SHARDED),
        in_shardings=runtime.shardings(mesh, specs),
    )
    params, ids = jax.tree.unflatten(structure, leaves), np.zeros((batch, 2), np.int32)
    return program.lower(params, jax.random.key(0), game.state_shapes(batch), ids).compile()


def _take(tree: Any, index: np.ndarray | int) -> Any:
    return jax.tree.map(lambda field: np.asarray(field)[index], tree)


def _in_batches(function: Callable[..., Any], batch: int, *arguments: Any) -> Any:
    """Applies `function` to any number of rows, `batch` at a time, padding with the last row."""
    count = len(arguments[-1])
    rows = np.minimum(np.arange(runtime.round_up(count, batch)), count - 1).reshape(-1, batch)
    results = [function(*_take(arguments, chunk)) for chunk in rows]
    return jax.tree.map(lambda *chunks: np.concatenate(chunks)[:count], *results)


_area = jax.jit(area_score)
_step = jax.jit(Game.step, static_argnums=0)


@functools.partial(jax.jit, static_argnums=0)
def _start(game: Game, komi: float) -> pgx.State:
    return game.start(jax.random.key(0), 1, komi)


@functools.partial(jax.jit, static_argnums=0)
def _resume(game: Game, state: pgx.State) -> pgx.State:
    return game.env.with_turn(state, game.go.position(state).color)
