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
from alphazero_jax.games.go.coordinates import line_numbers
from alphazero_jax.networks.alphago import at_temperature, policy_logits, position_values
from alphazero_jax.networks.linear import Tables
from alphazero_jax.networks.network import encode
from alphazero_jax.networks.parts import Parts
from alphazero_jax.runtime import REPLICATED, in_groups, round_up, tree_bytes
from alphazero_jax.search.rollouts import roll_out
from alphazero_jax.storage.metrics import Metrics
from alphazero_jax.training.optimizers import Optimizer, Weights, mean_over_devices
from alphazero_jax.training.stages.episodes import Episodes, draw_turned, record_turn
from alphazero_jax.training.stages.imitation import unpacked
from alphazero_jax.training.stages.stage import Cost, Stage, Turn, black_results, device_key

_PLIES_PER_GRADIENT = 4
_BASELINES = {"none": (), "value": ("value",), "rollouts": ("rollout",)}
_ROLLOUTS, _RENEWALS_PER_BOARDFUL = 3, 7


class Learning(struct.PyTreeNode):
    """The policy's weights, and a ring of its opponents with one more leading axis."""

    weights: Weights
    pool: Any


@dataclasses.dataclass(frozen=True)
class Reinforce(Stage):
    """An iteration plays one opponent, with each colour in half of the games, and takes a step."""

    config: ReinforceConfig

    name = "reinforce"
    makes = ("reinforced",)

    @property
    def needs(self) -> tuple[str, ...]:
        return "supervised", *_BASELINES[self.config.baseline]

    def start(self, parts: Parts, key: Array) -> Learning:
        first, size = at_temperature(parts["supervised"], self.config.temperature), self.config.pool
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
        baseline = {part: turn.parts[part] for part in _BASELINES[config.baseline]}
        state, means = self._step(
            state, baseline, np.array(slots, np.int32), turn.seed, np.float32(turn.progress)
        )
        line = {name: float(mean) for name, mean in means.items()}
        positions = round(config.games * line["game_length"])
        return state, {
            "games": config.games,
            "positions": positions,
            "opponents": opponents,
            **line,
        }

    def trace(self, state: Learning, parts: Parts) -> None:
        baseline, zero = {part: parts[part] for part in self.needs}, np.int32(0)
        jax.eval_shape(self._step, state, baseline, np.zeros(2, np.int32), zero, np.float32(0))

    def cost(self) -> Cost:
        turns, half = self.config.games * self.game.max_moves, self.config.games // 2
        layers = _PLIES_PER_GRADIENT * half * (self.network.blocks + 4) * self._layer_bytes()
        memory = tree_bytes(jax.eval_shape(self._no_episodes)) * self.mesh.size + layers
        learned = self.config.games * self.config.draws or turns // 2
        return Cost(played=turns, learned=learned, memory=memory)

    def play(
        self, learner: Any, opponent: Any, baseline: Parts, key: Array
    ) -> tuple[Episodes, Array, pgx.State]:
        """Returns this device's episodes, the plies played, and the last states, Black's first."""
        half = self.config.games // self.mesh.size // 2
        inner = np.append(np.where(line_numbers(self.game.go.size) > 1, 0, -1e3), -1e3)

        def swap(rows: Any) -> Any:
            return jax.tree.map(lambda field: jnp.roll(field, half, axis=0), rows)

        def ply(carry: tuple[Episodes, Array, pgx.State, Array]) -> tuple[Any, ...]:
            episodes, time, states, expected = carry  # The learner moves in the first half.
            move_key, rollout_key = jax.random.split(jax.random.fold_in(key, time))
            if "rollout" in baseline:
                expected = self._expect(baseline["rollout"], rollout_key, time, states, expected)
            planes = encode(self.network, self.game, states).planes
            sides = (learner, planes[:half]), (opponent, planes[half:])
            logits = jnp.concatenate([policy_logits(self.network, *side) for side in sides])
            is_opening, uniform = (
                time < self.config.opening_moves,
                jnp.where(states.legal_action_mask, inner, -jnp.inf),
            )
            moves = jax.random.categorical(move_key, jnp.where(is_opening, uniform, logits))
            turn = record_turn(planes, logits, moves, ~states.terminated & ~is_opening, expected)
            episodes = jax.tree.map(lambda all, one: all.at[time].set(one[:half]), episodes, turn)
            return episodes, time + 1, *swap((self.game.step(states, moves), -expected))

        states = self.game.start(key, 2 * half, self.komi)
        start = self._no_episodes(), jnp.int32(0), states, jnp.zeros(2 * half)
        episodes, plies, states, _ = jax.lax.while_loop(
            lambda c: ~c[2].terminated.all(), ply, start
        )
        return episodes, plies, jax.lax.cond(plies % 2, swap, lambda same: same, states)

    def _expect(
        self, tables: Tables, key: Array, time: Array, states: pgx.State, earlier: Array
    ) -> Array:
        """Returns the movers' expected results, which rollouts renew a few times late in a game.

        Most of the noise in a plain gradient comes from the many moves after a game is decided.
        """
        points = self.game.go.size**2

        def renew() -> Array:
            boards = self.game.bitset.board(states).bare
            copies = jax.tree.map(lambda field: jnp.repeat(field, _ROLLOUTS, axis=0), boards)
            return (
                roll_out(tables, key, copies, self.game.max_moves)[0].reshape(-1, _ROLLOUTS).mean(1)
            )

        is_due = (time > points // 3) & (time % (points // _RENEWALS_PER_BOARDFUL) == 0)
        return jnp.asarray(jax.lax.cond(is_due, renew, lambda: earlier))

    def gradients(
        self,
        learner: Any,
        baseline: Parts,
        episodes: Episodes,
        plies: Array,
        results: Array,
        key: Array,
    ) -> Any:
        """Returns minus the sum of (z - b) grad log p over a game, as a mean of the games.

        `results` `[2, G / 2]` are the learner's, as Black and as White.
        """
        turns = jax.tree.map(lambda field: field.reshape(-1, *field.shape[2:]), episodes)
        planes, expected = turns.planes, turns.expected
        if "value" in baseline:
            values = functools.partial(position_values, self.network, baseline["value"])
            expected = in_groups(lambda some: values(unpacked(some)), planes)
        advantages = jnp.resize(results, expected.shape) - expected
        pulls = advantages[:, None] * turns.slopes / results.size
        size, groups = _PLIES_PER_GRADIENT * results.shape[1], -(-plies // _PLIES_PER_GRADIENT)
        if self.config.draws:
            count = round_up(self.config.draws * results.size, size)
            planes, pulls = draw_turned(key, planes, pulls, self.game.symmetries, count)
            groups = jnp.int32(count // size)

        def add(group: Array, total: Any) -> Any:
            seen, pull = (
                jax.lax.dynamic_slice_in_dim(f, group * size, size) for f in (planes, pulls)
            )
            _, backward = jax.vjp(lambda w: policy_logits(self.network, w, unpacked(seen)), learner)
            return optax.tree.sub(total, *backward(pull))

        return jax.lax.fori_loop(0, groups, add, optax.tree.zeros_like(learner))

    def _no_episodes(self) -> Episodes:
        plies, size = round_up(self.game.max_moves, _PLIES_PER_GRADIENT), self.game.go.size
        shape = plies, self.config.games // self.mesh.size // 2
        planes = jnp.packbits(jnp.zeros((*shape, size, size, VALUE_PLANES), bool), axis=-1)
        slopes = jnp.zeros((*shape, self.game.num_actions))
        return Episodes(planes, slopes, jnp.zeros(shape), jnp.zeros(shape))

    @functools.partial(jax.jit, static_argnums=0)
    def _step(
        self, state: Learning, baseline: Parts, slots: Array, seed: Array, progress: Array
    ) -> tuple[Learning, dict[str, Array]]:
        """`slots` has the opponent's, and that for a snapshot, which is past the end for none."""

        def on_device(
            state: Learning, baseline: Parts, slots: Array, seed: Array, progress: Array
        ) -> Any:
            learner = state.weights.trained["params"]
            opponent = jax.tree.map(lambda pool: pool[slots[0]], state.pool)
            play_key, draw_key = jax.random.split(device_key(seed))
            episodes, plies, ends = self.play(learner, opponent, baseline, play_key)
            results = black_results(self.game, ends).reshape(2, -1) * np.array([[1], [-1]])
            gradients = self.gradients(learner, baseline, episodes, plies, results, draw_key)
            length, surprise = ends._step_count.mean(), episodes.surprises.sum() / results.size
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
