"""A game in progress, with the clocks and the player that thinks about it."""

import concurrent.futures
import math
import time
from collections.abc import Iterator

import numpy as np

from alphazero_jax.arena.judging import Judgement
from alphazero_jax.engine.analysers import go_player, on_board
from alphazero_jax.engine.analysis import Analysis
from alphazero_jax.engine.candidates import Candidate
from alphazero_jax.engine.clocks import DEFAULT_SECONDS, GameClock, pace_in_go
from alphazero_jax.engine.config import EngineConfig
from alphazero_jax.engine.focus import Focus
from alphazero_jax.engine.goban import Goban
from alphazero_jax.engine.scoring import RULES, Ending
from alphazero_jax.game_names import DEFAULT_KOMI, GO_SIZES
from alphazero_jax.games.go.coordinates import line_numbers
from alphazero_jax.models.model import Network
from alphazero_jax.protocols.inbox import Inbox
from alphazero_jax.recipes.default_players import default_player
from alphazero_jax.search.players import RESIGN, Player

_DEFAULT_SIZE = 19
_LONGEST_PONDER = 120
_DECIDED = 0.1  # A win rate this near to 0 or 1 confirms the count.


class GoEngine:
    """A Go engine's game, clocks and search, apart from the protocol.

    `worker` compiles for each new size of board, while commands are answered.

    Attributes:
        goban: the game.
        rules: how it is counted.
        clocks: Black's and White's, or None without a limit.
    """

    def __init__(
        self,
        player: str | Player | Network | None,
        config: EngineConfig,
        inbox: Inbox,
        worker: concurrent.futures.Executor,
    ) -> None:
        self._config = config
        self._inbox = inbox
        self._worker = worker
        self._is_default = not player
        self._player, self._limit = go_player(player or _default_player(_DEFAULT_SIZE))
        self._analysis: concurrent.futures.Future[Analysis] | None = None
        self._own_move: Goban | None = None  # The game just after the last move that it made.
        network = player and getattr(self._player, "network", None)
        size = GO_SIZES[network.game] if network else _DEFAULT_SIZE
        on_board(self._player, size)
        self.goban = Goban.set_up(size, DEFAULT_KOMI, (), superko=config.ko == "superko")
        self.rules = RULES[config.rules]
        self.clocks: list[GameClock | None] = [None, None]

    def start_game(self, goban: Goban) -> None:
        """Raises `UserError` if the player cannot play on that board."""
        if goban.size != self.goban.size:
            on_board(self._player, goban.size)
            if self._is_default:
                self._player, _ = go_player(_default_player(goban.size))
            self.close()
            self._analysis = None
        self.goban = goban
        self.set_clocks(self.clocks[0])

    def set_clocks(self, clock: GameClock | None) -> None:
        """Starts both clocks afresh, but only once nothing is left to compile."""
        self.clocks = [clock and clock.restarted()] * 2
        if clock:
            self.compile().result()

    def compile(self) -> concurrent.futures.Future[Analysis]:
        if self._analysis is None:
            self._analysis = self._worker.submit(
                Analysis.compiled, self._player, self._limit, self.goban.size, self._config
            )
        return self._analysis

    def judgement(self) -> Judgement:
        counted = self.rules.with_compensation(self.goban, self.goban.to_move)
        return self.compile().result().judge(counted.stones, counted.komi)

    def candidates(self, least: int = 1) -> tuple[Candidate, ...]:
        return self.compile().result().analyser.candidates(least)

    def prospects(self, color: int) -> tuple[np.ndarray, float]:
        """Returns `[P]` owners and the lead that they give, for `color`, who is being analysed."""
        owners = self.compile().result().analyser.owners()
        sign = 1 - 2 * color
        owners = sign * self.judgement().owners if owners is None else owners
        komi = self.rules.with_compensation(self.goban, color).komi
        return owners, float(owners.sum()) - sign * komi

    def analyse(self, color: int, focus: Focus = Focus()) -> Iterator[None]:
        """Yields after each moment of thought, until input comes."""
        while not (self.compile().done() or self._inbox.has_news()):
            self._inbox.wait(0.05)
        if self._inbox.has_news():
            return
        analysis = self.compile().result()
        analysis.set_position(self.goban, self.rules, color, math.inf, focus=focus)
        while not self._inbox.has_news():
            if not analysis.analyser.think(math.inf):
                yield
                self._inbox.wait(0.05)
            yield

    def make_move(
        self, color: int, *, cleans_up: bool = False, focus: Focus = Focus()
    ) -> Iterator[int | None]:
        """Yields None after each moment of thought, and at last the move, which may be `RESIGN`."""
        started = time.monotonic()
        clock = self.clocks[color]
        patience = max(clock.left / 4, self._allowance(clock)) if clock else None
        if concurrent.futures.wait([self.compile()], patience).done:
            analysis = self.compile().result()
            seconds = self._seconds(clock)
            deadline = (started if clock else time.monotonic()) + seconds
            end = analysis.set_position(
                self.goban, self.rules, color, seconds, cleans_up=cleans_up, focus=focus
            )
            think = analysis.analyser.think
            while think(deadline - time.monotonic()) and time.monotonic() < deadline:
                if self._inbox.has_ended():
                    deadline = min(deadline, time.monotonic() + DEFAULT_SECONDS)
                yield None
            yield None
            move = self._choose(self.candidates()[0], end, cleans_up)
        else:
            move = self._hasty_move(color)
        if move != RESIGN:
            self.goban = self._own_move = self.goban.after(color, move)
        self.clocks[color] = clock and clock.after(time.monotonic() - started)
        yield move

    def suggest(self, color: int) -> int | None:
        """Returns the move that it would make. The game and the clocks stay as they are."""
        before = self.goban, self._own_move, list(self.clocks)
        *_, move = self.make_move(color)
        self.goban, self._own_move, self.clocks = before
        return move

    def ponder(self) -> None:
        """Thinks for the opponent until input comes, if the last move was its own."""
        is_over = self.goban.record.moves[-2:] == (self.goban.pass_move,) * 2
        if self._config.ponder and self.goban is self._own_move and not is_over:
            deadline = time.monotonic() + _LONGEST_PONDER
            for _ in self.analyse(self.goban.to_move):
                if time.monotonic() > deadline:
                    return

    def close(self) -> None:
        def close_analyser(analysis: concurrent.futures.Future[Analysis]) -> None:
            if not analysis.exception():
                analysis.result().analyser.close()

        if self._analysis and not self._analysis.cancel():
            self._analysis.add_done_callback(close_analyser)

    def _choose(self, best: Candidate, end: Ending, cleans_up: bool) -> int:
        goban = self.goban
        is_answering = goban.record.moves[-1:] == (goban.pass_move,)
        if self.rules.by_territory and not cleans_up:  # Any move but a dame costs a point.
            is_over = end.is_due or (is_answering and not end.judgement.has_dame)
            # The search counts by area, and so cannot call the closest games.
            passes = is_over and (end.leads == (best.win_rate >= 0.5) or abs(end.lead) <= 1)
        elif end.leads:
            is_won = is_answering and end.is_safe and best.win_rate > 1 - _DECIDED
            passes = is_won or (end.is_due and best.win_rate >= 0.5)
        else:
            passes = is_answering and end.is_due and best.win_rate < _DECIDED
        if passes:
            return goban.pass_move
        # A handicap looks hopeless at first.
        is_late = np.count_nonzero(goban.stones) > goban.size**2 / 3
        is_lost = is_late and not end.leads and best.win_rate < self._config.resign
        return RESIGN if is_lost else best.move

    def _seconds(self, clock: GameClock | None) -> float:
        own = getattr(self._player, "seconds", None) or math.inf
        if clock:
            return min(own, self._allowance(clock))
        return own if own < math.inf or self._limit else DEFAULT_SECONDS

    def _allowance(self, clock: GameClock) -> float:
        stones = self.goban.stones
        return clock.allowance(pace_in_go(stones.size, int((stones == 0).sum())), self._config.lag)

    def _hasty_move(self, color: int) -> int:
        """Returns a legal move near the third line, for a clock that runs during compiling."""
        distance = np.append(np.abs(line_numbers(self.goban.size) - 3), self.goban.size)
        return int(np.where(self.goban.legal_moves(color), distance, math.inf).argmin())


def _default_player(size: int) -> str:
    return default_player("engine", f"go_{size}x{size}")
