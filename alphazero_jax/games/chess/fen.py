"""Positions of chess in Forsyth-Edwards Notation."""

import re
from collections.abc import Sequence

import jax
import numpy as np
import pgx

from alphazero_jax.errors import UserError
from alphazero_jax.games.chess.board import set_up
from alphazero_jax.games.chess.moves import BISHOP, JUMPS, KING, KNIGHT, PAWN, QUEEN, ROOK
from alphazero_jax.games.game import MOVE_CAP
from alphazero_jax.games.positions import Positions, Start, read_color, read_rows, write_rows

FILES = "abcdefgh"
LETTERS = ("", *"PNBRQK", *"kqrbnp")
"""By the piece, of which Black's are negative."""
_SIDES = ("White", "Black")
_RIGHTS = np.array([["Q", "K"], ["q", "k"]])
_AT_FIRST = {KNIGHT: 2, BISHOP: 2, ROOK: 2, QUEEN: 1}


class Fen(Positions):
    """Chess positions as FEN."""

    name = "fen"
    protocol = "uci"
    fields = ("the board", "the side to move", "castling", "en passant")
    counters = ("0", "1")

    def read(self, words: Sequence[str], first_player: int) -> Start:
        rows = read_rows(words[0], 8, LETTERS[1:7])
        color = read_color(words[1], "wb")
        white = np.rot90([[(LETTERS.index(c) + 6) % 13 - 6 for c in row] for row in rows], -1)
        if not re.fullmatch("-|[KQkq]{1,4}", words[2]):
            raise UserError(f"{words[2][:20]!r} are no rights to castle; write such as KQkq, or -")
        views = (white, turned(white))
        castling = np.isin(_RIGHTS, list(words[2]))
        for side, board in enumerate(views):
            _refuse_the_impossible(board, castling[side], side)
        if checks(views[1 - color]):
            raise UserError(f"{_SIDES[1 - color]} has just moved, and is in check; mend that")
        if checks(views[color]) > 2:
            raise UserError("no move gives three checks at once; take one away")
        ply = 2 * max(int(words[5]) - 1, 0) + color
        passed = _passed(words[3], views[color], color)
        quiet = min(int(words[4]), 100)
        numbers = map(
            np.int32, (passed, quiet, first_player ^ color, min(ply, MOVE_CAP // 2 + color))
        )
        state = set_up(np.int8(views[color]).ravel(), castling[:: 1 - 2 * color], *numbers)
        return Start(jax.device_get(state), " ".join(words), ply)

    def write(self, state: pgx.State) -> str:
        number, color = divmod(int(state._step_count), 2)
        board = state._boards[0].reshape(8, 8)
        rows = np.array(LETTERS)[np.rot90(turned(board) if color else board)].tolist()
        rights = "".join(_RIGHTS[:, ::-1][state._castling[:: 1 - 2 * color, ::-1]]) or "-"
        passed = "-" if state._en_passant < 0 else FILES[state._en_passant // 8] + "63"[color]
        return (
            f"{write_rows(rows)} {'wb'[color]} {rights} {passed} {state._quiet_moves} {number + 1}"
        )


def turned(board: np.ndarray) -> np.ndarray:
    """Returns `[file, rank]` pieces as the other side sees them."""
    return -board[:, ::-1]


def checks(board: np.ndarray) -> int:
    """Returns how many pieces attack the king of the side whose view the board is."""
    (king,) = np.argwhere(board == KING)
    count = 0
    for square in np.argwhere(board < 0):
        piece = -board[tuple(square)]
        files, ranks = king - square
        distance = max(abs(files), abs(ranks))
        is_straight = files * ranks == 0
        is_diagonal = abs(files) == abs(ranks)
        slides = {BISHOP: is_diagonal, ROOK: is_straight, QUEEN: is_straight or is_diagonal}
        between = (square + (king - square) // distance * step for step in range(1, distance))
        count += bool(
            (piece == PAWN and (abs(files), ranks) == (1, -1))
            or (piece == KNIGHT and (files, ranks) in JUMPS)
            or (piece == KING and distance == 1)
            or (slides.get(piece) and not any(board[tuple(point)] for point in between))
        )
    return count


def _refuse_the_impossible(board: np.ndarray, castling: np.ndarray, side: int) -> None:
    name = _SIDES[side]
    if PAWN in board[:, [0, 7]]:
        raise UserError(f"{name} has a pawn on the first or the last rank; move it")
    promoted = sum(max((board == piece).sum() - count, 0) for piece, count in _AT_FIRST.items())
    if promoted + (board == PAWN).sum() > 8:
        raise UserError(f"{name} has more than eight pawns and promoted pieces; take some off")
    for right in _RIGHTS[side][castling & ((board[[0, 7], 0] != ROOK) | (board[4, 0] != KING))]:
        raise UserError(f"{name} may castle, but its king or rook has moved; leave out {right}")


def _passed(text: str, board: np.ndarray, color: int) -> int:
    """Returns the square of en passant, or -1."""
    if text == "-":
        return -1
    if re.fullmatch(f"[a-h]{'63'[color]}", text):
        file = FILES.index(text[0])
        before = board.copy()
        before[file, [4, 6]] = 0, -PAWN
        if board[file, 4:7].tolist() == [-PAWN, 0, 0] and not checks(before):
            return 8 * file + 5
    raise UserError(f"no pawn can just have passed over {text[:20]!r}; write - for en passant")
