"""The games of two players: in batches on the device, or one by one with an outside engine."""

import concurrent.futures
import contextlib
import dataclasses
import functools
import queue
from collections.abc import Callable, Generator, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array

from alphazero_jax import runtime
from alphazero_jax.config.match import MatchConfig
from alphazero_jax.games.game import Game
from alphazero_jax.games.go.coordinates import to_vertex
from alphazero_jax.play.engines import Engine, EngineSeat
from alphazero_jax.play.entrants import Entrant, device_seat, single_seat
from alphazero_jax.play.openings import Opening
from alphazero_jax.play.table import Record, Seat, Table, play_out

_BATCHES_PER_TABLE = 16
_MEMORY_PER_TABLE = 2**29


@dataclasses.dataclass(frozen=True)
class Finished:
    """Games that have just ended, by their number in the pairing, and `play_out`'s effort."""

    records: dict[int, Record]
    effort: np.ndarray


@dataclasses.dataclass(frozen=True)
class Pairing:
    """Two players and their openings. Game `n` has opening `n // 2`, and side `n % 2` starts."""

    game: Game
    config: MatchConfig
    sides: tuple[Entrant | Engine, Entrant | Engine]
    openings: Sequence[Opening]
    key: Array
    on_progress: Callable[[float], object]

    def play(self) -> Generator[Finished, None, None]:
        first, second = self.sides
        if isinstance(first, Entrant) and isinstance(second, Entrant):
            return self._play_batched(first, second)
        return self._play_with_engines()

    def _play_batched(self, *entrants: Entrant) -> Generator[Finished, None, None]:
        mesh, count = runtime.make_mesh(), 2 * len(self.openings)
        seats = [device_seat(self.game, entrant, mesh, count) for entrant in entrants]
        batch, remembered = max(s.batch for s in seats), sum(s.bytes_per_game for s in seats)
        room = _MEMORY_PER_TABLE // max(remembered, 1) // batch
        per_table = batch * min(max(room, 1), _BATCHES_PER_TABLE)
        for first in range(0, count, per_table):
            numbers = np.arange(first, min(count, first + per_table))
            table, key = self._table(numbers, batch), jax.random.fold_in(self.key, first)
            for seat in seats:
                seat.start(table, key)
            report = functools.partial(self._report, table, first)
            effort = play_out(table, seats, numbers % 2, key, report)
            records = {n: self._record(table, lane, n) for lane, n in enumerate(numbers.tolist())}
            yield Finished(records, effort)

    def _play_with_engines(self) -> Generator[Finished, None, None]:
        count = 2 * len(self.openings)
        workers = min(count, self.config.engines or runtime.core_count())
        idle: queue.SimpleQueue[list[Seat]] = queue.SimpleQueue()

        def play(number: int) -> Finished:
            seats = idle.get()
            try:
                return self._referee(seats, number)
            finally:
                idle.put(seats)

        with contextlib.ExitStack() as stack:
            pool = concurrent.futures.ThreadPoolExecutor(workers)
            stack.callback(pool.shutdown)
            for _ in range(workers):
                idle.put([single_seat(self.game, side, self.config, stack) for side in self.sides])
            # On the way out, drop the waiting games first, and then close the engines.
            stack.callback(pool.shutdown, wait=False, cancel_futures=True)
            games = [pool.submit(play, number) for number in range(count)]
            for done, game in enumerate(concurrent.futures.as_completed(games), start=1):
                self.on_progress(done / count)
                yield game.result()

    def _report(self, table: Table, earlier_games: int) -> None:
        self.on_progress((earlier_games + table.progress) / (2 * len(self.openings)))

    def _referee(self, seats: Sequence[Seat], number: int) -> Finished:
        """Plays one game. Stones that an engine calls dead are captured, never agreed away."""
        key, blacks = jax.random.fold_in(self.key, number), np.array([number % 2])
        table = self._table(np.array([number]), batch=1)
        engines = [seat for seat in seats if isinstance(seat, EngineSeat)]
        for seat in seats:
            seat.start(table, key)

        def claims() -> list[list[int]]:
            return [] if table.resigned[0] else [engine.dead_stones(table) for engine in engines]

        effort = play_out(table, seats, blacks, key)
        dead = claims()
        if any(dead) and len(table.moves[0]) < self.game.go.max_moves:
            table.resume(0)
            for engine in engines:
                engine.start_cleanup()
            effort += play_out(table, seats, blacks, key)
            dead = claims()
        record = _judged(self._record(table, 0, number), table, dead)
        if any(engine.seconds_left < 0 for engine in engines):
            record = dataclasses.replace(record, result=f"{record.result[0]}+T")
        return Finished({number: record}, effort)

    def _table(self, numbers: np.ndarray, batch: int) -> Table:
        openings = [self.openings[number // 2].moves for number in numbers]
        return Table(self.game, self.config.komi, openings, batch)

    def _record(self, table: Table, lane: int, number: int) -> Record:
        return table.record(lane, self.sides[number % 2].name, self.sides[1 - number % 2].name)


def _judged(record: Any, table: Table, claims: Sequence[list[int]]) -> Any:
    """A game of Go is disputed if removing what an engine calls dead changes the winner."""
    stones = table.stones(0)
    for dead in claims:
        alive = stones.copy()
        alive[dead] = 0
        if np.sign(table.score(alive)) != np.sign(table.score(stones)):
            vertices = " ".join(to_vertex(point, record.size) for point in dead)
            comment = f"Disputed: {record.result}, but an engine calls {vertices} dead."
            return dataclasses.replace(record, result="?", comment=comment)
    return record
