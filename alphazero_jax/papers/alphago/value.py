"""The stage that learns who wins, and its errors by move number."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from alphazero_jax.models.linear import Tables
from alphazero_jax.platforms import in_groups
from alphazero_jax.records.drawing import Draw, replay
from alphazero_jax.runtime import REPLICATED, SHARDED, device_key
from alphazero_jax.search.rollouts import roll_out
from alphazero_jax.settings import setting
from alphazero_jax.storage.metrics import Metrics
from alphazero_jax.training.data import DataSets, Split
from alphazero_jax.training.stage import Context
from alphazero_jax.training.supervised import Supervised

_BINS = 8


@dataclasses.dataclass(frozen=True, kw_only=True)
class Value(Supervised):
    """One position per game is the one after the random move, and more come from the whole game.

    However it learns, it is tested on the former, whose results are unbiased.
    """

    most_games: int | None = setting(None, "Learn from this many games only.", low=1)
    rollouts: int = setting(0, "Rollouts per position of the last test.", low=0, high=1000)
    name, makes, follows, starts_afresh = "value", ("value",), ("value_games",), True

    @property
    def needs(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("rollout",) if self.rollouts else ()

    @property
    def per_game(self) -> int | None:
        return None if self.positions == 1 else super().per_game

    def source(self, data: DataSets) -> Split:
        split = data.generated
        return dataclasses.replace(split, training=split.training[: self.most_games])

    def measures(self, state: Any, context: Context) -> Metrics:
        source, is_last = self.source(context.data), context.is_last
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
                draws = self.draws(source, sides["test"], None)
                tables = self.everywhere(context.params["params"]["rollout"])
                found = [self._rollout_errors(tables, d, np.int32(n)) for n, d in enumerate(draws)]
                errors["rollouts"] = np.concatenate(found)[: len(sides["test"])]
                line["rollout_error"] = float(errors["rollouts"].mean())
            marks = {k: source.data.games["mark"][sides.get(k, sides["test"])] for k in errors}
            line["errors_by_move"] = _by_move(errors, marks)
        return line

    @functools.partial(jax.jit, static_argnums=0)
    def _rollout_errors(self, tables: Tables, draw: Draw, seed: Array) -> Array:
        """Returns `[G]` squared errors of the mean of the rollouts."""

        def on_device(tables: Tables, draw: Draw, seed: Array) -> Array:
            def errors(rows: Any) -> Array:
                drawn, keys = rows

                def result(key: Array) -> Array:
                    return roll_out(tables, key, drawn.boards, self.game.max_moves)[0]

                count = self.rollouts * drawn.weights.any()  # Padding costs nothing.
                add = lambda n, total: total + result(jax.random.fold_in(keys[0], n))  # noqa: E731
                total = jax.lax.fori_loop(0, count, add, jnp.zeros(len(keys)))
                return jnp.square(total / self.rollouts - drawn.outcomes)

            drawn = replay(self.game.size, draw)
            keys = jax.random.split(device_key(jax.random.key(seed)), len(drawn.moves))
            return jnp.asarray(in_groups(errors, (drawn, keys)))

        specs = REPLICATED, SHARDED, REPLICATED
        return self.on_devices(on_device, specs, SHARDED)(tables, draw, seed)


def _by_move(errors: dict[str, np.ndarray], marks: dict[str, np.ndarray]) -> dict[str, Any]:
    """Returns the middle of each range of moves, and each kind's mean there or None."""
    edges = np.linspace(0.5, marks["test"].max() + 0.5, _BINS + 1)
    curves = {"moves": ((edges[1:] + edges[:-1]) / 2).tolist()}
    for kind, values in errors.items():
        sums, counts = (np.histogram(marks[kind], edges, weights=w)[0] for w in (values, None))
        curves[kind] = [float(s / n) if n else None for s, n in zip(sums, counts, strict=True)]
    return curves
