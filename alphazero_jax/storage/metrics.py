"""A run's metrics: `metrics.jsonl`, and the same numbers for TensorBoard."""

import contextlib
import json
import time
from pathlib import Path
from typing import Any

from tensorboardX.proto.event_pb2 import Event
from tensorboardX.record_writer import RecordWriter

from alphazero_jax.errors import UserError, checks_arguments
from alphazero_jax.storage.files import PathLike, write_atomically, writing
from alphazero_jax.storage.workdir import LOGS, Workdir

Metrics = dict[str, Any]


@checks_arguments
def read_metrics(workdir: PathLike) -> list[Metrics]:
    """Returns one dictionary per iteration of a run. A line that a kill cut short is left out."""
    run = Workdir.at(workdir, LOGS)
    run.read_config()
    return read_lines(run.metrics_file)


def read_lines(path: Path) -> list[Metrics]:
    """Returns the whole lines of a file with one per iteration, or none if it is missing."""
    lines = []
    content = path.read_bytes() if path.exists() else b""
    for number, text in enumerate(content.split(b"\n")[:-1], start=1):
        try:
            line = json.loads(text)
            line["iteration"] = int(line["iteration"])
        except (ValueError, KeyError, TypeError):
            raise UserError(f"line {number} of {path} is damaged; delete it") from None
        lines.append(line)
    return lines


def write_lines(path: Path, lines: list[Metrics]) -> None:
    write_atomically(path, "".join(map(_json_line, lines)))


def append_line(path: Path, line: Metrics) -> None:
    with writing(path), path.open("a") as file:
        file.write(_json_line(line))


class MetricsLog:
    """Appends to both logs, after rewriting TensorBoard's from the `history` in the other."""

    def __init__(self, workdir: Workdir, history: list[Metrics]) -> None:
        self._file = workdir.metrics_file
        self._events_file = workdir.tensorboard / f"events.out.tfevents.{int(time.time())}.train"
        with writing(self._events_file):
            workdir.tensorboard.mkdir(exist_ok=True)
            for old in workdir.tensorboard.glob("events.out.tfevents.*.train"):
                old.unlink()
            # Not a SummaryWriter: its thread would hide a full disk from the run.
            self._events = RecordWriter(str(self._events_file.absolute()))
        self._write_events([Event(file_version="brain.Event:2"), *map(_event, history)])

    def append(self, line: Metrics) -> None:
        append_line(self._file, line)
        self._write_events([_event(line)])

    def close(self) -> None:
        with contextlib.suppress(OSError):  # Every write was flushed, and its failure reported.
            self._events.close()

    def _write_events(self, events: list[Event]) -> None:
        with writing(self._events_file):
            for event in events:
                self._events.write(event.SerializeToString())
            self._events.flush()


def _json_line(line: Metrics) -> str:
    return json.dumps(line, allow_nan=False) + "\n"


def _event(line: Metrics) -> Event:
    event = Event(step=line["iteration"], wall_time=line["seconds"])
    for name, value in line.items():
        if isinstance(value, int | float) and name != "iteration":
            event.summary.value.add(tag=name, simple_value=value)
    return event
