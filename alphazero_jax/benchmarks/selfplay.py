"""`fast`'s self-play, its network and its whole iterations, each beside its baseline."""

import dataclasses
import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh

from alphazero_jax import runtime
from alphazero_jax.benchmarks.timing import BenchRow, Trial, batch_sizes, best_rates
from alphazero_jax.games.game import Game
from alphazero_jax.learning.system import System
from alphazero_jax.models.model import Inputs, Model, Params
from alphazero_jax.recipes.training import make_system
from alphazero_jax.runtime import REPLICATED, SHARDED
from alphazero_jax.search.search import Search
from alphazero_jax.training.costs import position_cost
from alphazero_jax.training.self_play import play, start, update

_SEED = np.int32(0)
_WARM_UP_ITERATIONS = 6
_MATRIX_SIZE = 4096


@dataclasses.dataclass(frozen=True)
class NetworkBench:
    """Measures the default network of a game, trained briefly so that its trees are real.

    Attributes:
        game: its name.
        games: the parallel games per core to try.
    """

    game: str = "go_9x9"
    games: tuple[int, ...] = (8, 16, 32)

    @functools.cached_property
    def system(self) -> System:
        return make_system({"game": self.game}).sharded()

    def selfplay_row(self, name: str) -> BenchRow:
        value, alone = best_rates(
            map(self._selfplay_trial, batch_sizes(*self.games)), self._alone()
        )
        return BenchRow(name, "evaluations/s", value, "the network alone", alone)

    def network_row(self) -> BenchRow:
        alone, baseline = best_rates(self._alone(), map(_matrix_trial, _meshes()))
        flops = position_cost(self.system.model, self.system.game).flops
        product = f"{_MATRIX_SIZE}x{_MATRIX_SIZE} float32 matrix product"
        return BenchRow("network_9", "FLOP/s", alone * flops, product, baseline)

    def _alone(self) -> Iterator[Trial]:
        model = self.system.playing_model
        sizes = (*self.games, 2 * self.games[-1], 4 * self.games[-1])
        return network_trials(model, self.system.game, *self._trained, sizes)

    @functools.cached_property
    def _trained(self) -> tuple[Params, Inputs]:
        system = self.system
        state = start(self.system, (), _SEED, {})
        for iteration in np.arange(_WARM_UP_ITERATIONS, dtype=np.int32):
            state, _ = play(system, state, _SEED, iteration)
            state, *_ = update(system, state, _SEED, iteration, np.float32(0))
        read = jax.jit(functools.partial(system.model.encode, system.game))
        return jax.device_get(state.params), jax.device_get(read(state.games.states))

    def _selfplay_trial(self, games: int) -> Trial:
        system = make_system({"game": self.game, "selfplay.games": games}).sharded()
        assert isinstance(system.player, Search)
        return _iterations(system, self._trained[0], system.player.simulations + 1, learns=False)


def pipeline_row() -> BenchRow:
    """Measures self-play and learning together, against pgx's board and stock mctx.

    Both sides read the planes that pgx's board can give.
    """

    def trials(**settings: str) -> Iterator[Trial]:
        for games in batch_sizes(16, 32):
            same = {"network.planes": "tactical", "selfplay.games": games}
            yield _iterations(make_system(same | settings).sharded(), {}, 1, learns=True)

    value, baseline = best_rates(trials(), trials(**{"board": "pgx", "search.loop": "mctx"}))
    return BenchRow("pipeline_9", "positions/s", value, "pgx's board and stock mctx", baseline)


def _iterations(system: System, params: Params, per_position: int, *, learns: bool) -> Trial:
    state = start(system, (), _SEED, params)
    iterations = map(np.int32, itertools.count())

    def trial() -> float:
        nonlocal state
        state, _ = play(system, state, _SEED, iteration := next(iterations))
        if learns:
            state, *_ = update(system, state, _SEED, iteration, np.float32(0))
        jax.block_until_ready(state)
        return per_position * system.positions_per_iteration

    return trial


def network_trials(
    model: Model,
    game: Game,
    params: Params,
    inputs: Inputs,
    per_core: Sequence[int],
) -> Iterator[Trial]:
    """Yields the ways to run a network alone: each batch size on each mesh."""

    def evaluate(params: Params, batches: Inputs) -> Any:
        def call(inputs: Inputs) -> tuple[Array, Array]:
            evaluation = model.apply(game, params, inputs)
            return evaluation.logits, evaluation.value

        return jax.lax.map(call, batches)

    (evaluations,) = batch_sizes(8 * max(per_core))
    rows = np.arange(evaluations) % len(inputs["planes"])
    for mesh, batch in itertools.product(_meshes(), batch_sizes(*per_core)):
        batches = jax.tree.map(operator.itemgetter(rows.reshape(-1, batch // mesh.size)), inputs)
        yield _sharded_trial(evaluate, mesh, params, batches, work=len(rows))


def _meshes() -> list[Mesh]:
    """Returns a baseline's two meshes: a device per core, and one device with XLA's own threads."""
    return [runtime.make_mesh(count) for count in sorted({1, jax.device_count()})]


def _matrix_trial(mesh: Mesh) -> Trial:
    rows = runtime.round_up(_MATRIX_SIZE, mesh.size)
    left = np.random.default_rng(0).random((rows, _MATRIX_SIZE), np.float32)
    work = 2 * rows * _MATRIX_SIZE**2
    return _sharded_trial(lambda b, a: jnp.dot(a, b), mesh, left[:_MATRIX_SIZE], left, work=work)


def _sharded_trial(
    function: Callable[[Any, Any], Any], mesh: Mesh, shared: Any, divided: Any, *, work: int
) -> Trial:
    specs = REPLICATED, SHARDED
    program = jax.jit(runtime.on_each_device(function, mesh, specs, SHARDED))
    arguments = jax.device_put((shared, divided), runtime.shardings(mesh, specs))

    def trial() -> float:
        jax.block_until_ready(program(*arguments))
        return work

    return trial
