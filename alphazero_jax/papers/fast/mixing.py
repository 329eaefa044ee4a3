"""Self-play beside people's games: records teach the policy, and self-play who owns the board."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from alphazero_jax import runtime
from alphazero_jax.games.go import bitset
from alphazero_jax.learning.starts import Archive
from alphazero_jax.learning.system import System, TrainState
from alphazero_jax.models.model import Params
from alphazero_jax.papers.fast.komi import VariedKomi
from alphazero_jax.records.drawing import Judge, as_alternating
from alphazero_jax.runs.self_play import Callback
from alphazero_jax.runs.stage import Context
from alphazero_jax.storage.metrics import Metrics


@dataclasses.dataclass(frozen=True, kw_only=True)
class SelfJudged(VariedKomi):
    """The network itself judges the end of a record, which self-play has taught it to do."""

    def judge(self, params: Params) -> Judge:
        game, model = self.game, self.model

        def owners(ends: bitset.Board) -> Array:
            inputs = model.encode(game, jax.vmap(game.bitset.state_of)(ends))
            return jnp.asarray(model.apply(game, params, inputs).outputs["ownership"])

        return lambda ends, key: runtime.in_groups(owners, ends)


@dataclasses.dataclass(frozen=True)
class Mixing(Callback):
    """After each iteration it learns from some records, and offers others as stored starts."""

    lessons: SelfJudged

    def check(self, context: Context) -> None:
        self.lessons.check(context)

    def after(
        self, system: System, state: TrainState, context: Context
    ) -> tuple[TrainState, Metrics]:
        lessons = self.lessons.on(system.devices)
        weights, line = lessons.iterate(state.weights, context, context.progress)
        weights, measures = lessons.examine(weights, context)
        games = state.games
        if games.archive and games.moves.shape[1] == lessons.game.max_moves:  # Else it still grows.
            games = games.replace(archive=self._archive(games.archive, context))
        losses = {f"records_{name}": line[name] for name in line if name.endswith("_loss")}
        return state.replace(weights=weights, games=games), losses | measures

    def _archive(self, old: Archive, context: Context) -> Archive:
        """A position weighs its move's number, since records say least about how games end."""
        source, (count, longest) = context.data.records, old.moves.shape
        moves, priorities = np.zeros((count, longest), np.int16), np.full((count, longest), -np.inf)
        for row, number in enumerate(context.random("starts").choice(source.training, count)):
            line = as_alternating(source.data, self.lessons.game.size, number)[: longest - 1]
            moves[row, : len(line)] = line
            priorities[row, : len(line) + 1] = np.log1p(np.arange(len(line) + 1))
        placed = functools.partial(jax.device_put, device=old.moves.sharding)
        return old.replace(moves=placed(moves), priorities=placed(np.float32(priorities)))
