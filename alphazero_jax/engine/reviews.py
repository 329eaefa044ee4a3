"""What a review found."""

import dataclasses
from pathlib import Path

import numpy as np

from alphazero_jax.engine.candidates import Candidate
from alphazero_jax.games.go.record import GameRecord

_MOST_MISTAKES = 10
_LEAST_NOISE = 1.0
_NEARBY = 10


@dataclasses.dataclass(frozen=True)
class ReviewedPosition:
    """One position of the game.

    Attributes:
        color: `B` or `W`, to move.
        stones: `[P]` 1 for Black, -1 for White and 0 for empty.
        owners: `[P]` the expected final owner of each point, from 1 for Black to -1 for White.
        candidates: the player's choice, and then its most visited other moves.
        black_lead: the points by which Black is expected to win, under the game's rules.
    """

    color: str
    stones: np.ndarray
    owners: np.ndarray
    candidates: tuple[Candidate, ...]
    black_lead: float

    @property
    def black_win_rate(self) -> float:
        """Black's chance of winning after the best move."""
        best = self.candidates[0].win_rate
        return best if self.color == "B" else 1 - best


@dataclasses.dataclass(frozen=True)
class Review:
    """A game, the `positions` before each move and after the last, and the files written.

    While it is being made, it has the first positions only.
    """

    record: GameRecord
    player: str
    positions: tuple[ReviewedPosition, ...]
    page: Path
    sgf: Path

    @property
    def losses(self) -> list[float]:
        """For each move, how far its side's win rate fell; 0 for the player's own choice."""
        return self._losses([position.black_win_rate for position in self.positions])

    @property
    def points_lost(self) -> list[float]:
        """The same for its side's lead."""
        return self._losses([position.black_lead for position in self.positions])

    @property
    def noise(self) -> list[float]:
        """For each move, the points that it could seem to lose through the player's own errors.

        A perfect player would see no change after its own choice, and no gain after any move. So
        this is twice the largest such error nearby, and at least thrice their root mean square.
        """
        falls = self._falls([position.black_lead for position in self.positions])
        is_error = self._is_own_choice | (falls < 0)
        errors = np.abs(falls) * is_error
        usual = np.sqrt(np.square(errors).sum() / max(is_error.sum(), 1))
        nearby = (errors[max(n - _NEARBY, 0) : n + _NEARBY + 1].max() for n in range(len(errors)))
        return [float(max(2 * error, 3 * usual, _LEAST_NOISE)) for error in nearby]

    @property
    def mistakes(self) -> list[int]:
        """The indices of up to ten moves that lost more points than the noise, the worst first."""
        lost = self.points_lost
        noise = self.noise
        found = (index for index in range(len(lost)) if lost[index] > noise[index])
        return sorted(found, key=lost.__getitem__, reverse=True)[:_MOST_MISTAKES]

    @property
    def _is_own_choice(self) -> np.ndarray:
        turns = zip(self.record.moves, self.positions[:-1], strict=False)
        return np.array([move == before.candidates[0].move for move, before in turns], bool)

    def _falls(self, blacks: list[float]) -> np.ndarray:
        signs = [1 if position.color == "B" else -1 for position in self.positions[:-1]]
        return np.asarray(-np.diff(blacks) * signs)

    def _losses(self, blacks: list[float]) -> list[float]:
        return list(map(float, np.maximum(self._falls(blacks), 0) * ~self._is_own_choice))
