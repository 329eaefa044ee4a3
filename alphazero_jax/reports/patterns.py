"""What was learned, and when: how often each opening or corner pattern was played."""

import collections
import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from alphazero_jax.games.go.coordinates import from_vertex
from alphazero_jax.reports.boards import draw_sequence
from alphazero_jax.reports.curves import style_panel
from alphazero_jax.storage.metrics import Metrics

_SHOWN = 6
_PERIODS = 12


def plot_patterns(
    lines: Sequence[Metrics], kind: str, history: Sequence[Metrics], size: int | None, color: str
) -> Figure | None:
    """Plots the patterns with the highest peaks, in the order of those; None if there are none.

    Args:
        lines: of `openings.jsonl`.
        kind: `openings` or `corners`.
        history: the run's metrics.
        size: the side of a Go board, to draw each pattern on.
        color: of the curves.
    """
    minutes = {line["iteration"]: line["seconds"] / 60 for line in history}
    lines = [line for line in lines if line.get(kind) and line["iteration"] in minutes]
    if not lines:
        return None
    periods = np.array_split(np.array(lines), min(len(lines), _PERIODS))
    times = [np.mean([minutes[line["iteration"]] for line in period]) for period in periods]
    shares: dict[str, np.ndarray] = collections.defaultdict(lambda: np.zeros(len(periods)))
    for index, period in enumerate(periods):
        total = sum(sum(line[kind].values()) for line in period)
        for pattern, count in (item for line in period for item in line[kind].items()):
            shares[pattern][index] += count / total
    commonest = sorted(shares, key=lambda pattern: -shares[pattern].max())[:_SHOWN]

    figure = Figure(figsize=(12, 4.2 if size else 2.4), layout="constrained")
    grid = figure.add_gridspec(2 if size else 1, _SHOWN)
    first = None
    for place, pattern in enumerate(sorted(commonest, key=lambda name: shares[name].argmax())):
        axes = figure.add_subplot(grid[-1, place], sharey=first)
        axes.plot(times, shares[pattern], ".-", color=color)
        style_panel(axes, pattern if len(pattern) < 22 else "")
        axes.set_ylim(0, 1.05 * shares[commonest[0]].max())
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        if size:
            draw_sequence(figure.add_subplot(grid[0, place]), _stones(pattern, size), size)
        elif len(pattern) >= 22:
            axes.set_title(textwrap.fill(pattern, 26), loc="left", fontsize=8, parse_math=False)
        first = first or axes
    return figure


def _stones(pattern: str, size: int) -> list[tuple[int, int]]:
    """Returns the point and the sign of each stone of a pattern.

    An opening's moves alternate from Black, and a corner's name their colour, as in `W:C3`.
    """
    stones = []
    for number, (color, _, vertex) in enumerate(move.rpartition(":") for move in pattern.split()):
        stones.append((from_vertex(vertex, size), 1 if (color or "BW"[number % 2]) == "B" else -1))
    return stones
