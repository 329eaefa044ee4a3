"""Verdicts that allow for the number of comparisons."""

from collections.abc import Collection, Sequence

from alphazero_jax.arena.ratings import Fit, lead_over_seeds
from alphazero_jax.studies.results import UNDECIDED

Pair = tuple[int, int]
ERROR_RATE = 0.05
WHEN_SEEDS_ARE_ADDED = 0.015
"""The nominal rate that keeps the true one under 5% in a study that adds training seeds until its
intervals are narrow. Such a study tends to stop when its seeds happen to agree."""


def verdicts(
    fits: Sequence[Fit],
    met: Collection[Pair],
    others: Collection[Pair],
    error_rate: float = ERROR_RATE,
) -> dict[Pair, str]:
    """Returns the verdict on each pair.

    Among the pairs that `met`, the chance of any false verdict is at most 5%, by Holm's method. The
    `others` were not asked about, so each is judged as one among all the pairs.
    """
    found: dict[Pair, str] = {}
    left = set(met)
    while left:
        judged = {pair: _verdict(fits, pair, error_rate / len(left)) for pair in left}
        if not (decided := {pair: each for pair, each in judged.items() if each != UNDECIDED}):
            break
        found |= decided
        left -= decided.keys()
    rest = {pair: _verdict(fits, pair, error_rate / (len(met) + len(others))) for pair in others}
    return found | dict.fromkeys(left, UNDECIDED) | rest


def _verdict(fits: Sequence[Fit], pair: Pair, error_rate: float) -> str:
    lead = lead_over_seeds(fits, *pair, error_rate)
    if lead and lead.low is not None and lead.low > 0:
        return "stronger"
    return "weaker" if lead and lead.high is not None and lead.high < 0 else UNDECIDED
