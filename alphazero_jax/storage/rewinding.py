"""Takes a work directory back to a checkpoint, and loses nothing that was written after it."""

import itertools
import logging
import shutil

from alphazero_jax.storage import checkpoints
from alphazero_jax.storage.files import writing
from alphazero_jax.storage.metrics import read_lines, write_lines
from alphazero_jax.storage.workdir import Workdir, numbered

_log = logging.getLogger(__name__)


def rewind(run: Workdir, iteration: int) -> None:
    """Moves later files to a new folder in `set_aside/`, with a copy of any log that goes on."""
    named = (*run.snapshots.glob("*"), *run.games.glob("*"))
    named += tuple(checkpoints.list_checkpoints(run.checkpoints))
    later = [path for _, path in numbered(named, after=iteration)]
    logs = {path: read_lines(path) for path in (run.metrics_file, run.openings_file)}
    kept = {path: [m for m in lines if m["iteration"] <= iteration] for path, lines in logs.items()}
    cut = [path for path in logs if kept[path] != logs[path]]
    with writing(run.path):
        checkpoints.delete_unfinished(run.checkpoints)
        if later or cut:
            folders = (run.set_aside / str(number) for number in itertools.count(1))
            aside = next(folder for folder in folders if not folder.exists())
            for path in (*cut, *later):
                target = aside / path.relative_to(run.path)
                target.parent.mkdir(parents=True, exist_ok=True)
                (shutil.copyfile if path in cut else shutil.move)(path, target)
            message = "the run goes on from iteration %d; what it wrote after that is now in %s"
            _log.warning(message, iteration, run.where(aside))
    for path, lines in kept.items():  # This also drops a line that a kill cut short.
        write_lines(path, lines)
