"""The stages on stored games of Go. Their positions become the same examples as self-play's."""

import dataclasses
import functools
import time
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jax.sharding import Mesh
from jax.stages import Traced

from alphazero_jax import runtime
from alphazero_jax.errors import UserError
from alphazero_jax.game_names import GO_SIZES, HANDICAP_KOMI
from alphazero_jax.games.go.darkforest_planes import with_rank
from alphazero_jax.games.go.game import GoGame
from alphazero_jax.learning import packing
from alphazero_jax.learning.heads import Head, PolicyHead, ValueHead
from alphazero_jax.learning.optimizers import Optimizer
from alphazero_jax.learning.update import Examples, Learner
from alphazero_jax.models.model import Inputs, Model, Network, Params, continued
from alphazero_jax.models.towers import PLANES_WITH_AGES, judges_territory
from alphazero_jax.platforms import in_groups
from alphazero_jax.records.datasets import GAME, WORD, DataSet
from alphazero_jax.records.drawing import Draw, Drawn, Judge, by_playout, draw_games, replay
from alphazero_jax.runtime import AXIS, REPLICATED, SHARDED
from alphazero_jax.settings import Settings, setting
from alphazero_jax.storage.metrics import Metrics
from alphazero_jax.training.costs import Cost, position_cost
from alphazero_jax.training.data import DataSets, Split
from alphazero_jax.training.stage import Context, Counters, Stage


@dataclasses.dataclass(frozen=True, kw_only=True)
class OneHostStage(Stage, Settings):
    """Static, so that its programs compile once. Every device holds its whole state.

    Attributes:
        whole: the run's model, of which `model` is the part that this stage runs.
    """

    game: GoGame
    model: Model
    whole: Model
    mesh: Mesh = dataclasses.field(default_factory=lambda: runtime.make_mesh(1))
    games: int = setting(512, "This stage's games per iteration.", low=1, high=2**20)

    def on(self, mesh: Mesh) -> Self:
        if jax.process_count() > 1:
            raise UserError("a run on records trains on one host; leave out the flags for several")
        return dataclasses.replace(self, mesh=mesh)

    def start(self, params: Params, key: Array) -> Any:
        """Returns its first state, from the run's network so far."""
        return None

    def shapes(self, counters: Counters) -> Any:
        everywhere = runtime.shardings(self.mesh, REPLICATED)
        shapes = jax.eval_shape(self.start, self.whole.param_shapes(self.game), jax.random.key(0))
        return jax.tree.map(lambda shape: shape.update(sharding=everywhere), shapes)

    def prepare(self, state: Any, context: Context) -> Any:
        if state is None:  # It lies as a restored one would, so that nothing compiles twice.
            return self.everywhere(jax.jit(self.start)(context.params, context.key(self.name)))
        return state

    def everywhere(self, tree: Any) -> Any:
        return jax.device_put(tree, runtime.shardings(self.mesh, REPLICATED))

    def on_devices(self, function: Callable[..., Any], specs: Any, out: Any) -> Callable[..., Any]:
        return runtime.on_each_device(function, self.mesh, specs, out)

    def cost_of(self, played: int, learned: int, sharded_bytes: int) -> Cost:
        memory = sharded_bytes // self.mesh.size + 3 * runtime.tree_bytes(self.shapes(Counters()))
        return Cost(played, learned, {f"{self.name}.games or the network's size": memory})


class Positions(struct.PyTreeNode):
    """`[N]` examples with packed inputs, and what a test needs too.

    Attributes:
        considered: `[N, P]` the points that a player would consider.
        moves, outcomes: as in `Drawn`.
    """

    examples: Examples
    considered: Array
    moves: Array
    outcomes: Array


@dataclasses.dataclass(frozen=True, kw_only=True)
class Supervised(OneHostStage):
    """An iteration replays some games, and takes one shuffled pass over positions of theirs.

    It goes on from the network that the run has, unless it `starts_afresh`.
    """

    heads: tuple[Head, ...]
    optimizer: Optimizer
    positions: int = setting(8, "Positions drawn from each game.", low=1, high=1000)
    tested: int = setting(50_000, "Most held-out positions in the last test.", low=1)
    name = "supervised"
    makes: ClassVar[tuple[str, ...]] = ("policy",)
    starts_afresh: ClassVar[bool] = False

    @property
    def learner(self) -> Learner:
        return Learner(self.game, self.model, self.heads, self.optimizer)

    @property
    def per_game(self) -> int | None:
        """As `draw_games` takes it."""
        return min(self.positions, 2 * self.game.size**2)

    @property
    def moves_ahead(self) -> int:
        return 1

    def source(self, data: DataSets) -> Split:
        return data.records

    def augmented(self, draw: Draw, random: np.random.Generator) -> Draw:
        """Returns the games as they are learned. Held-out games are tested as they are."""
        return draw

    def judge(self, params: Params) -> Judge:
        """Returns what says who owns each point at a record's end, given the network so far."""
        return by_playout

    def targets(self, drawn: Drawn, is_considered: Array) -> dict[str, tuple[Any, Any]]:
        """Returns by a head's name its targets, and whether each is known."""
        played = jax.nn.one_hot(drawn.moves, self.game.num_actions, dtype=bool), is_considered
        found: dict[str, Any] = dict.fromkeys(("policy", *self.makes), played)
        found["value"] = jnp.nan_to_num(drawn.outcomes), ~jnp.isnan(drawn.outcomes)
        if drawn.owners is not None:
            komi = -drawn.boards.position.sign * drawn.boards.position.komi
            found["ownership"] = drawn.owners, True
            found["score"] = drawn.owners.sum(axis=1) + komi, True
        return found

    def measure(self, params: Params, positions: Positions) -> dict[str, Array]:
        """Returns `[B]` measures, with NaN where one is unknown."""
        evaluation = self.model.apply(self.game, params, self._unpacked(positions.examples).inputs)
        measures = {}
        for head in self.heads:
            if head.name == "value":
                measures["value_error"] = jnp.square(evaluation.value - positions.outcomes)
            elif head.name in self.makes:
                points = head.prediction(evaluation)[:, :-1]
                logits = jnp.where(positions.considered, points, -jnp.inf)
                name = "move" if head.name == "policy" else head.name
                measures[f"{name}_accuracy"] = logits.argmax(axis=1) == positions.moves
        return measures

    def sizes(self) -> dict[str, tuple[int, int]]:
        sizes = {"games": self.games, "optimizer.batch": self.optimizer.batch}
        return {self.prefix + name: (size, 1) for name, size in sizes.items()}

    def cost(self) -> Cost:
        count, each = self.games * (self.per_game or 1), position_cost(self.model, self.game)
        board = runtime.tree_bytes(self.game.state_shapes()._board)
        inputs = runtime.tree_bytes(self.model.input_shapes(self.game))
        memory = count * (3 * board + inputs) + self.optimizer.batch * 2 * each.learning_bytes
        return self.cost_of(0, count * (self.name != "rollout"), memory)

    def programs(self) -> dict[str, Traced]:
        nothing, numbers = DataSet(np.zeros(1, GAME), np.zeros(1, WORD), 0), np.full(self.games, -1)
        draw = draw_games(nothing, self.game.size, numbers, self.per_game, _fixed())
        examples, key = jax.eval_shape(self.load, draw).examples, jax.random.key(0)
        arguments = self.shapes(Counters()), examples, key, np.float32(0)
        return {"update": jax.jit(self._learn).trace(*arguments)}

    def check(self, context: Context) -> None:
        self.source(context.data)

    def start(self, params: Params, key: Array) -> Any:
        fresh = self.learner.random_weights(key)
        return self.optimizer.init(fresh if self.starts_afresh else continued(fresh, params))

    def params(self, state: Any) -> Params:
        return state.playing

    def iterate(self, state: Any, context: Context, progress: float) -> tuple[Any, Metrics]:
        source, random = self.source(context.data), context.random(self.name)
        numbers = random.choice(source.training, self.games)
        draw = draw_games(source.data, self.game.size, numbers, self.per_game, random)
        draw = self.augmented(draw, random)
        examples, began = (
            jax.block_until_ready(self.load(draw, state.playing).examples),
            time.time(),
        )
        state, means = self._learn(state, examples, context.key(self.name), np.float32(progress))
        losses = {name: float(mean) for name, mean in means.items()}
        counts = {"games": len(numbers), "positions": int((draw.weights > 0).sum())}
        return state, {**counts, **losses, "update_seconds": time.time() - began}

    def examine(self, state: Any, context: Context) -> tuple[Any, Metrics]:
        is_due = context.is_due(context.monitor.snapshot_every)
        return state, self.measures(state, context) if is_due else {}

    def measures(self, state: Any, context: Context) -> Metrics:
        games = -(-self.tested // self.positions) if context.is_last else self.games
        return self.test(state.playing, self.source(context.data), games)

    def test(self, params: Params, source: Split, games: int) -> Metrics:
        """Returns the mean measures in that many held-out games; nothing without any."""
        found, weights = self.sweep(params, source, source.held_out[:games], self.per_game)
        means: Metrics = {}
        for name, values in found.items():
            if (known := weights * ~np.isnan(values)).any():
                means[name] = float(np.average(np.nan_to_num(values), weights=known))
        return means and means | {"tested_positions": int((weights > 0).sum())}

    def sweep(
        self, params: Params, source: Split, numbers: np.ndarray, positions: int | None
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Returns the measures of each position of those games, and its weight."""
        results = [
            jax.device_get((self._measure(params, self.load(draw, params)), draw.weights.ravel()))
            for draw in self.draws(source, numbers, positions)
        ]
        joined = jax.tree.map(lambda *each: np.concatenate(each), *results or [({}, np.zeros(0))])
        return joined[0], joined[1]

    def draws(self, source: Split, numbers: np.ndarray, positions: int | None) -> Iterator[Draw]:
        """Yields each game once, in draws of as many positions as an iteration has."""
        count, random = self.games * (self.per_game or 1) // (positions or 1), _fixed()
        padded = np.pad(numbers, (0, -len(numbers) % count), constant_values=-1)
        for some in padded.reshape(-1, count):
            yield draw_games(source.data, self.game.size, some, positions, random)

    @functools.partial(jax.jit, static_argnums=0)
    def load(self, draw: Draw, params: Params = None) -> Positions:
        game, model = self.game, self.model

        def seen(drawn: Drawn) -> tuple[Inputs, Array]:
            states = jax.vmap(game.bitset.state_of)(drawn.boards)
            inputs = model.encode(game, states)
            if getattr(model, "planes", None) in PLANES_WITH_AGES:  # Those also show a rank.
                inputs["planes"] = jax.vmap(with_rank)(inputs["planes"], drawn.opponent_ranks)
            return inputs, model.considered_moves(game, states)[:, :-1]

        def on_device(draw: Draw, params: Params) -> Positions:
            judge = self.judge(params) if judges_territory(model, game) else None
            drawn = replay(game.size, self._with_komi(draw), self.moves_ahead, judge)
            inputs, considered = in_groups(seen, drawn)
            # A move that fills its player's own eye teaches nothing, and counts as a miss.
            is_played = np.arange(game.size**2) == drawn.moves[:, None]
            found = self.targets(drawn, (considered & is_played).any(axis=1))
            weights = drawn.weights / jnp.maximum(jax.lax.pmean(drawn.weights.mean(), AXIS), 1e-6)
            # Packing inside the loop would make XLA work out the planes again for every byte.
            examples = Examples(
                packing.pack_inputs(game, inputs),
                {head.name: found[head.name][0] for head in self.heads},
                {head.name: found[head.name][1] * weights for head in self.heads},
            )
            return Positions(examples, considered, drawn.moves, drawn.outcomes)

        positions: Positions = self.on_devices(on_device, (SHARDED, REPLICATED), SHARDED)(
            draw, params
        )
        return positions

    def _with_komi(self, draw: Draw) -> Draw:
        """An unknown komi is taken as the usual one, and teaches nothing of what komi is worth."""
        is_unknown, has_handicap = jnp.isnan(draw.komi), draw.stones.sum(axis=1) > 1
        usual = jnp.where(has_handicap, HANDICAP_KOMI, self.game.komi)
        reads_komi = "scalars" in self.model.input_shapes(self.game)
        outcomes = jnp.where(is_unknown & reads_komi, jnp.nan, draw.outcomes)
        return draw.replace(komi=jnp.where(is_unknown, usual, draw.komi), outcomes=outcomes)

    def _unpacked(self, examples: Examples) -> Examples:
        like = self.model.input_shapes(self.game)
        return examples.replace(inputs=packing.unpack_inputs(self.game, examples.inputs, like))

    @functools.partial(jax.jit, static_argnums=0)
    def _measure(self, params: Params, positions: Positions) -> Any:
        def on_device(params: Params, positions: Positions) -> dict[str, Array]:
            return in_groups(functools.partial(self.measure, params), positions)

        return self.on_devices(on_device, (REPLICATED, SHARDED), SHARDED)(params, positions)

    @functools.partial(jax.jit, static_argnums=0)
    def _learn(self, state: Any, examples: Examples, key: Array, progress: Array) -> Any:
        def on_device(state: Any, examples: Examples, key: Array, progress: Array) -> Any:
            def load(rows: Array) -> Examples:
                return self._unpacked(jax.tree.map(lambda field: field[rows], examples))

            order_key, key = jax.random.split(runtime.device_key(key))
            count = len(jax.tree.leaves(examples)[0])
            size = min(self.optimizer.batch // self.mesh.size, count)
            order = jax.random.permutation(order_key, count)
            rows = order[: count - count % size].reshape(-1, size)
            turns = not self.model.is_isotropic
            return self.learner.learn(state, key, rows, load, progress, symmetries=turns)

        specs = REPLICATED, SHARDED, REPLICATED, REPLICATED
        return self.on_devices(on_device, specs, REPLICATED)(state, examples, key, progress)


def measure_on_records(network: Network, records: Split, komi: float) -> Metrics:
    """Returns any network's accuracy and value error on people's held-out games.

    `komi` stands in where a record has none.
    """
    game, mesh = GoGame(size=GO_SIZES[network.game], komi=komi), runtime.make_mesh()
    parts: Any = {"heads": (PolicyHead(), ValueHead()), "optimizer": Optimizer(), "mesh": mesh}
    games = runtime.round_up(Supervised.games, mesh.size)
    stage = Supervised(game=game, model=network.config, whole=network.config, games=games, **parts)
    return stage.test(network.params, records, stage.tested // stage.positions)


def _fixed() -> np.random.Generator:
    """Every test draws the same positions."""
    return np.random.default_rng(0)
