"""`Env.step` on our boards and on pgx's, over random games."""

import functools
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
import pgx
from jax import Array

from alphazero_jax import runtime
from alphazero_jax.benchmarks.timing import BenchRow, Trial, best_rates, paired_sizes
from alphazero_jax.games.catalogue import make_game
from alphazero_jax.games.game import Game
from alphazero_jax.runtime import SHARDED
from alphazero_jax.search.players import RandomPlayer

_GAMES = 8
_STEPS = 16


def board_row(size: int) -> BenchRow:
    ours, stock = (make_game(f"go_{size}x{size}", board=board) for board in ("bitset", "pgx"))
    return _row(f"board_{size}", ours, stock)


def pieces_row(name: str) -> BenchRow:
    """Measures our board for chess or shogi against pgx's.

    pgx's shogi has other moves than ours, and a third of the planes.
    """
    return _row(f"board_{name}", make_game(name), Game(pgx.make(name)))


def _row(name: str, ours: Game, stock: Game) -> BenchRow:
    batches, stock_batches = paired_sizes((16, 64, 256, 1024), (4, 16, 64, 256))
    value, baseline = best_rates(_trials(ours, batches), _trials(stock, stock_batches))
    return BenchRow(name, "steps/s", value, "pgx Env.step", baseline)


@functools.partial(jax.jit, static_argnums=0)
def _random_games(game: Game) -> tuple[pgx.State, Array]:
    """Returns `[T, G]` states and the move played in each."""

    def play(states: pgx.State, key: Array) -> tuple[pgx.State, tuple[pgx.State, Array]]:
        moves = RandomPlayer().decide(key, states).move
        return game.step(states, moves), (states, moves)

    key = jax.random.key(0)
    keys = jax.random.split(key, game.max_moves + _STEPS)
    return jax.lax.scan(play, game.start(key, _GAMES), keys)[1]


def _trials(game: Game, batches: list[int]) -> Iterator[Trial]:
    """Yields a trial of the board's steps for each size of batch.

    Each lane replays a stretch of a game, so that a batch holds every stage of one.
    """
    mesh = runtime.make_mesh()
    states, moves = jax.device_get(_random_games(game))

    def replay(starts: pgx.State, moves: Array) -> tuple[pgx.State, Array]:
        def step(states: pgx.State, moves: Array) -> tuple[pgx.State, Array]:
            return game.step(states, moves), ~states.terminated

        # The whole state is carried and returned, so no mask or plane can be compiled away.
        final, was_live = jax.lax.scan(step, starts, moves.T)
        return final, jnp.sum(was_live, axis=0)

    program = jax.jit(runtime.on_each_device(replay, mesh, SHARDED, SHARDED))
    for batch in batches:
        times, lanes = np.random.default_rng(0).choice(np.argwhere(~states.terminated), batch).T
        starts = jax.tree.map(lambda field, at=(times, lanes): field[at], states)
        stretches = moves[times[:, None] + np.arange(_STEPS), lanes[:, None]]
        arguments = jax.device_put((starts, stretches), runtime.shardings(mesh, SHARDED))
        yield functools.partial(lambda given: np.asarray(program(*given)[1]).sum(), arguments)
