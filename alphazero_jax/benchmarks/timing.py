"""How every benchmark is timed and reported."""

import dataclasses
import itertools
import statistics
import time
from collections.abc import Callable, Iterable, Sequence

import jax

from alphazero_jax.runtime import has_accelerator

_REPEATS_ON_A_CPU, _REPEATS_ELSEWHERE = 9, 3  # A CPU's speed drifts far more.
_SHORT_SECONDS = 0.25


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
        """Our rate over the baseline's."""
        return self.value / self.baseline_value


Trial = Callable[[], jax.Array | float]
"""Does some work, waits for it, and returns how many units it was."""


def best_rates(*groups: Iterable[Trial]) -> list[float]:
    """Returns, for each group of trials, the best of their median rates. A first call compiles.

    All trials take turns, so that a machine whose speed drifts treats them alike. A short one is
    timed on its second call: the first, right after other work, is up to a third slower.
    """
    timed: list[list[tuple[Trial, list[float]]]] = [[(t, []) for t in group] for group in groups]
    repeats = _REPEATS_ELSEWHERE if has_accelerator() else _REPEATS_ON_A_CPU
    for _ in range(1 + repeats):
        for trial, rates in itertools.chain.from_iterable(timed):
            work, seconds = _timed(trial)
            if seconds < _SHORT_SECONDS:
                work, seconds = _timed(trial)
            rates.append(work / seconds)
    return [max(statistics.median(rates[1:]) for _, rates in group) for group in timed]


def _timed(trial: Trial) -> tuple[float, float]:
    started = time.perf_counter()
    return float(trial()), time.perf_counter() - started


def batch_sizes(*per_core: int) -> list[int]:
    """Returns total batch sizes from those for one CPU core. An accelerator gets 32 times more."""
    scale = 32 if has_accelerator() else 1
    return [size * scale * jax.device_count() for size in per_core]


def paired_sizes(ours: Sequence[int], baseline: Sequence[int]) -> tuple[list[int], list[int]]:
    """Returns `batch_sizes` for both sides of a row.

    A baseline's larger state leaves a CPU's cache at a smaller batch. An accelerator favours large
    batches whatever they hold, so there both sides get our largest two.
    """
    if has_accelerator():
        ours = baseline = ours[-2:]
    return batch_sizes(*ours), batch_sizes(*baseline)
