"""Trains `fast` and the `gumbel` baseline, rates both against GNU Go, and draws Elo over minutes.

    python experiments/learning_curve.py --workdir=runs/curve

It takes about two and a half hours, and needs the machine to itself while it trains. The same
command goes on after a stop. It writes `learning_curve.json` and `learning_curve.svg` there.
"""

import collections
import dataclasses
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags
from matplotlib.figure import Figure

import alphazero_jax as az
from alphazero_jax.arena import ratings
from alphazero_jax.arena.standings import encounters_of, points_by_opening
from alphazero_jax.runtime import describe_machine
from alphazero_jax.storage.files import write_json

_WORKDIR = flags.DEFINE_string("workdir", "runs/curve", "Holds the runs and the results.")
_FAST = flags.DEFINE_list("fast", "1,1.5,3,10", "Minutes. Each is a run, as schedules follow it.")
_BASELINE = flags.DEFINE_list("baseline", "5,15,30,60", "Minutes, all from one run.")
_SEEDS = flags.DEFINE_list("seeds", "1,2,3", "Of `fast`. The baseline takes the first.")
_PAIRS = flags.DEFINE_integer("pairs", 50, "Openings per match, each played with both colours.")
_OUTSIDE_PAIRS = flags.DEFINE_integer("outside_pairs", 20, "The same against slow GNU Go.")
_FAST_FLAGS = flags.DEFINE_multi_string("fast_flag", [], "One more flag for the runs of `fast`.")
_SCALE = flags.DEFINE_string("scale", "laptop", "Of both recipes.")

_GNU_GO = "GNU Go level 10"
_LINES = {"fast": ("fast", "#0072b2"), "gumbel": ("pgx's example, tuned", "#d55e00")}


@dataclasses.dataclass(frozen=True)
class Point:
    """A network after some minutes of training."""

    recipe: str
    minutes: float
    seed: int
    network: Path

    @property
    def name(self) -> str:
        return f"{self.recipe}, {self.minutes:g} minutes, seed {self.seed}"


def train(recipe: str, minutes: float, seed: int, *more: str) -> Path:
    """Trains in a process of its own, so that its minutes include importing and compiling."""
    run = Path(_WORKDIR.value, f"{recipe}-{minutes:g}-{seed}")
    unfinished = run.with_name(f"{run.name}-unfinished")
    if not run.exists():
        shutil.rmtree(unfinished, ignore_errors=True)  # Resuming would compile twice.
        settings = {"recipe": recipe, "scale": _SCALE.value, "minutes": minutes, "seed": seed}
        command = [sys.executable, "-m", "alphazero_jax", "train", f"--workdir={unfinished}", *more]
        command += [f"--{name}={value}" for name, value in settings.items()]
        with tempfile.TemporaryDirectory() as cache:
            empty = {"JAX_COMPILATION_CACHE_DIR": cache}
            subprocess.run(command, check=True, env=os.environ | empty)
        unfinished.rename(run)
    return run


def baseline_points(seed: int) -> list[Point]:
    """Its rate is constant, so a snapshot stands for a shorter run. It spends nothing on rating."""
    *earlier, total = map(float, _BASELINE.value)
    run = train("gumbel", total, seed, "--monitor.pairs=0", "--monitor.snapshot_every=1")
    history = az.read_metrics(run)
    points = []
    for minutes in earlier:
        line = next((line for line in history if line["seconds"] >= 60 * minutes), history[-1])
        snapshot = run / "snapshots" / f"{line['iteration']:06d}.safetensors"
        points.append(Point("gumbel", minutes, seed, snapshot))
    return [*points, Point("gumbel", total, seed, run)]


def play(first: Point, second: Point | None) -> dict[str, Any]:
    """Returns `first`'s points in each opening's games, against `second` or GNU Go."""
    specs = [f"gumbel:net={point.network},simulations=64" for point in (first, second) if point]
    pairs = (_PAIRS if second else _OUTSIDE_PAIRS).value
    result = az.match([*specs, "gnugo:level=10"][:2], {"pairs": pairs, "seed": first.seed})
    print(result.as_text(), flush=True)
    points = points_by_opening(result.games)
    totals = {"points": sum(map(sum, points)), "games": sum(map(len, points))}
    return totals | {"distinct_games": result.distinct_games, "openings": points}


def evidence(match: dict[str, Any], first: int = 0, second: int = 1) -> list[ratings.Encounter]:
    distinct = match.get("distinct_games", match["games"])
    return encounters_of(first, second, match["openings"], distinct)


def scores(matches: Sequence[dict[str, Any]]) -> Iterator[str]:
    """Yields each pairing's score, with its 95% interval over the seeds."""
    by_pairing = collections.defaultdict(list)
    for match in matches:
        names = (name.partition(", seed")[0] for name in match["players"])
        by_pairing[" against ".join(names)].append(evidence(match))
    for name, seeds in by_pairing.items():
        yield "{}: {:.0%} ({:.0%} to {:.0%})".format(name, *ratings.score_over_seeds(seeds))


def rate(points: Sequence[Point], matches: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Returns each point's Elo against GNU Go, from one fit to all the matches."""
    names = [_GNU_GO, *(point.name for point in points)]
    encounters = [
        each for match in matches for each in evidence(match, *map(names.index, match["players"]))
    ]
    return [
        {"recipe": point.recipe, "minutes": point.minutes, "seed": point.seed}
        | dataclasses.asdict(rating)
        for point, rating in zip(
            points, ratings.fit_ratings(len(names), encounters)[1:], strict=True
        )
    ]


def draw(rated: Sequence[dict[str, Any]]) -> Figure:
    figure = Figure(figsize=(7, 3.8), layout="constrained")
    axes = figure.subplots()
    axes.axhline(0, color="#555555", linestyle="--", linewidth=1, label=_GNU_GO)
    for recipe, (label, color) in _LINES.items():
        rows = [[row[name] for name in ("minutes", "elo", "low", "high")] for row in rated]
        own = np.array(rows, float)[[row["recipe"] == recipe for row in rated]]
        minutes, elo, low, high = own.T
        axes.errorbar(minutes, elo, (elo - low, high - elo), fmt=".", color=color, alpha=0.5)
        times = np.unique(minutes)
        axes.plot(times, [elo[minutes == time].mean() for time in times], color=color, label=label)
    ticks = sorted({row["minutes"] for row in rated})
    axes.set_xscale("log")
    axes.minorticks_off()
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.set_title("9×9 Go from random weights, at 64 simulations", loc="left")  # noqa: RUF001
    axes.set_xlabel("Minutes of training, compiling included")
    axes.set_ylabel("Elo against GNU Go (95%)")
    axes.legend(loc="lower left", frameon=False)
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def main(arguments: list[str]) -> None:
    if arguments[1:]:
        raise app.UsageError(f"unexpected argument {arguments[1]!r}; write flags as --name=value")
    az.start_runtime()
    seeds = list(map(int, _SEEDS.value))
    totals = list(map(float, _FAST.value))
    curves = [
        [Point("fast", m, seed, train("fast", m, seed, *_FAST_FLAGS.value)) for m in totals]
        for seed in seeds
    ]
    baseline = baseline_points(seeds[0])

    pairings: list[tuple[Point, Point | None]] = []
    for curve in curves:
        pairings += [(point, baseline[-1]) for point in curve[:-1]]
        pairings += [(point, None) for point in curve[-2:]]
    for curve in (baseline, *curves):
        pairings += itertools.pairwise(curve)

    file = Path(_WORKDIR.value, "learning_curve.json")
    stored: dict[str, Any] = {"machine": describe_machine(), "matches": []}
    if file.exists():
        stored = json.loads(file.read_text())
    known = stored["matches"]
    matches = []
    for first, second in pairings:
        players = [first.name, second.name if second else _GNU_GO]
        if players not in (match["players"] for match in known):
            known.append({"players": players, **play(first, second)})
            write_json(file, stored)
        matches += [match for match in known if match["players"] == players]
    rated = rate([*baseline, *itertools.chain(*curves)], matches)
    write_json(file, stored | {"ratings": rated})
    print(*scores(matches), sep="\n")
    draw(rated).savefig(file.with_suffix(".svg"), metadata={"Date": None})


if __name__ == "__main__":
    app.run(main)
