"""A board in colour, for a terminal."""

from rich.text import Text

from alphazero_jax.games.diagram import Diagram

# The filled glyphs serve both sides, so that their colours do not depend on the terminal's.
_GLYPHS = dict(zip("kqrbnp", "♚♛♜♝♞♟", strict=True))
_WHITE, _BLACK = "bold #ffffff", "#000000"
_LIGHT, _DARK, _CHANGED = "#c9a26b", "#a67c4e", "#9fae4f"


def painted(board: Diagram, before: Diagram | None) -> Text:
    """Returns a checkered board, on which the squares that differ from `before` stand out."""
    text = Text()
    for row, (label, cells) in enumerate(zip(board.left, board.rows, strict=True)):
        text.append(f"{label:>{2 + row * (board.kind == 'rhombus')}} ")
        for column, cell in enumerate(cells):
            is_new = before and cell.strip(".*") != before.rows[row][column].strip(".*")
            ground = _CHANGED if is_new else (_LIGHT, _DARK)[(row + column) % 2]
            face, color = _face(cell, board.kind)
            text.append(f"{face:>2} ", f"{color} on {ground}")
        text.append("\n")
    margin = " " * (3 + len(board.rows) if board.kind == "rhombus" else 3)
    files = margin + "".join(f"{label:>2} " for label in board.below)
    return text.append("\n".join([files, *board.notes]))


def _face(cell: str, kind: str) -> tuple[str, str]:
    if cell in (".", "*"):
        return ("·" if cell == "*" else ""), _BLACK
    if kind == "chess":
        return _GLYPHS[cell.lower()], _WHITE if cell.isupper() else _BLACK
    if kind == "shogi":
        return cell, f"bold {_BLACK}" if cell.isupper() else _WHITE
    return "●", _BLACK if cell == "X" else _WHITE
