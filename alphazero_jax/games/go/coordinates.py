"""Every conversion between move numbers and other ways to name a point."""

import numpy as np

COLUMNS = "ABCDEFGHJKLMNOPQRST"


def to_row_column(move: int, size: int) -> tuple[int, int] | None:
    """Returns (row from the bottom, column from the left) as sgfmill has it, or None for a pass."""
    if move == size * size:
        return None
    row, column = divmod(int(move), size)
    return size - 1 - row, column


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
    return (size - int(text[1:])) * size + COLUMNS.index(text[0])


def line_numbers(size: int) -> np.ndarray:
    """Returns `[P]`: the line that each point is on, 1 at the edge."""
    from_edge = np.minimum(np.arange(size), np.arange(size)[::-1])
    return np.minimum.outer(from_edge, from_edge).reshape(-1) + 1


def symmetries(size: int) -> np.ndarray:
    """Returns `[8, P + 1]`: for each symmetry, the move that each move is read from."""
    grid = np.arange(size * size).reshape(size, size)
    turned = [np.rot90(side, turns) for side in (grid, grid.T) for turns in range(4)]
    return np.stack([np.append(points, size * size) for points in turned])
