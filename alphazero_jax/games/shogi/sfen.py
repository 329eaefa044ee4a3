"""Positions of shogi in SFEN."""

import re
from collections.abc import Sequence

import jax
import numpy as np
import pgx

from alphazero_jax.errors import UserError
from alphazero_jax.games.game import MOVE_CAP
from alphazero_jax.games.positions import Positions, Start, read_color, read_rows, write_rows
from alphazero_jax.games.shogi.board import Position, has_entered, set_up
from alphazero_jax.games.shogi.moves import DROPS, OPPOSING, from_the_other_side

PIECES = ("P", "L", "N", "S", "B", "R", "G", "K", "+P", "+L", "+N", "+S", "+B", "+R")
_LETTERS = (*PIECES, *map(str.lower, PIECES), "")
_IN_A_SET = {"R": 2, "B": 2, "G": 4, "S": 4, "N": 4, "L": 4, "P": 18}
_HELD = re.compile("([0-9]{0,2})([RBGSNLPrbgsnlp])")


class Sfen(Positions):
    """Shogi positions as SFEN."""

    name = "sfen"
    protocol = "usi"
    fields = ("the board", "the side to move", "the hands")
    counters = ("1",)

    def read(self, words: Sequence[str], first_player: int) -> Start:
        rows = np.array(read_rows(words[0], 9, PIECES))
        color = read_color(words[1], "bw")
        held = _read_hands(words[2])
        _refuse_the_impossible(rows, held)
        board = np.array([_LETTERS.index(cell) if cell else -1 for cell in rows.T[::-1].flat])
        hands = [[held.count(p) for p in _LETTERS[n : n + DROPS]] for n in (0, OPPOSING)]
        black = Position(np.int32(0), np.int32(board), np.int32(hands))  # type: ignore[arg-type]
        views = (black, _turned(black))
        ply = max(int(words[3]) - 1, 0) // 2 * 2 + color
        counts = np.int32(first_player ^ color), np.int32(min(ply, MOVE_CAP // 2 + color))
        if set_up(views[1 - color], *counts)[1]:
            raise UserError("the side that has just moved is in check; mend the position")
        return Start(jax.device_get(set_up(views[color], *counts)[0]), " ".join(words), ply)

    def write(self, state: pgx.State) -> str:
        black = _turned(state._x) if state._x.color else state._x
        rows = np.array(_LETTERS)[black.board].reshape(9, 9)[::-1].T.tolist()
        counts = (
            (case(letter), int(hand[PIECES.index(letter)]))
            for case, hand in zip((str.upper, str.lower), black.hand, strict=True)
            for letter in _IN_A_SET
        )
        held = "".join(f"{n if n > 1 else ''}{letter}" for letter, n in counts if n) or "-"
        return f"{write_rows(rows)} {'bw'[state._x.color]} {held} {state._step_count + 1}"

    def can_declare(self, state: pgx.State) -> bool:
        counts = state.current_player, state._step_count
        return bool(has_entered(state._x) and not set_up(state._x, *counts)[1])


def _turned(position: Position) -> Position:
    board = np.asarray(from_the_other_side(position.board))
    return Position(np.int32(1) - position.color, board, position.hand[::-1])  # type: ignore[arg-type]


def _read_hands(text: str) -> list[str]:
    if text != "-" and _HELD.sub("", text):
        raise UserError(f"{text[:40]!r} are no pieces in hand; write such as S2Pb, or -")
    return [letter for count, letter in _HELD.findall(text) for _ in range(int(count or 1))]


def _refuse_the_impossible(rows: np.ndarray, held: list[str]) -> None:
    everything = "".join([*rows.flat, *held]).upper()
    for letter, most in _IN_A_SET.items():
        if (count := everything.count(letter)) > most:
            raise UserError(f"it has {count} of the piece {letter}, and a set has {most}")
    for case, own in ((str.upper, rows), (str.lower, rows[::-1])):
        if (own == case("P")).sum(axis=0).max() > 1:
            raise UserError(f"one file has two of the pawn {case('P')}; take one off")
        if {*map(case, "PL")} & {*own[0]} or case("N") in own[:2]:
            raise UserError("a pawn, a lance or a knight stands where it cannot move; promote it")
