"""The notation of the Universal Shogi Interface, such as `7g7f`, `8h2b+` and `P*5e`."""

import abc
import string
from typing import NamedTuple

import numpy as np
import pgx

from alphazero_jax.games.diagram import Diagram, numbers
from alphazero_jax.games.notation import Notation


class UsiMove(NamedTuple):
    """Squares count file by file from the mover's top right. A drop has no start."""

    end: int
    start: int | None = None
    promotes: bool = False
    drop: int = 0


class Usi(Notation, abc.ABC):
    """The notation of USI, for shogi and its smaller forms.

    `pieces` names the mover's piece codes; the opponent's follow them in the same order.
    """

    sides = ("Black", "White")
    reads_position = True
    pieces: tuple[str, ...]

    @abc.abstractmethod
    def position(self, state: pgx.State) -> tuple[np.ndarray, np.ndarray, int]:
        """Returns the mover's view of the `[file, rank]` board and both hands, and their colour."""

    @abc.abstractmethod
    def read(self, move: int) -> UsiMove: ...

    def name(self, state: pgx.State, move: int) -> str:
        board, _, color = self.position(state)
        read = self.read(move)

        def square(index: int) -> str:
            file, rank = divmod(board.size - 1 - index if color else index, board.shape[1])
            return f"{file + 1}{string.ascii_lowercase[rank]}"

        start = f"{self.pieces[read.drop]}*" if read.start is None else square(read.start)
        return start + square(read.end) + ("+" if read.promotes else "")

    def draw(self, state: pgx.State, side: int) -> Diagram:
        board, hands, color = self.position(state)
        cases = [self.pieces, [piece.lower() for piece in self.pieces]]
        letters = np.array([*cases[color], *cases[1 - color], "."])
        rows = np.rot90(letters[board], 1 if color else -1).tolist()
        labels = string.ascii_lowercase[: len(rows)], numbers(len(board))[::-1]
        held = (
            f"{name} holds {' '.join(np.repeat(case[: len(hand)], hand)) or 'nothing'}"
            for name, case, hand in zip(self.sides, cases, hands[:: 1 - 2 * color], strict=True)
        )
        return Diagram(rows, *labels, list(held), "shogi")


class AnimalUsi(Usi):
    """The notation of animal shogi, in which a chick promotes by itself.

    The pieces are the chick, elephant, giraffe, lion and hen.
    """

    pieces = ("C", "E", "G", "L", "H")
    _STEPS = (-5, -4, -3, -1, 1, 3, 4, 5)

    def position(self, state: pgx.State) -> tuple[np.ndarray, np.ndarray, int]:
        return state._board.reshape(3, 4), state._hand, int(state._turn)

    def read(self, move: int) -> UsiMove:
        kind, square = divmod(move, 12)
        if kind >= len(self._STEPS):
            return UsiMove(square, drop=kind - len(self._STEPS))
        return UsiMove(square + self._STEPS[kind], square)
