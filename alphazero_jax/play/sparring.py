"""Quick matches of a network's raw policy, of any length, on programs that compile once."""

import functools
import time

import jax
import numpy as np
from jax import Array

from alphazero_jax import runtime
from alphazero_jax.config.match import MatchConfig
from alphazero_jax.config.search import SearchConfig
from alphazero_jax.networks.network import Network
from alphazero_jax.play.census import MOST_GAMES
from alphazero_jax.play.match import match_game
from alphazero_jax.play.openings import Opening, extended
from alphazero_jax.play.players import RandomPlayer, policy_player, search_player
from alphazero_jax.play.seats import DeviceSeat
from alphazero_jax.play.standings import digest_of
from alphazero_jax.play.table import Table, play_rounds

YARDSTICKS = {"random": 0, **{f"uct:simulations={n}": n for n in (10, 100, 1000)}}
"""Fixed players from the weakest up, by their text form, with their simulations."""

_BATCH_PER_CORE, _BATCH_PER_ACCELERATOR = 4, 64
_SHORT_GAME = 64  # Moves. In such a game a batch costs little more than its dispatch.


def room_of(yardstick: str) -> int:
    """Returns the simulations that its trees have room for. Those with the same share a program."""
    return YARDSTICKS[yardstick] and max(YARDSTICKS[yardstick], 100)


class Sparring:
    """`fewest_pairs` fill a batch, and so cost as much as any fewer."""

    def __init__(self, config: MatchConfig) -> None:
        self._game, self._komi, self._mesh = match_game(config), config.komi, runtime.make_mesh()
        per_core = _BATCH_PER_CORE * (4 if self._game.max_moves <= _SHORT_GAME else 1)
        is_cpu = jax.default_backend() == "cpu"
        self._batch = self._mesh.size * (per_core if is_cpu else _BATCH_PER_ACCELERATOR)
        self.fewest_pairs = self._batch // 2

    def compile(self, network: Network) -> None:
        """Compiles all that a match needs but a search."""
        self.seat(network), self.seat("random")
        table = self._table(jax.random.key(0), pairs=1)
        if self._game.is_go:
            table.score(table.stones(0))

    def seat(self, side: Network | str) -> DeviceSeat:
        """Returns a network's raw policy or a yardstick. The first of each kind compiles."""
        game, seat = self._game, functools.partial(DeviceSeat, mesh=self._mesh, batch=self._batch)
        if isinstance(side, Network):
            return seat(game, policy_player(game, side.config), side.params)
        if not YARDSTICKS[side]:
            return seat(game, RandomPlayer(), None)
        uct = search_player(game, None, SearchConfig("uct", simulations=room_of(side)))
        return seat(game, uct, None, simulations=YARDSTICKS[side])

    def play(
        self, own: DeviceSeat, other: DeviceSeat, pairs: int, seed: int, most_seconds: float
    ) -> tuple[dict[str, float] | None, float]:
        """Returns `points`, `games` and `distinct_games`, or None out of time; and the seconds."""
        key = jax.random.key(seed)
        table = self._table(key, pairs)
        for seat in (own, other):
            seat.start(table, key)
        firsts, started = np.arange(2 * pairs) % 2, time.monotonic()
        for _ in play_rounds(table, (own, other), firsts, key):
            if (seconds := time.monotonic() - started) > most_seconds:
                return None, seconds
        records = [table.record(lane, "", "") for lane in range(2 * pairs)]
        points = np.abs(firsts - np.array([record.points for record in records])).sum()
        distinct = len(set(map(digest_of, records)))
        return {"points": float(points), "games": 2 * pairs, "distinct_games": distinct}, seconds

    def _table(self, key: Array, pairs: int) -> Table:
        batch = max(self._batch, MOST_GAMES)  # The census of openings has compiled that size.
        openings = extended(self._game, key, [Opening(())] * pairs, 2 if pairs <= 32 else 4, batch)
        return Table(self._game, self._komi, [o.moves for o in openings for _ in "BW"], batch)
