"""Every conversion between move numbers and other ways to name a point."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np

COLUMNS = "ABCDEFGHJKLMNOPQRST"


def to_row_column(move: int, size: int) -> tuple[int, int] | None:
    """Returns (row from the bottom, column from the left) as sgfmill has it, or None for a pass."""
    if move == size * size:
        return None
    row, column = divmod(int(move), size)
    return size - 1 - row, column


def from_row_column(row: int, column: int, size: int) -> int:
    return (size - 1 - row) * size + column


def to_vertex(move: int, size: int) -> str:
    """Returns a move as GTP writes it: `C3` or `pass`."""
    point = to_row_column(move, size)
    return "pass" if point is None else f"{COLUMNS[point[1]]}{point[0] + 1}"


def from_vertex(vertex: str, size: int) -> int:
    """Returns the move that a GTP vertex names. Raises `ValueError` if it is not on the board."""
    text = vertex.strip().upper()
    if text == "PASS":
        return size * size
    if not (text[1:].isdecimal() and text[0] in COLUMNS[:size] and 1 <= int(text[1:]) <= size):
        raise ValueError(f"{vertex!r} is not a point of a {size}x{size} board")
    return from_row_column(int(text[1:]) - 1, COLUMNS.index(text[0]), size)


def rectangle(corners: Sequence[int], size: int) -> list[int]:
    """Returns the points of the smallest rectangle that holds the `corners`."""
    rows, columns = zip(*(divmod(corner, size) for corner in corners), strict=True)
    spans = range(min(rows), max(rows) + 1), range(min(columns), max(columns) + 1)
    return [row * size + column for row, column in itertools.product(*spans)]


def line_numbers(size: int) -> np.ndarray:
    """Returns `[P]`: the line that each point is on, 1 at the edge."""
    from_edge = np.minimum(np.arange(size), np.arange(size)[::-1])
    return np.minimum.outer(from_edge, from_edge).reshape(-1) + 1


def handicap_points(count: int, size: int) -> list[int]:
    """Returns GTP's fixed handicap. Raises `ValueError` if the board has none of that many."""
    if size < 7 or not 2 <= count <= _most_fixed(size):
        raise ValueError(f"a {size}x{size} board has no fixed handicap of {count}")
    low = 2 if size < 13 else 3
    middle = size // 2
    high = size - 1 - low
    corners = (low, low), (high, high), (high, low), (low, high)
    sides = (middle, low), (middle, high), (low, middle), (high, middle)
    places = [*corners, *sides]
    has_centre = count > 4 and count % 2 == 1
    places = [*places[: count - 1], (middle, middle)] if has_centre else places[:count]
    return [from_row_column(*place, size) for place in places]


def free_handicap(count: int, size: int) -> list[int]:
    """Returns the fixed handicap as far as it goes, and then the points with the most room."""
    points = handicap_points(min(count, _most_fixed(size)), size) if size >= 7 else []
    at = np.stack(np.divmod(np.arange(size * size), size), axis=1)
    while len(points) < count:
        nearest = np.linalg.norm(at[:, None] - at[points], axis=-1).min(axis=1, initial=size)
        points.append(int(np.minimum(nearest, line_numbers(size)).argmax()))
    return points


def _most_fixed(size: int) -> int:
    return 9 if size % 2 and size > 7 else 4


@functools.cache
def symmetries(size: int) -> np.ndarray:
    """Returns `[8, P + 1]`: for each symmetry, the move that each move is read from."""
    grid = np.arange(size * size).reshape(size, size)
    turned = [np.rot90(side, turns) for side in (grid, grid.T) for turns in range(4)]
    moves = np.stack([np.append(points, size * size) for points in turned])
    moves.flags.writeable = False
    return moves
