"""Self-play beside people's games: records teach the policy, and self-play who owns the board."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from alphazero_jax.games.go import bitset
from alphazero_jax.learning.starts import Archive
from alphazero_jax.learning.system import System, TrainState
from alphazero_jax.models.model import Params
from alphazero_jax.papers.fast.komi import VariedKomi
from alphazero_jax.platforms import in_groups
from alphazero_jax.records.drawing import Judge, as_alternating
from alphazero_jax.settings import setting
from alphazero_jax.storage.metrics import Metrics
from alphazero_jax.training.self_play import Callback
from alphazero_jax.training.stage import Context


@dataclasses.dataclass(frozen=True, kw_only=True)
class SelfJudged(VariedKomi):
    """The network itself judges the end of a record, which self-play has taught it to do."""

    def judge(self, params: Params) -> Judge:
        game, model = self.game, self.model

        def owners(ends: bitset.Board) -> Array:
            inputs = model.encode(game, jax.vmap(game.bitset.state_of)(ends))
            return jnp.asarray(model.apply(game, params, inputs).outputs["ownership"])

        return lambda ends, key: in_groups(owners, ends)


@dataclasses.dataclass(frozen=True)
class Mixing(Callback):
    """After each iteration it learns from some records, and offers others as stored starts."""

    lessons: SelfJudged
    handicap: int = setting(0, "Most of one side's moves that such a start loses.", low=0, high=100)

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
        """Each row offers one position: the start of a record, in which one side has lost moves."""
        source, (count, longest) = context.data.records, old.moves.shape
        moves, priorities = np.zeros((count, longest), np.int16), np.full((count, longest), -np.inf)
        random, size = context.random("starts"), self.lessons.game.size
        for row, number in enumerate(random.choice(source.training, count)):
            line = as_alternating(source.data, size, number)[: longest - 1]
            line = line[: random.integers(len(line) + 1)]
            one_sides = random.permutation(np.arange(random.integers(2), len(line), 2))
            line[one_sides[: random.integers(self.handicap + 1)]] = size**2
            moves[row, : len(line)], priorities[row, len(line)] = line, 0
        placed = functools.partial(jax.device_put, device=old.moves.sharding)
        return old.replace(moves=placed(moves), priorities=placed(np.float32(priorities)))
