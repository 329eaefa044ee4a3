"""Reads out whether a chain lives or dies inside a small enclosed region, on the host.

Both sides play in the region alone. Whoever wants to prove something moves second and loses every
ko, so a proof rests on no ko threat. A seki, or a cycle, saves the chain.
"""

import contextlib
import copy
from collections.abc import Sequence

from alphazero_jax.games.go.referee import Referee

_MOST_POSITIONS = 500
_MOST_MOVES = 60


class _TooLargeError(Exception):
    """The reading has run out of positions."""


def is_proved_alive(board: Referee, color: int, target: int, region: Sequence[int]) -> bool:
    """Returns whether the chain of `color` at the point `target` cannot be captured."""
    return _Reading(color, target, region, favoured=1 - color).run(board) is False


def is_proved_dead(board: Referee, color: int, target: int, region: Sequence[int]) -> bool:
    """Returns whether that chain cannot be saved."""
    return _Reading(color, target, region, favoured=color).run(board) is True


class _Reading:
    """The `favoured` colour moves first, and may retake a ko at once."""

    def __init__(self, defender: int, target: int, region: Sequence[int], favoured: int) -> None:
        self._defender = defender
        self._target = target
        self._region = region
        self._favoured = favoured
        self._known: dict[object, bool] = {}

    def run(self, board: Referee) -> bool | None:
        """Returns whether the chain is captured, or None if that takes too long to find."""
        try:
            return self._is_captured(board, self._favoured, depth=0)
        except _TooLargeError:
            return None

    def _is_captured(self, board: Referee, mover: int, depth: int) -> bool:
        if not self._liberties(board):
            return True
        if mover == self._favoured:
            board = _after(board, 1 - mover, board.pass_move)
        key = board.position, board.ko, mover
        if key not in self._known:
            if len(self._known) >= _MOST_POSITIONS or depth >= _MOST_MOVES:
                raise _TooLargeError
            self._known[key] = False  # For a line that comes back here.
            replies = self._replies(board, mover)
            results = (self._is_captured(each, 1 - mover, depth + 1) for each in replies)
            self._known[key] = all(results) if mover == self._defender else any(results)
        return self._known[key]

    def _replies(self, board: Referee, mover: int) -> list[Referee]:
        """Returns the boards after each of the mover's replies.

        The defender's that leave the most liberties come first, or the attacker's fewest.
        """
        is_defending = mover == self._defender
        replies = [_after(board, mover, board.pass_move)] if is_defending else []
        for point in self._region:
            with contextlib.suppress(ValueError):
                replies.append(_after(board, mover, point))
        return sorted(replies, key=self._liberties, reverse=is_defending)

    def _liberties(self, board: Referee) -> int:
        return board.liberties(self._defender, self._target)


def _after(board: Referee, color: int, move: int) -> Referee:
    after = copy.copy(board)
    after.play(color, move)
    return after
