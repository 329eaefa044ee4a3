"""Records beside self-play: they teach a policy quickly, and self-play what they leave out."""

import dataclasses
import functools

import jax
import numpy as np

from alphazero_jax.config.settings import setting
from alphazero_jax.learning.starts import Archive
from alphazero_jax.learning.system import System, TrainState
from alphazero_jax.records.batches import as_alternating
from alphazero_jax.storage.metrics import Metrics
from alphazero_jax.training.callback import Callback
from alphazero_jax.training.stage import Context
from alphazero_jax.training.supervised import Supervised


@dataclasses.dataclass(frozen=True)
class Mixing(Callback):
    """A callback that runs a supervised stage's iteration, and offers records as stored starts."""

    stage: Supervised
    handicap: int = setting(0, "Most of one side's moves that such a start loses.", low=0, high=100)

    def check(self, context: Context) -> None:
        self.stage.check(context)

    def after(
        self, system: System, state: TrainState, context: Context
    ) -> tuple[TrainState, Metrics]:
        stage = self.stage.on(system.devices)
        weights, line = stage.iterate(state.weights, context, context.progress)
        weights, measures = stage.examine(weights, context)
        games = state.games
        if games.archive and games.moves.shape[1] == stage.game.max_moves:  # Else it still grows.
            games = games.replace(archive=self._archive(games.archive, context))
        losses = {f"records_{name}": line[name] for name in line if name.endswith("_loss")}
        return state.replace(weights=weights, games=games), losses | measures

    def _archive(self, old: Archive, context: Context) -> Archive:
        """Returns an archive of starts from the records.

        Each row offers one position: the start of a record, in which one side has lost moves.
        """
        game = self.stage.game
        split = context.data.records
        count, longest = old.moves.shape
        moves = np.zeros((count, longest), np.int16)
        priorities = np.full((count, longest), -np.inf)
        random = context.random("starts")
        for row, number in enumerate(random.choice(split.training, count)):
            line = as_alternating(split.data, game, number)[: longest - 1]
            line = line[: random.integers(len(line) + 1)]
            one_sides = random.permutation(np.arange(random.integers(2), len(line), 2))
            line[one_sides[: random.integers(self.handicap + 1)]] = game.num_actions - 1  # A pass.
            moves[row, : len(line)] = line
            priorities[row, len(line)] = 0
        placed = functools.partial(jax.device_put, device=old.moves.sharding)
        return old.replace(moves=placed(moves), priorities=placed(np.float32(priorities)))
