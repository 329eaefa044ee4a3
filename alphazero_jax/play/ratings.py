"""Bradley-Terry ratings on the Elo scale, with 95% intervals."""

import collections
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
    """A lead in Elo. An end of the interval that the games leave open is None."""

    elo: float
    low: float | None
    high: float | None

    def as_text(self) -> str:
        if self.low == self.high == 0:
            return "0"
        ends = ("open" if end is None else f"{round(end):+}" for end in (self.low, self.high))
        return f"{round(self.elo):+} ({' to '.join(ends)})"


@dataclasses.dataclass(frozen=True)
class Fit:
    """Ratings of which only differences mean anything.

    Attributes:
        elo: `[N]`.
        covariance: `[N, N]` of the estimates.
        linked: `[N, N]` whether a chain of games joins two players.
        scored: `[N, N]` whether a chain of players scored off each other, from row to column.
            Only then does the row's lead over the column have a floor.
    """

    elo: np.ndarray
    covariance: np.ndarray
    linked: np.ndarray
    scored: np.ndarray

    def variance(self, first: int, second: int) -> float:
        """Of the difference between two ratings."""
        (a, b), (c, d) = self.covariance[np.ix_([first, second], [first, second])]
        return max(float(a - b - c + d), 0.0)


def fit(players: int, encounters: Sequence[Encounter]) -> Fit:
    """Fits ratings by maximum likelihood, with one extra draw per pairing to keep them finite.

    The covariance comes from the curvature of the likelihood, scaled by how much each pairing's
    encounters scatter compared with independent games. So an opening counts as one sample.
    """
    points = np.zeros((players, players))
    for encounter in encounters:
        points[encounter.first, encounter.second] += encounter.points
        points[encounter.second, encounter.first] += encounter.games - encounter.points
    smoothed = points + 0.5 * (points + points.T > 0)
    strengths = _maximise_likelihood(smoothed)

    chances = special.expit(strengths[:, None] - strengths)
    weights = (smoothed + smoothed.T) * chances * chances.T
    inverse = np.linalg.pinv(_laplacian(weights), rtol=1e-10, hermitian=True)
    covariance = inverse @ _laplacian(weights * _dispersions(players, encounters)) @ inverse
    return Fit(
        elo=_ELO_PER_LOGIT * strengths,
        covariance=_ELO_PER_LOGIT**2 * covariance,
        linked=np.isfinite(csgraph.shortest_path(smoothed > 0, unweighted=True)),
        scored=np.isfinite(csgraph.shortest_path(points > 0, unweighted=True)),
    )


def lead_over_seeds(fits: Sequence[Fit], first: int, second: int) -> Rating | None:
    """Returns one player's mean lead over another, from a fit per training seed; None if unlinked.

    The interval is Student's over the seeds, and never narrower than the games alone allow.
    """
    fits = [each for each in fits if each.linked[first, second]]
    if not fits:
        return None
    leads = np.array([each.elo[first] - each.elo[second] for each in fits])
    margin = _Z * np.sqrt(sum(each.variance(first, second) for each in fits)) / len(fits)
    if len(fits) > 1:
        error = leads.std(ddof=1) / np.sqrt(len(fits))
        margin = max(margin, special.stdtrit(len(fits) - 1, 0.975) * error)
    has_floor = all(each.scored[first, second] for each in fits)
    has_ceiling = all(each.scored[second, first] for each in fits)
    return Rating(
        elo=float(leads.mean()),
        low=float(leads.mean() - margin) if has_floor else None,
        high=float(leads.mean() + margin) if has_ceiling else None,
    )


def fit_ratings(players: int, encounters: Sequence[Encounter]) -> list[Rating]:
    """Returns each player's lead over player 0."""
    fitted = fit(players, encounters)
    return [
        lead_over_seeds([fitted], player, 0) or Rating(float(fitted.elo[player]), None, None)
        for player in range(players)
    ]


def expected_score(lead: float) -> float:
    return float(special.expit(lead / _ELO_PER_LOGIT))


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


def _laplacian(weights: np.ndarray) -> np.ndarray:
    return np.asarray(np.diag(weights.sum(axis=1)) - weights)


def _dispersions(players: int, encounters: Sequence[Encounter]) -> np.ndarray:
    """Returns `[N, N]` observed over expected variance, drawn towards 1 by scant evidence."""
    pairings = collections.defaultdict(list)
    for each in encounters:
        points = each.points if each.first < each.second else each.games - each.points
        pairings[min(each.first, each.second), max(each.first, each.second)].append(
            (points, each.games)
        )
    dispersions, prior = np.ones((players, players)), _PRIOR_CLUSTERS * 0.5
    for pair, results in pairings.items():
        if len(results) > 1:
            scored, games = np.transpose(results)
            share = scored.sum() / games.sum()
            observed = len(results) * np.var(scored - share * games, ddof=1)
            expected = games.sum() * share * (1 - share)
            dispersions[pair] = dispersions[pair[::-1]] = (prior + observed) / (prior + expected)
    return dispersions
