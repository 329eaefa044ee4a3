"""The stage that learns who wins, and its errors by move number."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from alphazero_jax.config.settings import setting
from alphazero_jax.learning.replaying import replayer_of
from alphazero_jax.models.linear import Tables
from alphazero_jax.papers.alphago.networks import AlphaGo
from alphazero_jax.platforms import in_groups
from alphazero_jax.records.batches import GameBatch
from alphazero_jax.runtime import REPLICATED, SHARDED, device_key
from alphazero_jax.search.rollouts import roll_out
from alphazero_jax.storage.metrics import Metrics
from alphazero_jax.training.data import DataSets, Split
from alphazero_jax.training.sources import Records
from alphazero_jax.training.stage import Context
from alphazero_jax.training.supervised import Supervised

_BINS = 8


@dataclasses.dataclass(frozen=True, kw_only=True)
class GeneratedGames(Records):
    """The games of the `value_games` stage, as a source of examples."""

    most_games: int | None = setting(None, "Learn from this many games only.", low=1)

    def split(self, data: DataSets) -> Split:
        split = data.generated
        return dataclasses.replace(split, training=split.training[: self.most_games])


@dataclasses.dataclass(frozen=True, kw_only=True)
class Value(Supervised):
    """The stage that learns the value network.

    One position per game is the one after the random move, and more come from the whole game.
    However it learns, it is tested on the former, whose results are unbiased.
    """

    model: AlphaGo
    source: Records = GeneratedGames()
    rollouts: int = setting(0, "Rollouts per position of the last test.", low=0, high=1000)
    name = "value"
    makes = ("value",)
    follows = ("value_games",)
    starts_afresh = True
    reads_records = False

    @property
    def trained_model(self) -> AlphaGo:
        return dataclasses.replace(self.model, entries=("value",))

    @property
    def needs(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("rollout",) if self.rollouts else ()

    @property
    def per_game(self) -> int | None:
        return None if self.positions == 1 else super().per_game

    def measures(self, state: Any, context: Context) -> Metrics:
        source = self.source.split(context.data)
        is_last = context.is_last
        sides = {"test": source.held_out[: self.tested if is_last else self.games * self.positions]}
        if not len(sides["test"]):
            return {}
        sides["train"] = source.training[: len(sides["test"])]
        errors = {
            side: self.sweep(state.playing, source, games, None)[0]["value_error"][: len(games)]
            for side, games in sides.items()
        }
        line: Metrics = {
            "value_error": float(errors["test"].mean()),
            "train_value_error": float(errors["train"].mean()),
            "tested_positions": len(errors["test"]),
        }
        if is_last:
            if self.rollouts:
                batches = self.batches(source, sides["test"], None)
                tables = self.everywhere(context.params["params"]["rollout"])
                found = [
                    self._rollout_errors(tables, b, np.int32(n)) for n, b in enumerate(batches)
                ]
                errors["rollouts"] = np.concatenate(found)[: len(sides["test"])]
                line["rollout_error"] = float(errors["rollouts"].mean())
            marks = {k: source.data.games["mark"][sides.get(k, sides["test"])] for k in errors}
            line["errors_by_move"] = _by_move(errors, marks)
        return line

    @functools.partial(jax.jit, static_argnums=0)
    def _rollout_errors(self, tables: Tables, games: GameBatch, seed: Array) -> Array:
        """Returns `[G]` squared errors of the mean of the rollouts."""

        def on_device(tables: Tables, games: GameBatch, seed: Array) -> Array:
            def errors(rows: Any) -> Array:
                boards, outcomes, weights, keys = rows

                def add(number: Array, total: Array) -> Array:
                    key = jax.random.fold_in(keys[0], number)
                    return total + roll_out(tables, key, boards, self.game.max_moves)[0]

                count = self.rollouts * weights.any()  # Padding costs nothing.
                total = jax.lax.fori_loop(0, count, add, jnp.zeros(len(keys)))
                return jnp.square(total / self.rollouts - outcomes * boards.position.sign)

            boards = replayer_of(self.game, games).picked()
            keys = jax.random.split(device_key(jax.random.key(seed)), len(games.moves))
            return jnp.asarray(in_groups(errors, (boards, games.outcomes, games.weights, keys)))

        specs = REPLICATED, SHARDED, REPLICATED
        return self.on_devices(on_device, specs, SHARDED)(tables, games, seed)


def _by_move(errors: dict[str, np.ndarray], marks: dict[str, np.ndarray]) -> dict[str, Any]:
    """Returns the middle of each range of moves, and each kind's mean there or None."""
    edges = np.linspace(0.5, marks["test"].max() + 0.5, _BINS + 1)
    curves = {"moves": ((edges[1:] + edges[:-1]) / 2).tolist()}
    for kind, values in errors.items():
        sums, counts = (np.histogram(marks[kind], edges, weights=w)[0] for w in (values, None))
        curves[kind] = [float(s / n) if n else None for s, n in zip(sums, counts, strict=True)]
    return curves
