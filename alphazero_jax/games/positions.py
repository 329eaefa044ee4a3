"""Positions as text, from which a game can start: FEN in chess, and SFEN in shogi."""

import abc
import re
from collections.abc import Sequence
from typing import NamedTuple

import pgx

from alphazero_jax.errors import UserError

_KEYWORD = re.compile(r"^\s*(?:position\s+)?(startpos\b|s?fen\b|)")


class Start(NamedTuple):
    """A position that has been read.

    Attributes:
        state: one state without a past. It is over only if its mover has no move.
        text: the position with all its fields.
        ply: the moves before it, even if the first player is to move.
    """

    state: pgx.State
    text: str
    ply: int


class Positions(abc.ABC):
    """A game's format.

    Attributes:
        name: what UCI or USI calls it.
        protocol: the one that the game's engines speak.
        fields: those that it must have.
        counters: the default of each number that may follow them.
    """

    name: str
    protocol: str
    fields: tuple[str, ...]
    counters: tuple[str, ...]

    @abc.abstractmethod
    def read(self, words: Sequence[str], first_player: int) -> Start:
        """Takes every field and counter, and the id that the side which starts a game has."""

    @abc.abstractmethod
    def write(self, state: pgx.State) -> str: ...

    def can_declare(self, state: pgx.State) -> bool:
        """Returns whether the mover may claim the win in place of a move."""
        return False

    def split(self, text: str) -> tuple[str, str]:
        """Returns the position at the start of a line, if any, and the moves after it.

        The words that UCI and USI put around a position may be there too.
        """
        _, keyword, rest = _KEYWORD.split(text)
        words = rest.split()
        count = len(self.fields) if keyword in ("fen", "sfen") or "/" in "".join(words[:1]) else 0
        if len(words) < count or "moves" in words[:count]:
            raise UserError(f"{self.name.upper()} needs {', '.join(self.fields)}; write them all")
        given = words[count : count + len(self.counters)] if count else []
        while not all(re.fullmatch(r"-?[0-9]+", word) for word in given):
            given.pop()
        if any(not 0 <= int(word[:8]) < 10**6 for word in given):
            raise UserError(f"{' '.join(given)[:40]} cannot count moves; write numbers from 0")
        start = [*words[:count], *given, *self.counters[len(given) :]] if count else []
        return " ".join(start), " ".join(words[count + len(given) :]).removeprefix("moves").strip()


def read_rows(text: str, size: int, pieces: Sequence[str]) -> list[list[str]]:
    """Returns a board's cells from the top left, with "" for an empty one."""
    rows = []
    for row in text.split("/"):
        cells: list[str] = []
        for token in re.findall(r"\+?.", row):
            if token.upper() not in pieces and token not in "123456789":
                raise UserError(f"{token!r} is no piece; write one of {' '.join(pieces)}")
            cells += [""] * int(token) if token.isdigit() else [token]
        if len(cells) != size:
            raise UserError(f"the rank {row[:20]!r} has {len(cells)} squares; give it {size}")
        rows.append(cells)
    if len(rows) != size:
        raise UserError(f"the board has {len(rows)} ranks; give it {size}")
    for side, king in (("capital", "K"), ("small", "k")):
        if (count := sum(row.count(king) for row in rows)) != 1:
            raise UserError(f"the side with {side} letters has {count} kings; give it one")
    return rows


def write_rows(rows: Sequence[Sequence[str]]) -> str:
    spaced = "/".join("".join(cell or " " for cell in row) for row in rows)
    return re.sub(" +", lambda gap: str(len(gap[0])), spaced)


def read_color(text: str, sides: str) -> int:
    if len(text) != 1 or text not in sides:
        raise UserError(f"{text[:20]!r} is no side to move; write {' or '.join(sides)}")
    return sides.index(text)
