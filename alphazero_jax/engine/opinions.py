"""What a player thinks of one position, and the interface through which the engine asks."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
import pgx

from alphazero_jax.engine.focus import Focus
from alphazero_jax.engine.goban import Goban
from alphazero_jax.games.game import Game
from alphazero_jax.search.tree import Leaf

Narrow = Callable[[Game, Leaf], Leaf]
"""A pytree, such as a `jax.tree_util.Partial`."""


@dataclasses.dataclass(frozen=True)
class Candidate:
    """A move that the player has looked at.

    Attributes:
        variation: the move, and the line that it expects after it.
        visits: its simulations; 1 for a player without search.
        win_rate: from 0 to 1, for the side that plays it; 0 if it has no visits.
        prior: its probability before the search.
        lead: in Go, the points by which that side is then ahead; None without a score head.
        mate: if a solver has proved who wins, the plies to the end; negative for a loss.
    """

    variation: tuple[int, ...]
    visits: int
    win_rate: float
    prior: float
    lead: float | None = None
    mate: int | None = None

    @property
    def move(self) -> int:
        return self.variation[0]


class Thinker(Protocol):
    """A player of any game, which thinks about one position at a time.

    Attributes:
        simulations: those that it has spent on this position.
    """

    simulations: int = 0

    def look_at(
        self,
        states: pgx.State,
        moves: Sequence[int] | None,
        seconds: float,
        *,
        most: int | None = None,
        narrow: Narrow | None = None,
    ) -> None:
        """Starts to choose among the legal moves of a batch of one state.

        Args:
            states: the position.
            moves: those that lead to it from the last one, if any do.
            seconds: about how long it will have.
            most: the simulations at which it stops, if not its own.
            narrow: rules out moves further down.
        """

    def think(self, seconds: float) -> bool:
        """Thinks on for a moment, and for `seconds` at most. Returns whether it could do more."""
        return False

    def candidates(self, least: int = 1) -> tuple[Candidate, ...]:
        """Returns the move that it would play, and then the others by their visits.

        Unvisited ones follow by their priors, if it takes those to make `least`.
        """


class Analyser(Protocol):
    """The same for Go on one size of board, where it may also be an outside engine."""

    def look_at(
        self, goban: Goban, color: int, allowed: np.ndarray, seconds: float, focus: Focus
    ) -> None:
        """Starts to choose among `allowed` `[P + 1]`. A search keeps to `focus` further down."""

    def think(self, seconds: float) -> bool:
        return False

    def candidates(self, least: int = 1) -> tuple[Candidate, ...]: ...

    def owners(self) -> np.ndarray | None:
        """Returns `[P]` its network's ownership for the mover, if it has such a head."""
        return None

    def close(self) -> None:
        """Ends anything that it started."""
        return
