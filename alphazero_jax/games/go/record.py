"""`GameRecord`, and its SGF form."""

import dataclasses
from typing import ClassVar

from sgfmill import sgf

from alphazero_jax.games.go.coordinates import to_row_column


@dataclasses.dataclass(frozen=True)
class GameRecord:
    """A game of Go.

    Attributes:
        size: the side of the board.
        komi: points added to White; None if a file does not say.
        moves: points numbered row by row from the top left; `size * size` is a pass.
        result: as SGF has it: `B+3.5`, `W+R`, `0` for a tie, or `B+F` if forfeit.
            It is empty if unknown, and `B+` if only the winner is known.
        black: the name of the player of Black.
        white: the name of the player of White.
        comment: a remark on the game as a whole.
        black_stones: Black's set-up stones, such as a handicap.
        white_stones: White's.
        colors: `B` or `W` for each move. Left empty, it becomes `BWBW...`.
        black_rank: as the file has it.
        white_rank: as the file has it.
        rules: the name of the rule that counted it. Records are equal whatever it is.
        to_play: `B` or `W`, if the record says who plays after its last move.
    """

    size: int
    komi: float | None
    moves: tuple[int, ...]
    result: str
    black: str
    white: str
    comment: str = ""
    black_stones: tuple[int, ...] = ()
    white_stones: tuple[int, ...] = ()
    colors: str = ""
    black_rank: str = ""
    white_rank: str = ""
    rules: str = dataclasses.field(default="", compare=False)
    to_play: str = ""

    suffix: ClassVar[str] = ".sgf"

    def __post_init__(self) -> None:
        if len(self.colors) != len(self.moves):
            object.__setattr__(self, "colors", ("BW" * len(self.moves))[: len(self.moves)])

    @property
    def points(self) -> float | None:
        """What Black scored, or None without a result."""
        return {"B": 1.0, "W": 0.0, "0": 0.5}.get(self.result[:1])

    @property
    def handicap(self) -> int:
        """The number of Black's set-up stones if they are a handicap, and else 0."""
        is_handicap = len(self.black_stones) > 1 and not self.white_stones
        white_starts = (self.colors or self.to_play)[:1] != "B"
        return len(self.black_stones) if is_handicap and white_starts else 0

    @property
    def ended_on_time(self) -> bool:
        return self.result.endswith("+T")

    def lost_on_time(self) -> "GameRecord":
        return dataclasses.replace(self, result=f"{self.result[0]}+T")

    def to_sgf(self) -> bytes:
        """Returns the game as an SGF file."""
        return bytes(self.as_sgfmill().serialise(wrap=None))

    to_bytes = to_sgf

    def as_sgfmill(self) -> sgf.Sgf_game:
        game = sgf.Sgf_game(self.size)
        root = game.get_root()
        texts = {"PB": self.black, "PW": self.white, "RE": self.result, "GC": self.comment}
        texts |= {"BR": self.black_rank, "WR": self.white_rank, "RU": self.rules or "Chinese"}
        for name, text in texts.items():
            if text:
                root.set(name, text.encode(errors="replace").decode())
        if self.komi is not None:
            root.set("KM", self.komi)
        if self.handicap:
            root.set("HA", self.handicap)
        for name, stones in (("AB", self.black_stones), ("AW", self.white_stones)):
            if stones:
                root.set(name, {to_row_column(stone, self.size) for stone in stones})
        for color, move in zip(self.colors, self.moves, strict=True):
            write_move(game.extend_main_sequence(), color, move)
        if self.to_play:
            game.get_last_node().set("PL", self.to_play.lower())
        return game


def write_move(node: sgf.Tree_node, color: str, move: int) -> None:
    point = to_row_column(move, node.get_size())
    if point is None:
        node.set_raw(color, b"")  # sgfmill would write the older `tt`.
    else:
        node.set_move(color.lower(), point)


def result_text(black_lead: float) -> str:
    """Returns SGF's form of a counted result."""
    if black_lead == 0:
        return "0"
    return f"{'B' if black_lead > 0 else 'W'}+{abs(black_lead):g}"
