"""Bradley-Terry ratings on the Elo scale, with 95% intervals."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse, special
from scipy.sparse import csgraph, linalg

_ELO_PER_LOGIT = 400 / np.log(10)
_Z = float(special.ndtri(0.975))
_PRIOR_CLUSTERS = 4
_MOST_STEPS, _LONGEST_STEP, _TOLERANCE = 200, 2.0, 1e-9  # Of Newton's method, in logits.


@dataclasses.dataclass(frozen=True)
class Encounter:
    """Games between two players that are not independent, such as one opening with both colours.

    Attributes:
        first: the index of one player.
        second: the index of the other.
        points: what `first` scored; a draw is half a point.
        games: how many games were played.
        weight: what each of them counts as evidence: the share of the two's games that differ.
    """

    first: int
    second: int
    points: float
    games: int
    weight: float = 1.0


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
        groups: `[N]` a number that the players share whom a chain of games joins.
        incidence: `[pairings, N]` 1 for a pairing's first player, and -1 for its second.
        scatter: `[pairings]` the variance of each pairing's points.
        solve: multiplies `[N]` by the inverse of the likelihood's curvature.
        scored: `[N, N]` whether the row scored off the column.
    """

    elo: np.ndarray
    groups: np.ndarray
    incidence: sparse.csr_array
    scatter: np.ndarray
    solve: Callable[[np.ndarray], np.ndarray]
    scored: sparse.csr_array

    def variance(self, first: int, second: int) -> float:
        """Returns the variance of the difference between two ratings."""
        players = np.arange(len(self.elo))
        influence = self.incidence @ self.solve(1.0 * (players == first) - (players == second))
        return float(_ELO_PER_LOGIT**2 * self.scatter @ influence**2)

    def has_floor(self, first: int, second: int) -> bool:
        """Returns whether the lead of `first` has a lower bound.

        That takes a chain of players who scored off each other.
        """
        if first > second:  # Either way, one search from the anchor serves all the players.
            return first in self._reach(second, True)
        return second in self._reach(first, False)

    @functools.cached_property
    def _reach(self) -> Callable[[int, bool], set[int]]:
        def reach(player: int, backwards: bool) -> set[int]:
            graph = self.scored.T if backwards else self.scored
            return set(csgraph.breadth_first_order(graph, player, return_predecessors=False))

        return functools.cache(reach)


def fit(players: int, encounters: Sequence[Encounter]) -> Fit:
    """Fits ratings by maximum likelihood, with one extra draw per pairing to keep them finite.

    The variance comes from the curvature of the likelihood, scaled by how much each pairing's
    encounters scatter compared with independent games. So an opening counts as one sample.
    Matrices are sparse, so a run's chain of snapshots costs as much as its matches.
    """
    pairings = collections.defaultdict(list)
    for each in encounters:
        own = each.points if each.first < each.second else each.games - each.points
        pair = min(each.first, each.second), max(each.first, each.second)
        pairings[pair].append((own, each.games, each.weight))
    firsts, seconds = np.array(list(pairings), np.int32).reshape(-1, 2).T
    won, lost, dispersions = np.array(list(map(_totals, pairings.values()))).reshape(-1, 3).T
    one_hot = sparse.eye_array(players, format="csr")
    incidence = one_hot[firsts] - one_hot[seconds]
    _, groups = csgraph.connected_components(incidence.T @ incidence)
    # Each group's first player is held at 0.
    held = np.isin(np.arange(players), np.unique(groups, return_index=True)[1])

    strengths = np.zeros(players)
    games = won + lost + 1
    for _ in range(_MOST_STEPS):
        chances = special.expit(incidence @ strengths)
        weights = games * chances * (1 - chances)
        curvature = incidence.T @ (incidence * weights[:, None]) + sparse.diags_array(1.0 * held)
        solve = linalg.splu(sparse.csc_array(curvature)).solve
        step = solve(incidence.T @ (won + 0.5 - games * chances))
        longest = np.abs(incidence @ step).max(initial=0)
        if longest < _TOLERANCE:
            break
        strengths += step * min(1, _LONGEST_STEP / longest)

    scorers = np.r_[firsts[won > 0], seconds[lost > 0]], np.r_[seconds[won > 0], firsts[lost > 0]]
    scored = sparse.csr_array((np.ones(len(scorers[0])), scorers), shape=(players, players))
    return Fit(_ELO_PER_LOGIT * strengths, groups, incidence, weights * dispersions, solve, scored)


def lead_over_seeds(
    fits: Sequence[Fit], first: int, second: int, error_rate: float = 0.05
) -> Rating | None:
    """Returns one player's mean lead over another, from a fit per training seed; None if unlinked.

    The interval is Student's over the seeds, and never narrower than the games alone allow.
    """
    fits = [each for each in fits if each.groups[first] == each.groups[second]]
    if not fits:
        return None
    leads = np.array([each.elo[first] - each.elo[second] for each in fits])
    level = 1 - error_rate / 2
    variance = sum(each.variance(first, second) for each in fits)
    margin = special.ndtri(level) * np.sqrt(variance) / len(fits)
    if len(fits) > 1:
        error = leads.std(ddof=1) / np.sqrt(len(fits))
        margin = max(margin, special.stdtrit(len(fits) - 1, level) * error)
    has_floor = all(each.has_floor(first, second) for each in fits)
    has_ceiling = all(each.has_floor(second, first) for each in fits)
    return Rating(
        elo=float(leads.mean()),
        low=float(leads.mean() - margin) if has_floor else None,
        high=float(leads.mean() + margin) if has_ceiling else None,
    )


def score_over_seeds(
    seeds: Sequence[Sequence[Encounter]], error_rate: float = 0.05
) -> tuple[float, float, float]:
    """Returns the score of player 0 against player 1, and its interval over the seeds."""
    encounters = [each for seed in seeds for each in seed]
    score = sum(each.points for each in encounters) / sum(each.games for each in encounters)
    lead = lead_over_seeds([fit(2, seed) for seed in seeds], 0, 1, error_rate)
    assert lead is not None
    low = 0.0 if lead.low is None else expected_score(lead.low)
    high = 1.0 if lead.high is None else expected_score(lead.high)
    return score, min(score, low), max(score, high)


def fit_ratings(players: int, encounters: Sequence[Encounter]) -> list[Rating]:
    """Returns each player's lead over player 0."""
    fitted = fit(players, encounters)
    leads = (lead_over_seeds([fitted], player, 0) for player in range(players))
    return [lead or Rating(float(fitted.elo[n]), None, None) for n, lead in enumerate(leads)]


def expected_score(lead: float) -> float:
    return float(special.expit(lead / _ELO_PER_LOGIT))


def score_interval(points: float, games: float) -> tuple[float, float]:
    """Returns Wilson's 95% interval for a share of the points."""
    centre = points + _Z**2 / 2
    margin = _Z * np.sqrt(points * (games - points) / games + _Z**2 / 4)
    total = games + _Z**2
    return max(0.0, (centre - margin) / total), min(1.0, (centre + margin) / total)


def score_text(share: float, distinct_games: int) -> str:
    low, high = score_interval(share * distinct_games, distinct_games)
    return f"{share:.1%} ({low:.0%} to {high:.0%})"


def _totals(results: Sequence[tuple[float, int, float]]) -> tuple[float, float, float]:
    """Returns what each side of a pairing scored, and the dispersion.

    The results are points, games and weights. That is the observed over the expected variance,
    drawn towards 1 by scant evidence.
    """
    points, games, weights = np.transpose(results)
    won = weights @ points
    lost = weights @ (games - points)
    count = weights.sum()
    if count < 1.5:
        return won, lost, 1.0
    share = won / (won + lost)
    prior = _PRIOR_CLUSTERS * 0.5
    observed = weights @ (points - share * games) ** 2 * count / (count - 1)
    return won, lost, (prior + observed) / (prior + won * (1 - share))
