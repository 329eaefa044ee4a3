"""Learning from stored games: the loop that the linear policies and the networks share."""

import abc
import dataclasses
import functools
import time
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from alphazero_jax import runtime
from alphazero_jax.config.go import HANDICAP_KOMI
from alphazero_jax.config.stages import ImitationConfig
from alphazero_jax.games.go import bitset
from alphazero_jax.games.go.alphago_planes import VALUE_PLANES, alphago_planes
from alphazero_jax.networks.alphago import init_part
from alphazero_jax.networks.network import input_shapes, judges_territory
from alphazero_jax.networks.parts import Parts
from alphazero_jax.records.datasets import GAME, WORD, DataSet
from alphazero_jax.records.drawing import Draw, Drawn, draw_games, replay
from alphazero_jax.records.examples import turn_planes
from alphazero_jax.runtime import REPLICATED, SHARDED
from alphazero_jax.storage.metrics import Metrics
from alphazero_jax.training.optimizers import Optimizer, Weights, mean_over_devices
from alphazero_jax.training.stages.library import Library, Split
from alphazero_jax.training.stages.stage import Cost, Stage, Turn, device_key

Measures = dict[str, Array]
"""`[B]` each. By default, those whose names end in `_loss` are minimised. NaN is unknown."""


class Lessons(struct.PyTreeNode):
    """`[N]` positions as a stage reads them; the other fields are those of `Drawn`."""

    inputs: Any
    moves: Array
    later: Array
    outcomes: Array
    weights: Array


@dataclasses.dataclass(frozen=True)
class Imitation(Stage):
    """An iteration replays some games, and takes one shuffled pass over positions of theirs."""

    config: ImitationConfig

    @abc.abstractmethod
    def measure(self, parts: Parts, lessons: Lessons) -> Measures: ...

    def objective(self, variables: Any, batch: Lessons) -> tuple[Array, tuple[Measures, Any]]:
        """Returns what to minimise, with the mean losses and any new batch statistics."""
        measures = self.measure(variables["params"], batch).items()
        means = {k: (batch.weights * v).mean() for k, v in measures if k.endswith("_loss")}
        return jnp.asarray(sum(means.values())), (means, ())

    def source(self, library: Library) -> Split:
        return library.records

    def encode(self, drawn: Drawn) -> Any:
        """Returns `Lessons.inputs`; by default AlphaGo's planes, packed into bits."""

        def planes(boards: bitset.Board) -> Array:
            legal = jax.vmap(bitset.legal_moves)(boards)[:, :-1]
            return alphago_planes(boards, legal)

        return jnp.packbits(runtime.in_groups(planes, drawn.boards), axis=-1)

    def turned(self, key: Array, lessons: Lessons) -> Lessons:
        """Returns each position under a random symmetry."""
        symmetries = self.game.symmetries
        turns = jax.random.randint(key, lessons.moves.shape, 0, len(symmetries))
        there, back = jnp.asarray(symmetries)[turns], jnp.asarray(np.argsort(symmetries))

        def turn(field: Array) -> Array:
            return jax.vmap(turn_planes)(field, there) if field.ndim >= 3 else field

        return lessons.replace(
            inputs=jax.tree.map(turn, lessons.inputs),
            moves=back[turns, lessons.moves],
            later=back[turns[:, None], lessons.later],
        )

    @property
    def positions(self) -> int | None:
        """As `draw_games` takes it."""
        return min(self.config.positions, 2 * self.game.go.size**2)

    def check(self, library: Library) -> None:
        self.source(library)

    def start(self, parts: Parts, key: Array) -> Weights:
        fresh = {part: init_part(self.network, self.game.go.size, part, key) for part in self.makes}
        return Optimizer(self.config.optimizer).start({"params": fresh})

    def parts(self, state: Weights) -> Parts:
        return dict(state.playing["params"])

    def iterate(self, state: Weights, turn: Turn) -> tuple[Weights, Metrics]:
        source, random = self.source(turn.library), turn.random
        numbers = random.choice(source.training, self.config.games)
        draw: Any = draw_games(source.data, self.game.go.size, numbers, self.positions, random)
        lessons, began = jax.block_until_ready(self._lessons(draw)), time.time()
        state, sums = self._learn(state, lessons, turn.seed, np.float32(turn.progress))
        losses = {name: float(total) for name, total in sums.items()}
        counts = {"games": len(numbers), "positions": int((draw.weights > 0).sum())}
        return state, {**counts, **losses, "update_seconds": time.time() - began}

    def examine(self, state: Weights, turn: Turn, *, is_last: bool) -> Metrics:
        config = self.config
        games = -(-config.tested // config.positions) if is_last else config.games
        return self.test(self.parts(state), self.source(turn.library), games)

    def test(self, parts: Parts, source: Split, games: int) -> Metrics:
        """Returns the mean measures in that many held-out games; nothing without any."""
        found, weights = self._sweep(parts, source, source.held_out[:games], self.positions)
        means: Metrics = {}
        for name, values in found.items():
            known = weights * ~np.isnan(values)
            if "_loss" not in name and known.any():
                means[name] = float(np.average(np.nan_to_num(values), weights=known))
        return means and means | {"tested_positions": int((weights > 0).sum())}

    def trace(self, state: Weights, parts: Parts) -> None:
        config, size = self.config, self.game.go.size
        nothing = DataSet(np.zeros(1, GAME), np.zeros(1, WORD), 0)
        draw = draw_games(nothing, size, np.full(config.games, -1), self.positions, _fixed())
        lessons = jax.eval_shape(self._lessons, draw)
        jax.eval_shape(self._learn, state, lessons, np.int32(0), np.float32(0))

    def cost(self) -> Cost:
        config, count = self.config, self.config.games * (self.positions or 1)
        layers = config.optimizer.batch * (self.network.blocks + 4) * self._layer_bytes()
        board = runtime.tree_bytes(self.game.state_shapes()._board)
        planes = runtime.tree_bytes(input_shapes(self.network, self.game))
        return Cost(played=0, learned=count, memory=count * (3 * board + planes) + layers)

    def _sweep(
        self, parts: Parts, source: Split, numbers: np.ndarray, positions: int | None
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Returns the measures of each position of those games, and its weight."""
        results = [
            jax.device_get((self._measure(parts, self._lessons(draw)), draw.weights.ravel()))
            for draw in self._draws(source, numbers, positions)
        ]
        joined = jax.tree.map(lambda *each: np.concatenate(each), *results or [({}, np.zeros(0))])
        return joined[0], joined[1]

    def _draws(self, source: Split, numbers: np.ndarray, positions: int | None) -> Iterator[Draw]:
        """Yields each game once, in draws of as many positions as an iteration has."""
        count, random = self.config.games * (self.positions or 1) // (positions or 1), _fixed()
        for some in np.pad(numbers, (0, -len(numbers) % count), constant_values=-1).reshape(
            -1, count
        ):
            yield draw_games(source.data, self.game.go.size, some, positions, random)

    def _with_komi(self, draw: Draw) -> Draw:
        """An unknown komi is taken as the usual one, and teaches nothing of what komi is worth."""
        is_unknown, has_handicap = jnp.isnan(draw.komi), draw.stones.sum(axis=1) > 1
        usual = jnp.where(has_handicap, HANDICAP_KOMI, self.komi)
        outcomes = jnp.where(is_unknown & self.network.komi_input, jnp.nan, draw.outcomes)
        return draw.replace(komi=jnp.where(is_unknown, usual, draw.komi), outcomes=outcomes)

    @functools.partial(jax.jit, static_argnums=0)
    def _lessons(self, draw: Draw) -> Lessons:
        def on_device(draw: Draw) -> Lessons:
            owners = judges_territory(self.network, self.game)
            drawn = replay(
                self.game.go.size, self._with_komi(draw), self.network.steps, owners=owners
            )
            inputs = self.encode(drawn)
            return Lessons(inputs, drawn.moves, drawn.later, drawn.outcomes, drawn.weights)

        return self._on_devices(on_device, SHARDED, SHARDED)(draw)

    @functools.partial(jax.jit, static_argnums=0)
    def _measure(self, parts: Parts, lessons: Lessons) -> Measures:
        def on_device(parts: Parts, lessons: Lessons) -> Measures:
            return dict(runtime.in_groups(functools.partial(self.measure, parts), lessons))

        return self._on_devices(on_device, (REPLICATED, SHARDED), SHARDED)(parts, lessons)

    @functools.partial(jax.jit, static_argnums=0)
    def _learn(
        self, state: Weights, lessons: Lessons, seed: Array, progress: Array
    ) -> tuple[Weights, Measures]:
        optimizer = Optimizer(self.config.optimizer)

        def loss(trainable: Any, variables: Any, batch: Lessons) -> tuple[Array, Any]:
            return self.objective(variables | {"params": trainable}, batch)

        def on_device(state: Weights, lessons: Lessons, seed: Array, progress: Array) -> Any:
            count, (order_key, key) = len(lessons.moves), jax.random.split(device_key(seed))
            size = min(self.config.optimizer.batch // self.mesh.size, count)
            order = jax.random.permutation(order_key, count)[: count - count % size].reshape(
                -1, size
            )
            scale = jnp.maximum(mean_over_devices(lessons.weights.mean()), 1e-6)
            lessons = lessons.replace(weights=lessons.weights / scale)

            def step(state: Weights, each: tuple[Array, Array]) -> tuple[Weights, Measures]:
                batch = self.turned(each[1], jax.tree.map(lambda field: field[each[0]], lessons))
                gradients, (means, statistics) = jax.grad(loss, has_aux=True)(
                    state.trained["params"], state.trained, batch
                )
                gradients, means = mean_over_devices((gradients, means))
                return optimizer.step(state, gradients, progress, statistics), means

            state, means = jax.lax.scan(step, state, (order, jax.random.split(key, len(order))))
            return state, jax.tree.map(jnp.mean, means)

        specs = REPLICATED, SHARDED, REPLICATED, REPLICATED
        state, means = self._on_devices(on_device, specs, REPLICATED)(
            state, lessons, seed, progress
        )
        return state, means


def unpacked(planes: Array) -> Array:
    return jnp.unpackbits(planes, axis=-1, count=VALUE_PLANES).astype(bool)


def _fixed() -> np.random.Generator:
    """Every test draws the same positions."""
    return np.random.default_rng(0)
