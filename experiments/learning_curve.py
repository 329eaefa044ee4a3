"""Plays a run's final network against GNU Go and against its own snapshots, and draws the Elo.

    python experiments/learning_curve.py runs/fast

Matches already in the output's JSON file are kept, so the command can be stopped and run again.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags
from matplotlib.figure import Figure

import alphazero_jax as az

_MINUTES = flags.DEFINE_list("minutes", "2,3,5.5", "Play the snapshots nearest to these times.")
_PAIRS = flags.DEFINE_integer("pairs", 50, "Openings per match, each played with both colours.")
_OUT = flags.DEFINE_string("out", "runs/learning_curve", "Writes OUT.json and OUT.svg.")

_GNU_GO = "gnugo:level=10"
_COLOR, _GREY = "#0072b2", "#555555"


def searcher(network: Path) -> str:
    return f"gumbel:net={network},simulations=64"


def play(opponent: str, workdir: Path) -> dict[str, Any]:
    """Returns the final network's results, and its lead in Elo."""
    result = az.match([opponent, searcher(workdir)], {"pairs": _PAIRS.value})
    print(result.as_text(), flush=True)
    names = ("games", "wins", "draws", "losses", "disputed", "elo", "elo_low", "elo_high")
    return {name: getattr(result.players[1], name) for name in names}


def draw(matches: dict[str, Any], final_minutes: float) -> Figure:
    def deficit(match: dict[str, Any]) -> np.ndarray:
        return -np.array([match["elo"], match["elo_high"], match["elo_low"]], float)

    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes = figure.subplots()
    level, low, high = deficit(matches[_GNU_GO])
    axes.axhspan(low, high, color=_GREY, alpha=0.12, linewidth=0)
    axes.axhline(level, color=_GREY, linestyle="--", label="GNU Go level 10")

    snapshots = sorted((m for m in matches.values() if "minutes" in m), key=lambda m: m["minutes"])
    minutes = [*(match["minutes"] for match in snapshots), final_minutes]
    elo, low, high = np.transpose([*map(deficit, snapshots), np.zeros(3)])
    label = "fast, at 64 simulations"
    axes.errorbar(minutes, elo, (elo - low, high - elo), fmt="o-", color=_COLOR, label=label)

    axes.set_title("9×9 Go from random weights", loc="left")  # noqa: RUF001
    axes.set_xlabel("Minutes of training, compiling included")
    axes.set_ylabel("Elo against the final network (95%)")
    axes.set_xlim(left=0)
    axes.legend(loc="lower right", frameon=False)
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def main(arguments: list[str]) -> None:
    if len(arguments) != 2:
        raise app.UsageError("name one work directory")
    az.start_runtime()
    workdir, results = Path(arguments[1]), Path(f"{_OUT.value}.json")
    history = az.read_metrics(workdir)
    rated = [line for line in history[:-1] if "elo" in line]

    opponents: dict[str, tuple[str, dict[str, float]]] = {_GNU_GO: (_GNU_GO, {})}
    for minutes in map(float, _MINUTES.value):
        line = rated[np.argmin([abs(line["seconds"] - 60 * minutes) for line in rated])]
        snapshot = workdir / "snapshots" / f"{line['iteration']:06d}.safetensors"
        when = {"minutes": round(line["seconds"] / 60, 2)}
        opponents[f"iteration {line['iteration']}"] = searcher(snapshot), when

    matches = json.loads(results.read_text()) if results.exists() else {}
    results.parent.mkdir(parents=True, exist_ok=True)
    for name, (opponent, when) in opponents.items():
        if name not in matches:
            matches[name] = when | play(opponent, workdir)
            results.with_suffix(".tmp").write_text(json.dumps(matches, indent=2) + "\n")
            results.with_suffix(".tmp").replace(results)
    draw(matches, history[-1]["seconds"] / 60).savefig(f"{_OUT.value}.svg", metadata={"Date": None})


if __name__ == "__main__":
    app.run(main)
