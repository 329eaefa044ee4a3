"""REINFORCE against a pool of earlier policies (Silver et al., 2016, equation 2)."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pgx
from flax import struct
from jax import Array

from alphazero_jax.config.stages import ReinforceConfig
from alphazero_jax.games.go.alphago_planes import VALUE_PLANES
from alphazero_jax.networks.alphago import Parts, policy_logits, position_values
from alphazero_jax.networks.network import encode
from alphazero_jax.runtime import REPLICATED, round_up, tree_bytes
from alphazero_jax.storage.metrics import Metrics
from alphazero_jax.training.optimizers import Optimizer, Weights, mean_over_devices
from alphazero_jax.training.stages.imitation import unpacked
from alphazero_jax.training.stages.stage import Cost, Stage, Turn, black_results, device_key

_PLIES_PER_GRADIENT = 4


class Learning(struct.PyTreeNode):
    """The policy's weights, and a ring of its opponents with one more leading axis."""

    weights: Weights
    pool: Any


class Episodes(struct.PyTreeNode):
    """The learner's `[T, G / 2]` turns. It has Black in the games of even plies, and else White.

    Attributes:
        planes: packed into bits.
        moves: its choices.
        is_live: whether the game was still going on.
    """

    planes: Array
    moves: Array
    is_live: Array


@dataclasses.dataclass(frozen=True)
class Reinforce(Stage):
    """An iteration plays one opponent, with each colour in half of the games, and takes a step."""

    config: ReinforceConfig

    name = "reinforce"
    makes = ("reinforced",)

    @property
    def needs(self) -> tuple[str, ...]:
        return ("supervised", "value") if self.config.baseline else ("supervised",)

    def start(self, parts: Parts, key: Array) -> Learning:
        first, size = parts["supervised"], self.config.pool
        pool = jax.tree.map(lambda array: jnp.broadcast_to(array, (size, *array.shape)), first)
        return Learning(Optimizer(self.config.optimizer).start({"params": first}), pool)

    def parts(self, state: Learning) -> Parts:
        return {"reinforced": state.weights.playing["params"]}

    def iterate(self, state: Learning, turn: Turn) -> tuple[Learning, Metrics]:
        config = self.config
        newest = (turn.iteration + 1) // config.snapshot_every
        opponents = min(1 + turn.iteration // config.snapshot_every, config.pool)
        is_due = (turn.iteration + 1) % config.snapshot_every == 0
        slots = turn.random.integers(opponents), newest % config.pool if is_due else config.pool
        baseline = turn.parts["value"] if config.baseline else None
        state, means = self._step(
            state, baseline, np.int32(slots), turn.seed, np.float32(turn.progress)
        )
        line = {name: float(mean) for name, mean in means.items()}
        self._require_finite(line)
        positions = round(config.games * line["game_length"])
        return state, {
            "games": config.games,
            "positions": positions,
            "opponents": opponents,
            **line,
        }

    def trace(self, state: Learning, parts: Parts) -> None:
        baseline, zero = parts["value"] if self.config.baseline else None, np.int32(0)
        jax.eval_shape(self._step, state, baseline, np.int32([0, 0]), zero, np.float32(0))

    def cost(self) -> Cost:
        turns, half = self.config.games * self.game.max_moves, self.config.games // 2
        layers = _PLIES_PER_GRADIENT * half * (self.network.blocks + 4) * self._layer_bytes()
        memory = tree_bytes(jax.eval_shape(self._no_episodes)) * self.mesh.size + layers
        return Cost(played=turns, learned=turns // 2, memory=memory)

    def play(self, learner: Any, opponent: Any, key: Array) -> tuple[Episodes, Array, pgx.State]:
        """Returns this device's episodes, the plies played, and the last states, Black's first."""
        half = self.config.games // self.mesh.size // 2

        def swap(states: pgx.State) -> pgx.State:
            return jax.tree.map(lambda field: jnp.roll(field, half, axis=0), states)

        def ply(carry: tuple[Episodes, Array, pgx.State]) -> tuple[Episodes, Array, pgx.State]:
            episodes, time, states = carry  # The learner is to move in the first half of them.
            planes = encode(self.network, self.game, states).planes
            sides = (learner, planes[:half]), (opponent, planes[half:])
            logits = jnp.concatenate([policy_logits(self.network, *side) for side in sides])
            moves = jax.random.categorical(jax.random.fold_in(key, time), logits)
            turn = Episodes(jnp.packbits(planes, axis=-1), moves, ~states.terminated)
            episodes = jax.tree.map(lambda all, one: all.at[time].set(one[:half]), episodes, turn)
            return episodes, time + 1, swap(self.game.step(states, moves))

        start = self._no_episodes(), jnp.int32(0), self.game.start(key, 2 * half, self.komi)
        episodes, plies, states = jax.lax.while_loop(lambda c: ~c[2].terminated.all(), ply, start)
        return episodes, plies, jax.lax.cond(plies % 2, swap, lambda same: same, states)

    def gradients(
        self, learner: Any, baseline: Any, episodes: Episodes, plies: Array, results: Array
    ) -> tuple[Any, Array]:
        """Returns minus the sum of (z - b) grad log p over a game, and of log p, as means.

        `results` `[2, G / 2]` are the learner's, as Black and as White.
        """
        outcomes = jnp.tile(results, (_PLIES_PER_GRADIENT // 2, 1)).ravel()

        def loss(weights: Any, turns: Episodes) -> tuple[Array, Array]:
            planes = unpacked(turns.planes)
            logits = policy_logits(self.network, weights, planes)
            surprise = optax.softmax_cross_entropy_with_integer_labels(logits, turns.moves)
            surprise = jnp.where(turns.is_live, surprise, 0) / results.size
            expected = 0 if baseline is None else position_values(self.network, baseline, planes)
            return ((outcomes - expected) * surprise).sum(), surprise.sum()

        def add(group: Array, total: tuple[Any, Array]) -> tuple[Any, Array]:
            turns = jax.tree.map(
                lambda f: f.reshape(-1, len(outcomes), *f.shape[2:])[group], episodes
            )
            return optax.tree.add(total, jax.grad(loss, has_aux=True)(learner, turns))

        nothing = optax.tree.zeros_like(learner), jnp.float32(0)
        total: tuple[Any, Array] = jax.lax.fori_loop(
            0, -(-plies // _PLIES_PER_GRADIENT), add, nothing
        )
        return total

    def _no_episodes(self) -> Episodes:
        plies, size = round_up(self.game.max_moves, _PLIES_PER_GRADIENT), self.game.go.size
        shape = plies, self.config.games // self.mesh.size // 2
        planes = jnp.packbits(jnp.zeros((*shape, size, size, VALUE_PLANES), bool), axis=-1)
        return Episodes(planes, jnp.zeros(shape, jnp.int32), jnp.zeros(shape, bool))

    @functools.partial(jax.jit, static_argnums=0)
    def _step(
        self, state: Learning, baseline: Any, slots: Array, seed: Array, progress: Array
    ) -> tuple[Learning, dict[str, Array]]:
        """`slots` has the opponent's, and that for a snapshot, which is past the end for none."""

        def on_device(
            state: Learning, baseline: Any, slots: Array, seed: Array, progress: Array
        ) -> Any:
            learner = state.weights.trained["params"]
            opponent = jax.tree.map(lambda pool: pool[slots[0]], state.pool)
            episodes, plies, ends = self.play(learner, opponent, device_key(seed))
            results = black_results(self.game, ends).reshape(2, -1) * np.array([[1], [-1]])
            gradients, surprise = self.gradients(learner, baseline, episodes, plies, results)
            length = ends._step_count.mean()
            means = {"pool_score": (results.mean() + 1) / 2, "game_length": length}
            gradients, means = mean_over_devices(
                (gradients, means | {"entropy": 2 * surprise / length})
            )
            weights = Optimizer(self.config.optimizer).step(state.weights, gradients, progress)
            snapshot = weights.trained["params"]
            pool = jax.tree.map(
                lambda p, s: p.at[slots[1]].set(s, mode="drop"), state.pool, snapshot
            )
            return Learning(weights, pool), means

        program = self._on_devices(on_device, REPLICATED, REPLICATED)
        state, means = program(state, baseline, slots, seed, progress)
        return state, means
