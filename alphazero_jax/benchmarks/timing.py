"""How every benchmark is timed and reported."""

import dataclasses
import statistics
import time
from collections.abc import Callable, Iterable

import jax

_REPEATS = 7
_LONGEST_CALL = 1.0


@dataclasses.dataclass(frozen=True)
class BenchRow:
    """One hot path beside its baseline, in the same `unit`."""

    name: str
    unit: str
    value: float
    baseline: str
    baseline_value: float

    @property
    def ratio(self) -> float:
        return self.value / self.baseline_value


Trial = Callable[[], jax.Array | float]
"""Does some work, waits for it, and returns how many units it was."""


def best_rate(trials: Iterable[Trial]) -> float:
    """Returns the best median rate among trials of growing size. A first call compiles.

    Larger trials are skipped once one is slow and no faster than the best so far.
    """
    best = 0.0
    for trial in trials:
        trial()
        timings = [_timed(trial) for _ in range(_REPEATS)]
        rate = statistics.median(work / seconds for work, seconds in timings)
        if rate <= best and timings[-1][1] > _LONGEST_CALL:
            break
        best = max(best, rate)
    return best


def batch_sizes(*per_core: int) -> list[int]:
    """Returns total batch sizes from those for one CPU core. An accelerator gets 32 times more."""
    scale = 1 if jax.default_backend() == "cpu" else 32
    return [size * scale * jax.device_count() for size in per_core]


def _timed(trial: Trial) -> tuple[float, float]:
    started = time.perf_counter()
    work = float(trial())
    return work, time.perf_counter() - started
