"""Counts the mates in one that the default engine of chess or shogi finds and announces.

usage: python experiments/mates.py chess|shogi [NODES]

The positions are the last ones of 200 random games that ended in mate. python-chess and cshogi
make them, and judge the engine's moves.
"""

import io
import random
import sys
from collections.abc import Iterator

import chess
import cshogi

import alphazero_jax

_POSITIONS = 200
_LONGEST_GAME = 400


def chess_mates(draw: random.Random) -> Iterator[tuple[str, set[str]]]:
    """Yields positions as the protocol writes them, each with all its mating moves."""
    while True:
        board = chess.Board()
        while not board.is_game_over():
            board.push(draw.choice(list(board.legal_moves)))
        if not board.is_checkmate():
            continue
        board.pop()
        mates = set()
        for move in list(board.legal_moves):
            board.push(move)
            if board.is_checkmate():
                mates.add(move.uci())
            board.pop()
        yield f"fen {board.fen()}", mates


def shogi_mates(draw: random.Random) -> Iterator[tuple[str, set[str]]]:
    while True:
        board = cshogi.Board()
        while not board.is_game_over() and board.move_number < _LONGEST_GAME:
            board.push(draw.choice(list(board.legal_moves)))
        if not board.is_game_over():
            continue
        board.pop()
        mates = set()
        for move in list(board.legal_moves):
            board.push(move)
            if board.is_game_over():
                mates.add(cshogi.move_to_usi(move))
            board.pop()
        yield f"sfen {board.sfen()}", mates


if __name__ == "__main__":
    alphazero_jax.start_runtime()
    game, nodes = [*sys.argv[1:], "256"][:2]
    source = (chess_mates if game == "chess" else shogi_mates)(random.Random(1))
    problems = [next(source) for _ in range(_POSITIONS)]
    script = "".join(f"position {position}\ngo nodes {nodes}\n" for position, _ in problems)
    serve = alphazero_jax.serve_uci if game == "chess" else alphazero_jax.serve_usi
    replies = io.BytesIO()
    serve(io.BytesIO(script.encode()), replies)
    lines = replies.getvalue().decode().splitlines()
    ends = [number for number, line in enumerate(lines) if line.startswith("bestmove")]
    answers = zip(ends, problems, strict=True)
    found = sum(lines[end].split()[1] in mates for end, (_, mates) in answers)
    announced = sum(" score mate 1 " in lines[end - 1] for end in ends)
    print(f"{game}: played {found} and announced {announced} of {_POSITIONS} mates in one")
