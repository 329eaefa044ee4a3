"""The games for the value network: the supervised policy, a random move, and then REINFORCE's."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pgx
from flax import struct
from jax import Array

from alphazero_jax.config.stages import ValueGamesConfig
from alphazero_jax.networks.alphago import policy_logits
from alphazero_jax.networks.network import encode
from alphazero_jax.networks.parts import Parts
from alphazero_jax.records.datasets import GAME, UNKNOWN, WHITE_BIT
from alphazero_jax.records.sgf.record import GameRecord
from alphazero_jax.runtime import REPLICATED, SHARDED
from alphazero_jax.storage.metrics import Metrics
from alphazero_jax.training.stages.stage import Cost, Stage, Turn, black_results, device_key

_HELD_OUT_EVERY = 10


class Played(struct.PyTreeNode):
    """`[G, T]` moves and, `[G]` each, their number, the random move's, and Black's result."""

    moves: Array
    lengths: Array
    marks: Array
    outcomes: Array


@dataclasses.dataclass(frozen=True)
class ValueGames(Stage):
    """A game that ends before its random move is dropped."""

    config: ValueGamesConfig

    name = "value_games"

    @property
    def needs(self) -> tuple[str, ...]:
        return "supervised", "reinforced"

    def iterate(self, state: None, turn: Turn) -> tuple[None, Metrics]:
        size = self.game.go.size
        played = jax.device_get(self.play(*(turn.parts[part] for part in self.needs), turn.seed))
        kept = jax.tree.map(lambda field: field[played.lengths > played.marks], played)
        games = np.zeros(len(kept.marks), GAME)
        games["moves"], games["mark"], games["outcome"] = kept.lengths, kept.marks, kept.outcomes
        games["size"], games["komi"], games["ranks"] = size, self.komi, UNKNOWN
        games["held_out"] = (turn.games + np.arange(1, len(games) + 1)) % _HELD_OUT_EVERY == 0
        words = kept.moves | np.arange(kept.moves.shape[1]) % 2 << WHITE_BIT
        turn.library.add_generated(
            turn.games, games, [w[:n] for w, n in zip(words, kept.lengths, strict=True)]
        )
        for number in range(0 if turn.iteration else min(2, len(games))):
            moves = tuple(kept.moves[number, : kept.lengths[number]].tolist())
            result = {1: "B+", -1: "W+", 0: "0"}[kept.outcomes[number]]
            comment = f"Move {kept.marks[number]} is the random one."
            record = GameRecord(size, self.komi, moves, result, "alphago", "alphago", comment)
            turn.library.save_sample(f"value-{number + 1}.sgf", record.to_sgf())
        return None, {
            "games": len(games),
            "positions": len(games),
            "game_length": float(played.lengths.mean()),
            "black_win_rate": float(played.outcomes.mean() + 1) / 2,
        }

    def trace(self, state: None, parts: Parts) -> None:
        jax.eval_shape(self.play, *(parts[part] for part in self.needs), np.int32(0))

    def cost(self) -> Cost:
        memory = self.config.together * self.mesh.size * self._layer_bytes()
        return Cost(played=self.config.games * self.game.max_moves, learned=0, memory=memory)

    @functools.partial(jax.jit, static_argnums=0)
    def play(self, supervised: Any, reinforced: Any, seed: Array) -> Played:
        def on_device(supervised: Any, reinforced: Any, seed: Array) -> Played:
            batches = self.config.games // self.mesh.size // self.config.together
            play = functools.partial(self._play_together, supervised, reinforced)
            played = jax.lax.map(play, jax.random.split(device_key(seed), batches))
            return jax.tree.map(lambda field: field.reshape(-1, *field.shape[2:]), played)

        return self._on_devices(on_device, REPLICATED, SHARDED)(supervised, reinforced, seed)

    def _play_together(self, supervised: Any, reinforced: Any, key: Array) -> Played:
        """The games share the number of their random move, so a ply asks one network only."""
        game, count, (mark_key, key) = self.game, self.config.together, jax.random.split(key)
        mark = jax.random.randint(mark_key, (), 1, self.config.latest_move + 1)

        def ply(carry: tuple[pgx.State, Array, Array]) -> tuple[pgx.State, Array, Array]:
            states, moves, time = carry
            weights = jax.tree.map(
                functools.partial(jnp.where, time < mark), supervised, reinforced
            )
            logits = policy_logits(self.network, weights, encode(self.network, game, states).planes)
            uniform = jnp.where(states.legal_action_mask, 0.0, -jnp.inf).at[:, -1].set(-1e3)
            logits = jnp.where(time + 1 == mark, uniform, logits)
            move = jax.random.categorical(jax.random.fold_in(key, time), logits)
            return game.step(states, move), moves.at[:, time].set(move), time + 1

        start = (
            game.start(key, count, self.komi),
            jnp.zeros((count, game.max_moves), jnp.int32),
            jnp.int32(0),
        )
        ends, moves, _ = jax.lax.while_loop(lambda carry: ~carry[0].terminated.all(), ply, start)
        return Played(moves, ends._step_count, jnp.full(count, mark), black_results(game, ends))
