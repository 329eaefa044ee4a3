"""One self-contained HTML page for a run, or for several side by side."""

import dataclasses
import os
from collections.abc import Sequence
from html import escape
from pathlib import Path

from alphazero_jax.config import TrainConfig
from alphazero_jax.errors import UserError
from alphazero_jax.networks.files import load_network
from alphazero_jax.reports import html
from alphazero_jax.reports.boards import plot_judgement
from alphazero_jax.reports.curves import plot_metrics, run_color
from alphazero_jax.reports.progress import snapshot_ratings
from alphazero_jax.storage.checkpoints import list_checkpoints
from alphazero_jax.storage.files import PathLike, write_atomically
from alphazero_jax.storage.metrics import Metrics, read_metrics
from alphazero_jax.storage.workdir import Workdir

_BODY = """{summary}
<h2>Training</h2>
{curves}
<p class="note">Each snapshot's policy, without search, plays earlier snapshots of its own run, and
the initial network is rated 0. So Elo shows progress within a run; to compare runs, use
<code>match</code>. The band is a 95% interval, and is left out where the games set no bound.
Losses are on the examples being trained on, and rise when self-play finds harder positions.</p>
<h2>What the network sees</h2>
{boards}
<h2>Settings</h2>
{settings}"""


@dataclasses.dataclass(frozen=True)
class _Run:
    workdir: Workdir
    config: TrainConfig
    history: list[Metrics]
    color: str

    @property
    def label(self) -> str:
        name = escape(self.workdir.path.resolve().name.encode(errors="replace").decode())
        return f'<span style="color: {self.color}">&#9679;</span> {name}'


def report(workdirs: Sequence[PathLike] | PathLike, out: PathLike | None = None) -> Path:
    """Writes the page and returns its path.

    By default that is `report.html` in the run's directory; for several runs, `comparison.html`
    in the first one's.
    """
    if isinstance(workdirs, str | os.PathLike):
        workdirs = [workdirs]
    if not workdirs:
        raise UserError("a report needs one or more work directories, such as runs/fast")
    runs = [
        _Run(workdir, workdir.read_config(), read_metrics(workdir.path), run_color(index))
        for index, workdir in enumerate(map(Workdir.at, workdirs))
    ]
    first = runs[0].workdir
    default = first.report_file if len(runs) == 1 else first.path / "comparison.html"
    path = Path(out).expanduser() if out else default
    curves = plot_metrics(*(run.history for run in runs))
    body = _BODY.format(
        summary=_summary(runs),
        curves=html.image(html.svg(curves), "Metrics against minutes"),
        boards="\n".join(map(_board, runs)),
        settings=_settings(runs),
    )
    title = "Training report" if len(runs) == 1 else f"{len(runs)} runs side by side"
    write_atomically(path, html.page(title, body))
    return path


def _summary(runs: Sequence[_Run]) -> str:
    rows = []
    for run in runs:
        last, ratings = (run.history or [{}])[-1], snapshot_ratings(run.history)
        counts = (f"{last.get(name, 0):,}" for name in ("iteration", "games", "positions"))
        elo = f"{ratings[max(ratings)].elo:.0f}" if len(ratings) > 1 else "not rated"
        names = map(escape, (run.config.recipe, run.config.game))
        rows.append([run.label, *names, f"{last.get('seconds', 0) / 60:.1f}", *counts, elo])
    return html.table(
        ["Run", "Recipe", "Game", "Minutes", "Iterations", "Games", "Positions", "Elo"], rows
    )


def _board(run: _Run) -> str:
    if not list_checkpoints(run.workdir.checkpoints):
        return f"<p>{run.label} has no checkpoint yet.</p>"
    figure = plot_judgement(load_network(run.workdir.path.absolute()), run.config.komi)
    image = html.image(html.svg(figure), "A position with the network's policy and ownership")
    return f"<figure><figcaption>{run.label}</figcaption>{image}</figure>"


def _settings(runs: Sequence[_Run]) -> str:
    flat = [run.config.flat() for run in runs]
    heading = ["Setting", *(run.label for run in runs)]
    rows = [[name, *(escape(str(values[name])) for values in flat)] for name in flat[0]]
    differing = [row for row in rows if len(set(row[1:])) > 1]
    everything = f"<details><summary>All settings</summary>{html.table(heading, rows)}</details>"
    return (html.table(heading, differing) if differing else "") + everything
