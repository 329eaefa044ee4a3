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
from alphazero_jax.config import TrainConfig
from alphazero_jax.games.game import Game, make_game
from alphazero_jax.networks.network import Params, encode, init_params
from alphazero_jax.play.players import SearchPlayer, search_player
from alphazero_jax.play.selfplay import Lanes, SelfPlay, Tally
from alphazero_jax.records import replay
from alphazero_jax.records.examples import transform
from alphazero_jax.runtime import REPLICATED, SHARDED
from alphazero_jax.training.update import Learner, LossSums, Weights

# Every key is folded from the seed, one of these and the iteration, so no key is stored.
_WEIGHTS, _FIRST_GAMES, _SELF_PLAY, _UPDATE = range(4)


class TrainState(struct.PyTreeNode):
    """Every array that a resumed run needs. No shape depends on the number of devices.

    Attributes:
        weights: the network and its optimiser, on every device.
        lanes: the games in progress, sharded by game.
        ring: the replay window, sharded by game.
    """

    weights: Weights
    lanes: Lanes
    ring: replay.Steps


_LAYOUT: Any = TrainState(weights=REPLICATED, lanes=SHARDED, ring=SHARDED)  # type: ignore[arg-type]


@dataclasses.dataclass(frozen=True)
class Programs:
    """Static: a config on a mesh. Seeds and totals are arguments, so they compile nothing."""

    config: TrainConfig
    mesh: Mesh

    @property
    def game(self) -> Game:
        config = self.config
        return make_game(config.game, board=config.board, ko=config.ko, komi=config.komi)

    @property
    def _player(self) -> SearchPlayer:
        return search_player(self.game, self.config.network, self.config.search)

    @property
    def _self_play(self) -> SelfPlay:
        config = self.config
        return SelfPlay(self.game, self._player, config.network, config.selfplay, config.komi)

    @property
    def _learner(self) -> Learner:
        return Learner(self.game, self.config.network, self.config.loss, self.config.optimizer)

    @functools.partial(jax.jit, static_argnums=0)
    def start(self, seed: Array, params: Params | None = None) -> TrainState:
        """Returns the state before the first iteration, from `params` or from random weights."""
        config = self.config
        if params is None:
            params = init_params(config.network, self.game, _key(seed, _WEIGHTS))
        key = _key(seed, _FIRST_GAMES)
        lanes = self._self_play.start(key, config.selfplay.games)
        ring = self._self_play.blank_steps(lanes, config.replay_length)
        state = TrainState(self._learner.start(params), lanes, ring)
        return jax.lax.with_sharding_constraint(state, runtime.shardings(self.mesh, _LAYOUT))

    def shapes(self) -> TrainState:
        """Returns the shapes and shardings of a state, without making one."""
        shapes = jax.eval_shape(self.start, jnp.int32(0))
        layout = jax.tree.broadcast(runtime.shardings(self.mesh, _LAYOUT), shapes)
        return jax.tree.map(lambda shape, where: shape.update(sharding=where), shapes, layout)

    @functools.partial(jax.jit, static_argnums=0, donate_argnums=1)
    def play(self, state: TrainState, seed: Array, iteration: Array) -> tuple[TrainState, Tally]:
        """Plays `iteration`, counted from 0, into the ring. The devices exchange nothing."""
        config = self.config

        def on_device(state: TrainState, key: Array, played: Array) -> tuple[TrainState, Tally]:
            play_key, keep_key = jax.random.split(runtime.device_key(key))
            lanes, steps, tally = self._self_play.play(state.weights.playing, play_key, state.lanes)
            max_moves = self.game.go.max_moves
            ring = replay.append(config.replay, keep_key, state.ring, played, steps, max_moves)
            return state.replace(lanes=lanes, ring=ring), tally

        program = runtime.on_each_device(
            on_device, self.mesh, (_LAYOUT, REPLICATED, REPLICATED), (_LAYOUT, SHARDED)
        )
        return program(state, _key(seed, _SELF_PLAY, iteration), iteration * config.selfplay.moves)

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
        inputs = jax.eval_shape(functools.partial(encode, config.network, game), state.lanes.states)
        symmetries = game.symmetries if config.replay.symmetries else game.symmetries[:1]

        def on_device(
            state: TrainState, key: Array, played: Array, progress: Array
        ) -> tuple[Weights, LossSums]:
            def step(weights: Weights, draw: tuple[Array, Array]) -> tuple[Weights, LossSums]:
                slots, turns = draw
                drawn = replay.examples_at(
                    config.replay, state.ring, slots, inputs.planes.shape[-1]
                )
                examples = jax.vmap(transform)(drawn, jnp.asarray(symmetries)[turns])
                return self._learner.step(weights, examples, progress)

            slot_key, turn_key = jax.random.split(runtime.device_key(key))
            games, moves = config.selfplay.games, config.selfplay.moves
            window = replay.window_length(config.replay, played, games, moves)
            slots = replay.shuffled_slots(slot_key, state.ring, played, window, steps * batch)
            turns = jax.random.randint(turn_key, (steps, batch), 0, len(symmetries))
            weights, sums = jax.lax.scan(step, state.weights, (slots.reshape(steps, batch), turns))
            return weights, jax.tree.map(lambda per_step: per_step.sum(axis=0), sums)

        program = runtime.on_each_device(
            on_device, self.mesh, (_LAYOUT, REPLICATED, REPLICATED, REPLICATED), REPLICATED
        )
        played = (iteration + 1) * config.selfplay.moves
        weights, sums = program(state, _key(seed, _UPDATE, iteration), played, progress)
        return weights, sums, jnp.isfinite(ravel_pytree((weights.trained, sums))[0]).all()

    def memory_needs(self) -> dict[str, int]:
        """Estimates the bytes on each device, by the settings that would lower them."""
        config, devices = self.config, self.mesh.size
        one_lane = {"selfplay.games": 1, "selfplay.moves": 1, "replay.capacity": 1}
        unit = Programs(config.updated(one_lane), runtime.make_mesh(1)).shapes()
        layer = self.game.go.size**2 * config.network.channels * 4
        lane = self._player.search.tree_bytes() + _LIVE_LAYERS * layer
        saved_layers = _LIVE_LAYERS + 4 * config.network.blocks
        positions = config.selfplay.games * (config.replay_length + config.selfplay.moves)
        draws = config.steps_per_iteration * config.optimizer.batch
        sharded = {
            # A checkpoint copies the ring once more.
            "replay.capacity, selfplay.games or selfplay.moves": (
                2 * positions * runtime.tree_bytes(unit.ring) + 8 * draws
            ),
            "selfplay.games or search.simulations": config.selfplay.games * lane,
            "optimizer.batch or the network's size": config.optimizer.batch * saved_layers * layer,
        }
        needs = {name: size // devices for name, size in sharded.items()}
        return needs | {"network.channels or network.blocks": 3 * runtime.tree_bytes(unit.weights)}


_LIVE_LAYERS = 8  # Activations and temporaries of a convolution that exist at once.


def make_programs(config: TrainConfig, mesh: Mesh) -> Programs:
    """Returns the programs for `config`, leaving out the settings that they do not read."""
    unread = {"seed": 0, "minutes": None, "iterations": None, "initial_network": None}
    monitor = type(config.monitor)()
    return Programs(dataclasses.replace(config.updated(unread), monitor=monitor), mesh)


def _key(seed: Array, *path: Array | int) -> Array:
    return functools.reduce(jax.random.fold_in, path, jax.random.key(seed))
