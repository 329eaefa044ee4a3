"""The host's side of a run: resume, iterate, log and save."""

import contextlib
import logging
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

import jax
import numpy as np

from alphazero_jax import hosts
from alphazero_jax.config.run import TrainConfig
from alphazero_jax.errors import UserError
from alphazero_jax.networks.network import Network
from alphazero_jax.reports.page import report_on_run
from alphazero_jax.storage import checkpoints
from alphazero_jax.storage.metrics import Metrics, MetricsLog, read_metrics
from alphazero_jax.storage.rewinding import rewind
from alphazero_jax.storage.workdir import Workdir
from alphazero_jax.training.interrupts import deferred_interrupts

_log = logging.getLogger(__name__)


class Course(Protocol):
    """A run in progress: self-play, or stages on records. Only `begin` and what follows compile."""

    @property
    def iteration(self) -> int: ...

    @property
    def is_complete(self) -> bool: ...

    @property
    def network(self) -> Network: ...

    def restore(self, checkpoint: Path) -> None:
        """Goes on from a checkpoint, or raises and stays as it was."""

    def prepare(self) -> None:
        """Finds what the run needs, or refuses it before anything stored has changed."""

    def begin(self) -> None: ...

    def iterate(self, history: list[Metrics]) -> Metrics: ...

    def save(self, *, only_if_due: bool = False) -> None: ...


def run_training(
    run: Workdir,
    config: TrainConfig,
    course: Course,
    *,
    on_iteration: Callable[[Metrics], object] | None,
    profile: bool,
) -> None:
    """Takes the run in a locked work directory to its total, and writes its report."""
    history = read_metrics(run.path) if run.holds_run() else []
    _require_one_run(run, config)
    checkpoints.load_newest(run.checkpoints, course.restore)
    if not course.iteration and len(history) > 1:  # The first iteration is always saved.
        raise UserError(
            f"the checkpoints of {run.path} are gone; restore them or use a new workdir"
        )
    history = [line for line in history if line["iteration"] <= course.iteration]
    was_complete = course.iteration and course.is_complete
    if not was_complete:
        course.prepare()

    with contextlib.ExitStack() as stack:
        log = None
        if hosts.is_lead():
            run.write_config(config)
            rewind(run, course.iteration)
            log = stack.enter_context(contextlib.closing(MetricsLog(run, history)))
        _require_shared(run)
        if was_complete:
            _log.warning("this run has reached its total; raise --minutes or --iterations to go on")
            if log:
                report_on_run(run, course.network)
            return

        course.begin()
        interrupted = stack.enter_context(deferred_interrupts())
        while not (course.is_complete or hosts.from_each(interrupted()).any()):
            with jax.profiler.trace(run.profile) if profile else contextlib.nullcontext():
                line = course.iterate(history)
            profile = False
            history.append(line)
            if log:
                log.append(line)
            course.save(only_if_due=True)
            if on_iteration:
                on_iteration(line)
        course.save()
        if log:
            report_on_run(run, course.network)
        hosts.from_each(0)  # No host leaves while the first still writes.
        if not (course.is_complete or interrupted()):
            raise KeyboardInterrupt  # Another host's: this one must not look finished either.


def _require_one_run(run: Workdir, config: TrainConfig) -> None:
    names = [path.name for path in checkpoints.list_checkpoints(run.checkpoints)]
    digests = hosts.from_each(np.uint32(zlib.crc32(repr((config, names)).encode())))
    if len(set(digests.tolist())) > 1:
        raise UserError(
            "the hosts differ in their settings or checkpoints; give each the same flags, and one "
            "work directory that all can reach"
        )


def _require_shared(run: Workdir) -> None:
    hosts.from_each(0)  # The first host has written the config.
    if not hosts.from_each(run.holds_run()).all():
        raise UserError(f"not every host sees {run.path}; put it on a shared file system")
