"""The games of two players: in batches on the device, or one by one with an outside engine."""

import concurrent.futures
import contextlib
import dataclasses
import functools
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
from alphazero_jax.play.clock import Clock
from alphazero_jax.play.engines import Engine, EngineSeat
from alphazero_jax.play.players import Player, SearchPlayer
from alphazero_jax.play.seats import DeviceSeat
from alphazero_jax.play.table import Seat, Table, play_out
from alphazero_jax.records.sgf import GameRecord, result_text
from alphazero_jax.search.playouts import PlayoutEvaluator

_BATCH_PER_CORE, _PLAYOUTS_PER_CORE, _BATCH_PER_ACCELERATOR = 8, 64, 512
_BATCHES_PER_TABLE = 16
_MEMORY_PER_TABLE = 2**29


@dataclasses.dataclass(frozen=True)
class Entrant:
    """A player that runs on the device.

    Attributes:
        name: its name in results and SGF files.
        make_player: returns the player for the match's game.
        params: the arrays that the player takes.
        seconds: the time per move of a search, in place of its simulations.
    """

    name: str
    make_player: Callable[[Game], Player]
    params: Params = None
    seconds: float | None = None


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
    on_progress: Callable[[float], object]

    def play(self) -> Generator[Finished, None, None]:
        first, second = self.sides
        if isinstance(first, Entrant) and isinstance(second, Entrant):
            return self._play_batched(first, second)
        return self._play_with_engines()

    def _play_batched(self, *entrants: Entrant) -> Generator[Finished, None, None]:
        mesh, count = runtime.make_mesh(), 2 * len(self.openings)
        players = [entrant.make_player(self.game) for entrant in entrants]
        batches = [_batch_size(player, mesh, count) for player in players]
        seats = [self._seat(e, mesh, batch) for e, batch in zip(entrants, batches, strict=True)]
        remembered = sum(_memory_bytes(self.game, player) for player in players)
        room = _MEMORY_PER_TABLE // max(remembered, 1) // max(batches)
        per_table = max(batches) * min(max(room, 1), _BATCHES_PER_TABLE)
        for first in range(0, count, per_table):
            numbers = np.arange(first, min(count, first + per_table))
            table = Table(self.game, self.config.komi, self.openings[numbers // 2], max(batches))
            for seat in seats:
                seat.start(table)
            key, report = (
                jax.random.fold_in(self.key, first),
                functools.partial(self._report, table, first),
            )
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
                idle.put([self._single_seat(side, stack) for side in self.sides])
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
        table = Table(self.game, self.config.komi, self.openings[[number // 2]], batch=1)
        engines = [seat for seat in seats if isinstance(seat, EngineSeat)]
        for engine in engines:
            engine.new_game(table, seed=int(jax.random.bits(key)) // 2)
        for seat in seats:
            if isinstance(seat, DeviceSeat):
                seat.start(table)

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
        player, clock = entrant.make_player(self.game), None
        if isinstance(player, SearchPlayer):
            trees = batch // mesh.size * _tree_bytes(player)
            runtime.require_memory(mesh, {f"the simulations of {entrant.name}": trees})
            if entrant.seconds:
                clock = Clock(entrant.seconds, most=player.search.config.simulations)
        return DeviceSeat(self.game, player, entrant.params, mesh, batch, clock)

    def _single_seat(self, side: Entrant | Engine, stack: contextlib.ExitStack) -> Seat:
        if isinstance(side, Entrant):
            return self._seat(side, runtime.make_mesh(1), batch=1)
        seat = EngineSeat(
            side, superko=self.config.ko == "superko", timeout=self.config.engine_timeout
        )
        stack.callback(seat.close)
        return seat


def _batch_size(player: Player, mesh: Mesh, games: int) -> int:
    """Returns a fast size whose trees fit in memory, and that splits the games evenly."""
    is_cpu = jax.default_backend() == "cpu"
    per_device = _BATCH_PER_CORE if is_cpu else _BATCH_PER_ACCELERATOR
    if isinstance(player, SearchPlayer):
        if is_cpu and isinstance(player.search.evaluator, PlayoutEvaluator):
            per_device = _PLAYOUTS_PER_CORE
        per_device //= player.search.config.leaves if is_cpu else 1
        per_device = min(per_device, runtime.device_memory(mesh) // 4 // _tree_bytes(player))
    batches = -(-games // (max(per_device, 1) * mesh.size))
    return runtime.round_up(-(-games // batches), mesh.size)


def _tree_bytes(player: SearchPlayer) -> int:
    """A kept tree is in memory three times: as it came, cut down, and on the host."""
    return player.search.tree_bytes() * (3 if player.search.config.reuse_tree else 1)


def _memory_bytes(game: Game, player: Player) -> int:
    return runtime.tree_bytes(jax.eval_shape(player.init, game.state_shapes()))
