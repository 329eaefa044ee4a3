"""A person's game against one player, a move at a time. It reads and prints nothing."""

import contextlib
from typing import Self

import jax
import numpy as np

from alphazero_jax.config.match import MatchConfig
from alphazero_jax.errors import UserError
from alphazero_jax.play.engines import Engine
from alphazero_jax.play.entrants import Entrant, single_seat
from alphazero_jax.play.judging import judged
from alphazero_jax.play.match import match_game
from alphazero_jax.play.table import RESIGN, Record, Table
from alphazero_jax.records.sgf.record import GameRecord

_LANE = np.array([0])
_PERSON = "person"


class Sitting:
    """Make one with `sit_down`. Use it in a `with` block, which closes an outside engine.

    Attributes:
        sides: what the first and the second player are called in this game.
        side: the person's, 0 or 1.
    """

    def __init__(self, opponent: Entrant | Engine, config: MatchConfig, color: str) -> None:
        game = match_game(config)
        self._notation, self._opponent = game.traits.notation, opponent.name
        self.sides = self._notation.sides
        colors = ["first", "second", *map(str.lower, self.sides)]
        if color.lower() not in colors:
            raise UserError(f"unknown color {color!r}; choose from {', '.join(colors)}")
        self.side = colors.index(color.lower()) % 2
        self._stack, self._key = contextlib.ExitStack(), jax.random.key(config.seed)
        self._seat = single_seat(game, opponent, config, self._stack)
        self._table = Table(game, config.komi, [()], batch=1)
        self._turns: list[int] = []  # How long the game was at each of the person's moves.
        self._seat_is_behind = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def is_over(self) -> bool:
        return not self._table.live[0]

    @property
    def is_persons_turn(self) -> bool:
        return not self.is_over and bool(self._table.colors[0] == self.side)

    @property
    def board(self) -> str:
        """The position as text."""
        return self._notation.draw(self._table.state(0), int(self._table.colors[0]))

    @property
    def record(self) -> Record:
        """The game so far. People leave dead stones on the board, so a count of Go is judged."""
        names, table = (_PERSON, self._opponent), self._table
        record = table.record(0, names[self.side], names[1 - self.side])
        if isinstance(record, GameRecord) and self.is_over and not table.resigned[0]:
            return judged(record, table.stones(0))
        return record

    def move(self, text: str) -> None:
        """Plays the person's move, or `resign`. A wrong one raises `UserError`, and no more."""
        self._require_turn(of_person=True)
        is_resigning = text.strip().lower() == "resign"
        move = RESIGN if is_resigning else self._notation.parse(self._table.state(0), text)
        self._turns.append(len(self._table.moves[0]))
        self._table.play(_LANE, np.array([move]))

    def reply(self) -> str:
        """Plays the opponent's move, and returns its name."""
        self._require_turn(of_person=False)
        move, name = self._ask()
        self._table.play(_LANE, np.array([move]))
        return name

    def hint(self) -> str:
        """Returns the move that the opponent would play in the person's place."""
        self._require_turn(of_person=True)
        _, name = self._ask()
        self._seat_is_behind = True
        return name

    def undo(self) -> None:
        """Takes back the person's last move, and any reply."""
        if not self._turns:
            raise UserError("you have not moved yet, so there is nothing to undo")
        old = self._table
        self._table = Table(old.game, old.komi, [old.moves[0][: self._turns.pop()]], batch=1)
        self._seat_is_behind = True

    def _ask(self) -> tuple[int, str]:
        if self._seat_is_behind:
            self._seat.start(self._table, self._key)
            self._seat_is_behind = False
        move = int(self._seat.choose(self._table, _LANE, self._key)[0])
        return move, "resign" if move == RESIGN else self._notation.name(self._table.state(0), move)

    def _require_turn(self, *, of_person: bool) -> None:
        if self.is_over:
            raise UserError("the game is over; undo a move to go on")
        if self.is_persons_turn != of_person:
            raise UserError(f"it is {'the opponent' if of_person else 'the person'}'s turn")
