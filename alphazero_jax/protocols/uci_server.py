"""What a client of UCI or USI says: its lines, and the limits that `go` sets."""

import dataclasses
import itertools
import re
from collections.abc import Mapping, Sequence

from alphazero_jax.protocols.inbox import LONGEST_LINE, Command

_NUMBERS = "wtime btime winc binc byoyomi movestogo movetime nodes depth mate".split()  # noqa: SIM905
_KEYWORDS = (*_NUMBERS, "searchmoves", "ponder", "infinite")
_NUMBER = re.compile(r"[-+]?([0-9]{1,18}\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9])?")


def parse(line: bytes) -> Command | None:
    words = line.decode("utf-8-sig", errors="replace").split()
    return Command("", words[0], tuple(words[1:]), len(line) > LONGEST_LINE) if words else None


@dataclasses.dataclass(frozen=True)
class Go:
    """The arguments of `go`.

    Attributes:
        numbers: by their keywords. Times are in milliseconds.
        moves: the only ones to search, if any.
        ponder: whether the search waits for `ponderhit` or `stop`.
        infinite: whether it waits for `stop`.
    """

    numbers: Mapping[str, float]
    moves: tuple[str, ...]
    ponder: bool
    infinite: bool

    @classmethod
    def of(cls, words: Sequence[str]) -> "Go":
        numbers = {}
        for name, value in itertools.pairwise([*words, ""]):
            if name in _NUMBERS and _NUMBER.fullmatch(value):  # No odd limit may cost the game.
                numbers[name] = max(float(value), 0)
        after = words[words.index("searchmoves") + 1 :] if "searchmoves" in words else ()
        moves = tuple(itertools.takewhile(lambda word: word not in _KEYWORDS, after))
        return cls(numbers, moves, "ponder" in words, "infinite" in words)
