"""From a user's settings to a run: a recipe's config for a new one, the stored one to resume."""

import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax

from alphazero_jax import runtime
from alphazero_jax.config import TrainConfig
from alphazero_jax.errors import UserError, unknown
from alphazero_jax.networks.files import load_network
from alphazero_jax.recipes import fast, gumbel
from alphazero_jax.storage.files import PathLike, locked
from alphazero_jax.storage.metrics import Metrics
from alphazero_jax.storage.workdir import Workdir
from alphazero_jax.training.loop import run_training
from alphazero_jax.training.placement import SHARDED_SETTINGS, place

_RECIPES = {"fast": fast, "gumbel": gumbel}
_TOTALS = ("minutes", "iterations")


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
        programs = place(config, is_new=True)
    with locked(run.path, by="trainer"):
        if run.holds_run():
            config = _resumed_config(run, settings)
            programs = place(config, is_new=False)
        run_training(
            run, config, programs, started=started, on_iteration=on_iteration, profile=profile
        )
    return run.report_file


def make_config(settings: Mapping[str, object] | None = None) -> TrainConfig:
    """Returns the config of a new run: its recipe, at its scale, with `settings` on top."""
    given = TrainConfig.checked(settings or {})
    name, scale = given.get("recipe", "fast"), given.get("scale", "laptop")
    if name not in _RECIPES:
        raise unknown("recipe", name, _RECIPES)
    recipe = _RECIPES[name]
    preset: TrainConfig = recipe.CONFIG.updated({"scale": scale, **recipe.SCALES[scale]})

    fitted: dict[str, Any] = {
        name: runtime.round_up(preset.flat()[name], jax.device_count()) for name in SHARDED_SETTINGS
    }
    if given.get("board") == "pgx":
        fitted["selfplay.komi_share"] = 0.0
    if given.get("initial_network") is not None:
        fitted |= _initial_network_settings(given, given.get("game", preset.game))
    return preset.updated(fitted | _with_totals(given))


def _initial_network_settings(given: dict[str, Any], game: str) -> dict[str, Any]:
    source = given["initial_network"]
    network = load_network(source)
    network.require_game(game, source)
    inherited = {f"network.{name}": value for name, value in network.config.flat().items()}
    _refuse_conflicts(given, inherited, f"the network {source}", "leave the flag out")
    return inherited


def _resumed_config(run: Workdir, settings: Mapping[str, object]) -> TrainConfig:
    stored, given = run.read_config(), TrainConfig.checked(settings)
    fixed = {
        name: value
        for name, value in stored.flat().items()
        if name not in _TOTALS and not name.startswith("monitor.")
    }
    _refuse_conflicts(given, fixed, f"the run in {run.path}", "leave it out or use a new workdir")
    for name in _TOTALS:
        new, old = given.get(name), getattr(stored, name)
        if new is not None and old is not None and new < old:
            raise UserError(
                f"--{name}={new:g} is below the total of the run in {run.path}, {old:g}; "
                "a total can only be raised"
            )
    return stored.updated(_with_totals(given))


def _refuse_conflicts(given: dict[str, Any], fixed: dict[str, Any], owner: str, fix: str) -> None:
    for name, value in given.items():
        if name in fixed and value != fixed[name]:
            raise UserError(
                f"--{name}={value} conflicts with {owner}, which has {fixed[name]}; {fix}"
            )


def _with_totals(given: dict[str, Any]) -> dict[str, Any]:
    """Either total replaces both earlier ones, and None stands for a total not given."""
    if any(given.get(name) is not None for name in _TOTALS):
        return dict.fromkeys(_TOTALS) | given
    return {name: value for name, value in given.items() if name not in _TOTALS}
