"""What a run costs in memory and arithmetic, found without allocating it."""

import dataclasses
import functools
import math
from typing import Any

import jax
import numpy as np
from jax.extend import core

from alphazero_jax import runtime
from alphazero_jax.networks.network import input_shapes, param_shapes, predict
from alphazero_jax.training.programs import Programs

_LIVE_LAYERS = 8  # Activations and temporaries of a convolution that exist at once.
FLOPS_OF_A_STEP = 3  # A gradient costs about twice the forward pass again.


@dataclasses.dataclass(frozen=True)
class Estimate:
    """The size of a run. FLOPs count the network's convolutions and matrix products alone.

    Attributes:
        parameters: the trained ones; batch norm's running statistics are not among them.
        devices: those of all hosts, which share the games and the batches.
        bytes_per_device: an estimate of the memory that each needs.
        bytes_available: what each of this machine's devices has.
        flops_per_position: one evaluation.
        selfplay_flops: one iteration's searches, at the run's mean number of simulations.
        update_flops: its gradient steps.
    """

    parameters: int
    devices: int
    bytes_per_device: int
    bytes_available: int
    flops_per_position: int
    selfplay_flops: int
    update_flops: int

    @property
    def flops_per_iteration(self) -> int:
        return self.selfplay_flops + self.update_flops

    def as_text(self) -> str:
        needed, available = self.bytes_per_device / 2**30, self.bytes_available / 2**30
        return (
            f"Parameters: {self.parameters:,}\n"
            f"Memory per device: about {needed:,.2f} GiB on each of {self.devices}, "
            f"which {'fits' if needed <= available else 'does not fit'} in {available:,.1f}\n"
            f"FLOPs per iteration: {self.flops_per_iteration:.3g} (self-play "
            f"{self.selfplay_flops:.3g}, update {self.update_flops:.3g}, "
            f"one position {self.flops_per_position:.3g})"
        )


def estimate(programs: Programs) -> Estimate:
    """Traces a whole iteration on shapes, so that whatever would fail in it fails here."""
    config, game, shapes, zero = programs.config, programs.game, programs.shapes(), np.int32(0)
    Programs.play.trace(programs, shapes, zero, zero)
    Programs.update.trace(programs, shapes, zero, zero, np.float32(0))
    params = param_shapes(config.network, game)
    network = jax.make_jaxpr(functools.partial(predict, config.network, game))
    flops = count_flops(network(params, input_shapes(config.network, game)).jaxpr)
    searched = 0 if config.games_from else config.positions_per_iteration
    evaluations = searched * (config.growth.mean_simulations(config.search.simulations) + 1)
    return Estimate(
        parameters=sum(leaf.size for leaf in jax.tree.leaves(params["params"])),
        devices=programs.mesh.size,
        bytes_per_device=sum(memory_needs(programs).values()),
        bytes_available=runtime.device_memory(programs.mesh),
        flops_per_position=flops,
        selfplay_flops=round(evaluations) * flops,
        update_flops=config.steps_per_iteration * config.optimizer.batch * FLOPS_OF_A_STEP * flops,
    )


def memory_needs(programs: Programs) -> dict[str, int]:
    """Estimates the bytes on each device, by the settings that would lower them."""
    config, devices = programs.config, programs.mesh.size
    one_lane = {"selfplay.games": 1, "selfplay.moves": 1, "replay.capacity": 1}
    unit = Programs(config.updated(one_lane), runtime.make_mesh(1)).shapes()
    layer = math.prod(unit.ring.planes.shape[2:4]) * config.network.channels * 4
    # A kept tree is cut down into a second one.
    trees = programs.player.search.tree_bytes() * (1 + config.search.reuse_tree)
    lane = trees + _LIVE_LAYERS * layer * config.search.leaves
    towers = 2 if config.network.architecture.startswith("sep") else 1
    saved_layers = _LIVE_LAYERS + 4 * config.network.blocks * towers
    positions = config.selfplay.games * (config.replay_length + config.selfplay.moves)
    draws = config.steps_per_iteration * config.optimizer.batch
    sharded = {
        # A checkpoint copies the ring once more.
        "replay.capacity, selfplay.games or selfplay.moves": (
            2 * positions * runtime.tree_bytes(unit.ring) + 8 * draws
        ),
        "selfplay.games or search.simulations": config.selfplay.games * lane,
        "optimizer.batch or the network's size": config.optimizer.batch * saved_layers * layer,
    }
    weights = 3 * runtime.tree_bytes(unit.weights) + runtime.tree_bytes(unit.best)
    needs = {name: size // devices for name, size in sharded.items()}
    return needs | {"network.channels or network.blocks": weights}


def count_flops(jaxpr: Any) -> int:
    """Counts a multiplication and an addition for each term of each output."""
    total = 0
    for equation in jaxpr.eqns:
        if equation.primitive.name in ("conv_general_dilated", "dot_general"):
            kernel = equation.invars[1].aval
            total += 2 * equation.outvars[0].aval.size * kernel.size // kernel.shape[-1]
        total += sum(map(count_flops, core.jaxprs_in_params(equation.params)))
    return total
