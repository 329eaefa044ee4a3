"""Resumes a run of format version 1. It needs the run's parts, so it stands above them."""

import functools
import json
import logging
import shutil
from pathlib import Path
from typing import Any

import jax

from alphazero_jax import runtime
from alphazero_jax.learning.selfplay import after_moves
from alphazero_jax.learning.system import LAYOUT, System, TrainState
from alphazero_jax.migrations.checkpoints import upgraded_self_play
from alphazero_jax.storage import checkpoints
from alphazero_jax.storage.files import writing
from alphazero_jax.storage.workdir import Workdir
from alphazero_jax.training.programs import refreshed, resized

_log = logging.getLogger(__name__)


def keep_version_1(run: Workdir) -> None:
    """Copies a run of that format before it is converted, which its own release could not read."""
    copy = run.set_aside / "version_1"
    partial = run.set_aside / "version_1.tmp"
    if not run.holds_run() or copy.exists():
        return
    if json.loads(run.config_file.read_bytes())["format_version"] == 1:
        others = shutil.ignore_patterns(run.set_aside.name, ".lock")
        with writing(copy):
            shutil.copytree(run.path, partial, ignore=others, dirs_exist_ok=True)
            partial.rename(copy)
        message = "the run goes on in format version 2; it is kept as it was in %s"
        _log.warning(message, run.where(copy), extra={"kind": "note"})


def stored_arrays(checkpoint: Path, system: System, like: Any = None) -> dict[str, Any]:
    """Returns the arrays of the `TrainState` in a checkpoint of any version, by their names."""
    header = checkpoints.load_header(checkpoint)
    arrays = checkpoints.load_arrays(checkpoint, "state", like and {"selfplay": like})
    if header["format_version"] == 1:
        network = checkpoints.load_arrays(checkpoint, "network")
        return upgraded_self_play(header, arrays, network, system.selfplay.moves)
    return {name.removeprefix("selfplay-"): array for name, array in arrays.items()}


def upgraded_state(checkpoint: Path, system: System, fresh: TrainState) -> TrainState:
    """Returns the state in a version 1 checkpoint. What that lacks stays as in a `fresh` one."""
    arrays = stored_arrays(checkpoint, system)
    with checkpoints.reading(checkpoint):
        state: TrainState = refreshed(system, checkpoints.filled(fresh, arrays, resized))
    return _replayed(system, state) if system.game.source == "chess" else state


@functools.partial(jax.jit, static_argnums=0, donate_argnums=1)
def _replayed(system: System, state: TrainState) -> TrainState:
    """Makes the games in progress again from their moves, since they stood on pgx's board."""
    games = state.games
    again = after_moves(system.game, jax.random.key(0), games.moves, games.states._step_count)
    games = games.replace(states=again.states, first_players=again.first_players)
    where = runtime.shardings(system.devices, LAYOUT)
    return jax.lax.with_sharding_constraint(state.replace(games=games), where)
