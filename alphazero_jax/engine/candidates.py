"""`Candidate`: what a player thinks of one move."""

import dataclasses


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
        """The first move of its variation."""
        return self.variation[0]
