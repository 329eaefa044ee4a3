"""Counts the openings and corner patterns of finished games, with Go's symmetries merged."""

import collections
from collections.abc import Iterator, Sequence

import numpy as np

from alphazero_jax.arena.arena import move_names
from alphazero_jax.games.game import Game
from alphazero_jax.games.go.game import GoGame

MOST_GAMES = 64


def count_openings(game: Game, games: Sequence[Sequence[int]], length: int) -> dict[str, int]:
    """Counts the first `length` moves of games, by their names."""
    starts = [moves[:length] for moves in games]
    if game.notation.reads_position:  # All in one batch.
        lines = list(map(" ".join, move_names(game, starts, MOST_GAMES)))
    else:
        lines = [_least(game, game.equivalents(np.array(moves))) for moves in starts]
    return dict(collections.Counter(lines))


def count_corners(game: GoGame, games: Sequence[Sequence[int]], length: int) -> dict[str, int]:
    """Counts the first `length` moves in each corner, moved to the lower left.

    A corner is a quarter of the board without its middle lines. Whoever starts it counts as Black.
    """
    return dict(collections.Counter(p for moves in games for p in _corners(game, moves, length)))


def _corners(game: GoGame, moves: Sequence[int], length: int) -> Iterator[str]:
    size = game.size
    by_corner = collections.defaultdict(list)
    for turned in game.symmetries[:, moves]:
        rows, columns = np.divmod(turned, size)
        is_inside = (rows >= size - size // 2) & (rows < size) & (columns < size // 2)
        numbers = np.flatnonzero(is_inside)[:length]
        if len(numbers) == length:  # Two symmetries bring each corner here.
            by_corner[tuple(numbers)].append(turned[numbers])
    for order, forms in by_corner.items():
        vertices = _least(game, np.array(forms)).split()
        colors = ("BW"[(number - order[0]) % 2] for number in order)
        yield " ".join(f"{color}:{vertex}" for color, vertex in zip(colors, vertices, strict=True))


def _least(game: Game, forms: np.ndarray) -> str:
    """Returns the first in alphabetical order of `[S, moves]` forms of one sequence."""
    return min(map(" ".join, move_names(game, forms.tolist(), MOST_GAMES)))
