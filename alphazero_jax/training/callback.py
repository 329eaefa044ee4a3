"""`Callback`: what acts between the iterations of self-play."""

import dataclasses
from typing import ClassVar

from alphazero_jax.config.settings import Settings
from alphazero_jax.learning.system import System, TrainState
from alphazero_jax.storage.metrics import Metrics
from alphazero_jax.training.stage import Context, Counters


@dataclasses.dataclass(frozen=True)
class Callback(Settings):
    """The base of what a method adds between the iterations of self-play, such as a gate.

    Most need only `after`. What it stores by `context.note` is saved with the run, and shown in
    its metrics. The flags of its settings start with `flag_group`, or with its name in lower case.
    """

    flag_group: ClassVar[str] = ""

    def check(self, context: Context) -> None:
        """Refuses what it cannot work with, before anything stored has changed."""

    def start(self, state: TrainState) -> TrainState:
        """Returns the first state, changed under `jit`."""
        return state

    def before(self, system: System, context: Context) -> None:
        """Notes what the next iteration is to be. A note of `simulations` lowers the search's."""

    def system(self, system: System, counters: Counters) -> System:
        """Returns the system that those notes ask for. Only its weights carry over to another."""
        return system

    def upcoming(self, system: System, counters: Counters) -> list[Counters]:
        """Returns counters with each of the notes that will ask for another system."""
        return []

    def after(
        self, system: System, state: TrainState, context: Context
    ) -> tuple[TrainState, Metrics]:
        """Returns the state after an iteration, and any more metrics."""
        return state, {}
