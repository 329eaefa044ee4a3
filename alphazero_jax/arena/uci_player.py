"""An outside engine of chess or shogi as a player in an arena."""

import functools

import numpy as np
from jax import Array

from alphazero_jax.arena.arena import DECLARE, Arena, take_rows
from alphazero_jax.arena.engines import EnginePlayer, Limits
from alphazero_jax.errors import UserError
from alphazero_jax.games.game import compiled_step
from alphazero_jax.protocols.process import EngineError
from alphazero_jax.protocols.uci_client import UciClient
from alphazero_jax.search.players import RESIGN

_DEFAULT = Limits(seconds=0.1)


class UciPlayer(EnginePlayer[UciClient]):
    """An outside engine that speaks UCI or USI."""

    def _connect(self) -> UciClient:
        engine = self._engine
        client = UciClient(engine.name, engine.command, self._config.engine_timeout)
        try:
            client.greet(engine.protocol, engine.options)
            client.wait()
        except (EngineError, KeyboardInterrupt):
            client.close()
            raise
        return client

    def _new_game(self, arena: Arena, key: Array) -> None:
        self._client.tell(f"{self._engine.protocol}newgame")
        self._client.wait()
        self._states = arena.game.starting_at(arena.starts[0])
        self._names: list[str] = []

    def _move(self, arena: Arena) -> int:
        game = arena.game
        notation = arena.game.notation
        start = arena.starts[0]
        assert notation.positions
        for move in arena.moves[0][len(self._names) :]:
            self._names.append(notation.coordinates(take_rows(self._states, 0), move))
            self._states = compiled_step(game, self._states, np.array([move], np.int32))
        position = [notation.positions.name, start] if start else ["startpos"]
        moves = ["moves", *self._names] if self._names else []
        self._client.tell(" ".join(["position", *position, *moves]))
        reply = self._timed(functools.partial(self._client.best_move, self._limits()))
        if reply == "win" and self._engine.protocol == "usi":
            return DECLARE if notation.positions.can_declare(arena.state(0)) else RESIGN
        try:
            return RESIGN if reply == "resign" else notation.parse(arena.state(0), reply)
        except UserError:
            raise self._illegal(reply, arena) from None

    def _limits(self) -> str:
        own = self._engine.limits
        has_clock = bool(self._config.engine_clock)
        own = _DEFAULT if own == Limits() and not has_clock else own
        left = max(int(1000 * self.seconds_left), 1) if has_clock else None
        per_move = own.seconds and round(1000 * own.seconds)
        limits = {"btime": left, "wtime": left, "movetime": per_move}
        if self._engine.protocol == "usi" and not has_clock and per_move:  # It has no `movetime`.
            limits = {"btime": 0, "wtime": 0, "byoyomi": per_move}
        limits |= {"nodes": own.nodes, "depth": own.depth}
        return " ".join(f"{name} {value}" for name, value in limits.items() if value is not None)
