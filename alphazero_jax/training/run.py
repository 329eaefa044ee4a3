"""`Run`: everything that the training loop is handed, and its place on the devices."""

import dataclasses
import logging
import math
from collections.abc import Callable, Mapping
from typing import Any

import jax

from alphazero_jax import runtime
from alphazero_jax.config.settings import Setting
from alphazero_jax.errors import UserError
from alphazero_jax.games.game import Game
from alphazero_jax.models.model import Model, Params
from alphazero_jax.training.costs import FLOPS_OF_A_STEP, Estimate, position_cost
from alphazero_jax.training.stage import Budget, Monitor, Stage

_log = logging.getLogger(__name__)


def has_stages(settings: Mapping[str, Any]) -> bool:
    """Returns whether a run with these settings learns in stages alone, without self-play."""
    return not {"selfplay.games", "system.selfplay.games"} & settings.keys()


@dataclasses.dataclass(frozen=True)
class Run:
    """A run, before it has begun.

    Attributes:
        settings: those that apply, by the names of their flags, for `config.json`.
        stages: all that its recipe has, in order, by their names.
        shares: each stage's share of the `total`, unless it has one of the `totals`.
        wanted: the stages to take to their totals now.
        initial: returns the weights to start from, which a resumed run never asks for.
        notices: what the recipe has changed for the user.
        warnings: those notices that say what the user asked for and does not get.
        declared: what each of its flags means.
    """

    settings: dict[str, Any]
    game: Game
    model: Model
    stages: Mapping[str, Stage]
    shares: Mapping[str, float]
    wanted: tuple[str, ...]
    total: Budget
    totals: Mapping[str, Budget]
    seed: int
    monitor: Monitor
    initial: Callable[[], Params]
    notices: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    declared: Mapping[str, Setting] = dataclasses.field(default_factory=dict)

    def placed(self, *, on_all_devices: bool, must_fit: bool = True) -> "Run":
        """Returns the run on the devices that divide its batches, or refuses it at once."""
        devices = jax.device_count()
        has_hosts = jax.process_count() > 1
        parts = []
        sizes = {name: size for each in self.stages.values() for name, size in each.sizes().items()}
        for name, (size, unit) in sizes.items():
            parts.append(size // unit)
            if (on_all_devices or has_hosts) and size % (unit * devices):
                raise UserError(
                    f"{name}={size} cannot be shared between {devices} devices; "
                    f"use a multiple, such as {runtime.round_up(size, unit * devices)}"
                )
        used = max(count for count in range(1, devices + 1) if math.gcd(*parts) % count == 0)
        if used < devices:
            _log.warning("using %d of %d devices, since no more divide the batches", used, devices)
        mesh = runtime.mesh_of_all_hosts() if has_hosts else runtime.make_mesh(used)
        stages = {name: stage.on(mesh) for name, stage in self.stages.items()}
        for name in self.wanted if must_fit else ():
            runtime.require_memory(mesh, stages[name].cost().memory)
        return dataclasses.replace(self, stages=stages)

    def estimate(self) -> Estimate:
        """Traces an iteration of each stage. Their FLOPs are counted in policy networks."""
        for stage in self.stages.values():
            stage.programs()
        costs = [stage.cost() for stage in self.stages.values()]
        main = max(self.stages.values(), key=lambda stage: "policy" in stage.makes)
        flops = position_cost(main.trained_model, self.game).flops
        shapes = self.model.param_shapes(self.game)
        given = self.settings.get("device.memory")
        return Estimate(
            parameters=sum(leaf.size for leaf in jax.tree.leaves(shapes | {"batch_stats": None})),
            devices=main.mesh.size,
            bytes_per_device=max(sum(cost.memory.values()) for cost in costs),
            bytes_available=int(2**30 * given if given else runtime.device_memory(main.mesh)),
            flops_per_position=flops,
            selfplay_flops=sum(cost.played for cost in costs) * flops,
            update_flops=sum(cost.learned for cost in costs) * FLOPS_OF_A_STEP * flops,
        )
