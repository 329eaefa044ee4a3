"""`SearchSession`: a player that thinks about positions, under GTP, UCI, USI and the review."""

import abc
import math
import time
from collections.abc import Callable, Sequence

import jax
import numpy as np
import pgx

from alphazero_jax.arena.arena import take_rows
from alphazero_jax.engine.analysis_info import AnalysisInfo
from alphazero_jax.engine.candidates import Candidate
from alphazero_jax.games.game import Game, compiled_step
from alphazero_jax.search.tree import Leaf

Narrow = Callable[[Game, Leaf], Leaf]
"""Rules moves out in new leaves. It is a pytree, such as a `jax.tree_util.Partial`."""
_STEPS_TO_LEARN_SPEED = 4


class SearchSession(abc.ABC):
    """A player of any game that thinks about a batch of positions, which for an engine is one.

    Attributes:
        simulations: those that it has spent on each of them.
    """

    simulations: int = 0

    @abc.abstractmethod
    def set_position(
        self,
        states: pgx.State,
        moves: Sequence[int] | None,
        seconds: float,
        *,
        most: int | None = None,
        narrow: Narrow | None = None,
    ) -> None:
        """Starts to choose among the legal moves of some states.

        Args:
            states: the positions.
            moves: those that lead to a single one from the last, if any do.
            seconds: about how long it will have.
            most: the simulations at which it stops, if not its own.
            narrow: rules out moves further down.
        """

    def think(self, seconds: float) -> bool:
        """Thinks on for a moment, and for `seconds` at most. Returns whether it could do more."""
        return False

    @abc.abstractmethod
    def analysis(self) -> AnalysisInfo:
        """Returns `[B]` what it has found so far, on the host."""

    def owners(self) -> np.ndarray | None:
        """Returns `[B, P]` in Go its network's ownership for the movers, if it has that head."""
        return None

    def candidates(self, least: int = 1) -> tuple[Candidate, ...]:
        """Returns the first position's moves, as `AnalysisInfo.candidates` does."""
        first: AnalysisInfo = take_rows(self.analysis(), 0)
        return first.candidates(least)

    def think_for(self, seconds: float) -> None:
        """Thinks for that long, or until it is done."""
        deadline = time.monotonic() + seconds
        while self.think(deadline - time.monotonic()) and time.monotonic() < deadline:
            pass

    def warm_up(self, game: Game, states: pgx.State, narrow: Narrow | None = None) -> None:
        """Compiles all that it will run and learns its speed, by playing two moves from `states`.

        The second has a kept tree, if there is only one position.
        """
        moves = None
        for _ in range(2):
            self.set_position(states, moves, 0, narrow=narrow)
            for _ in range(_STEPS_TO_LEARN_SPEED):
                self.think(math.inf)
            chosen = np.int32(self.analysis().chosen)
            after = jax.device_get(compiled_step(game, states, chosen))
            if np.size(chosen) > 1 or after.terminated.any():
                return
            states = after
            moves = np.ravel(chosen).tolist()
