"""The wait for a default run's first iteration, with an empty compile cache and a warm one."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from alphazero_jax.benchmarks.timing import BenchRow
from alphazero_jax.errors import RunError
from alphazero_jax.runtime import default_scale
from alphazero_jax.storage.workdir import Workdir


def start_row() -> BenchRow:
    with tempfile.TemporaryDirectory() as folder:
        cold, warm = (_seconds(Path(folder, name), Path(folder, "cache")) for name in "ab")
    return BenchRow("start_9", "s", cold, "the same with a warm cache", warm)


def _seconds(workdir: Path, cache: Path) -> float:
    """Runs the real command, until it has logged an iteration."""
    command = [sys.executable, "-m", "alphazero_jax", "train", f"--workdir={workdir}"]
    # This process may hold most of an accelerator's memory.
    own = {"JAX_COMPILATION_CACHE_DIR": str(cache), "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    started = time.monotonic()
    log = Workdir(workdir).metrics_file
    with subprocess.Popen(
        [*command, f"--scale={default_scale()}"], env=os.environ | own, stderr=subprocess.DEVNULL
    ) as process:
        try:
            while not (log.exists() and log.stat().st_size):
                if process.poll() is not None:
                    raise RunError(f"a default run ended with status {process.returncode}")
                time.sleep(0.05)
            return time.monotonic() - started
        finally:
            process.kill()
