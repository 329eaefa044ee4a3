"""Progress on stderr: a bar in a terminal, and a line now and then in a log."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

_SECONDS_BETWEEN_LINES = 15


@contextlib.contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float, str], None]]:
    """Yields a function of the share done and a short status."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    columns = (
        progress.SpinnerColumn(),
        label,
        progress.BarColumn(bar_width=20),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False),
    )
    bar = progress.Progress(*columns, console=console, transient=True, refresh_per_second=2)
    task = bar.add_task("compiling", total=1)
    last_line = time.monotonic()

    def update(done: float, status: str) -> None:
        nonlocal last_line
        bar.update(task, completed=done, description=status)
        if not console.is_terminal and time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            print(f"{label} {done:4.0%}  {status}", file=sys.stderr, flush=True)

    with bar if console.is_terminal else contextlib.nullcontext():
        yield update
