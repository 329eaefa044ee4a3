"""`Method`: the tree of parts that a recipe returns."""

import dataclasses
from collections.abc import Sequence
from typing import TypeVar

from alphazero_jax.config.settings import Settings
from alphazero_jax.errors import UserError
from alphazero_jax.games.game import Game
from alphazero_jax.learning.system import System
from alphazero_jax.models.model import Model
from alphazero_jax.training.callback import Callback
from alphazero_jax.training.one_host import OneHostStage
from alphazero_jax.training.stage import Budget, Monitor

_T = TypeVar("_T")
SCALES = ("smoke", "laptop", "gpu", "paper")


class Scale(str):
    """The size of a run, which is `smoke`, `laptop`, `gpu` or `paper`.

    A recipe gets it if it has an argument `scale`, and `pick(smoke=2, laptop=6, gpu=12)` chooses a
    value by it.
    """

    def pick(self, *otherwise: _T, **by_scale: _T) -> _T:
        """Returns this scale's value, or else the unnamed one. Without either it is refused."""
        if self in by_scale:
            return by_scale[self]
        if not otherwise:
            raise UserError(f"this recipe has no {self} scale; choose from {', '.join(by_scale)}")
        return otherwise[0]


@dataclasses.dataclass(frozen=True)
class Method(Settings):
    """A whole way to train a network, as a recipe returns it. A flag is a path in this tree.

    Attributes:
        system: what learns by self-play, after any stages.
        stages: what learns before that, in order, with the same game and model.
        callbacks: what acts between the iterations of self-play.
        budget: how long the run is. The stages share it by their `share`, and self-play's is 1.
        monitor: how it is saved and rated.
    """

    system: System | None = None
    _: dataclasses.KW_ONLY
    stages: Sequence[OneHostStage] = ()
    callbacks: Sequence[Callback] = ()
    budget: Budget = Budget()
    monitor: Monitor = Monitor()

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.system or self.stages):
            raise UserError("a Method needs a system or stages")
        if self.callbacks and not self.system:
            raise UserError("callbacks act on self-play; give the Method a system")
        names = ["selfplay", *(stage.name for stage in self.stages)]
        if len(set(names)) < len(names):
            raise UserError(f"stages need different names, not {names[1:]}")
        if any(
            (each.game.source, each.model) != (self.game.source, self.model) for each in self.stages
        ):
            raise UserError("a Method's system and stages must have one game and one model")

    @property
    def game(self) -> Game:
        return (self.system or self.stages[0]).game

    @property
    def model(self) -> Model:
        return (self.system or self.stages[0]).model
