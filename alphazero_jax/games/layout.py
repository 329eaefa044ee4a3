"""Where on the board a game's moves are, so that a policy head can be laid out on it."""

import collections
from typing import NamedTuple

import numpy as np


class MoveLayout(NamedTuple):
    """Squares are those of the observation, counted row by row.

    Attributes:
        squares: `[A, K]` those that each move concerns.
        kinds: `[A]` from 0, which tell apart the moves that have the same squares.
        moves_pieces: whether the squares are a move's first and its last. Each first square then
            has a run of moves, and all runs have the same kinds.
    """

    squares: np.ndarray
    kinds: np.ndarray
    moves_pieces: bool = False


def on_squares(count: int, *, has_pass: bool) -> MoveLayout:
    """Returns the layout of moves that put a stone on a square.

    A pass is read off the first square.
    """
    moves = np.arange(count + has_pass)
    return MoveLayout(moves[:, None] % count, moves // count)


def from_squares(squares: np.ndarray, width: int) -> MoveLayout:
    """Returns the layout of moves with `[A]` or `[A, K]` squares, of which -1 stands for none.

    Moves are of one kind if their squares lie alike to each other, unless they share all of them.
    """
    squares = squares.reshape(len(squares), -1)
    places = np.stack(np.divmod(squares, width), axis=-1)
    shapes = np.where(squares[..., None] < 0, width**2, places - places[:, :1])
    seen: collections.Counter[bytes] = collections.Counter()
    repeats = []
    for row in squares:
        repeats.append(seen[row.tobytes()])
        seen[row.tobytes()] += 1
    features = np.column_stack([shapes.reshape(len(squares), -1), repeats])
    kinds = np.unique(features, axis=0, return_inverse=True)[1].ravel()
    return MoveLayout(np.maximum(squares, 0), kinds)


def in_columns(height: int, width: int) -> MoveLayout:
    return MoveLayout(np.arange(height * width).reshape(height, width).T, np.zeros(width, int))


def by_steps(size: int, starts: np.ndarray, steps: np.ndarray, kinds: np.ndarray) -> MoveLayout:
    """Returns the layout of moves from `[N, 2]` starts by `[K, 2]` steps, in rows and columns."""
    ends = np.clip(starts[:, None] + steps, 0, size - 1)  # A step off the board is never legal.
    both = np.stack(np.broadcast_arrays(starts[:, None], ends), axis=2) @ (size, 1)
    return MoveLayout(both.reshape(-1, 2), np.tile(kinds, len(starts)), moves_pieces=True)
