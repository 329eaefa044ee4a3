"""Prints the GTP engine's resident memory while it analyses one game after another.

python experiments/engine_memory.py --minutes=60
"""

import subprocess
import sys
import time

from absl import app, flags

_MINUTES = flags.DEFINE_float("minutes", 60, "How long to analyse.", lower_bound=0)
_SIZE = flags.DEFINE_integer("size", 9, "The side of the board.")
_SECONDS = flags.DEFINE_float("seconds", 5, "How long to stay on each position.", lower_bound=0)
_READINGS = 12


def resident_mebibytes(process: subprocess.Popen[str]) -> float:
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(process.pid)])) / 1024


def ask(engine: subprocess.Popen[str], command: str, seconds: float = 0) -> list[str]:
    """Returns the lines of the reply. An empty line of input ends it after `seconds`."""
    assert engine.stdin is not None
    assert engine.stdout is not None
    print(command, file=engine.stdin, flush=True)
    lines = [engine.stdout.readline().strip()]
    deadline = time.monotonic() + seconds
    while lines[-1]:
        lines.append(engine.stdout.readline().strip())
        if seconds and time.monotonic() > deadline:
            print(file=engine.stdin, flush=True)
            seconds = 0
    if not lines[0].startswith("="):
        raise RuntimeError(f"the engine answered {command} with {lines[0]!r}")
    return lines[:-1]


def main(arguments: list[str]) -> None:
    if arguments[1:]:
        raise app.UsageError(f"unexpected argument {arguments[1]!r}; write flags as --name=value")
    command = [sys.executable, "-m", "alphazero_jax", "gtp"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as engine:
        ask(engine, f"boardsize {_SIZE.value}")
        started = time.monotonic()
        positions = 0
        moves = 0
        for reading in range(1, _READINGS + 1):
            while time.monotonic() - started < 60 * _MINUTES.value * reading / _READINGS:
                color = "bw"[moves % 2]
                best = ask(engine, f"lz-analyze {color} 10", _SECONDS.value)[-1].split()[2]
                positions += 1
                moves += 1
                is_over = best == "pass" or moves > _SIZE.value**2
                ask(engine, "clear_board" if is_over else f"play {color} {best}")
                if is_over:
                    moves = 0
            minutes = (time.monotonic() - started) / 60
            memory = resident_mebibytes(engine)
            print(f"{minutes:5.1f} minutes  {positions:5} positions  {memory:6.0f} MiB", flush=True)


if __name__ == "__main__":
    app.run(main)
