"""One player's clock in any game, and how much of it a move may take."""

import dataclasses
import math
from typing import NamedTuple

DEFAULT_SECONDS = 1.0
"""Of an engine's move, without a clock or a limit."""
_OWN_MOVES_PER_EMPTY_POINT = 0.45
_RESERVE_PER_POINT = 0.04  # Seconds, for the many quick moves that capture dead stones.


class Pace(NamedTuple):
    """How a game spends its main time.

    Attributes:
        moves: the player's own that are expected to remain.
        reserve: the seconds that sudden death keeps back, for a long ending of quick moves.
        weight: this move's time over an even share.
        most_reserved: the largest share of the main time that the reserve may be.
    """

    moves: float
    reserve: float
    weight: float = 1.0
    most_reserved: float = 1.0


PACE_WITH_PIECES = Pace(moves=30, reserve=1.5)


def pace_in_go(points: int, empty: int) -> Pace:
    """Returns the pace on a board of `points`, of which `empty` are empty."""
    # A bell over the share of the board that is filled: the middle game decides most.
    weight = 0.6 + 1.1 * math.exp(-(((1 - empty / points - 0.3) / 0.2) ** 2))
    moves = _OWN_MOVES_PER_EMPTY_POINT * max(empty, points / 2)
    return Pace(moves, _RESERVE_PER_POINT * points, weight, most_reserved=0.25)


@dataclasses.dataclass(frozen=True)
class GameClock:
    """A side's clock: main time, and then sudden death or periods of overtime.

    Attributes:
        main: the seconds of main time at the start.
        period: the seconds of one period, or 0 for sudden death.
        stones: the moves of a Canadian period, or 0 for Japanese periods of one move each.
        used: the seconds that are gone of the main time, or of the period under way.
        stones_due: the moves that a period under way still needs, or 0 in main time.
        increment: the seconds that each move adds.
        moves_to_go: those until the main time is renewed, or 0 for never.
        may_spend_increment: whether that is added before the move, as in USI, and not after it.
    """

    main: float
    period: float = 0.0
    stones: int = 0
    used: float = 0.0
    stones_due: int = 0
    increment: float = 0.0
    moves_to_go: float = 0
    may_spend_increment: bool = False

    @property
    def left(self) -> float:
        return (self.period if self.stones_due else self.main) - self.used

    def restarted(self) -> "GameClock":
        return GameClock(self.main, self.period, self.stones)

    def told(self, seconds: float, count: int) -> "GameClock":
        """Returns the clock after `time_left`, whose count is of periods in Japanese overtime."""
        is_japanese = self.period > 0 and not self.stones
        used = (self.period if count else self.main) - seconds
        due = min(count, 1) if is_japanese else count
        return dataclasses.replace(self, used=used, stones_due=due)

    def after(self, seconds: float) -> "GameClock":
        """Returns the clock after a move that took `seconds`."""
        used = self.used + seconds
        due = self.stones_due
        per_period = self.stones or 1
        if not due and self.period and used >= self.main:
            used = used - self.main
            due = per_period
        if due == 1:
            return dataclasses.replace(self, used=0.0, stones_due=per_period)
        return dataclasses.replace(self, used=used, stones_due=max(due - 1, 0))

    def allowance(self, pace: Pace, lag: float) -> float:
        """Returns the seconds for a move. Each period leaves `lag` unused, or half of itself."""

        def share(seconds: float, moves: int = 1) -> float:
            return (seconds - min(lag * moves, seconds / 2)) / moves

        if self.stones_due:
            return max(share(self.left, self.stones_due), 0)
        is_sudden_death = not (self.period or self.increment or self.moves_to_go)
        reserve = pace.reserve + lag if is_sudden_death else 0
        reserve = min(reserve, pace.most_reserved * self.main)
        of_main_time = pace.weight * max(self.left - reserve, 0) / (self.moves_to_go or pace.moves)
        wanted = of_main_time + self.increment + share(self.period, self.stones or 1)
        most = max(self.left, 0) + self.period + self.increment * self.may_spend_increment
        return min(wanted, share(most))
