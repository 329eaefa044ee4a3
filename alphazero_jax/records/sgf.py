"""`GameRecord`, and its SGF form."""

import dataclasses
from typing import ClassVar

from sgfmill import sgf

from alphazero_jax.games.go.coordinates import to_row_column


@dataclasses.dataclass(frozen=True)
class GameRecord:
    """A game of Go from the empty board, Black first.

    Attributes:
        size: the side of the board.
        komi: points added to White.
        moves: points numbered row by row from the top left; `size * size` is a pass.
        result: as SGF has it: `B+3.5`, `W+R`, `0` for a tie, `?` if disputed, or `B+F` if forfeit.
        black: the name of the player of Black.
        white: the name of the player of White.
        comment: a remark on the game as a whole.
    """

    size: int
    komi: float
    moves: tuple[int, ...]
    result: str
    black: str
    white: str
    comment: str = ""

    suffix: ClassVar[str] = ".sgf"

    @property
    def points(self) -> float | None:
        """What Black scored, or None without a result."""
        return {"B": 1.0, "W": 0.0, "0": 0.5}.get(self.result[:1])

    def to_sgf(self) -> bytes:
        game = sgf.Sgf_game(self.size)
        root = game.get_root()
        texts = {"PB": self.black, "PW": self.white, "RE": self.result, "GC": self.comment}
        for name, text in (texts | {"RU": "Chinese"}).items():
            if text:
                root.set(name, text.encode(errors="replace").decode())
        root.set("KM", self.komi)
        for number, move in enumerate(self.moves):
            node, point = game.extend_main_sequence(), to_row_column(move, self.size)
            if point is None:
                node.set_raw("BW"[number % 2], b"")  # sgfmill would write the older `tt`.
            else:
                node.set_move("bw"[number % 2], point)
        return bytes(game.serialise(wrap=None))

    to_bytes = to_sgf


def result_text(black_lead: float) -> str:
    """Returns SGF's form of a counted result."""
    if black_lead == 0:
        return "0"
    return f"{'B' if black_lead > 0 else 'W'}+{abs(black_lead):g}"
