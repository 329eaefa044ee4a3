"""One game of Go on the host, in which either colour may move at any time."""

import copy
import dataclasses
import functools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from alphazero_jax.errors import UserError
from alphazero_jax.game_names import DEFAULT_KOMI, HANDICAP_KOMI
from alphazero_jax.games.go.position import BLACK, WHITE
from alphazero_jax.games.go.record import GameRecord
from alphazero_jax.games.go.referee import Referee
from alphazero_jax.records.sgf.meaning import MOST_MOVES


def usual_komi(record: GameRecord) -> float:
    return HANDICAP_KOMI if record.handicap else DEFAULT_KOMI


@dataclasses.dataclass(frozen=True)
class MoveRules:
    """What a client's rules allow beyond ours.

    Attributes:
        superko: `positional`; `situational`, if a position may come again with the other side to
            move; or `none`.
        suicide: whether a chain of several stones may take its own last liberty.
    """

    superko: str = "positional"
    suicide: bool = False


@dataclasses.dataclass(frozen=True)
class Goban:
    """A record with the board before each of its moves, and after the last."""

    record: GameRecord
    boards: tuple[Referee, ...]
    superko: bool

    @classmethod
    def set_up(cls, size: int, komi: float, stones: Sequence[int], *, superko: bool) -> "Goban":
        """Returns a new game, with Black's handicap `stones`."""
        record = GameRecord(size, komi, (), "", "", "", black_stones=tuple(stones))
        return cls.replaying(record, superko=superko)

    @classmethod
    def replaying(cls, record: GameRecord, *, superko: bool) -> "Goban":
        """Returns the end of a legal record. Superko binds only the moves that follow."""
        setup = [(BLACK, point) for point in record.black_stones]
        setup += [(WHITE, point) for point in record.white_stones]
        boards = [Referee(record.size, setup)]
        for color, move in zip(record.colors, record.moves, strict=True):
            boards.append(copy.copy(boards[-1]))
            boards[-1].play("BW".index(color), move)
        return cls(record, tuple(boards), superko)

    @property
    def size(self) -> int:
        return self.record.size

    @property
    def komi(self) -> float:
        return usual_komi(self.record) if self.record.komi is None else self.record.komi

    @property
    def handicap(self) -> int:
        """The number of Black's handicap stones.

        Some clients play them as moves, and may pass for White.
        """
        record = self.record
        turns = "".join(("BW" if m != self.pass_move else "bw")[color] for color, m in self.turns)
        start = re.match("[Bw]*(?=W)|B*", turns)
        assert start is not None
        has_stones = record.black_stones or record.white_stones
        is_set_up = has_stones or turns.startswith("WW", start.end())
        played = start[0].count("B")
        return record.handicap if is_set_up or played < 2 else played

    @property
    def surplus(self) -> int:
        """How many more stones Black has put on the board than White."""
        played = sum(1 - 2 * color for color, move in self.turns if move != self.pass_move)
        return played + len(self.record.black_stones) - len(self.record.white_stones)

    @property
    def pass_move(self) -> int:
        return self.size**2

    @property
    def turns(self) -> list[tuple[int, int]]:
        """The colour and the move of each turn so far."""
        return list(zip(map("BW".index, self.record.colors), self.record.moves, strict=True))

    @property
    def to_move(self) -> int:
        if self.record.to_play:
            return "BW".index(self.record.to_play)
        if self.record.colors:
            return 1 - "BW".index(self.record.colors[-1])
        return WHITE if self.record.handicap else BLACK

    @functools.cached_property
    def stones(self) -> np.ndarray:
        """`[P]` 1 for Black, -1 for White and 0 for empty."""
        return np.array(self.boards[-1].stones(), np.int8)

    def changed(self, **fields: Any) -> "Goban":
        """Returns the game with other facts in its record, such as the komi."""
        return dataclasses.replace(self, record=dataclasses.replace(self.record, **fields))

    def after(self, color: int, move: int, move_rules: MoveRules = MoveRules()) -> "Goban":
        record = self.record
        board = self._board_after(color, move, move_rules)
        if board is None:
            raise UserError("illegal move")
        if len(record.moves) >= MOST_MOVES:
            raise UserError(f"a game has at most {MOST_MOVES:,} moves")
        longer = dataclasses.replace(self, boards=(*self.boards, board))
        colors = record.colors + "BW"[color]
        return longer.changed(moves=(*record.moves, move), colors=colors, result="", to_play="")

    def until(self, moves: int) -> "Goban":
        """Returns the game after its first `moves`."""
        record = self.record
        if moves >= len(record.moves):
            return self
        shorter = dataclasses.replace(self, boards=self.boards[: moves + 1]).changed(
            moves=record.moves[:moves], colors=record.colors[:moves], result="", to_play=""
        )
        is_due = shorter.to_move == self.turns[moves][0]
        return shorter if is_due else shorter.changed(to_play=record.colors[moves])

    def legal_moves(self, color: int) -> np.ndarray:
        """Returns `[P + 1]` booleans."""
        return np.array([bool(self._board_after(color, m)) for m in range(self.pass_move + 1)])

    @functools.cached_property
    def _seen(self) -> set[tuple[tuple[int, int], int]]:
        """Each position so far, with the colour whose turn followed."""
        movers = [self.until(0).to_move, *(1 - color for color, _ in self.turns)]
        return {(board.position, mover) for board, mover in zip(self.boards, movers, strict=True)}

    def _board_after(
        self, color: int, move: int, move_rules: MoveRules = MoveRules()
    ) -> Referee | None:
        board = copy.copy(self.boards[-1])
        try:
            board.play(color, move, suicide=move_rules.suicide)
        except ValueError:
            return None
        if move == self.pass_move or not self.superko:
            return board
        movers = {"positional": (0, 1), "situational": (1 - color,), "none": ()}[move_rules.superko]
        return None if any((board.position, mover) in self._seen for mover in movers) else board
