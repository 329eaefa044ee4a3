"""The compiled programs of a run: start, self-play and update. Pure, and free of I/O."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.sharding import Mesh

from alphazero_jax import runtime
from alphazero_jax.config.growth import GrowthConfig
from alphazero_jax.config.run import TrainConfig
from alphazero_jax.games.game import Game, make_game
from alphazero_jax.networks.network import Params, init_params, input_shapes, predict
from alphazero_jax.play.players import SearchPlayer, search_player
from alphazero_jax.play.selfplay import Lanes, SelfPlay, Tally
from alphazero_jax.records import replay
from alphazero_jax.records.examples import Example, transform
from alphazero_jax.runtime import REPLICATED, SHARDED
from alphazero_jax.training.optimizers import Weights
from alphazero_jax.training.update import Learner, LossSums

# Every key is folded from the seed, one of these and the iteration, so no key is stored.
_WEIGHTS, _FIRST_GAMES, _SELF_PLAY, _UPDATE = range(4)
HELD_OUT_EVERY, _EXAMINED, _EXAMINED_AT_ONCE = 8, 8000, 64


class TrainState(struct.PyTreeNode):
    """Every array that a resumed run needs. No shape depends on the number of devices.

    Attributes:
        weights: the network and its optimiser, on every device.
        lanes: the games in progress, sharded by game.
        ring: the replay window, sharded by game.
        best: in a run with a gate, the last network that passed it.
    """

    weights: Weights
    lanes: Lanes
    ring: replay.Steps
    best: Params = None

    @property
    def network(self) -> Params:
        """The weights that play and are exported."""
        return self.weights.playing if self.best is None else self.best


_LAYOUT: Any = TrainState(REPLICATED, SHARDED, SHARDED, REPLICATED)  # type: ignore[arg-type]


@dataclasses.dataclass(frozen=True)
class Programs:
    """Static: a config on a mesh. Seeds and totals are arguments, so they compile nothing."""

    config: TrainConfig
    mesh: Mesh

    @property
    def game(self) -> Game:
        config = self.config
        game = make_game(config.game, board=config.board, ko=config.ko, komi=config.komi)
        return game if config.network.has_darkforests_planes else game.without_ages()

    @property
    def player(self) -> SearchPlayer:
        config = self.config
        in_bfloat16 = config.selfplay.precision == "bfloat16"
        search = search_player(self.game, config.network, config.search, None, in_bfloat16).search
        guesses = config.replay.ownership_lambda < 1
        return SearchPlayer(dataclasses.replace(search, keeps_ownership=guesses))

    @property
    def _for_score(self) -> bool:
        return self.config.search.objective == "score"

    @property
    def _self_play(self) -> SelfPlay:
        config = self.config
        return SelfPlay(
            self.game, self.player, config.network, config.selfplay, config.komi, config.resign
        )

    @property
    def _learner(self) -> Learner:
        return Learner(self.game, self.config.network, self.config.loss, self.config.optimizer)

    def on_board(self, size: int | None) -> "Programs":
        """Returns the programs for Go on another board, or for None these."""
        config = self.config.updated({"game": f"go_{size}x{size}"} if size else {})
        return Programs(config, self.mesh)

    @functools.partial(jax.jit, static_argnums=0)
    def start(self, seed: Array, params: Params | None = None) -> TrainState:
        """Returns the state before the first iteration, from `params` or from random weights."""
        config = self.config
        if params is None:
            params = init_params(config.network, self.game, _key(seed, _WEIGHTS))
        key = _key(seed, _FIRST_GAMES)
        lanes = self._self_play.start(key, config.selfplay.games)
        guesses = self.player.search.keeps_ownership
        ring = self._self_play.blank_steps(lanes, config.replay_length, with_guesses=guesses)
        state = TrainState(
            self._learner.start(params), lanes, ring, params if config.gate.every else None
        )
        return jax.lax.with_sharding_constraint(state, runtime.shardings(self.mesh, _LAYOUT))

    def shapes(self) -> TrainState:
        """Returns the shapes and shardings of a state, without making one."""
        shapes = jax.eval_shape(self.start, jnp.int32(0))
        layout = jax.tree.broadcast(runtime.shardings(self.mesh, _LAYOUT), shapes)
        return jax.tree.map(lambda shape, where: shape.update(sharding=where), shapes, layout)

    @functools.partial(jax.jit, static_argnums=0, donate_argnums=1)
    def play(
        self,
        state: TrainState,
        seed: Array,
        iteration: Array,
        threshold: Array | float = -1.0,
        simulations: Array | None = None,
    ) -> tuple[TrainState, Tally]:
        """Plays `iteration`, counted from 0, into the ring. The devices exchange nothing.

        `simulations` may lower the search's own.
        """
        config = self.config

        def on_device(
            state: TrainState,
            key: Array,
            played: Array,
            threshold: Array,
            simulations: Array | None,
        ) -> tuple[TrainState, Tally]:
            play_key, keep_key = jax.random.split(runtime.device_key(key))
            first_lane = _first_lane(state.ring)
            lanes, steps, tally = self._self_play.play(
                state.network, play_key, state.lanes, threshold, simulations, first_lane
            )
            max_moves = self.game.max_moves
            ring = replay.append(
                config.replay, keep_key, state.ring, played, steps, max_moves, self._for_score
            )
            return state.replace(lanes=lanes, ring=ring), tally

        specs = (_LAYOUT, *[REPLICATED] * 4)
        program = runtime.on_each_device(on_device, self.mesh, specs, (_LAYOUT, SHARDED))
        played = iteration * config.selfplay.moves
        return program(state, _key(seed, _SELF_PLAY, iteration), played, threshold, simulations)

    @functools.partial(jax.jit, static_argnums=0)
    def update(
        self, state: TrainState, seed: Array, iteration: Array, progress: Array
    ) -> tuple[Weights, LossSums, Array]:
        """Takes the gradient steps of `iteration`. Each device draws from its own games.

        Returns:
            The new weights, the losses, and whether all of both are finite.
        """
        config, game = self.config, self.game
        steps, batch = config.steps_per_iteration, config.optimizer.batch // self.mesh.size

        def on_device(
            state: TrainState, key: Array, played: Array, progress: Array
        ) -> tuple[Weights, LossSums]:
            def step(weights: Weights, draw: tuple[Array, Array]) -> tuple[Weights, LossSums]:
                examples = self._examples(state.ring, slots=draw[0])
                if config.replay.symmetries:
                    turns = jax.random.randint(draw[1], (batch,), 0, len(game.symmetries))
                    examples = jax.vmap(transform)(examples, jnp.asarray(game.symmetries)[turns])
                return self._learner.step(weights, examples, progress)

            if config.games_from:
                eligible, _ = _split_by_game(state.ring)
            else:
                games, moves = config.selfplay.games, config.selfplay.moves
                eligible = replay.window(config.replay, state.ring, played, games, moves)
            slot_key, turn_key = jax.random.split(runtime.device_key(key))
            slots = replay.shuffled_slots(slot_key, eligible, steps * batch).reshape(steps, batch)
            draws = slots, jax.random.split(turn_key, steps)
            weights, sums = jax.lax.scan(step, state.weights, draws)
            return weights, jax.tree.map(lambda per_step: per_step.sum(axis=0), sums)

        program = runtime.on_each_device(
            on_device, self.mesh, (_LAYOUT, REPLICATED, REPLICATED, REPLICATED), REPLICATED
        )
        played = (iteration + 1) * config.selfplay.moves
        weights, sums = program(state, _key(seed, _UPDATE, iteration), played, progress)
        return weights, sums, jnp.isfinite(ravel_pytree((weights.trained, sums))[0]).all()

    @functools.partial(jax.jit, static_argnums=0)
    def examine(self, state: TrainState) -> Array:
        """Returns `[3]` sums over a fixed sample of the positions that `games_from` holds out: best
        moves that the network finds, its squared errors in the outcome, and the positions.
        """
        count = runtime.round_up(_EXAMINED // self.mesh.size + 1, _EXAMINED_AT_ONCE)

        def on_device(state: TrainState) -> Array:
            def judge(slots: Array) -> Array:
                examples = self._examples(state.ring, slots)
                guess = predict(self.config.network, self.game, state.network, examples.inputs)
                is_right = guess.logits.argmax(axis=-1) == examples.targets.policy.argmax(axis=-1)
                errors = jnp.square(guess.value - state.ring.result.outcome.reshape(-1)[slots])
                return jnp.stack([is_right, errors, jnp.ones_like(errors)], axis=-1)

            _, held_out = _split_by_game(state.ring)
            order = jax.random.uniform(jax.random.key(0), held_out.shape) - held_out
            slots = jnp.resize(jnp.argsort(order.reshape(-1)), (count,))
            judged = jax.lax.map(judge, slots.reshape(-1, _EXAMINED_AT_ONCE)).reshape(count, -1)
            is_new = jnp.arange(count)[:, None] < held_out.sum()
            sums: Array = jax.lax.psum(judged.sum(axis=0, where=is_new), runtime.AXIS)
            return sums

        return runtime.on_each_device(on_device, self.mesh, (_LAYOUT,), REPLICATED)(state)

    def _examples(self, ring: replay.Steps, slots: Array) -> Example:
        like = input_shapes(self.config.network, self.game)
        return replay.examples_at(self.config.replay, self.game, like, ring, slots, self._for_score)


def _first_lane(ring: replay.Steps) -> Array:
    """Returns the number of parallel games on the devices before this one."""
    return len(ring.kept) * jax.lax.axis_index(runtime.AXIS)


def _split_by_game(ring: replay.Steps) -> tuple[Array, Array]:
    """Returns `[G, L]` the steps of finished games to train on, and those that are held out."""
    lanes = _first_lane(ring) + jnp.arange(len(ring.kept))[:, None]
    usable, is_held_out = ring.kept & ring.result.known, lanes % HELD_OUT_EVERY == 0
    return usable & ~is_held_out, usable & is_held_out


def make_programs(config: TrainConfig, mesh: Mesh) -> Programs:
    """Returns the programs for `config`, leaving out the settings that they do not read."""
    unread: dict[str, Any] = {
        "seed": 0,
        "minutes": None,
        "iterations": None,
        "initial_network": None,
    }
    unread["games_from"] = config.games_from and "a run"
    monitor = type(config.monitor)()
    if config.selfplay.precision != "float32":
        unread["selfplay.precision"] = "bfloat16" if runtime.has_bfloat16() else "float32"
    config = dataclasses.replace(config.updated(unread), monitor=monitor, growth=GrowthConfig())
    return Programs(config, mesh)


def _key(seed: Array, *path: Array | int) -> Array:
    return functools.reduce(jax.random.fold_in, path, jax.random.key(seed))
