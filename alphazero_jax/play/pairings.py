"""The games of two players: in batches on the device, or one by one with an outside engine."""

import concurrent.futures
import contextlib
import dataclasses
import queue
from collections.abc import Callable, Generator, Sequence

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh

from alphazero_jax import runtime
from alphazero_jax.config import MatchConfig
from alphazero_jax.games.game import Game
from alphazero_jax.games.go.coordinates import to_vertex
from alphazero_jax.networks.network import Params
from alphazero_jax.play.engines import Engine, EngineSeat
from alphazero_jax.play.players import Player, SearchPlayer
from alphazero_jax.play.table import DeviceSeat, Seat, Table, play_out
from alphazero_jax.records.sgf import GameRecord, result_text

_BATCH_PER_CORE, _BATCH_PER_ACCELERATOR = 8, 512
_BATCHES_PER_TABLE = 16


@dataclasses.dataclass(frozen=True)
class Entrant:
    """A player that runs on the device.

    Attributes:
        name: its name in results and SGF files.
        make_player: returns the player for the match's game.
        params: the arrays that the player takes.
    """

    name: str
    make_player: Callable[[Game], Player]
    params: Params = None


@dataclasses.dataclass(frozen=True)
class Finished:
    """Games that have just ended, by their number in the pairing, and `play_out`'s effort."""

    records: dict[int, GameRecord]
    effort: np.ndarray


@dataclasses.dataclass(frozen=True)
class Pairing:
    """Two players and their openings. Game `n` has opening `n // 2`, and side `n % 2` has Black."""

    game: Game
    config: MatchConfig
    sides: tuple[Entrant | Engine, Entrant | Engine]
    openings: np.ndarray
    key: Array

    def play(self) -> Generator[Finished, None, None]:
        first, second = self.sides
        if isinstance(first, Entrant) and isinstance(second, Entrant):
            return self._play_batched(first, second)
        return self._play_with_engines()

    def _play_batched(self, *entrants: Entrant) -> Generator[Finished, None, None]:
        mesh, count = runtime.make_mesh(), 2 * len(self.openings)
        usual = _BATCH_PER_CORE if jax.default_backend() == "cpu" else _BATCH_PER_ACCELERATOR
        batch = min(usual * mesh.size, runtime.round_up(count, mesh.size))
        seats = [self._seat(entrant, mesh, batch) for entrant in entrants]
        for first in range(0, count, batch * _BATCHES_PER_TABLE):
            numbers = np.arange(first, min(count, first + batch * _BATCHES_PER_TABLE))
            table = Table(self.game, self.config.komi, self.openings[numbers // 2], batch)
            effort = play_out(table, seats, numbers % 2, jax.random.fold_in(self.key, first))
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
                idle.put([self._single_seat(side, stack) for side in self.sides])
            # On the way out, drop the waiting games first, and then close the engines.
            stack.callback(pool.shutdown, wait=False, cancel_futures=True)
            games = [pool.submit(play, number) for number in range(count)]
            for game in concurrent.futures.as_completed(games):
                yield game.result()

    def _referee(self, seats: Sequence[Seat], number: int) -> Finished:
        """Plays one game. Stones that an engine calls dead are captured, never agreed away."""
        key, blacks = jax.random.fold_in(self.key, number), np.array([number % 2])
        table = Table(self.game, self.config.komi, self.openings[[number // 2]], batch=1)
        engines = [seat for seat in seats if isinstance(seat, EngineSeat)]
        for engine in engines:
            engine.new_game(table, seed=int(jax.random.bits(key)) // 2)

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
        return Finished({number: self._record(table, 0, number, dead)}, effort)

    def _record(
        self, table: Table, lane: int, number: int, claims: Sequence[list[int]] = ()
    ) -> GameRecord:
        """A game is disputed if removing what an engine calls dead changes the winner."""
        size, stones = self.game.go.size, table.stones(lane)
        lead, comment = table.score(stones), ""
        result = f"{'WB'[table.colors[lane]]}+R" if table.resigned[lane] else result_text(lead)
        for dead in claims:
            alive = stones.copy()
            alive[dead] = 0
            if np.sign(table.score(alive)) != np.sign(lead):
                vertices = " ".join(to_vertex(point, size) for point in dead)
                comment = f"Disputed: {result_text(lead)}, but an engine calls {vertices} dead."
                result = "?"
        black, white = self.sides[number % 2].name, self.sides[1 - number % 2].name
        return GameRecord(size, table.komi, tuple(table.moves[lane]), result, black, white, comment)

    def _seat(self, entrant: Entrant, mesh: Mesh, batch: int) -> DeviceSeat:
        player = entrant.make_player(self.game)
        if isinstance(player, SearchPlayer):
            trees = batch // mesh.size * player.search.tree_bytes(self.game)
            runtime.require_memory(mesh, {f"the simulations of {entrant.name}": trees})
        return DeviceSeat(self.game, player, entrant.params, mesh, batch)

    def _single_seat(self, side: Entrant | Engine, stack: contextlib.ExitStack) -> Seat:
        if isinstance(side, Entrant):
            return self._seat(side, runtime.make_mesh(1), batch=1)
        seat = EngineSeat(
            side, superko=self.config.ko == "superko", timeout=self.config.engine_timeout
        )
        stack.callback(seat.close)
        return seat
