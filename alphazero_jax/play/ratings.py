"""Bradley-Terry ratings on the Elo scale, with 95% intervals."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from scipy import optimize, special
from scipy.sparse import csgraph

_ELO_PER_LOGIT = 400 / np.log(10)
_Z = float(special.ndtri(0.975))
_PRIOR_CLUSTERS = 4


@dataclasses.dataclass(frozen=True)
class Encounter:
    """Games between two players that are not independent, such as one opening with both colours.

    Attributes:
        first: the index of one player.
        second: the index of the other.
        points: what `first` scored; a draw is half a point.
        games: how many games were counted.
    """

    first: int
    second: int
    points: float
    games: int


@dataclasses.dataclass(frozen=True)
class Rating:
    """Elo relative to player 0. An end of the interval that the games leave open is None."""

    elo: float
    low: float | None
    high: float | None


def fit_ratings(players: int, encounters: Sequence[Encounter]) -> list[Rating]:
    """Fits ratings by maximum likelihood, with one extra draw per pairing to keep them finite.

    The intervals come from the curvature of the likelihood, scaled by how much the encounters
    scatter compared with independent games. So the two games of an opening count as one sample.
    """
    points = np.zeros((players, players))
    for encounter in encounters:
        points[encounter.first, encounter.second] += encounter.points
        points[encounter.second, encounter.first] += encounter.games - encounter.points
    smoothed = points + 0.5 * (points + points.T > 0)
    strengths = _maximise_likelihood(smoothed)

    chances = special.expit(strengths[:, None] - strengths)
    weights = (smoothed + smoothed.T) * chances * chances.T
    information = np.diag(weights.sum(axis=1)) - weights
    variances = np.append(0, np.diag(np.linalg.pinv(information[1:, 1:])))
    margins = _Z * np.sqrt(np.abs(variances) * _dispersion(encounters, chances))

    # A rating has a floor only if a chain of players scored against each other down to player 0.
    steps = csgraph.shortest_path(points > 0, unweighted=True)
    return [
        Rating(
            elo=float(_ELO_PER_LOGIT * strength),
            low=float(_ELO_PER_LOGIT * (strength - margin)) if np.isfinite(down) else None,
            high=float(_ELO_PER_LOGIT * (strength + margin)) if np.isfinite(up) else None,
        )
        for strength, margin, down, up in zip(
            strengths, margins, steps[:, 0], steps[0], strict=True
        )
    ]


def score_interval(points: float, games: int) -> tuple[float, float]:
    """Returns Wilson's 95% interval for a share of the points."""
    centre = points + _Z**2 / 2
    margin = _Z * np.sqrt(points * (games - points) / games + _Z**2 / 4)
    return max(0.0, (centre - margin) / (games + _Z**2)), min(
        1.0, (centre + margin) / (games + _Z**2)
    )


def _maximise_likelihood(points: np.ndarray) -> np.ndarray:
    """Returns strengths in logits, the first one 0, from what each row scored off each column."""

    def cost(free: np.ndarray) -> tuple[float, np.ndarray]:
        strengths = np.append(0, free)
        leads = strengths[:, None] - strengths
        surprise = points * special.expit(-leads)
        gradient = surprise.sum(axis=0) - surprise.sum(axis=1)
        return -(points * special.log_expit(leads)).sum(), gradient[1:]

    if len(points) == 1:
        return np.zeros(1)
    start = np.zeros(len(points) - 1)
    return np.append(0, optimize.minimize(cost, start, jac=True, method="L-BFGS-B", tol=1e-12).x)


def _dispersion(encounters: Sequence[Encounter], chances: np.ndarray) -> float:
    """Returns observed over expected variance, drawn towards 1 where there is little evidence."""
    observed = expected = _PRIOR_CLUSTERS * 0.5
    for encounter in encounters:
        chance = chances[encounter.first, encounter.second]
        observed += (encounter.points - encounter.games * chance) ** 2
        expected += encounter.games * chance * (1 - chance)
    return observed / expected
