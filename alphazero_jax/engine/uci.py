"""Serves UCI and USI. JAX loads and compiles in a thread, so that the greeting comes at once."""

import concurrent.futures
import logging
import math
import re
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, BinaryIO

import alphazero_jax
from alphazero_jax.engine.clocks import DEFAULT_SECONDS, PACE_WITH_PIECES, GameClock
from alphazero_jax.engine.config import UciConfig
from alphazero_jax.errors import UserError, checks_arguments
from alphazero_jax.game_names import PROTOCOLS
from alphazero_jax.protocols.inbox import BLANK, LONGEST_LINE, Command, Inbox
from alphazero_jax.protocols.uci_server import Go, parse

if TYPE_CHECKING:
    from alphazero_jax.engine.candidates import Candidate
    from alphazero_jax.engine.uci_game import UciGame
    from alphazero_jax.models.model import Network
    from alphazero_jax.search.players import Player

_INFO_SECONDS = 0.5
_MOST_LINES = 64
# Chess clients give up after ten seconds or so. In USI, `isready` may take as long as it needs.
_START_SECONDS = {"uci": 6.0, "usi": math.inf}
_POLL_SECONDS = 0.005
_NO_MOVE = {"uci": "0000", "usi": "resign"}
_UNUSED = "ponder", "usi_ponder", "usi_hash", "uci_analysemode"  # Clients set these unasked.
# Clients such as lichess-bot stop unless these are offered. The search has no use for them.
_OFFERED = {
    "Threads": "spin default 1 min 1 max 1024",
    "Hash": "spin default 16 min 1 max 33554432",
    "UCI_ShowWDL": "check default false",
}
_MOST_OVERHEAD = 60_000
_log = logging.getLogger("alphazero_jax.protocols.uci")


@checks_arguments
def serve_uci(
    source: BinaryIO,
    sink: BinaryIO,
    player: "str | Player | Network | None" = None,
    settings: Mapping[str, object] | None = None,
) -> None:
    """Plays chess through UCI. The arguments are those of `serve_gtp`."""
    _serve("uci", source, sink, player, UciConfig().updated(settings or {}))


@checks_arguments
def serve_usi(
    source: BinaryIO,
    sink: BinaryIO,
    player: "str | Player | Network | None" = None,
    settings: Mapping[str, object] | None = None,
) -> None:
    """Plays shogi through USI. The arguments are those of `serve_gtp`."""
    _serve("usi", source, sink, player, UciConfig().updated(settings or {}))


def _serve(
    protocol: str,
    source: BinaryIO,
    sink: BinaryIO,
    player: "str | Player | Network | None",
    config: UciConfig,
) -> None:
    inbox = Inbox(source, parse)

    def load() -> "UciGame":
        from alphazero_jax.engine.uci_game import UciGame

        with inbox.closed_on_error():
            return UciGame(PROTOCOLS[protocol], player, config.seed)

    def compile_search() -> None:
        with inbox.closed_on_error():
            game().compile()

    with concurrent.futures.ThreadPoolExecutor(1) as worker:
        game = worker.submit(load).result
        compiling = worker.submit(compile_search)
        dialogue = _Dialogue(protocol, inbox, sink, game, compiling, config.lag)
        try:
            while (command := inbox.take()) and command.name != "quit":
                dialogue.answer(command)
        finally:
            inbox.close()
            compiling.result()


def seconds_for(go: Go, side: str, lag: float, *, is_usi: bool = False) -> float | None:
    """Returns the time for this move of `w` or `b`, or None if the client sets none."""
    given = {name: number / 1000 for name, number in go.numbers.items()}
    limits = [given["movetime"]] if "movetime" in given else []
    if given.keys() & {f"{side}time", "byoyomi"}:
        clock = GameClock(
            main=given.get(f"{side}time", 0),
            period=given.get("byoyomi", 0),
            increment=given.get(f"{side}inc", 0),
            moves_to_go=go.numbers.get("movestogo", 0),
            may_spend_increment=is_usi,
        )
        limits.append(clock.allowance(PACE_WITH_PIECES, lag))
    return min(limits, default=None)


class _Dialogue:
    def __init__(
        self,
        protocol: str,
        inbox: Inbox,
        sink: BinaryIO,
        game: Callable[[], "UciGame"],
        compiling: concurrent.futures.Future[None],
        lag: float,
    ) -> None:
        self._protocol = protocol
        self._inbox = inbox
        self._sink = sink
        self._game = game
        self._compiling = compiling
        self._ready_by = time.monotonic() + _START_SECONDS[protocol]
        self._lag = lag
        self._lines = 1
        self._between_searches: dict[str, Callable[..., object]] = {
            protocol: self._greet,
            f"{protocol}newgame": lambda *_: game().new_game(),
            "setoption": self._set_option,
            "position": lambda *words: game().set_position(" ".join(words)),
            "go": self._go,
            **dict.fromkeys(("stop", "ponderhit", "gameover"), lambda *_: None),
        }

    def answer(self, command: Command) -> None:
        _log.info("%s", " ".join([command.name, *command.arguments]))
        if command.name not in (self._protocol, "setoption"):
            self._game()  # A fault of the player's ends the engine.
            self._wait_for_search(until=self._ready_by)
            if self._compiling.done():
                self._compiling.result()
        try:
            if command.is_too_long:
                self._game().forget_position()
                raise UserError(f"the line is over {LONGEST_LINE} bytes")
            if command.name == "isready":
                self._say("readyok")
            elif handler := self._between_searches.get(command.name):
                handler(*command.arguments)
            elif command is not BLANK and command.name != "debug":
                raise UserError(f"unknown command {command.name[:40]!r}")
        except UserError as error:
            self._say(f"info string error: {error}")
            if command.name == "go":
                self._wait_for_leave(Go.of(command.arguments))
                self._say(f"bestmove {_NO_MOVE[self._protocol]}")

    def _wait_for_search(self, until: float, *, is_open_ended: bool = False) -> None:
        """Waits for it to compile. For an open-ended search, a command such as `stop` ends that."""
        while not self._compiling.done() and time.monotonic() < until:
            command = self._inbox.peek() if is_open_ended else None
            if command and command.name == "isready":
                self.answer(self._inbox.take() or command)
            elif command:
                return
            concurrent.futures.wait([self._compiling], _POLL_SECONDS)

    def _wait_for_leave(self, go: Go) -> None:
        """Waits until the client allows an answer.

        Even with no move to give, a search that ponders may not answer before it is told to.
        """
        while (go.ponder or go.infinite) and not self._inbox.has_ended():
            if not (command := self._inbox.peek()):
                self._inbox.wait(_INFO_SECONDS / 10)
            elif command.name == "ponderhit" or self._is_held(command):
                return
            else:
                self.answer(self._inbox.take() or command)

    def _say(self, *lines: str) -> None:
        for line in lines:
            _log.info("%s", line)
            self._sink.write(f"{' '.join(line.split())}\n".encode(errors="replace"))
        self._sink.flush()

    def _greet(self, *_: str) -> None:
        ponder = "USI_Ponder" if self._protocol == "usi" else "Ponder"
        self._say(
            f"id name alphazero-jax {alphazero_jax.__version__}",
            "id author the alphazero-jax project",
            f"option name {ponder} type check default false",
            f"option name MultiPV type spin default 1 min 1 max {_MOST_LINES}",
            *(self._options_of_uci() if self._protocol == "uci" else ()),
            f"{self._protocol}ok",
        )

    def _options_of_uci(self) -> list[str]:
        overhead = f"spin default {round(1000 * self._lag)} min 0 max {_MOST_OVERHEAD}"
        kinds = {"Move Overhead": overhead, **_OFFERED}
        return [f"option name {name} type {kind}" for name, kind in kinds.items()]

    def _set_option(self, *words: str) -> None:
        name, _, value = " ".join(words[1:]).partition(" value ")
        if name.lower() == "multipv":
            if not (re.fullmatch("[0-9]{1,2}", value) and 1 <= int(value) <= _MOST_LINES):
                raise UserError(f"MultiPV must be from 1 to {_MOST_LINES}")
            self._lines = int(value)
        elif name.lower() == "move overhead":
            if not (re.fullmatch("[0-9]{1,5}", value) and int(value) <= _MOST_OVERHEAD):
                raise UserError(f"Move Overhead must be from 0 to {_MOST_OVERHEAD}")
            self._lag = int(value) / 1000
        elif name.lower() not in (*_UNUSED, *map(str.lower, _OFFERED)):
            raise UserError(f"unknown option {name[:40]!r}")

    def _go(self, *words: str) -> None:
        game = self._game()
        started = time.monotonic()
        if self._protocol == "usi" and "mate" in words:
            return self._say("checkmate notimplemented")
        go = Go.of(words)
        if game.can_declare and not (go.ponder or go.infinite):
            return self._say("bestmove win")
        nodes = max(int(go.numbers["nodes"]), 1) if "nodes" in go.numbers else None
        on_the_clock = seconds_for(go, game.side, self._lag, is_usi=self._protocol == "usi")
        given = [each for each in (on_the_clock, game.seconds) if each is not None]
        seconds = min(given, default=math.inf if nodes or game.has_limit else DEFAULT_SECONDS)
        waits = go.ponder or go.infinite
        patience = math.inf if waits or on_the_clock is None else on_the_clock / 2
        self._wait_for_search(until=started + patience, is_open_ended=waits)
        if on_the_clock is None:
            started = time.monotonic()
        game.start_search(math.inf if go.infinite else seconds, nodes, go.moves)
        self._think(started, seconds, waits=waits)
        if game.can_declare and go.ponder:
            return self._say("bestmove win")
        best = self._report(started)
        return self._say(" ponder ".join([f"bestmove {best[0]}", *best[1:2]]))

    def _think(self, started: float, seconds: float, *, waits: bool) -> None:
        """Searches until the time is up or a command ends the search.

        A command that is not for a search under way ends one that `waits`, and else waits.
        """
        think = self._game().session.think
        shown = started
        deadline = math.inf if waits else started + seconds
        while (goes_on := think(deadline - time.monotonic())) or waits:
            while (next_one := self._inbox.peek()) and not self._is_held(next_one):
                self._inbox.take()
                if next_one.name == "ponderhit":
                    waits = False
                    deadline = time.monotonic() + seconds
                self.answer(next_one)
            stops = next_one and (waits or next_one.name in ("stop", "quit", "gameover"))
            if stops or time.monotonic() >= deadline or (waits and self._inbox.has_ended()):
                return
            if time.monotonic() >= shown + _INFO_SECONDS and shown < math.inf:
                self._report(started)
                shown = time.monotonic() if goes_on else math.inf
            if not goes_on:
                self._inbox.wait(_INFO_SECONDS / 10)

    def _is_held(self, command: Command) -> bool:
        return command.name in {*self._between_searches, "quit"} - {"ponderhit"}

    def _report(self, started: float) -> list[str]:
        """Returns the best line."""
        game = self._game()
        seconds = time.monotonic() - started
        nodes = game.session.simulations
        # A player without a search has no score for any move but its own.
        found = game.session.candidates()[: self._lines if game.is_searching else 1]
        lines = [list(game.variation(candidate)) for candidate in found]
        for number, (candidate, line) in enumerate(zip(found, lines, strict=True), start=1):
            self._say(
                f"info depth {len(line)} multipv {number} score {self._score(candidate)} "
                f"nodes {nodes} nps {round(nodes / seconds)} time {round(1000 * seconds)} "
                f"pv {' '.join(line)}"
            )
        return lines[0]

    def _score(self, candidate: "Candidate") -> str:
        """Returns a candidate's score as the protocol writes it.

        UCI counts a mate in the winner's moves, and USI in plies.
        """
        if plies := candidate.mate:
            moves = (abs(plies) + 1) // 2
            return f"mate {plies if self._protocol == 'usi' else int(math.copysign(moves, plies))}"
        rate = min(max(candidate.win_rate, 1e-5), 1 - 1e-5)
        return f"cp {round(400 * math.log10(rate / (1 - rate)))}"
