"""What starts small in a run of self-play, and grows."""

import dataclasses
import re

from alphazero_jax.config.settings import setting
from alphazero_jax.errors import UserError
from alphazero_jax.game_names import GO_SIZES
from alphazero_jax.games.go.game import as_go
from alphazero_jax.learning.system import System
from alphazero_jax.search.search import Search
from alphazero_jax.training.callback import Callback
from alphazero_jax.training.stage import Context, Counters

_STEP = re.compile(r"\s*([0-9]{1,2})\s*:\s*(0?\.[0-9]+)\s*")


@dataclasses.dataclass(frozen=True)
class Growth(Callback):
    """A callback that starts self-play on smaller boards of Go, or with fewer simulations."""

    boards: str = setting("", "Smaller boards first, each until a share of the run: 5:0.1,7:0.5.")
    simulations: float = setting(
        1.0, "Share of search.simulations at the start; it rises geometrically.", low=0.001, high=1
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        steps = self._steps
        is_rising = all(list(row) == sorted(set(row)) for row in zip(*steps, strict=True))
        is_known = all(size in GO_SIZES.values() for size, _ in steps)
        if not (is_rising and is_known) or len(steps) != len(self._parts):
            raise UserError(
                "boards must be rising sizes from 5 to 19 with rising shares of the run, as in "
                f"5:0.1,7:0.5, not {self.boards!r}"
            )

    def before(self, system: System, context: Context) -> None:
        """Notes the board and the simulations of the next iteration.

        A raised total never takes a run back, and its last iteration is on its own board.
        """
        counters = context.counters
        search = system.player.innermost
        if self.simulations < 1 and isinstance(search, Search):
            context.note(simulations=self.simulations_at(context.progress, search))
        if self.boards:
            own = as_go(system.game).size
            after = counters.replace(iterations=counters.iterations + 1).progress(context.total)
            due = next((size for size, until in self._steps if after <= until), own)
            reached = counters.notes.get("board", own if counters.iterations else 0)
            context.note(board=min(max(due, reached), own))

    def system(self, system: System, counters: Counters) -> System:
        if "board" not in counters.notes:
            return system
        game = dataclasses.replace(as_go(system.game), size=counters.notes["board"])
        return dataclasses.replace(system, game=game)

    def upcoming(self, system: System, counters: Counters) -> list[Counters]:
        if not self.boards:
            return []
        own = as_go(system.game).size
        notes = counters.notes
        sizes = (size for size in sorted({*dict(self._steps), own}) if notes["board"] < size <= own)
        return [counters.replace(notes={**notes, "board": size}) for size in sizes]

    def simulations_at(self, progress: float, search: Search) -> int:
        """Returns the simulations at this progress: whole rounds, and at least two to compare."""
        most = search.simulations
        unit = search.rule.least_leaves
        rounds = round(most / unit * float(self.simulations ** (1 - progress)))
        return min(most, max(2, unit, rounds * unit))

    def mean_simulations(self, search: Search) -> float:
        return sum(self.simulations_at(percent / 100, search) for percent in range(100)) / 100

    @property
    def _parts(self) -> list[str]:
        return self.boards.split(",") if self.boards else []

    @property
    def _steps(self) -> list[tuple[int, float]]:
        return [(int(m[1]), float(m[2])) for m in map(_STEP.fullmatch, self._parts) if m]
