"""One self-contained HTML page for a run, or for several side by side."""

import dataclasses
import os
from collections.abc import Sequence
from html import escape
from pathlib import Path

from matplotlib.figure import Figure

from alphazero_jax.config.run import TrainConfig
from alphazero_jax.errors import UserError
from alphazero_jax.game_names import GO_SIZES, is_go
from alphazero_jax.networks.files import newest_saved
from alphazero_jax.networks.network import Network
from alphazero_jax.networks.parts import has
from alphazero_jax.play.ratings import score_text
from alphazero_jax.reports import html
from alphazero_jax.reports.boards import plot_judgement
from alphazero_jax.reports.curves import plot_errors_by_move, plot_metrics, run_color
from alphazero_jax.reports.patterns import plot_patterns
from alphazero_jax.reports.progress import last_against_yardsticks, snapshot_ratings
from alphazero_jax.storage.files import PathLike, require_replaceable, write_atomically
from alphazero_jax.storage.metrics import Metrics, read_lines, read_metrics
from alphazero_jax.storage.workdir import Workdir

_BODY = """{summary}
<h2>Training</h2>
{curves}
<p class="note">{note}</p>
{sections}
<h2>Settings</h2>
{settings}"""
_SELF_PLAY = """Each snapshot's policy, without search, plays earlier snapshots of its own run and
the fixed players of the dotted lines. <code>random</code> is rated 0, or without its line the
initial network. To compare two runs closely, use <code>match</code>. The band is a 95% interval,
and is left out where the games set no bound.
Losses are on the examples being trained on, and rise when self-play finds harder positions."""
_STAGES = """Stages run one after another, so each curve covers its own part of the time. Accuracy
and errors are on people's held-out games, but AlphaGo's value errors on games that it played."""
_TITLES = r"Training report|\d+ runs side by side"
_FINDINGS = (
    "rollout_accuracy",
    "tree_accuracy",
    "move_accuracy",
    "value_error",
    "train_value_error",
    "rollout_error",
)
_PATTERNS = {
    "openings": "The share of sampled games that start so. In Go, symmetries are merged.",
    "corners": "The share of corners that start so, in any corner and with either colour first.",
}


@dataclasses.dataclass(frozen=True)
class _Run:
    workdir: Workdir
    config: TrainConfig
    history: list[Metrics]
    network: Network | None
    color: str

    @property
    def label(self) -> str:
        name = escape(self.workdir.path.resolve().name.encode(errors="replace").decode())
        return f'<span style="color: {self.color}">&#9679;</span> {name}'

    def figure(self, figure: Figure, description: str) -> str:
        image = html.image(html.svg(figure), description)
        return f"<figure><figcaption>{self.label}</figcaption>{image}</figure>"


def report(workdirs: Sequence[PathLike] | PathLike, out: PathLike | None = None) -> Path:
    """Writes the page and returns its path.

    By default that is `report.html` in the run's directory; for several runs, `comparison.html`
    in the first one's.
    """
    if isinstance(workdirs, str | os.PathLike):
        workdirs = [workdirs]
    if not workdirs:
        raise UserError("a report needs one or more work directories, such as runs/fast")
    out = Path(out).expanduser() if out else None
    first = Workdir.at(workdirs[0])
    path = out or (first.report_file if len(workdirs) == 1 else first.path / "comparison.html")
    require_replaceable(path, "a report on runs", lambda old: html.is_page(old, _TITLES))
    runs = []
    for index, workdir in enumerate(map(Workdir.at, workdirs)):
        config, history = workdir.read_config(), read_metrics(workdir.path)
        saved = newest_saved(workdir) if is_go(config.game) else None
        runs.append(_Run(workdir, config, history, saved and saved[1], run_color(index)))
    write_atomically(path, _page(runs))
    return path


def report_on_run(workdir: Workdir, network: Network) -> None:
    """Writes a run's own page without reading a checkpoint, which would take every host."""
    run = _Run(workdir, workdir.read_config(), read_metrics(workdir.path), network, run_color(0))
    write_atomically(workdir.report_file, _page([run]))


def _page(runs: Sequence[_Run]) -> str:
    sections = {
        "Against fixed players": _yardsticks(runs),
        "Stages": _stages(runs),
        "Gate and resignation": _gate_and_resignation(runs),
        **{f"Commonest {kind}": _patterns(runs, kind) for kind in _PATTERNS},
        "What the network sees": "\n".join(_board(run) for run in runs if is_go(run.config.game)),
    }
    curves = plot_metrics(*(run.history for run in runs))
    body = _BODY.format(
        summary=_summary(runs),
        note=" ".join(sorted({_STAGES if run.config.has_stages else _SELF_PLAY for run in runs})),
        curves=html.image(html.svg(curves), "Metrics against minutes"),
        sections="\n".join(f"<h2>{title}</h2>\n{text}" for title, text in sections.items() if text),
        settings=_settings(runs),
    )
    return html.page(
        "Training report" if len(runs) == 1 else f"{len(runs)} runs side by side", body
    )


def _summary(runs: Sequence[_Run]) -> str:
    rows = []
    for run in runs:
        last, ratings = (run.history or [{}])[-1], snapshot_ratings(run.history)
        counts = (f"{last.get(name, 0):,}" for name in ("iteration", "games", "positions"))
        newest = max((name for name in ratings if isinstance(name, int)), default=0)
        elo = ratings[newest].as_text() if newest else "not rated"
        names = map(escape, (run.config.recipe, run.config.game))
        rows.append([run.label, *names, f"{last.get('seconds', 0) / 60:.1f}", *counts, elo])
    return html.table(
        ["Run", "Recipe", "Game", "Minutes", "Iterations", "Games", "Positions", "Elo"], rows
    )


def _yardsticks(runs: Sequence[_Run]) -> str:
    rows = [
        [run.label, *map(escape, row)]
        for run in runs
        for row in last_against_yardsticks(run.history)
    ]
    heading = ["Run", "Opponent", "Last played at minute", "Games", "Score of the raw policy"]
    return html.table(heading, rows) if rows else ""


def _stages(runs: Sequence[_Run]) -> str:
    rows, figures = [], []
    for run in runs:
        for stage, last in {m["stage"]: m for m in run.history if "stage" in m}.items():
            found = (
                f"{name.replace('_', ' ')} {last[name]:.3f}" for name in _FINDINGS if name in last
            )
            cells = str(stage), f"{last['games']:,}", f"{last['positions']:,}", ", ".join(found)
            rows.append([run.label, *map(escape, cells)])
            if "errors_by_move" in last:
                figure = plot_errors_by_move({"value network": [last["errors_by_move"]]})
                figures.append(run.figure(figure, "Value error by move number"))
    heading = ["Run", "Stage", "Games", "Positions", "At its end"]
    return "\n".join([html.table(heading, rows), *figures]) if rows else ""


def _gate_and_resignation(runs: Sequence[_Run]) -> str:
    rows = []
    for run in (run for run in runs if run.config.gate.every or run.config.resign.enabled):
        last, gates = (run.history or [{}])[-1], [m for m in run.history if "promoted" in m]
        passed = [str(line["iteration"]) for line in gates if line["promoted"]]
        tested, false = last.get("resignations_tested"), last.get("false_resignations", 0)
        rate = "not measured: no game that played on fell below a threshold in force"
        if tested:
            rate = f"{score_text(false / tested, tested)}: {false} of {tested}"
        threshold = str(last.get("resign_threshold", "none"))
        cells = f"{len(passed)} of {len(gates)}", ", ".join(passed), threshold, rate
        rows.append([run.label, *map(escape, cells)])
    heading = ["Run", "Promotions", "At iterations", "Last threshold", "False-resignation rate"]
    note = (
        '<p class="note">The rate is among the games that played on and would have been resigned '
        "at the threshold then in force, with its 95% interval.</p>"
    )
    return html.table(heading, rows) + note if rows else ""


def _patterns(runs: Sequence[_Run], kind: str) -> str:
    figures = []
    for run in runs:
        lines, size = read_lines(run.workdir.openings_file), GO_SIZES.get(run.config.game)
        if figure := plot_patterns(lines, kind, run.history, size, run.color):
            figures.append(run.figure(figure, f"How often the commonest {kind} were played"))
    return "\n".join([*figures, f'<p class="note">{_PATTERNS[kind]}</p>']) if figures else ""


def _board(run: _Run) -> str:
    if run.network is None:
        return f"<p>{run.label} has no checkpoint yet.</p>"
    if not has(run.network.config, run.network.params, "supervised"):
        return ""
    figure = plot_judgement(run.network, run.config.komi)
    return run.figure(figure, "A position with the network's policy and ownership")


def _settings(runs: Sequence[_Run]) -> str:
    flat = [run.config.flat() for run in runs]
    heading = ["Setting", *(run.label for run in runs)]
    rows = [[name, *(escape(str(values[name])) for values in flat)] for name in flat[0]]
    differing = [row for row in rows if len(set(row[1:])) > 1]
    everything = f"<details><summary>All settings</summary>{html.table(heading, rows)}</details>"
    return (html.table(heading, differing) if differing else "") + everything
