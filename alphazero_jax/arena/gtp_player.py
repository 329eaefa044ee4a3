"""An outside Go engine as a player in an arena."""

import functools

import jax
import numpy as np
from jax import Array

from alphazero_jax.arena.arena import Arena
from alphazero_jax.arena.config import MatchConfig
from alphazero_jax.arena.endings import stones_of
from alphazero_jax.arena.engines import Engine, EnginePlayer
from alphazero_jax.games.go.coordinates import from_vertex, to_vertex
from alphazero_jax.games.go.game import as_go
from alphazero_jax.protocols.gtp_client import GtpClient, RefusedError
from alphazero_jax.search.players import RESIGN


def start_engine(engine: Engine, config: MatchConfig) -> GtpClient:
    command = list(engine.command)
    if engine.is_gnugo:
        command.append("--positional-superko" if config.ko == "superko" else "--simple-ko")
    return GtpClient(engine.name, command, config.engine_timeout)


def clear_board(client: GtpClient, size: int, komi: float) -> None:
    for command in (f"boardsize {size}", "clear_board", f"komi {komi:g}"):
        client.ask(command)


def read_vertex(client: GtpClient, text: str, size: int) -> int:
    try:
        return from_vertex(text, size)
    except ValueError:
        raise client.fault(f"named the illegal move {text[:40]!r}") from None


class GtpPlayer(EnginePlayer[GtpClient]):
    """An outside engine that speaks GTP."""

    def _connect(self) -> GtpClient:
        return start_engine(self._engine, self._config)

    def _new_game(self, arena: Arena, key: Array) -> None:
        self._game = as_go(arena.game)
        clear_board(self._client, self._game.size, self._game.komi)
        if stones := [to_vertex(point, self._game.size) for point in self._game.handicap]:
            self._client.ask(f"set_free_handicap {' '.join(stones)}")
        if self._engine.is_gnugo:
            self._client.ask(f"set_random_seed {int(jax.random.bits(key)) // 2}")
        if clock := self._config.engine_clock:
            self._client.ask(f"time_settings {clock} 0 0")
        self._genmove = "genmove"
        self._moves_known = 0

    def _move(self, arena: Arena) -> int:
        self._catch_up(arena)
        color = "bw"[arena.colors[0]]
        if self._config.engine_clock:
            self._client.ask(f"time_left {color} {int(self.seconds_left)} 0")
        reply = self._timed(functools.partial(self._client.ask, f"{self._genmove} {color}"))
        if reply.lower() == "resign":
            return RESIGN
        move = read_vertex(self._client, reply, self._game.size)
        if not arena.states.legal_action_mask[0, move]:
            raise self._illegal(reply, arena)
        self._moves_known += 1
        return move

    def dead_stones(self, arena: Arena) -> list[int]:
        """Returns the points of the stones that the engine holds to be dead."""
        return self._despite_a_crash(arena, lambda: self._dead_stones(arena))

    def _dead_stones(self, arena: Arena) -> list[int]:
        self._catch_up(arena)
        try:
            vertices = self._client.ask("final_status_list dead").split()
        except RefusedError:
            return []
        named = {read_vertex(self._client, vertex, self._game.size) for vertex in vertices}
        return [int(point) for point in np.flatnonzero(stones_of(arena)) if point in named]

    def start_cleanup(self) -> None:
        """Has the engine capture dead stones before it passes in this game, if it can."""
        try:
            if self._client.ask("known_command kgs-genmove_cleanup") == "true":
                self._genmove = "kgs-genmove_cleanup"
        except RefusedError:
            return

    def _catch_up(self, arena: Arena) -> None:
        moves = arena.moves[0]
        size = self._game.size
        for number in range(self._moves_known, len(moves)):
            color = "bw"[(number + bool(self._game.handicap)) % 2]
            self._client.ask(f"play {color} {to_vertex(moves[number], size)}")
        self._moves_known = len(moves)
