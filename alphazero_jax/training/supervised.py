"""The stage that learns from stored games, in any game and with any heads."""

import dataclasses
import functools
import time
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.stages import Traced

from alphazero_jax import runtime
from alphazero_jax.config.settings import setting
from alphazero_jax.games.game import Game
from alphazero_jax.games.go.game import GoGame
from alphazero_jax.learning.examples import Examples
from alphazero_jax.learning.heads import Head, PolicyHead, ValueHead
from alphazero_jax.learning.optimizers import Optimizer
from alphazero_jax.learning.replaying import Positions
from alphazero_jax.learning.update import Learner
from alphazero_jax.models.linear import LinearPolicies
from alphazero_jax.models.model import Network, Params, continued
from alphazero_jax.platforms import in_groups
from alphazero_jax.records.batches import GameBatch, draw_games
from alphazero_jax.records.datasets import GAME, WORD, DataSet
from alphazero_jax.runtime import AXIS, REPLICATED, SHARDED
from alphazero_jax.storage.metrics import Metrics
from alphazero_jax.training.costs import Cost, position_cost
from alphazero_jax.training.data import Split
from alphazero_jax.training.one_host import OneHostStage
from alphazero_jax.training.sources import Records
from alphazero_jax.training.stage import Context, Counters

_COPIES_OF_RETURNS = 6  # They are worked out in float32, from records that may be bytes.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Supervised(OneHostStage):
    """A stage that replays some stored games in each iteration, and learns from their positions.

    Its flags start with its `name`. It goes on from the network that the run has, unless it
    `starts_afresh`. A subclass may set those two, the parts of the network that it `needs` and
    `makes`, and the `trained_model`.
    """

    heads: Sequence[Head] = (PolicyHead(), ValueHead())
    optimizer: Optimizer = Optimizer()
    source: Records = Records()
    positions: int = setting(8, "Positions drawn from each game.", low=1, high=1000)
    tested: int = setting(50_000, "Most held-out positions in the last test.", low=1)
    name = "supervised"
    reads_records = True
    makes: ClassVar[tuple[str, ...]] = ("policy",)
    starts_afresh: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "heads", tuple(self.heads))

    @property
    def learner(self) -> Learner:
        return Learner(self.game, self.trained_model, tuple(self.heads), self.optimizer)

    @property
    def per_game(self) -> int | None:
        """The positions of each game, as `draw_games` takes them."""
        return min(self.positions, self.game.max_moves)

    def examples(self, positions: Positions) -> Examples:
        """Returns `[B]` positions as the heads learn them. A target with a NaN is unknown."""
        examples = positions.transitions.examples(self.game, self.trained_model, self.heads)
        weights = {
            name: examples.weights[name] * _is_known(target) * positions.weights
            for name, target in examples.targets.items()
        }
        targets = jax.tree.map(jnp.nan_to_num, examples.targets)
        return examples.replace(targets=targets, weights=weights)

    def measure(self, params: Params, positions: Positions) -> dict[str, Array]:
        """Returns `[B]` measures of a network, with NaN where one is unknown."""
        evaluation = self.trained_model.apply(self.game, params, self.examples(positions).inputs)
        measures = {}
        for head in self.heads:
            if isinstance(head, ValueHead):
                measures["value_error"] = jnp.square(evaluation.value - positions.outcomes)
            elif isinstance(head, PolicyHead):
                logits = jnp.where(positions.considered, head.prediction(evaluation), -jnp.inf)
                name = "move" if head.name == "policy" else head.name
                measures[f"{name}_accuracy"] = logits.argmax(axis=1) == positions.moves
        return measures

    def sizes(self) -> dict[str, tuple[int, int]]:
        sizes = {"games": self.games, "optimizer.batch": self.optimizer.batch}
        return {self.prefix + name: (size, 1) for name, size in sizes.items()}

    def cost(self) -> Cost:
        model = self.trained_model
        count = self.games * (self.per_game or 1)
        state = self.game.state_shapes()
        board = runtime.tree_bytes(getattr(state, "_board", state) if self.game.is_go else state)
        inputs = runtime.tree_bytes(model.input_shapes(self.game))
        returns = runtime.tree_bytes(self._position_shapes.transitions.returns) // count
        memory = count * (3 * board + inputs)
        memory += self.games * self.game.max_moves * returns * _COPIES_OF_RETURNS
        memory += self.optimizer.batch * 2 * position_cost(model, self.game).learning_bytes
        return self.cost_of(0, 0 if isinstance(model, LinearPolicies) else count, memory)

    def programs(self) -> dict[str, Traced]:
        arguments = self.shapes(Counters()), self._position_shapes, jax.random.key(0), np.float32(0)
        return {"update": jax.jit(self._learn).trace(*arguments)}

    def check(self, context: Context) -> None:
        self.source.split(context.data)

    def start(self, params: Params, key: Array) -> Any:
        fresh = self.learner.random_weights(key)
        return self.optimizer.init(fresh if self.starts_afresh else continued(fresh, params))

    def params(self, state: Any) -> Params:
        """Returns the weights that play, from the stage's state."""
        return state.playing

    def iterate(self, state: Any, context: Context, progress: float) -> tuple[Any, Metrics]:
        split = self.source.split(context.data)
        random = context.random(self.name)
        numbers = random.choice(split.training, self.games)
        games = draw_games(split.data, self.game, numbers, self.per_game, random)
        games = self.source.varied(self.game, games, random)
        positions = jax.block_until_ready(self.load(games, state.playing))
        began = time.time()
        state, means = self._learn(state, positions, context.key(self.name), np.float32(progress))
        losses = {name: float(mean) for name, mean in means.items()}
        counts = {"games": len(numbers), "positions": int((games.weights > 0).sum())}
        return state, {**counts, **losses, "update_seconds": time.time() - began}

    def examine(self, state: Any, context: Context) -> tuple[Any, Metrics]:
        is_due = context.is_due(context.monitor.snapshot_every)
        return state, self.measures(state, context) if is_due else {}

    def measures(self, state: Any, context: Context) -> Metrics:
        games = -(-self.tested // self.positions) if context.is_last else self.games
        return self.test(state.playing, self.source.split(context.data), games)

    def test(self, params: Params, split: Split, games: int) -> Metrics:
        """Returns the mean measures in that many held-out games; nothing without any."""
        found, weights = self.sweep(params, split, split.held_out[:games], self.per_game)
        means: Metrics = {}
        for name, values in found.items():
            if (known := weights * ~np.isnan(values)).any():
                means[name] = float(np.average(np.nan_to_num(values), weights=known))
        return means and means | {"tested_positions": int((weights > 0).sum())}

    def sweep(
        self, params: Params, split: Split, numbers: np.ndarray, positions: int | None
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Returns the measures of each position of those games, and its weight."""
        results = [
            jax.device_get((self._measure(params, self.load(games, params)), games.weights.ravel()))
            for games in self.batches(split, numbers, positions)
        ]
        joined = jax.tree.map(lambda *each: np.concatenate(each), *results or [({}, np.zeros(0))])
        return joined[0], joined[1]

    def batches(
        self, split: Split, numbers: np.ndarray, positions: int | None
    ) -> Iterator[GameBatch]:
        """Yields each game once, in batches of as many positions as an iteration has."""
        count = self.games * (self.per_game or 1) // (positions or 1)
        random = np.random.default_rng(0)  # Every test draws the same positions.
        padded = np.pad(numbers, (0, -len(numbers) % count), constant_values=-1)
        for some in padded.reshape(-1, count):
            yield draw_games(split.data, self.game, some, positions, random)

    @functools.partial(jax.jit, static_argnums=0)
    def load(self, games: GameBatch, params: Params = None) -> Positions:
        """Returns the picked positions of some games, with weights whose mean is 1."""

        def on_device(games: GameBatch, params: Params) -> Positions:
            positions = self.source.positions(self.learner, params, games)
            mean = jax.lax.pmean(positions.weights.mean(), AXIS)
            return positions.replace(weights=positions.weights / jnp.maximum(mean, 1e-6))

        program = self.on_devices(on_device, (SHARDED, REPLICATED), SHARDED)
        positions: Positions = program(games, params)
        return positions

    @functools.cached_property
    def _position_shapes(self) -> Positions:
        nothing = DataSet(np.zeros(1, GAME), np.zeros(1, WORD), 0)
        padding = np.full(self.games, -1)
        games = draw_games(nothing, self.game, padding, self.per_game, np.random.default_rng(0))
        shapes: Positions = jax.eval_shape(self.load, games, self.shapes(Counters()).playing)
        return shapes

    @functools.partial(jax.jit, static_argnums=0)
    def _measure(self, params: Params, positions: Positions) -> Any:
        def on_device(params: Params, positions: Positions) -> dict[str, Array]:
            return in_groups(functools.partial(self.measure, params), positions)

        return self.on_devices(on_device, (REPLICATED, SHARDED), SHARDED)(params, positions)

    @functools.partial(jax.jit, static_argnums=0)
    def _learn(self, state: Any, positions: Positions, key: Array, progress: Array) -> Any:
        def on_device(state: Any, positions: Positions, key: Array, progress: Array) -> Any:
            def load(rows: Array) -> Examples:
                return self.examples(jax.tree.map(lambda field: field[rows], positions))

            order_key, key = jax.random.split(runtime.device_key(key))
            count = len(positions.moves)
            size = min(self.optimizer.batch // self.mesh.size, count)
            order = jax.random.permutation(order_key, count)
            rows = order[: count - count % size].reshape(-1, size)
            turns = self.game.has_symmetries and not self.trained_model.is_isotropic
            return self.learner.learn(state, key, rows, load, progress, symmetries=turns)

        specs = REPLICATED, SHARDED, REPLICATED, REPLICATED
        return self.on_devices(on_device, specs, REPLICATED)(state, positions, key, progress)


def measure_on_records(network: Network, records: Split, game: Game) -> Metrics:
    """Returns any network's accuracy and value error on people's held-out games."""
    if isinstance(game, GoGame):  # Whichever board the network has played on.
        game = GoGame(size=game.size, komi=game.komi)
    mesh = runtime.make_mesh()
    games = runtime.round_up(Supervised.games, mesh.size)
    stage = Supervised(game, network.config, games=games, mesh=mesh)
    return stage.test(network.params, records, stage.tested // stage.positions)


def _is_known(target: Any) -> Array:
    """Returns `[B]` whether each example's target is free of NaN."""
    rows = (~jnp.isnan(each).reshape(len(each), -1).any(axis=1) for each in jax.tree.leaves(target))
    return functools.reduce(jnp.logical_and, rows)
