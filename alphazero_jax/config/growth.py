"""What starts small in a run of self-play, and grows."""

import re
from dataclasses import dataclass

from alphazero_jax.errors import UserError
from alphazero_jax.game_names import GO_SIZES
from alphazero_jax.settings import Settings, setting

_STEP = re.compile(r"\s*([0-9]{1,2})\s*:\s*(0?\.[0-9]+)\s*")


@dataclass(frozen=True)
class GrowthConfig(Settings):
    """Both follow the share of the run that has passed."""

    boards: str = setting(
        "", "Smaller Go boards to start on, each until a share of the run, as 5:0.1,7:0.5."
    )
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

    def board_at(self, progress: float) -> int | None:
        """Returns the size to play on, or None for the game's own."""
        return next((size for size, until in self._steps if progress <= until), None)

    def simulations_at(self, progress: float, most: int) -> int:
        """With fewer than two, a search would have nothing to compare."""
        return min(most, max(2, round(most * float(self.simulations ** (1 - progress)))))

    def mean_simulations(self, most: int) -> float:
        return sum(self.simulations_at(percent / 100, most) for percent in range(100)) / 100

    @property
    def _parts(self) -> list[str]:
        return self.boards.split(",") if self.boards else []

    @property
    def _steps(self) -> list[tuple[int, float]]:
        return [(int(m[1]), float(m[2])) for m in map(_STEP.fullmatch, self._parts) if m]
