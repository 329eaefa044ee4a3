"""Puts a run on the devices, or refuses it before anything compiles."""

import logging
import math

import jax

from alphazero_jax import runtime
from alphazero_jax.config import TrainConfig
from alphazero_jax.errors import UserError
from alphazero_jax.training.programs import Programs, make_programs

_log = logging.getLogger(__name__)

SHARDED_SETTINGS = ("selfplay.games", "optimizer.batch")


def place(config: TrainConfig, *, is_new: bool) -> Programs:
    """A new run must suit all devices; a resumed one uses as many as divide its batches."""
    devices = jax.device_count()
    sizes = {name: config.flat()[name] for name in SHARDED_SETTINGS}
    for name, size in sizes.items():
        if is_new and size % devices:
            raise UserError(
                f"{name}={size} cannot be shared between {devices} devices; "
                f"use a multiple, such as {runtime.round_up(size, devices)}"
            )
    used = max(count for count in range(1, devices + 1) if math.gcd(*sizes.values()) % count == 0)
    if used < devices:
        _log.warning(
            "using %d of %d devices, since more do not divide this run's batches", used, devices
        )
    programs = make_programs(config, runtime.make_mesh(used))
    runtime.require_memory(programs.mesh, programs.memory_needs())
    return programs
