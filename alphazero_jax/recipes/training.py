"""Starts a run from settings or from a `System`, resumes one, or says what one would cost."""

import contextlib
import functools
import logging
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from flax import traverse_util

from alphazero_jax import hosts
from alphazero_jax.arena.solved import read_solved
from alphazero_jax.config.flags import Flags
from alphazero_jax.config.settings import replaced, settings_of
from alphazero_jax.errors import UserError, checks_arguments
from alphazero_jax.games.game import Game
from alphazero_jax.games.go.game import GoGame
from alphazero_jax.learning.system import System
from alphazero_jax.recipes.describing import FROM_PYTHON, described
from alphazero_jax.recipes.inheriting import resumed
from alphazero_jax.recipes.runs import make_run
from alphazero_jax.recipes.sizing import make_sized_run
from alphazero_jax.reports.page import report_on_run
from alphazero_jax.storage.files import PathLike, locked
from alphazero_jax.storage.metrics import Metrics
from alphazero_jax.storage.workdir import LOGS, Workdir
from alphazero_jax.training.costs import Estimate
from alphazero_jax.training.method import Method
from alphazero_jax.training.one_host import OneHostStage
from alphazero_jax.training.run import Run
from alphazero_jax.training.self_play import SelfPlayStage
from alphazero_jax.training.trainer import Trainer

_log = logging.getLogger(__name__)
_GO_RULES = "board", "komi", "ko"


@checks_arguments
def train(
    workdir: PathLike,
    settings: Mapping[str, object] | System | None = None,
    *,
    on_iteration: Callable[[Metrics], object] | None = None,
    profile: bool = False,
    started: float | None = None,
    **more: Any,
) -> Path | str:
    """Trains a new run in `workdir`, or resumes the one that is there. Returns its report's path.

    On the main thread, Ctrl-C and SIGTERM take effect once the current iteration is saved.

    Args:
        workdir: the run's directory. For a URL such as `gs://bucket/run`, the result is a URL too.
        settings: values by the names of the `train` command's flags, such as
            `{"minutes": 10, "search.simulations": 32}`; or a `System`.
        on_iteration: called with each new line of metrics.
        profile: write a JAX trace of one iteration into the work directory.
        started: the `time.time()` that minutes count from; by default now.
        more: more settings, such as `minutes=5` or `monitor={"pairs": 0}`.

    Raises:
        UserError: if a setting is wrong or conflicts with the stored run. Nothing is changed.
        RunError: if the disk is full or a loss is not finite. The last checkpoint is intact.
    """
    folder = Workdir.for_training(workdir)
    train_run(
        folder,
        lambda: plan(folder, settings, more, times=True),
        on_iteration=on_iteration,
        profile=profile,
        started=time.time() if started is None else started,
    )
    return folder.where(folder.report_file)


def train_run(
    workdir: Workdir,
    make: Callable[[], Run],
    *,
    on_iteration: Callable[[Metrics], object] | None,
    profile: bool = False,
    started: float,
) -> None:
    """Trains the run that `make` returns, in a work directory.

    `make` is asked again under the lock, if the directory holds a run by then.
    """
    if not workdir.holds_run():  # Every refusal comes before the directory is made.
        workdir.require_unused()
        run = _placed(make(), is_new=True)
        trainer = Trainer(workdir, run, started)
        trainer.check()
        for notice in run.notices if hosts.is_lead() else ():
            _log.warning("%s", notice, extra={"kind": "note"})
    lock = locked(workdir.path, by="trainer") if hosts.is_lead() else contextlib.nullcontext()
    with hosts.losses_as_errors(), lock:
        if workdir.holds_run():
            trainer = Trainer(workdir, _placed(make(), is_new=False), started)
        on_end = functools.partial(report_on_run, workdir)
        trainer.train(on_iteration=on_iteration, on_end=on_end, profile=profile)


@checks_arguments
def dry_run(
    settings: Mapping[str, object] | System | None = None, workdir: PathLike | None = None
) -> Estimate:
    """Traces one iteration without allocating or writing anything, and returns what it costs.

    It is that of the run in `workdir` if there is one, and else of a new run.
    """
    folder = None if workdir is None else Workdir.at(workdir, LOGS)
    is_new = not (folder and folder.holds_run())
    any_total = {"iterations": 1} if is_new and isinstance(settings, System) else {}
    run = plan(folder, settings, any_total)
    for notice in run.notices:
        _log.warning("%s", notice, extra={"kind": "note"})
    return _placed(run, is_new=is_new, must_fit=False).estimate()


@checks_arguments
def make_method(settings: Mapping[str, object] | None = None) -> Method:
    """Returns the `Method` of a recipe under some flags, to change with `dataclasses.replace`."""
    run = _for_its_parts(settings)
    before = [
        replaced(stage, budget=run.totals[name])
        for name, stage in run.stages.items()
        if isinstance(stage, OneHostStage)
    ]
    method: Any = {"stages": before, "budget": run.total, "monitor": run.monitor}
    if isinstance(last := run.stages.get(SelfPlayStage.name), SelfPlayStage):
        method |= {"system": last.system, "callbacks": last.callbacks}
    return Method(**method)


@checks_arguments
def make_system(settings: Mapping[str, object] | None = None) -> System:
    """Returns the `System` of a self-play recipe, without its callbacks, such as growth."""
    stage = _for_its_parts(settings).stages.get(SelfPlayStage.name)
    if not (isinstance(stage, SelfPlayStage) and stage.plays):
        raise UserError("that run plays no games of its own; choose a recipe of self-play")
    return stage.system


def plan(
    workdir: Workdir | None,
    settings: Mapping[str, Any] | System | None,
    more: Mapping[str, Any] = {},
    times: bool = False,
) -> Run:
    """Returns the stored run under those settings, or a new one."""
    system = settings if isinstance(settings, System) else None
    given = {} if isinstance(settings, System) else dict(settings or {})
    given |= traverse_util.flatten_dict(dict(more), sep=".")
    if isinstance(game := given.get("game"), Game):
        given = _rules_of(game) | given | {"game": game.source}
    flags = Flags(given)
    if workdir and workdir.holds_run():
        flags = resumed(
            workdir, given, described(system) if system else None, lambda f: make_run(f).declared
        )
    return make_sized_run(flags, times=times, system=system)


def _for_its_parts(settings: Mapping[str, object] | None) -> Run:
    """Returns a run that is not to be trained, and so has nothing to say but its warnings."""
    run = plan(None, settings)
    for warning in run.warnings:
        _log.warning("%s", warning)
    return run


def _rules_of(game: Game) -> dict[str, Any]:
    """Returns those that are not the default, so that a recipe keeps its own otherwise."""
    if not isinstance(game, GoGame):
        return {}
    usual = settings_of(GoGame())
    return {name: getattr(game, name) for name in _GO_RULES if getattr(game, name) != usual[name]}


def _placed(run: Run, *, is_new: bool, must_fit: bool = True) -> Run:
    """Returns the run as it is placed on this process's devices.

    A recipe's sizes are fitted to the devices, so sizes that a user gives it must fit too.
    """
    is_fitted = is_new and run.settings["recipe"] != FROM_PYTHON
    if run.monitor.solved:
        if SelfPlayStage.name not in run.stages:
            raise UserError("monitor.solved is for runs of self-play; leave it out")
        read_solved(run.game, run.monitor.solved)
    return run.placed(on_all_devices=is_fitted, must_fit=must_fit)
