"""The stage that learns who wins, and its errors by move number."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from alphazero_jax.config.stages import ValueConfig
from alphazero_jax.networks.alphago import position_values
from alphazero_jax.networks.linear import Tables
from alphazero_jax.networks.parts import Parts
from alphazero_jax.records.drawing import Draw, replay
from alphazero_jax.runtime import REPLICATED, SHARDED, in_groups
from alphazero_jax.search.rollouts import roll_out
from alphazero_jax.storage.metrics import Metrics
from alphazero_jax.training.optimizers import Weights
from alphazero_jax.training.stages.imitation import (
    Imitation,
    Lessons,
    Measures,
    unpacked,
)
from alphazero_jax.training.stages.library import Library, Split
from alphazero_jax.training.stages.stage import Turn, device_key

_BINS = 8


@dataclasses.dataclass(frozen=True)
class Value(Imitation):
    """However it learns, it is tested on the marked positions, whose results are unbiased."""

    config: ValueConfig

    name = "value"
    makes = ("value",)

    @property
    def needs(self) -> tuple[str, ...]:
        return ("rollout",) if self.config.rollouts else ()

    @property
    def positions(self) -> int | None:
        return None if self.config.positions == 1 else super().positions

    def source(self, library: Library) -> Split:
        split = library.generated
        return dataclasses.replace(split, training=split.training[: self.config.most_games])

    def measure(self, parts: Parts, lessons: Lessons) -> Measures:
        values = position_values(self.network, parts["value"], unpacked(lessons.inputs))
        return {"value_loss": jnp.square(values - lessons.outcomes)}

    def examine(self, state: Weights, turn: Turn, *, is_last: bool) -> Metrics:
        config, source = self.config, self.source(turn.library)
        most = config.tested if is_last else config.games * config.positions
        sides = {"test": source.held_out[:most]}
        if not len(sides["test"]):
            return {}
        sides["train"] = source.training[: len(sides["test"])]
        errors = {
            side: self._sweep(self.parts(state), source, games, None)[0]["value_loss"][: len(games)]
            for side, games in sides.items()
        }
        line: Metrics = {
            "value_error": float(errors["test"].mean()),
            "train_value_error": float(errors["train"].mean()),
            "tested_positions": len(errors["test"]),
        }
        if is_last:
            if config.rollouts:
                draws = self._draws(source, sides["test"], None)
                found = [
                    self._rollout_errors(turn.parts["rollout"], d, np.int32(n))
                    for n, d in enumerate(draws)
                ]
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

                count = self.config.rollouts * drawn.weights.any()  # Padding costs nothing.
                add = lambda n, total: total + result(jax.random.fold_in(keys[0], n))  # noqa: E731
                total = jax.lax.fori_loop(0, count, add, jnp.zeros(len(keys)))
                return jnp.square(total / self.config.rollouts - drawn.outcomes)

            drawn = replay(self.game.go.size, draw)
            keys = jax.random.split(device_key(seed), len(drawn.moves))
            return jnp.asarray(in_groups(errors, (drawn, keys)))

        specs = REPLICATED, SHARDED, REPLICATED
        return self._on_devices(on_device, specs, SHARDED)(tables, draw, seed)


def _by_move(errors: dict[str, np.ndarray], marks: dict[str, np.ndarray]) -> dict[str, Any]:
    """Returns the middle of each range of moves, and each kind's mean there or None."""
    edges = np.linspace(0.5, marks["test"].max() + 0.5, _BINS + 1)
    curves = {"moves": ((edges[1:] + edges[:-1]) / 2).tolist()}
    for kind, values in errors.items():
        sums, counts = (np.histogram(marks[kind], edges, weights=w)[0] for w in (values, None))
        curves[kind] = [float(s / n) if n else None for s, n in zip(sums, counts, strict=True)]
    return curves
