"""A batch of games in progress, kept on the host, and the loop that plays them out.

Each side is asked only about the live games in which it is to move. Those are sent to the device
in batches of one fixed size, so a player compiles once and finished games cost nothing.
"""

import functools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Protocol

import jax
import numpy as np
import pgx
from jax import Array

from alphazero_jax import runtime
from alphazero_jax.errors import UserError, about
from alphazero_jax.games.game import Game
from alphazero_jax.games.go.position import area_score
from alphazero_jax.records.pgn import Transcript
from alphazero_jax.records.sgf.record import GameRecord, result_text

RESIGN = -1
Record = GameRecord | Transcript


class Table:
    """Games that start with the given moves. Go is on the bitset board.

    Attributes:
        states: `[G]` states, as NumPy arrays.
        moves: the moves of each game.
        names: the same in the game's notation; left empty in Go.
        resigned: `[G]` whether the side to move has resigned.
    """

    def __init__(
        self, game: Game, komi: float, openings: Sequence[Sequence[int]], batch: int
    ) -> None:
        self.game, self.komi, self._batch = game, komi, batch
        self.states = take_rows(_start(game, float(komi)), np.zeros(len(openings), int))
        self._first_players = self.states.current_player ^ bool(game.handicap)
        self._outcomes = np.zeros(len(openings))
        self.moves: list[list[int]] = [[] for _ in openings]
        self.names: list[list[str]] = [[] for _ in openings]
        self.resigned = np.zeros(len(openings), bool)
        for number in range(max(map(len, openings), default=0)):
            lanes = np.flatnonzero([len(moves) > number for moves in openings])
            self.play(lanes, np.array([openings[lane][number] for lane in lanes.tolist()]))

    @classmethod
    def after(cls, game: Game, komi: float, moves: Sequence[str]) -> "Table":
        """Returns one game that is still going on after `moves`, given in its notation."""
        table = cls(game, komi, [()], batch=1)
        for number, text in enumerate(moves, start=1):
            with about(f"move {number}"):
                move = game.traits.notation.parse(table.state(0), text)
            table.play(np.array([0]), np.array([move]))
            if not table.live[0]:
                raise UserError(f"move {number} ends the game; leave it out")
        return table

    @property
    def live(self) -> np.ndarray:
        return np.asarray(~(self.states.terminated | self.states.truncated | self.resigned))

    @property
    def colors(self) -> np.ndarray:
        """`[G]` who is to move: 0 for the first player, or for Black in Go, and else 1."""
        return np.asarray(self.states.current_player != self._first_players, int)

    @property
    def progress(self) -> float:
        """A guess at how many games' worth has been played, if most last for half the limit."""
        lengths = np.array([len(moves) for moves in self.moves]) / self.game.max_moves
        return float(np.where(self.live, np.minimum(2 * lengths, 0.95), 1).sum())

    def state(self, lane: int) -> pgx.State:
        """Returns a view, which the next move changes."""
        return take_rows(self.states, lane)

    def record(self, lane: int, first: str, second: str) -> Record:
        """Returns a game, over or not, with the names of its players."""
        moves, is_over, loser = tuple(self.moves[lane]), not self.live[lane], self.colors[lane]
        if self.game.is_go:
            result = result_text(self.score(self.stones(lane))) if is_over else ""
            result = f"{'WB'[loser]}+R" if self.resigned[lane] else result
            record = GameRecord(self.game.go.size, self.komi, moves, result, first, second)
            if stones := self.game.handicap:  # The Chinese count would give White points for them.
                colors = ("WB" * len(moves))[: len(moves)]
                return replace(record, black_stones=stones, colors=colors, rules="Tromp-Taylor")
            return record
        points = loser if self.resigned[lane] else (np.sign(self._outcomes[lane]) + 1) / 2
        tags, names = self.game.traits.notation.pgn_tags(self.game.name), tuple(self.names[lane])
        return Transcript(moves, names, float(points) if is_over else None, first, second, tags)

    def stones(self, lane: int) -> np.ndarray:
        return np.array(self.game.go.position(self.states).stones[lane])

    def score(self, stones: np.ndarray) -> float:
        """Returns Black's lead with `stones` `[P]` on the board."""
        return float(_area(stones, 0.0)) - self.komi

    def play(self, lanes: np.ndarray, moves: np.ndarray) -> None:
        self.resigned[lanes[moves == RESIGN]] = True
        lanes, moves = lanes[moves != RESIGN], moves[moves != RESIGN].astype(np.int32)
        if lanes.size:
            step = functools.partial(_step, self.game)
            after = _in_batches(step, self._batch, take_rows(self.states, lanes), moves)
            if not self.game.is_go:
                self._write_down(lanes, moves, after)
            put_rows(self.states, lanes, after)
        for lane, move in zip(lanes, moves, strict=True):
            self.moves[lane].append(int(move))

    def resume(self, lane: int) -> None:
        """Lets a game go on that two passes ended."""
        put_rows(self.states, lane, _resume(self.game, take_rows(self.states, lane)))

    def _write_down(self, lanes: np.ndarray, moves: np.ndarray, after: pgx.State) -> None:
        notation = self.game.traits.notation
        self._outcomes[lanes] += after.rewards[np.arange(len(lanes)), self._first_players[lanes]]
        for row, (lane, move) in enumerate(zip(lanes.tolist(), moves.tolist(), strict=True)):
            name = notation.name(self.state(lane), move)
            self.names[lane].append(name + notation.mark(take_rows(after, row)))


class Seat(Protocol):
    """One side of a table. It works on `batch` games at a time."""

    batch: int

    def start(self, table: Table, key: Array) -> None:
        """Forgets earlier games."""

    def choose(self, table: Table, lanes: np.ndarray, key: Array) -> np.ndarray:
        """Returns a legal move or `RESIGN` for each of `lanes`."""


def play_rounds(
    table: Table, seats: Sequence[Seat], blacks: np.ndarray, key: Array
) -> Iterator[np.ndarray]:
    """Plays every game to its end. `blacks` `[G]` says which of the two seats moves first.

    Yields:
        `[2, 2]` after each round: for each seat, the seconds that it took and the moves that it
        made. The padding of a batch is charged to nobody.
    """
    while table.live.any():
        effort = np.zeros((2, 2))
        for side, seat in enumerate(seats):
            lanes = np.flatnonzero(table.live & (blacks ^ table.colors == side))
            if lanes.size:
                started = time.perf_counter()
                moves = seat.choose(table, lanes, key)
                used = lanes.size / runtime.round_up(lanes.size, seat.batch)
                effort[side] = used * (time.perf_counter() - started), lanes.size
                table.play(lanes, moves)
        yield effort


def take_rows(tree: Any, index: np.ndarray | int | slice) -> Any:
    return jax.tree.map(lambda field: np.asarray(field)[index], tree)


def put_rows(tree: Any, index: np.ndarray | int, rows: Any) -> None:
    for field, new in zip(jax.tree.leaves(tree), jax.tree.leaves(rows), strict=True):
        field[index] = new


def _in_batches(function: Callable[..., Any], batch: int, *arguments: Any) -> Any:
    """Applies `function` to any number of rows, `batch` at a time, padding with the last row."""
    count = len(arguments[-1])
    rows = np.minimum(np.arange(runtime.round_up(count, batch)), count - 1).reshape(-1, batch)
    results = [function(*take_rows(arguments, chunk)) for chunk in rows]
    return jax.tree.map(lambda *chunks: np.concatenate(chunks)[:count], *results)


_area = jax.jit(area_score)
_step = jax.jit(Game.step, static_argnums=0)


@functools.partial(jax.jit, static_argnums=0)
def _start(game: Game, komi: float) -> pgx.State:
    return game.start(jax.random.key(0), 1, komi)


@functools.partial(jax.jit, static_argnums=0)
def _resume(game: Game, state: pgx.State) -> pgx.State:
    return game.env.with_turn(state, game.go.position(state).color)
