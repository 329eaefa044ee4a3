"""Makes the solved positions that come with the library.

    python experiments/solve_positions.py tic_tac_toe|connect_four|othello

Tic-tac-toe has all its positions, without their mirror images. The others have one position from
each of many games between `uct` players who draw their moves by the visits. Tic-tac-toe and Othello
are solved here by alpha-beta. Connect Four needs `pip install bitbully`, a solver under the AGPL.
"""

import collections
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from absl import app

import alphazero_jax as az

_Moves = Sequence[int]
_Solve = Callable[[_Moves], dict[int, int]]
"""From the moves so far to the mover's result after each legal move."""

_LINES = ((0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6))
_BOARD = 2**64 - 1
_NOT_FIRST = 0xFEFEFEFEFEFEFEFE
_NOT_LAST = 0x7F7F7F7F7F7F7F7F
_WAYS = (
    (1, _NOT_FIRST, _NOT_LAST),
    (7, _NOT_LAST, _NOT_FIRST),
    (8, _BOARD, _BOARD),
    (9, _NOT_FIRST, _NOT_LAST),
)
_PASS = 64


@functools.cache
def noughts(own: frozenset[int], other: frozenset[int]) -> dict[int, int]:
    """Empty once the game is over."""
    if any(other.issuperset(line) for line in _LINES):
        return {}
    free = sorted({*range(9)} - own - other)
    wins = {move: any((own | {move}).issuperset(line) for line in _LINES) for move in free}
    return {m: int(wins[m]) or -max(noughts(other, own | {m}).values(), default=0) for m in free}


def solve_tic_tac_toe(moves: _Moves) -> dict[int, int]:
    return noughts(frozenset(moves[-2::-2] if moves[1:] else ()), frozenset(moves[::-2]))


def solve_connect_four(moves: _Moves) -> dict[int, int]:
    import bitbully

    scores = _bitbully().score_all_moves(bitbully.Board("".join(map(str, moves))))
    return {move: int(np.sign(score)) for move, score in scores.items()}


@functools.cache
def _bitbully() -> Any:
    import bitbully

    return bitbully.BitBully()


def flips(own: int, other: int, square: int) -> int:
    """The discs that a move turns, on bitboards that go row by row."""
    turned = 0
    for shift, up_mask, down_mask in _WAYS:
        for is_up in (True, False):
            line = 0
            at = 1 << square
            while (at := at << shift & up_mask if is_up else at >> shift & down_mask) & other:
                line |= at
            turned |= line if at & own else 0
    return turned


def othello_moves(own: int, other: int, empty: _Moves) -> Iterator[tuple[int, int, int]]:
    """Yields each placement, and the next mover's discs and the other's."""
    for square in empty:
        if turned := flips(own, other, square):
            yield square, other ^ turned, own | turned | 1 << square


def othello_result(own: int, other: int, empty: _Moves, low: int, high: int, passed: bool) -> int:
    best = -2
    for square, *after in othello_moves(own, other, empty):
        rest = [each for each in empty if each != square]
        best = max(best, -othello_result(after[0], after[1], rest, -high, -max(low, best), False))
        if best >= high:
            break
    if best > -2:
        return best
    if passed or not empty:
        return int(np.sign(own.bit_count() - other.bit_count()))
    return -othello_result(other, own, empty, -high, -low, True)


def solve_othello(moves: _Moves) -> dict[int, int]:
    own = 1 << 28 | 1 << 35
    other = 1 << 27 | 1 << 36
    for move in moves:
        own, other = (other, own) if move == _PASS else next(othello_moves(own, other, [move]))[1:]
    empty = [square for square in range(64) if not (own | other) >> square & 1]
    return {
        square: -othello_result(first, second, [e for e in empty if e != square], -1, 1, False)
        for square, first, second in othello_moves(own, other, empty)
    }


def every_position(game: az.Game) -> list[_Moves]:
    found: dict[str, _Moves] = {}
    level: list[_Moves] = [()]
    while level := [line for line in level if solve_tic_tac_toe(line)]:
        fresh = {}
        for line in level:
            forms = game.symmetries[:, list(line)].tolist()
            fresh[min(str([sorted(form[::2]), sorted(form[1::2])]) for form in forms)] = line
        found |= fresh
        level = [(*line, move) for line in fresh.values() for move in solve_tic_tac_toe(line)]
    return list(found.values())


def from_games(game: az.Game, player: str, pairs: int, lengths: range) -> Iterator[_Moves]:
    """Cuts each game at the length that is rarest so far."""
    drawing = f"{player},temperature=1,temperature_moves=99"
    counts: collections.Counter[int] = collections.Counter()
    for played in az.match([drawing, drawing], {"game": game.source, "pairs": pairs}).games:
        moves = played.record.moves
        if cuts := [length for length in lengths if length < len(moves)]:
            cut = min(reversed(cuts), key=counts.__getitem__)
            counts[cut] += 1
            yield moves[:cut]


def main(arguments: list[str]) -> None:
    az.start_runtime()
    game = az.make_game(*arguments[1:])
    sets: dict[str, tuple[_Solve, Callable[[], Iterable[_Moves]], int, str]] = {
        "tic_tac_toe": (solve_tic_tac_toe, lambda: every_position(game), 1000, "Every position"),
        "connect_four": (
            solve_connect_four,
            lambda: from_games(game, "uct:simulations=200,solver=true", 550, range(6, 36)),
            1000,
            "Positions after 6 to 35 moves",
        ),
        "othello": (
            solve_othello,
            lambda: from_games(game, "uct:simulations=50", 230, range(50, 54)),
            400,
            "Endgames after 50 to 53 moves",
        ),
    }
    solve, positions, count, title = sets[game.source]
    solved = ((moves, solve(moves)) for moves in dict.fromkeys(positions()))
    lines = [f"# {title}. Each line has the moves, the mover's result, and the moves that keep it."]
    for moves, results in itertools.islice((each for each in solved if each[1]), count):
        best = max(results.values())
        keeping = sorted(move for move in results if results[move] == best > -1)
        played, kept = (
            " ".join(game.notation.name(None, m) for m in each) for each in (moves, keeping)
        )
        lines.append(f"{played}; {('draw', 'win', 'loss')[best]}; {kept}".strip())
    path = Path(az.__file__).parent / "arena" / "positions" / f"{game.source}.txt"
    path.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    app.run(main)
