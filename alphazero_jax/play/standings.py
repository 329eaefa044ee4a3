"""The results of a match: each game, and each player's totals and rating."""

import collections
import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from alphazero_jax.play.ratings import Encounter, Rating, fit_ratings, score_interval
from alphazero_jax.play.table import Record


@dataclasses.dataclass(frozen=True)
class MatchGame:
    """One finished game.

    Attributes:
        black: the index of the player who moved first: Black in Go, but White in chess.
        white: the index of the other.
        opening: the index of its opening.
        record: its moves and result.
    """

    black: int
    white: int
    opening: int
    record: Record

    def points(self, player: int) -> float | None:
        """Returns what one of its two players scored, or None if the game is disputed."""
        for_black = self.record.points
        return for_black if for_black is None or player == self.black else 1 - for_black


@dataclasses.dataclass(frozen=True)
class Standing:
    """One player's totals. A disputed game counts in `games`, and scores for neither side.

    The Elo is relative to the first player, and an end of its 95% interval is None where the
    games set no bound, as after a perfect score.
    """

    spec: str
    games: int
    wins: int
    draws: int
    losses: int
    disputed: int
    elo: float
    elo_low: float | None
    elo_high: float | None
    seconds_per_move: float
    losses_on_time: int = 0

    @property
    def points(self) -> float:
        return self.wins + self.draws / 2


@dataclasses.dataclass(frozen=True)
class OpeningResult:
    """How one player did with one colour, `first` or `second` to move, in one named opening."""

    opening: str
    spec: str
    color: str
    wins: int
    draws: int
    losses: int


@dataclasses.dataclass(frozen=True)
class MatchResult:
    """The players in the order given, every finished game, and results by any given openings."""

    players: tuple[Standing, ...]
    games: tuple[MatchGame, ...]
    openings: tuple[OpeningResult, ...] = ()

    @property
    def distinct_games(self) -> int:
        """The number of different move sequences."""
        return len({game.record.moves for game in self.games})

    def as_json(self) -> dict[str, Any]:
        players = [dataclasses.asdict(player) for player in self.players]
        totals = {"players": players, "distinct_games": self.distinct_games}
        openings = [dataclasses.asdict(opening) for opening in self.openings]
        return totals | ({"openings": openings} if openings else {})

    def as_text(self) -> str:
        """Returns a table with 95% intervals for the score and the Elo."""
        heading = ("player", "games", "won", "drawn", "lost", "disputed", "score", "Elo", "s/move")
        table = aligned([heading, *map(_cells, self.players)])
        text = f"{table}\n{self.distinct_games} distinct games of {len(self.games)}"
        for late in (player for player in self.players if player.losses_on_time):
            text += f"\n{late.spec} lost {late.losses_on_time} on time"
        if not self.openings:
            return text
        rows = [tuple(map(str, dataclasses.astuple(opening))) for opening in self.openings]
        return f"{text}\n\n{aligned([('opening', 'player', 'moving', *heading[2:5]), *rows])}"


def points_by_opening(games: Sequence[MatchGame], pairs: int) -> list[list[float]]:
    """Returns what the first of two players scored in each opening's undisputed games."""
    points: list[list[float]] = [[] for _ in range(pairs)]
    for game in games:
        if (scored := game.points(0)) is not None:
            points[game.opening].append(scored)
    return points


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """Returns a table for a terminal."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _cells(player: Standing) -> tuple[str, ...]:
    counts = (player.games, player.wins, player.draws, player.losses, player.disputed)
    score = "-"
    if player.games:
        low, high = score_interval(player.points, player.games)
        score = f"{player.points / player.games:.1%} ({low:.0%} to {high:.0%})"
    elo = Rating(player.elo, player.elo_low, player.elo_high).as_text()
    return player.spec, *map(str, counts), score, elo, f"{player.seconds_per_move:.2g}"


def summarise(
    names: Sequence[str], games: Sequence[MatchGame], effort: np.ndarray, openings: Sequence[str]
) -> MatchResult:
    """Totals and rates `games`. `effort` `[players, 2]` holds each one's seconds and moves."""
    totals: list[collections.Counter[float | None]] = [collections.Counter() for _ in names]
    pairs, late = collections.defaultdict(list), [0] * len(names)
    for game in games:
        first, second = sorted((game.black, game.white))
        for player in (first, second):
            totals[player][game.points(player)] += 1
            late[player] += game.points(player) == 0 and game.record.result.endswith("+T")
        if (points := game.points(first)) is not None:
            pairs[first, second, game.opening].append(points)
    encounters = [Encounter(a, b, sum(points), len(points)) for (a, b, _), points in pairs.items()]
    standings = (
        Standing(
            spec=name,
            games=total.total(),
            wins=total[1.0],
            draws=total[0.5],
            losses=total[0.0],
            disputed=total[None],
            elo=rating.elo,
            elo_low=rating.low,
            elo_high=rating.high,
            seconds_per_move=float(seconds / max(moves, 1)),
            losses_on_time=on_time,
        )
        for name, total, rating, (seconds, moves), on_time in zip(
            names, totals, fit_ratings(len(names), encounters), effort, late, strict=True
        )
    )
    return MatchResult(tuple(standings), tuple(games), _by_opening(names, games, openings))


def _by_opening(
    names: Sequence[str], games: Sequence[MatchGame], openings: Sequence[str]
) -> tuple[OpeningResult, ...]:
    counts = collections.Counter(
        (openings[game.opening], player, color, game.points(player))
        for game in games
        for player, color in ((game.black, "first"), (game.white, "second"))
    )
    played = dict.fromkeys(filter(None, (openings[game.opening] for game in games)))
    return tuple(
        OpeningResult(
            opening, name, color, *(counts[opening, player, color, p] for p in (1, 0.5, 0))
        )
        for opening in played
        for player, name in enumerate(names)
        for color in ("first", "second")
    )
