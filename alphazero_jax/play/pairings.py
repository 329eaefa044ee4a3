"""The games of two players: in batches on the device, or one by one with an outside engine."""

import concurrent.futures
import contextlib
import dataclasses
import queue
from collections.abc import Callable, Generator, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array

from alphazero_jax import runtime
from alphazero_jax.config.match import MatchConfig
from alphazero_jax.games.game import Game
from alphazero_jax.play.engines import Engine, EngineSeat
from alphazero_jax.play.entrants import Entrant, device_seat, single_seat
from alphazero_jax.play.judging import judged
from alphazero_jax.play.openings import Opening
from alphazero_jax.play.table import Record, Seat, Table, play_rounds

_BATCHES_PER_TABLE = 16
_MEMORY_PER_TABLE = 2**29


@dataclasses.dataclass(frozen=True)
class Finished:
    """Games that have just ended, by their number in the pairing, and `play_rounds`' effort."""

    records: dict[int, Record]
    effort: np.ndarray
    disputed: bool = False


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
            was_live = table.live
            for effort in play_rounds(table, seats, numbers % 2, key):
                ended, was_live = np.flatnonzero(was_live & ~table.live).tolist(), table.live
                yield Finished(
                    {first + n: self._record(table, n, first + n) for n in ended}, effort
                )
                self.on_progress((first + table.progress) / count)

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
                yield game.result()
                self.on_progress(done / count)

    def _referee(self, seats: Sequence[Seat], number: int) -> Finished:
        """Plays one game. Stones that an engine calls dead are captured, or else judged."""
        key, blacks = jax.random.fold_in(self.key, number), np.array([number % 2])
        table = self._table(np.array([number]), batch=1)
        engines = [seat for seat in seats if isinstance(seat, EngineSeat)]
        for seat in seats:
            seat.start(table, key)

        def claims() -> list[list[int]]:
            return [] if table.resigned[0] else [engine.dead_stones(table) for engine in engines]

        effort = sum(play_rounds(table, seats, blacks, key), np.zeros((2, 2)))
        dead = claims()
        if any(dead) and len(table.moves[0]) < self.game.go.max_moves:
            table.resume(0)
            for engine in engines:
                engine.start_cleanup()
            effort += sum(play_rounds(table, seats, blacks, key))
            dead = claims()
        record: Any = self._record(table, 0, number)
        if disputed := _changes_the_winner(table, dead):
            comment = f"An engine disputed {record.result}."
            record = judged(dataclasses.replace(record, comment=comment), table.stones(0))
        if any(engine.seconds_left < 0 for engine in engines):
            record = dataclasses.replace(record, result=f"{record.result[0]}+T")
        return Finished({number: record}, effort, disputed)

    def _table(self, numbers: np.ndarray, batch: int) -> Table:
        openings = [self.openings[number // 2].moves for number in numbers]
        return Table(self.game, self.config.komi, openings, batch)

    def _record(self, table: Table, lane: int, number: int) -> Record:
        return table.record(lane, self.sides[number % 2].name, self.sides[1 - number % 2].name)


def _changes_the_winner(table: Table, claims: Sequence[list[int]]) -> bool:
    """Whether removing the stones that any one engine calls dead would."""
    stones = table.stones(0)
    leads = (table.score(stones * ~np.isin(np.arange(stones.size), dead)) for dead in claims)
    return any(np.sign(lead) != np.sign(table.score(stones)) for lead in leads)
