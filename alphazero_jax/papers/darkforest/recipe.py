"""Darkforest's values and stages: people's next few moves, and patterns for its rollouts.

    alphazero-jax train --workdir=runs/darkforest --recipe=darkfores2 --records=games.zip

`docs/fidelity.md` sets each line beside the paper.
"""

import dataclasses
from collections.abc import Iterator
from typing import Any

from jax import Array

from alphazero_jax.games.go.game import GoGame
from alphazero_jax.learning.heads import PolicyHead
from alphazero_jax.models.model import Params
from alphazero_jax.options import Options
from alphazero_jax.papers.darkforest.network import Darkforest, LaterMovesHead
from alphazero_jax.papers.on_records import MUON, PATTERNS
from alphazero_jax.papers.recipe import Recipe, build_optimizer, group
from alphazero_jax.records.drawing import Drawn
from alphazero_jax.training.stage import Stage
from alphazero_jax.training.supervised import Supervised

_FINE_TUNING = 5  # Divides the rate.
_PRESET = {
    "game": "go_19x19",
    **group("network", architecture="darkforest", planes="standard", stem_channels=92),
    **group("network", blocks=10, channels=384, mask_eyes=True, pass_after=2),
    **PATTERNS,
    **group("supervised", iterations=15_625, games=1024),  # 500,000 steps.
    **group("supervised.optimizer", name="sgd", momentum=0, batch=256, learning_rate=0.05),
    "fine_tune.iterations": 3125,
    **group("monitor", checkpoint_seconds=1800, snapshot_every=1000),
}
_SMALL = {
    **{"game": "go_9x9", "network.stem_channels": None},
    **{f"{stage}.iterations": None for stage in ("rollout", "supervised", "fine_tune")},
    **group("supervised.optimizer", **MUON),
    **group("monitor", checkpoint_seconds=60, snapshot_every=20),
}
_SCALES = {
    "smoke": {
        **{**_SMALL, "iterations": 40, "rollout.tested": 8192},
        **group("network", blocks=2, channels=16),
        **group("supervised", games=512, tested=4096),
    },
    "laptop": {**_SMALL, "minutes": 10, **group("network", blocks=6, channels=32)},
    "gpu": {
        **{**_SMALL, "minutes": 120, "network.channels": 192, "monitor.checkpoint_seconds": 300},
        **{"rollout.games": 1024, "supervised.games": 4096, "supervised.optimizer.batch": 512},
    },
    "paper": {},
}


class DefaultPolicy(Supervised):
    name, makes, starts_afresh = "rollout", ("rollout",), True

    def params(self, state: Any) -> Params:
        return state.playing["params"]


class NextMoves(Supervised):
    model: Darkforest

    @property
    def moves_ahead(self) -> int:
        return self.model.steps

    def targets(self, drawn: Drawn, is_considered: Array) -> dict[str, tuple[Any, Any]]:
        return super().targets(drawn, is_considered) | {"later": (drawn.later, True)}


class FineTuning(NextMoves):
    name, needs = "fine_tune", ("policy",)


def _stages(options: Options, game: GoGame, model: Darkforest) -> Iterator[Stage]:
    def stage(cls: Any, part: object, *heads: object) -> Any:
        optimizer = build_optimizer(options, f"{cls.name}.", "steps", "l2")
        objects: Any = {"game": game, "model": part, "whole": model, "optimizer": optimizer}
        return options.build(cls, f"{cls.name}.", heads=heads, **objects)

    heads = [PolicyHead(), *[LaterMovesHead()] * (model.steps > 1)]
    yield stage(DefaultPolicy, model.linear_policies, PolicyHead(name="rollout"))
    yield (supervised := stage(NextMoves, model, *heads))
    # Fine-tuning goes on as the supervised stage ended, at a fifth of its rate.
    same = {n.replace("supervised.", "fine_tune."): v for n, v in options.resolved.items()}
    ended = supervised.optimizer.transformation
    rate = ended.learning_rate * ended.final_rate / _FINE_TUNING
    options.preset = same | {"fine_tune.optimizer.learning_rate": rate} | options.preset
    yield stage(FineTuning, model, *heads)


_FIRST = Recipe(_PRESET, _SCALES, shares={"rollout": 0.05, "supervised": 0.95}, stages=_stages)
_EXTENDED = _PRESET | group("network", planes="extended", steps=3)
_NEXT_THREE = dataclasses.replace(_FIRST, preset=_EXTENDED)
# The last two differ only in the games that they were given.
_WITH_FINE_TUNING = {"rollout": 0.05, "supervised": 0.8, "fine_tune": 0.15}
_FINE_TUNED = dataclasses.replace(_NEXT_THREE, shares=_WITH_FINE_TUNING)
RECIPES = {"darkforest": _FIRST, "darkfores1": _NEXT_THREE}
RECIPES |= {"darkfores2": _FINE_TUNED, "darkfores3": _FINE_TUNED}
