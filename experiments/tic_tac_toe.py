"""Counts the lines of play that beat a player at tic-tac-toe, with each colour.

usage: python experiments/tic_tac_toe.py PLAYER...

Every legal reply is tried at every turn. The rules and minimax here share no code with the library.
"""

import functools
import sys
from collections.abc import Callable

import jax
import numpy as np

import alphazero_jax

Moves = tuple[int, ...]
_MOST_GAMES = 9 * 7 * 5 * 3
_LINES = (*np.arange(9).reshape(3, 3), *np.arange(9).reshape(3, 3).T, (0, 4, 8), (2, 4, 6))


@functools.cache
def minimax(moves: Moves) -> int:
    """Returns the result of best play after `moves`, for the player to move."""
    if _is_won(moves):
        return -1
    return max((-minimax((*moves, move)) for move in _free(moves)), default=0)


def audit(choose: Callable[[list[Moves]], list[int]], side: int) -> dict[str, int]:
    """Counts all lines, those that the player loses, and its moves that minimax calls worse."""
    counts = {"lines": 0, "lost": 0, "mistakes": 0}
    games: list[Moves] = [()]
    for ply in range(9):
        if ply % 2 == side:
            games = [(*game, move) for game, move in zip(games, choose(games), strict=True)]
            counts["mistakes"] += sum(-minimax(game) < minimax(game[:-1]) for game in games)
        else:
            games = [(*game, move) for game in games for move in _free(game)]
            counts["lost"] += sum(map(_is_won, games))
        counts["lines"] += sum(_is_won(game) or ply == 8 for game in games)
        games = [game for game in games if not _is_won(game)]
    return counts


def chooser(player: "alphazero_jax.Player") -> Callable[[list[Moves]], list[int]]:
    """Returns a player's moves in any number of games that are equally long."""
    game = alphazero_jax.make_game("tic_tac_toe")
    key = jax.random.key(0)
    step = jax.jit(game.step)
    decide = jax.jit(player.replace(game=game).decide)

    def choose(games: list[Moves]) -> list[int]:
        if not games:
            return []
        padded = np.resize(np.array(games, int), (_MOST_GAMES, len(games[0])))
        states = functools.reduce(step, padded.T, game.start(key, _MOST_GAMES))
        return list(decide(key, states).move[: len(games)].tolist())

    return choose


def _free(moves: Moves) -> list[int]:
    return [move for move in range(9) if move not in moves]


def _is_won(moves: Moves) -> bool:
    return any(set(line) <= set(moves[::-2]) for line in _LINES)


if __name__ == "__main__":
    alphazero_jax.start_runtime()
    for text in sys.argv[1:]:
        player = alphazero_jax.make_player(text)
        assert isinstance(player, alphazero_jax.Player), "an outside engine plays Go"
        choose = chooser(player)
        print(text, *(f"{'XO'[side]} {audit(choose, side)}" for side in (0, 1)))
