"""Starts a run from a user's settings, resumes one, or says what one would cost."""

import contextlib
import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from alphazero_jax import hosts
from alphazero_jax.config.run import TrainConfig
from alphazero_jax.errors import UserError
from alphazero_jax.game_names import is_own_game
from alphazero_jax.recipes.configs import (
    TOTALS,
    checked_settings,
    make_config,
    refuse_conflicts,
    with_totals,
)
from alphazero_jax.storage.files import PathLike, locked
from alphazero_jax.storage.metrics import Metrics
from alphazero_jax.storage.workdir import Workdir
from alphazero_jax.training.costs import Estimate, estimate
from alphazero_jax.training.loop import Course, run_training
from alphazero_jax.training.placement import place
from alphazero_jax.training.stages.catalogue import estimate_stages, make_stages
from alphazero_jax.training.stages.pipeline import Pipeline
from alphazero_jax.training.trainer import Trainer

_CHANGEABLE = ("monitor.", "stage", "reinforce.baseline")  # The last, for AlphaGo's second pass.


def train(
    workdir: PathLike,
    settings: Mapping[str, object] | None = None,
    *,
    on_iteration: Callable[[Metrics], object] | None = None,
    profile: bool = False,
    started: float | None = None,
) -> Path:
    """Trains a new run in `workdir`, or resumes the one that is there. Returns its report's path.

    On the main thread, Ctrl-C and SIGTERM take effect once the current iteration is saved.

    Args:
        workdir: the run's directory.
        settings: values by the names of the `train` command's flags, such as
            `{"minutes": 10, "search.simulations": 32}`.
        on_iteration: called with each new line of metrics.
        profile: write a JAX trace of one iteration into the work directory.
        started: the `time.time()` that minutes count from; by default now.

    Raises:
        UserError: if a setting is wrong or conflicts with the stored run. Nothing is changed.
        RunError: if the disk is full or a loss is not finite. The last checkpoint is intact.
    """
    started = time.time() if started is None else started
    run, settings = Workdir.at(workdir), settings or {}
    is_new = not run.holds_run()
    if is_new:  # Every refusal comes before the directory is made.
        run.require_unused()
        config = make_config(settings)
        course = _course(run, config, started, is_new=True)
    lock = locked(run.path, by="trainer") if hosts.is_lead() else contextlib.nullcontext()
    with hosts.losses_as_errors(), lock:
        if run.holds_run():
            config = _resumed_config(run, settings)
            course = _course(run, config, started, is_new=False)
        run_training(run, config, course, on_iteration=on_iteration, profile=profile)
    return run.report_file


def dry_run(
    settings: Mapping[str, object] | None = None, workdir: PathLike | None = None
) -> Estimate:
    """Traces one iteration without allocating or writing anything, and returns what it costs.

    It is that of the run in `workdir` if there is one, and else of a new run.
    """
    run = None if workdir is None else Workdir.at(workdir)
    resumed = run and run.holds_run() and _resumed_config(run, settings or {})
    config = resumed or make_config(settings)
    if config.has_stages:
        return estimate_stages(make_stages(config, is_new=not resumed, must_fit=False))
    return estimate(place(config, is_new=not resumed, must_fit=False))


def _course(run: Workdir, config: TrainConfig, started: float, *, is_new: bool) -> Course:
    if not config.has_stages:
        return Trainer(run, config, place(config, is_new=is_new), started)
    pipeline = Pipeline(run, config, make_stages(config, is_new=is_new), started)
    if is_new:
        pipeline.prepare()
    return pipeline


def _resumed_config(run: Workdir, settings: Mapping[str, object]) -> TrainConfig:
    stored, given = run.read_config(), checked_settings(settings)
    if is_own_game(stored.game) and "game" not in given:
        raise UserError(f"a run's files never run a game's code; add --game={stored.game}")
    fixed = {
        name: value
        for name, value in stored.flat().items()
        if name.rpartition(".")[2] not in TOTALS and not name.startswith(_CHANGEABLE)
    }
    if not stored.has_stages:
        fixed["stage"] = None
    elif not os.path.exists(stored.records or ""):  # They have moved, or were not needed so far.
        del fixed["records"]
    refuse_conflicts(given, fixed, f"the run in {run.path}", "leave it out or use a new workdir")
    for name in () if given.get("stage") else TOTALS:
        new, old = given.get(name), getattr(stored, name)
        if new is not None and old is not None and new < old:
            raise UserError(
                f"--{name}={new:g} is below the total of the run in {run.path}, {old:g}; "
                "a total can only be raised"
            )
    return stored.updated({"stage": None} | with_totals(given))
