"""Several `study` commands on one directory."""

import json
import subprocess
import sys

import alphazero_jax as az

STUDY = """
seeds = [0, 1]
match = { game = "tic_tac_toe", pairs = 4 }
variant = [
  { name = "a", player = "random" },
  { name = "b", player = "flat_mc:simulations=4" },
  { name = "c", player = "flat_mc:simulations=4,leaves=2" },
]
"""
# It finishes one cell, and then holds the next until it is killed.
STUCK_WORKER = """
import sys
import alphazero_jax as az

labels = []

def on_progress(_, status):
    if (label := status.partition(": ")[2]) not in labels:
        labels.append(label)
        print(label, flush=True)
    if len(labels) == 2:
        sys.stdin.read()

az.study(sys.argv[1], sys.argv[2], on_progress=on_progress)
"""


def test_workers_share_the_cells_and_one_that_dies_loses_only_its_own(tmp_path, request):
    file, work = tmp_path / "study.toml", tmp_path / "work"
    file.write_text(STUDY)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    other = subprocess.Popen([sys.executable, "-c", STUCK_WORKER, file, work], **pipes)
    request.addfinalizer(other.kill)
    alone = az.study(file, tmp_path / "alone")
    finished, held = other.stdout.readline().strip(), other.stdout.readline().strip()

    labels = []

    def on_progress(_, status):
        labels.append(status.partition(": ")[2])
        if labels[-1].startswith("waiting"):
            other.kill()

    shared = az.study(file, work, on_progress=on_progress)
    *before, waiting, last = dict.fromkeys(labels)
    assert (waiting, last) == (f"waiting for another worker's {held}", held)
    assert len({finished, held, *before}) == 2 + len(before) == 6
    assert shared.comparisons == alone.comparisons
    assert len(json.loads((work / "results.json").read_text())["variants"]) == 3
