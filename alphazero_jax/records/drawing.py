"""Positions from a data set. The host picks games and moves, and the device replays them."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from alphazero_jax.games.go import bitset
from alphazero_jax.games.go.playouts import final_owners
from alphazero_jax.games.go.position import NO_KO
from alphazero_jax.records.datasets import UNKNOWN, WHITE_BIT, DataSet

Judge = Callable[[bitset.Board, Array], Array]
"""From the `[G]` last boards of records and a key to `[G, P]` owners, 1 for the mover."""
_POINT = (1 << WHITE_BIT) - 1


class Draw(struct.PyTreeNode):
    """`G` games of at most `T` moves, and `K` positions of each.

    Attributes:
        stones: `[G, P]` int8, the set-up.
        words: `[G, T]` the moves, as a data set has them.
        picks: `[G, K]` the moves before each position; -1 where a game has too few.
        weights: `[G, K]` how many of its game's positions each stands for; 0 for none.
        outcomes: `[G]` for Black; NaN if unknown.
        komi: `[G]`; NaN if unknown.
        ranks: `[G, 2]` Black's and White's, as a data set has them; unknown is the highest.
    """

    stones: Array
    words: Array
    picks: Array
    weights: Array
    outcomes: Array
    komi: Array
    ranks: Array


class Drawn(struct.PyTreeNode):
    """`[N]` positions.

    Attributes:
        boards: before the move.
        moves: the one that was played.
        later: `[N, k - 1]` those after it; the pass from the game's end or a move out of turn on.
        outcomes: for the mover; NaN if unknown.
        opponent_ranks: as in `Draw`.
        weights: as in `Draw`.
        owners: `[N, P]` as judged at the record's end, 1 for the mover; or None without a judge.
    """

    boards: bitset.Board
    moves: Array
    later: Array
    outcomes: Array
    opponent_ranks: Array
    weights: Array
    owners: Array | None


def draw_games(
    data: DataSet,
    size: int,
    numbers: np.ndarray,
    positions: int | None,
    random: np.random.Generator,
) -> Draw:
    """Returns the games with those `numbers`, where -1 is padding.

    Each gives `positions` different ones at random, from those where a stone was played in its
    first two moves per point. For None it gives its marked one.
    """
    games, points = data.games[numbers], size * size
    setup, lengths = (np.where(numbers < 0, 0, games[name]) for name in ("setup", "moves"))

    def read(first: np.ndarray, counts: np.ndarray, width: int) -> np.ndarray:
        is_there = np.arange(width) < counts[:, None]
        return np.where(
            is_there, data.words[is_there * (first[:, None] + np.arange(width))], points
        )

    placed = read(games["start"], setup, setup.max())
    words = read(games["start"] + setup, lengths, 2 * points)
    stones = np.zeros((len(games), points + 1), np.int8)
    np.put_along_axis(stones, placed & _POINT, np.where(placed >> WHITE_BIT, -1, 1), axis=1)
    if positions is None:
        picks, weights = games["mark"][:, None], (numbers >= 0)[:, None]
    else:
        is_stone = words & _POINT < points
        picks = np.argsort(random.random(words.shape, np.float32) - is_stone)[:, :positions]
        shares = np.maximum(is_stone.sum(axis=1, keepdims=True) / positions, 1)
        weights = shares * np.take_along_axis(is_stone, picks, axis=1)
    outcomes = np.where(games["outcome"] == UNKNOWN, np.nan, games["outcome"])
    ranks = np.where(games["ranks"] == UNKNOWN, np.iinfo(np.int8).max, games["ranks"])
    integers = stones[:, :-1], words.astype(np.uint16), np.where(weights, np.int32(picks), -1)
    floats = (array.astype(np.float32) for array in (weights, outcomes, games["komi"]))
    fields: list[Any] = [*integers, *floats, ranks.astype(np.int32)]
    return Draw(*fields)


def replay(size: int, draw: Draw, steps: int = 1, judge: Judge | None = None) -> Drawn:
    """Plays the games side by side. Returns their `G * K` positions, each with `steps` moves."""
    (count, kept), rows = draw.picks.shape, jnp.arange(len(draw.picks))
    moves, colors = jnp.int32(draw.words & _POINT), jnp.int32(draw.words >> WHITE_BIT)
    slots = (
        jnp.full(moves.shape, kept)
        .at[rows[:, None], draw.picks]
        .set(jnp.arange(kept), mode="drop", wrap_negative_indices=False)
    )

    times = jnp.where(moves < size * size, np.arange(moves.shape[1]), -1) if judge else draw.picks
    last = times.max(axis=1)

    def start(stones: Array, komi: Array) -> bitset.Board:
        return bitset.set_up(bitset.empty_board(size, komi, remembered=0, ages=True), stones)

    def step(time: Array, carry: tuple[bitset.Board, bitset.Board]) -> tuple[bitset.Board, ...]:
        boards, found = carry
        old, color = boards.position, colors[:, time]  # A record need not alternate.
        position = old.replace(color=color, ko=jnp.where(color == old.color, old.ko, NO_KO))
        before, where = boards.replace(position=position), (rows, slots[:, time])
        found = jax.tree.map(lambda all, one: all.at[where].set(one, mode="drop"), found, before)
        # A shorter game rests after its last stone. Its padding would pass the turn to White.
        after, keep = jax.vmap(bitset.play)(before, moves[:, time]), jax.vmap(jnp.where)
        return jax.tree.map(lambda new, old: keep(time <= last, new, old), after, boards), found

    boards = jax.vmap(start)(draw.stones, draw.komi)
    blank = jax.tree.map(lambda field: jnp.repeat(field[:, None], kept, axis=1), boards)
    ends, found = jax.lax.fori_loop(0, last.max() + 1, step, (boards, blank))
    ahead, movers = (rows[:, None, None], draw.picks[..., None] + np.arange(steps)), found.position
    played = moves.at[ahead].get(mode="fill", fill_value=size * size)
    out_of_turn = colors[ahead] != (movers.color[..., None] + np.arange(steps)) % 2
    later = jnp.where(out_of_turn.cumsum(axis=-1) > 0, size * size, played)[..., 1:]
    ranks = jnp.take_along_axis(draw.ranks, 1 - movers.color, axis=1)
    outcomes = draw.outcomes[:, None] * movers.sign
    owned = None
    if judge:  # The picks are random, and so serve as a seed.
        blacks = judge(ends, jax.random.key(draw.picks.sum())) * ends.position.sign[:, None]
        owned = blacks[:, None] * movers.sign[..., None].astype(jnp.int8)
    drawn = Drawn(found, played[..., 0], later, outcomes, ranks, draw.weights, owned)
    return jax.tree.map(lambda field: field.reshape(count * kept, *field.shape[2:]), drawn)


def by_playout(ends: bitset.Board, key: Array) -> Array:
    """A `Judge`. A record stops short of the end, so one random playout finishes it."""
    zeros = jnp.zeros_like(ends.position.passes)
    resumed = ends.position.replace(passes=zeros, move_number=zeros)
    return final_owners(resumed, key, 2 * resumed.size**2)


def as_alternating(data: DataSet, size: int, number: int) -> np.ndarray:
    """Returns a game's set-up and moves as moves from the empty board, with passes in the gaps."""
    game = data.games[number]
    words = data.words[game["start"] :][: game["setup"] + game["moves"]]
    out_of_turn = np.diff(words >> WHITE_BIT, prepend=1) == 0
    return np.insert(words & _POINT, np.flatnonzero(out_of_turn), size * size)
