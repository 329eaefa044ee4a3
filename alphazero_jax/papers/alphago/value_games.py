"""The games for the value network: the supervised policy, a random move, and then REINFORCE's."""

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
from jax.stages import Traced

from alphazero_jax.config.settings import setting
from alphazero_jax.games.go.game import GoGame
from alphazero_jax.games.go.record import GameRecord
from alphazero_jax.models.towers import GoModel
from alphazero_jax.papers.alphago.networks import AlphaGo
from alphazero_jax.records.datasets import GAME, UNKNOWN, WHITE_BIT
from alphazero_jax.runtime import REPLICATED, SHARDED, device_key
from alphazero_jax.storage.files import write_atomically
from alphazero_jax.storage.metrics import Metrics
from alphazero_jax.training.costs import Cost, position_cost
from alphazero_jax.training.one_host import OneHostStage
from alphazero_jax.training.stage import Context

_HELD_OUT_EVERY = 10
_POLICIES = ("supervised", "reinforced")


class Played(struct.PyTreeNode):
    """The games from which the value network learns.

    It holds `[G, T]` moves and, `[G]` each, their number, the random move's, and Black's result.
    """

    moves: Array
    lengths: Array
    marks: Array
    outcomes: Array


@dataclasses.dataclass(frozen=True, kw_only=True)
class ValueGames(OneHostStage):
    """The stage that plays those games. One that ends before its random move is dropped."""

    game: GoGame
    model: AlphaGo
    latest_move: int = setting(450, "The random move is one of these first.", low=1)
    together: int = setting(32, "Games that share its move number.", low=1)
    name = "value_games"
    needs = ("policy", "reinforced")

    @property
    def trained_model(self) -> GoModel:
        return self.model.policy_network

    def sizes(self) -> dict[str, tuple[int, int]]:
        return {"value_games.games": (self.games, self.together)}

    def iterate(self, state: None, context: Context, progress: float) -> tuple[None, Metrics]:
        size = self.game.size
        before = context.counters
        policies = self.everywhere([context.params["params"][name] for name in _POLICIES])
        played = jax.device_get(self.play(*policies, context.key(self.name)))
        kept = jax.tree.map(lambda field: field[played.lengths > played.marks], played)
        games = np.zeros(len(kept.marks), GAME)
        games["moves"] = kept.lengths
        games["mark"] = kept.marks
        games["outcome"] = kept.outcomes
        games["size"] = size
        games["komi"] = self.game.komi
        games["ranks"] = UNKNOWN
        games["held_out"] = (before.games + np.arange(1, len(games) + 1)) % _HELD_OUT_EVERY == 0
        words = kept.moves | np.arange(kept.moves.shape[1]) % 2 << WHITE_BIT
        played_words = [row[:length] for row, length in zip(words, kept.lengths, strict=True)]
        context.data.add_generated(before.games, games, played_words)
        for number in range(0 if before.iterations else min(2, len(games))):
            moves = tuple(kept.moves[number, : kept.lengths[number]].tolist())
            result = {1: "B+", -1: "W+", 0: "0"}[kept.outcomes[number]]
            comment = f"Move {kept.marks[number]} is the random one."
            record = GameRecord(size, self.game.komi, moves, result, "alphago", "alphago", comment)
            write_atomically(context.workdir.games / f"value-{number + 1}.sgf", record.to_sgf())
        return None, {
            "games": len(games),
            "positions": len(games),
            "game_length": float(played.lengths.mean()),
            "black_win_rate": float(played.outcomes.mean() + 1) / 2,
        }

    def programs(self) -> dict[str, Traced]:
        parts = self.model.param_shapes(self.game)["params"]
        policies = (parts[name] for name in _POLICIES)
        return {"play": jax.jit(self.play).trace(*policies, jax.random.key(0))}

    def cost(self) -> Cost:
        memory = (
            self.together
            * self.mesh.size
            * position_cost(self.trained_model, self.game).playing_bytes
        )
        return self.cost_of(self.games * self.game.max_moves, 0, memory)

    @functools.partial(jax.jit, static_argnums=0)
    def play(self, supervised: Any, reinforced: Any, key: Array) -> Played:
        def on_device(supervised: Any, reinforced: Any, key: Array) -> Played:
            batches = self.games // self.mesh.size // self.together
            play = functools.partial(self._play_together, supervised, reinforced)
            played = jax.lax.map(play, jax.random.split(device_key(key), batches))
            return jax.tree.map(lambda field: field.reshape(-1, *field.shape[2:]), played)

        return self.on_devices(on_device, REPLICATED, SHARDED)(supervised, reinforced, key)

    def _play_together(self, supervised: Any, reinforced: Any, key: Array) -> Played:
        """Plays one batch of games.

        The games share the number of their random move, so a ply asks one network only.
        """
        game = self.game
        count = self.together
        mark_key, key = jax.random.split(key)
        mark = jax.random.randint(mark_key, (), 1, self.latest_move + 1)

        def ply(carry: tuple[pgx.State, Array, Array]) -> tuple[pgx.State, Array, Array]:
            states, moves, time = carry
            weights = optax.tree.where(time < mark, supervised, reinforced)
            inputs = self.trained_model.encode(game, states)
            logits = self.trained_model.apply(game, {"params": weights}, inputs).logits
            uniform = jnp.where(states.legal_action_mask, 0.0, -jnp.inf).at[:, -1].set(-1e3)
            logits = jnp.where(time + 1 == mark, uniform, logits)
            move = jax.random.categorical(jax.random.fold_in(key, time), logits)
            return game.step(states, move), moves.at[:, time].set(move), time + 1

        start = game.start(key, count), jnp.zeros((count, game.max_moves), jnp.int32), jnp.int32(0)
        ends, moves, _ = jax.lax.while_loop(lambda carry: ~carry[0].terminated.all(), ply, start)
        outcomes = jnp.sign(game.final_leads(ends))
        return Played(moves, ends._step_count, jnp.full(count, mark), outcomes)
