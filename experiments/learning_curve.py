"""Plays snapshots of a run against GNU Go, and draws its score against the minutes of training.

    python experiments/learning_curve.py runs/fast --minutes=2,3,5,10

Results already in the output's JSON file are kept, so the command can be stopped and run again.
"""

import json
from pathlib import Path
from typing import Any

from absl import app, flags
from matplotlib.figure import Figure
from scipy import stats

import alphazero_jax as az

_MINUTES = flags.DEFINE_list("minutes", "2,3,5,10", "Play the snapshots nearest to these times.")
_PAIRS = flags.DEFINE_integer("pairs", 50, "Openings per snapshot, each played with both colours.")
_OUT = flags.DEFINE_string("out", "runs/learning_curve", "Writes OUT.json and OUT.svg.")


def measure(workdir: Path, line: dict[str, Any], pairs: int) -> dict[str, Any]:
    snapshot = workdir / "snapshots" / f"{line['iteration']:06d}.safetensors"
    players = ["gnugo:level=10", f"gumbel:net={snapshot},simulations=64"]
    ours = az.match(players, {"pairs": pairs}).players[1]
    counts = {name: getattr(ours, name) for name in ("games", "wins", "disputed")}
    return {"iteration": line["iteration"], "minutes": round(line["seconds"] / 60, 2), **counts}


def draw(points: list[dict[str, Any]]) -> Figure:
    figure = Figure(figsize=(7, 3.4), layout="constrained")
    axes = figure.subplots()
    minutes = [point["minutes"] for point in points]
    scores = [100 * point["wins"] / point["games"] for point in points]
    tests = [stats.binomtest(point["wins"], point["games"]) for point in points]
    low, high = zip(*(test.proportion_ci(method="wilson") for test in tests), strict=True)
    axes.fill_between(minutes, [100 * x for x in low], [100 * x for x in high], alpha=0.2, lw=0)
    axes.plot(minutes, scores, "o-")
    axes.axhline(50, color="grey", linestyle="--", linewidth=1)
    axes.set(xlim=(0, None), ylim=(0, 100), ylabel="Games won, % (95% interval)")
    axes.set_xlabel("Minutes from random weights, compiling included")
    axes.set_title("9x9 Go against GNU Go level 10", loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def main(arguments: list[str]) -> None:
    if len(arguments) != 2:
        raise app.UsageError("name one work directory")
    az.start_runtime()
    workdir, results = Path(arguments[1]), Path(f"{_OUT.value}.json")
    snapshots = [line for line in az.read_metrics(workdir) if "elo" in line]
    points = json.loads(results.read_text()) if results.exists() else []
    results.parent.mkdir(parents=True, exist_ok=True)
    for seconds in (60 * float(minutes) for minutes in _MINUTES.value):
        line = min(snapshots, key=lambda line: abs(line["seconds"] - seconds))
        if all(point["iteration"] != line["iteration"] for point in points):
            points.append(measure(workdir, line, _PAIRS.value))
            points.sort(key=lambda point: point["iteration"])
            results.with_suffix(".tmp").write_text(json.dumps(points, indent=2) + "\n")
            results.with_suffix(".tmp").replace(results)
    draw(points).savefig(f"{_OUT.value}.svg", metadata={"Date": None})


if __name__ == "__main__":
    app.run(main)
