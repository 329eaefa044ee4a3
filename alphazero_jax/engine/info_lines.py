"""A line of analysis, as Leela Zero and KataGo write it."""

from collections.abc import Callable, Sequence

import numpy as np

from alphazero_jax.arena.ratings import score_interval
from alphazero_jax.engine.candidates import Candidate
from alphazero_jax.games.go.coordinates import to_vertex


def leela_line(candidates: Sequence[Candidate], size: int) -> str:
    def fields(move: Candidate) -> str:
        rates = move.win_rate, move.prior, _lower_bound(move)
        return "winrate {} prior {} lcb {}".format(*(round(1e4 * rate) for rate in rates))

    return _moves(candidates, size, fields)


def katago_line(
    candidates: Sequence[Candidate],
    size: int,
    lead: float,
    root_visits: int | None,
    owners: np.ndarray | None,
) -> str:
    """Returns a line of `kata-analyze`, from the mover's point of view.

    `lead` stands in for that of a candidate without one.
    """

    def prospects(move: Candidate) -> str:
        points = lead if move.lead is None else move.lead
        rate = move.win_rate
        # Clients tell the two dialects apart by a decimal point.
        return f"utility {2 * rate - 1:.4f} winrate {rate:.4f} " + " ".join(
            f"{name} {points:.2f}" for name in ("scoreMean", "scoreLead")
        )

    def fields(move: Candidate) -> str:
        return f"{prospects(move)} prior {move.prior:.6f} lcb {_lower_bound(move):.4f}"

    parts = [_moves(candidates, size, fields)]
    if root_visits is not None:
        parts.append(f"rootInfo visits {root_visits} {prospects(candidates[0])}")
    if owners is not None:
        parts.append(" ".join(["ownership", *(f"{owner:.3f}" for owner in owners)]))
    return " ".join(parts)


def _moves(candidates: Sequence[Candidate], size: int, fields: Callable[[Candidate], str]) -> str:
    entries = []
    for order, move in enumerate(candidates):
        line = [to_vertex(each, size) for each in move.variation]
        head = f"info move {line[0]} visits {move.visits} {fields(move)}"
        entries.append(f"{head} order {order} pv {' '.join(line)}")
    return " ".join(entries)


def _lower_bound(move: Candidate) -> float:
    return score_interval(move.win_rate * move.visits, move.visits)[0] if move.visits else 0
