"""Puts a run on the devices, or refuses it before anything compiles."""

import logging
import math

import jax

from alphazero_jax import runtime
from alphazero_jax.config.run import TrainConfig
from alphazero_jax.errors import UserError
from alphazero_jax.training.costs import memory_needs
from alphazero_jax.training.programs import Programs, make_programs

_log = logging.getLogger(__name__)

SHARDED_SETTINGS = ("selfplay.games", "optimizer.batch")


def place(config: TrainConfig, *, is_new: bool, must_fit: bool = True) -> Programs:
    """A new run must suit all devices; one resumed on one host uses those that divide it."""
    devices = jax.device_count()
    sizes = {name: config.flat()[name] for name in SHARDED_SETTINGS}
    has_hosts = jax.process_count() > 1
    for name, size in sizes.items():
        if (is_new or has_hosts) and size % devices:
            raise UserError(
                f"{name}={size} cannot be shared between {devices} devices; "
                f"use a multiple, such as {runtime.round_up(size, devices)}"
            )
    used = max(count for count in range(1, devices + 1) if math.gcd(*sizes.values()) % count == 0)
    if used < devices:
        _log.warning(
            "using %d of %d devices, since more do not divide this run's batches", used, devices
        )
    if config.games_from and config.selfplay.games < 2 * used:
        raise UserError("games_from needs two parallel games per device; use fewer devices")
    mesh = runtime.mesh_of_all_hosts() if has_hosts else runtime.make_mesh(used)
    programs = make_programs(config, mesh)
    if must_fit:
        runtime.require_memory(mesh, memory_needs(programs))
    return programs
