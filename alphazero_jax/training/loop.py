"""The host's side of a run: resume, iterate, log and save."""

import contextlib
import logging
import zlib
from collections.abc import Callable

import jax
import numpy as np

from alphazero_jax import hosts
from alphazero_jax.config.run import TrainConfig
from alphazero_jax.errors import UserError
from alphazero_jax.reports.page import report_on_run
from alphazero_jax.storage import checkpoints
from alphazero_jax.storage.files import writing
from alphazero_jax.storage.metrics import Metrics, MetricsLog, read_metrics
from alphazero_jax.storage.workdir import Workdir
from alphazero_jax.training import saving, snapshots
from alphazero_jax.training.interrupts import deferred_interrupts
from alphazero_jax.training.programs import Programs
from alphazero_jax.training.trainer import Trainer

_log = logging.getLogger(__name__)


def run_training(
    run: Workdir,
    config: TrainConfig,
    programs: Programs,
    *,
    started: float,
    on_iteration: Callable[[Metrics], object] | None,
    profile: bool,
) -> None:
    """Takes the run in a locked work directory to its total, and writes its report."""
    history = read_metrics(run.path) if run.holds_run() else []
    _require_one_run(run, config)
    restored = checkpoints.load_newest(run.checkpoints, lambda path: saving.restore(path, programs))
    if restored is None and len(history) > 1:  # The first iteration is always saved.
        raise UserError(
            f"the checkpoints of {run.path} are gone; restore them or use a new workdir"
        )
    state, counters = restored or (None, saving.Counters())
    history = [line for line in history if line["iteration"] <= counters.iteration]

    with contextlib.ExitStack() as stack:
        log = None
        if hosts.is_lead():
            _rewind(run, config, counters.iteration)
            log = stack.enter_context(contextlib.closing(MetricsLog(run, history)))
        _require_shared(run)
        if state is not None and counters.is_complete(config):
            _log.warning("this run has reached its total; raise --minutes or --iterations to go on")
            if log:
                report_on_run(run, saving.network_of(config, state))
            return

        trainer = Trainer(run, config, programs, state, counters, started)
        interrupted = stack.enter_context(deferred_interrupts())
        while not (trainer.counters.is_complete(config) or hosts.from_each(interrupted()).any()):
            with jax.profiler.trace(run.profile) if profile else contextlib.nullcontext():
                line = trainer.iterate(history)
            profile = False
            history.append(line)
            if log:
                log.append(line)
            trainer.save(only_if_due=True)
            if on_iteration:
                on_iteration(line)
        trainer.save()
        if log:
            report_on_run(run, trainer.network)
        hosts.from_each(0)  # No host leaves while the first still writes.
        if not (trainer.counters.is_complete(config) or interrupted()):
            raise KeyboardInterrupt  # Another host's: this one must not look finished either.


def _rewind(run: Workdir, config: TrainConfig, iteration: int) -> None:
    run.write_config(config)
    with writing(run.path):
        checkpoints.discard_after(run.checkpoints, iteration)
        snapshots.discard_after(run, iteration)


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
