"""Puts a run on the devices, or refuses it before anything compiles."""

import logging
import math

import jax
from jax.sharding import Mesh

from alphazero_jax import runtime
from alphazero_jax.config.run import TrainConfig
from alphazero_jax.errors import UserError
from alphazero_jax.training.costs import memory_needs
from alphazero_jax.training.programs import Programs, make_programs

_log = logging.getLogger(__name__)


def sharded_settings(config: TrainConfig) -> dict[str, int]:
    """Returns the sizes that the devices share, each with what a device's part is a multiple of."""
    if not config.has_stages:
        return {"selfplay.games": 1, "optimizer.batch": 1}
    games = {"reinforce": 2, "value_games": config.value_games.together}
    batches = {f"{stage}.optimizer.batch": 1 for stage in config.shares if stage not in games}
    return {f"{stage}.games": games.get(stage, 1) for stage in config.shares} | batches


def choose_mesh(config: TrainConfig, *, is_new: bool) -> Mesh:
    """A new run must suit all devices; one resumed on one host uses those that divide it."""
    devices, has_hosts, parts = jax.device_count(), jax.process_count() > 1, []
    for name, unit in sharded_settings(config).items():
        size = config.flat()[name]
        parts.append(size // unit)
        if (is_new or has_hosts) and size % (unit * devices):
            raise UserError(
                f"{name}={size} cannot be shared between {devices} devices; "
                f"use a multiple, such as {runtime.round_up(size, unit * devices)}"
            )
    used = max(count for count in range(1, devices + 1) if math.gcd(*parts) % count == 0)
    if used < devices:
        _log.warning(
            "using %d of %d devices, since more do not divide this run's batches", used, devices
        )
    return runtime.mesh_of_all_hosts() if has_hosts else runtime.make_mesh(used)


def place(config: TrainConfig, *, is_new: bool, must_fit: bool = True) -> Programs:
    """Returns the programs of a self-play run."""
    mesh = choose_mesh(config, is_new=is_new)
    if config.games_from and config.selfplay.games < 2 * mesh.size:
        raise UserError("games_from needs two parallel games per device; use fewer devices")
    programs = make_programs(config, mesh)
    if must_fit:
        runtime.require_memory(mesh, memory_needs(programs))
    return programs
