"""Measures time and memory at a usual size and at ten times it, and prints a table.

    python experiments/scaling.py

Each size has a process of its own, after one that fills the compile cache.
"""

import concurrent.futures
import dataclasses
import math
import multiprocessing
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from absl import app, flags

import alphazero_jax as az

_ONLY = flags.DEFINE_list("rows", None, "The rows to measure; by default all.")
_ITERATIONS = 9
_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


def iteration_seconds(folder: Path, settings: dict[str, object]) -> float:
    fixed = {"iterations": _ITERATIONS, "growth.boards": "", "growth.simulations": 1}
    az.train(folder, fixed | {"monitor.pairs": 0} | settings)
    lines = az.read_metrics(folder)
    return statistics.median(lines[0]["positions"] / line["positions_per_second"] for line in lines)


def games(folder: Path, size: int) -> float:
    return iteration_seconds(folder, {"selfplay.games": size})


def replay(folder: Path, size: int) -> float:
    return iteration_seconds(folder, {"replay.capacity": size, "replay.window": size})


def simulations(folder: Path, size: int) -> float:
    players = ["policy:net=go9", f"gumbel:net=go9,simulations={size}"]
    return az.match(players, {"pairs": 8}).players[1].seconds_per_move


def records(folder: Path, size: int) -> float:
    source = folder.parent / f"{size}.sgf"
    if not source.exists():  # By the process that is not measured.
        played = az.match(["random", "random"], {"pairs": size // 2}).games
        source.write_bytes(b"".join(game.record.to_bytes() for game in played))
    import_records = az.import_records
    started = time.perf_counter()
    import_records([source], folder)
    return time.perf_counter() - started


def players(folder: Path, size: int) -> float:
    az.match(["policy:net=go9"] * 2, {"pairs": 1})  # Tracing is not the tournament's work.
    started = time.perf_counter()
    az.match(["policy:net=go9"] * size, {"pairs": 1})
    return time.perf_counter() - started


@dataclasses.dataclass(frozen=True)
class Row:
    """`measure` returns seconds, and `work` what those should be proportional to."""

    measure: Callable[[Path, int], float]
    usual: int
    timed: str
    work: Callable[[int], int] = int


_ROWS = {
    "games": Row(games, 64, "an iteration"),
    "replay": Row(replay, 100_000, "an iteration"),
    "simulations": Row(simulations, 64, "a move"),
    "records": Row(records, 2_000, "the import"),
    "players": Row(players, 3, "the round robin", lambda size: math.comb(size, 2)),
}


def seconds_and_mebibytes(row: str, scratch: str, size: int) -> tuple[float, float]:
    az.start_runtime()
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        seconds = _ROWS[row].measure(Path(folder), size)
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _RSS_UNIT / 2**20


def main(arguments: list[str]) -> None:
    if arguments[1:]:
        raise app.UsageError(f"unexpected argument {arguments[1]!r}; write flags as --name=value")
    spawn = multiprocessing.get_context("spawn")
    print("| What grows | Sizes | Work | Timed | Seconds | Peak MiB |\n" + "|---" * 6 + "|")
    with (
        tempfile.TemporaryDirectory() as scratch,
        concurrent.futures.ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool,
    ):
        for name in _ONLY.value or _ROWS:
            row = _ROWS[name]
            small = row.usual
            large = 10 * row.usual
            sizes = small, small, large, large
            measured = list(pool.map(seconds_and_mebibytes, [name] * 4, [scratch] * 4, sizes))
            (t, m), (big_t, big_m) = measured[1::2]
            print(
                f"| {name} | {small:,} to {large:,} | {row.work(large) / row.work(small):g}x "
                f"| {row.timed} | {t:.3g} to {big_t:.3g} ({big_t / t:.1f}x) "
                f"| {m:,.0f} to {big_m:,.0f} ({big_m / m:.1f}x) |",
                flush=True,
            )


if __name__ == "__main__":
    app.run(main)
