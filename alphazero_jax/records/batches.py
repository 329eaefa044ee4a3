"""Batches of games from a data set, with the positions to learn from. The host draws them."""

import numpy as np
from flax import struct
from jax import Array

from alphazero_jax.games.game import Game
from alphazero_jax.games.go.game import GoGame
from alphazero_jax.records.datasets import UNKNOWN, WHITE_BIT, DataSet

_MOVE = (1 << WHITE_BIT) - 1


class GameBatch(struct.PyTreeNode):
    """A batch of `G` games of at most `T` moves, and `K` positions of each.

    Attributes:
        moves: `[G, T]` the actions, which in Go are padded with passes.
        last: `[G]` the number of the last move that counts, from 0.
        picks: `[G, K]` the moves before each position; -1 where a game has too few.
        weights: `[G, K]` how many of its game's positions each stands for; 0 for none.
        outcomes: `[G]` for the first player; NaN if unknown.
        colors: `[G, T]` in Go, 1 where White moved, since a record need not alternate.
        stones: `[G, P]` int8, in Go the set-up.
        komi: `[G]` in Go; NaN if unknown.
        ranks: `[G, 2]` Black's and White's, as a data set has them; unknown is the highest.
    """

    moves: Array
    last: Array
    picks: Array
    weights: Array
    outcomes: Array
    colors: Array
    stones: Array | None
    komi: Array
    ranks: Array


def draw_games(
    data: DataSet,
    game: Game,
    numbers: np.ndarray,
    positions: int | None,
    random: np.random.Generator,
) -> GameBatch:
    """Returns the games with those `numbers`, where -1 is padding.

    Each gives `positions` different ones at random, or for None its marked one. In Go they are
    among those where a stone was played.
    """
    games = data.games[numbers]
    setup = np.where(numbers < 0, 0, games["setup"])
    lengths = np.where(numbers < 0, 0, games["moves"])
    padding = game.size**2 if isinstance(game, GoGame) else 0

    def read(first: np.ndarray, counts: np.ndarray, width: int) -> np.ndarray:
        is_there = np.arange(width) < counts[:, None]
        places = is_there * (first[:, None] + np.arange(width))
        return np.where(is_there, data.words[places], padding)

    words = read(games["start"] + setup, lengths, game.max_moves)
    times = np.arange(game.max_moves)
    counts = times < lengths[:, None]
    stones = None
    if isinstance(game, GoGame):
        counts = words & _MOVE < padding
        placed = read(games["start"], setup, setup.max())
        stones = np.zeros((len(games), padding + 1), np.int8)
        np.put_along_axis(stones, placed & _MOVE, np.where(placed >> WHITE_BIT, -1, 1), axis=1)
        stones = stones[:, :-1]

    if positions is None:
        picks = games["mark"][:, None]
        weights = (numbers >= 0)[:, None]
    else:
        picks = np.argsort(random.random(words.shape, np.float32) - counts)[:, :positions]
        shares = np.maximum(counts.sum(axis=1, keepdims=True) / positions, 1)
        weights = shares * np.take_along_axis(counts, picks, axis=1)
    picks = np.where(weights, np.int32(picks), -1)
    last = np.maximum(np.where(counts, times, -1).max(axis=1), picks.max(axis=1))
    fields = {
        "moves": np.int16(words & _MOVE),
        "last": np.int32(last),
        "picks": picks,
        "weights": np.float32(weights),
        "outcomes": np.float32(np.where(games["outcome"] == UNKNOWN, np.nan, games["outcome"])),
        "colors": np.int8(words >> WHITE_BIT),
        "stones": stones,
        "komi": np.float32(games["komi"]),
        "ranks": np.int32(np.where(games["ranks"] == UNKNOWN, 127, games["ranks"])),
    }
    return GameBatch(**fields)  # type: ignore[arg-type]


def as_alternating(data: DataSet, game: Game, number: int) -> np.ndarray:
    """Returns a game as moves from the usual start. In Go, passes fill the gaps between turns."""
    row = data.games[number]
    words = np.array(data.words[row["start"] :][: row["setup"] + row["moves"]])
    if not isinstance(game, GoGame):
        return words
    out_of_turn = np.diff(words >> WHITE_BIT, prepend=1) == 0
    return np.insert(words & _MOVE, np.flatnonzero(out_of_turn), game.size**2)
