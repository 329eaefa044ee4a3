"""A sequential probability ratio test on pairs of games, as chess programs are tested.

A pair scores 0, 1/4, 1/2, 3/4 or 1. Under each hypothesis those five get the likeliest chances that
have its mean, so nothing is assumed about draws or about lopsided openings.
"""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np
from scipy import optimize

from alphazero_jax.arena.ratings import expected_score

_SCORES = np.arange(5) / 4
_UNSEEN = 1e-3  # Of a pair, so that every mean is possible.


@dataclasses.dataclass(frozen=True)
class SequentialTest:
    """A sequential test of whether `player` leads `opponent` by `low` Elo or by `high`.

    Attributes:
        pairs: the pairs of games that the test has read.
        llr: the logarithm of how much likelier those are under `high`.
        bound: the test ends once `llr` is this far from 0.
        accepted: `low`, `high`, or `neither` if the games ran out first.
    """

    player: str
    opponent: str
    low: float
    high: float
    pairs: int
    llr: float
    bound: float
    accepted: str

    def as_text(self) -> str:
        found = {
            "high": f"leads by more than {self.low:g} Elo",
            "low": f"leads by less than {self.high:g} Elo",
            "neither": f"may lead by {self.low:g} Elo or by {self.high:g}",
        }
        evidence = f"{self.pairs} pairs, log-likelihood ratio {self.llr:+.2f} of {self.bound:.2f}"
        return f"Against {self.opponent}, {self.player} {found[self.accepted]} ({evidence})"

    def reversed(self) -> "SequentialTest":
        """Returns the same test from the opponent's side."""
        accepted = {"low": "high", "high": "low"}.get(self.accepted, self.accepted)
        others = 0 - self.high, 0 - self.low, self.pairs, -self.llr, self.bound, accepted
        return SequentialTest(self.opponent, self.player, *others)


def sequential_test(
    names: tuple[str, str],
    leads: tuple[float, float],
    error_rate: float,
    points: Sequence[float],
    distinct: float = 1.0,
) -> SequentialTest:
    """Takes the player's points in each pair, and the share of the games that are no repeats."""
    counts = distinct * np.bincount(np.rint(2 * np.asarray(points)).astype(int), minlength=5)
    low, high = (_log_likelihood(counts + _UNSEEN, expected_score(lead)) for lead in leads)
    llr = high - low
    bound = math.log((1 - error_rate) / error_rate)
    accepted = "high" if llr >= bound else "low" if llr <= -bound else "neither"
    return SequentialTest(*names, *leads, len(points), llr, bound, accepted)


def _log_likelihood(counts: np.ndarray, mean: float) -> float:
    """Returns the log-likelihood of a mean score, up to a constant.

    The likeliest chances are the frequencies over 1 + t (score - mean).
    """
    gaps = _SCORES - mean
    inside = 1 - 1e-12
    limits = -inside / gaps[-1], -inside / gaps[0]
    tilt = optimize.brentq(lambda tilt: counts @ (gaps / (1 + tilt * gaps)), *limits)
    return float(-counts @ np.log1p(tilt * gaps))
