"""What a run costs in memory and arithmetic, found without allocating it."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax.extend import core

from alphazero_jax.games.game import Game
from alphazero_jax.models.model import Model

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
        """The arithmetic of self-play and learning together."""
        return self.selfplay_flops + self.update_flops

    def as_text(self) -> str:
        """Returns the estimate as the `train` command prints it."""
        needed = self.bytes_per_device / 2**30
        available = self.bytes_available / 2**30
        return (
            f"Parameters: {self.parameters:,}\n"
            f"Memory per device: about {needed:,.2f} GiB on each of {self.devices}, "
            f"which {'fits' if needed <= available else 'does not fit'} in {available:,.1f}\n"
            f"FLOPs per iteration: {self.flops_per_iteration:.3g} (self-play "
            f"{self.selfplay_flops:.3g}, update {self.update_flops:.3g}, "
            f"one position {self.flops_per_position:.3g})"
        )


@dataclasses.dataclass(frozen=True)
class Cost:
    """One iteration of a stage.

    Attributes:
        played: its evaluations of the network.
        learned: those with a gradient.
        memory: the bytes on each device, by the settings that would lower them.
    """

    played: int
    learned: int
    memory: dict[str, int]


@dataclasses.dataclass(frozen=True)
class PositionCost:
    """One position's FLOPs, and its bytes while it is evaluated and while it is learned from."""

    flops: int
    playing_bytes: int
    learning_bytes: int


def compiled_bytes(program: Any) -> int:
    """Returns what a compiled program holds on each device, with its arguments and results."""
    sizes = program.memory_analysis()
    held = sizes.argument_size_in_bytes + sizes.output_size_in_bytes - sizes.alias_size_in_bytes
    return int(held + sizes.temp_size_in_bytes)


@functools.cache
def position_cost(model: Model, game: Game) -> PositionCost:
    """Returns the arithmetic and the memory that one position takes.

    Work on the weights alone is the same for any batch, and does not count.
    """

    def products(count: int) -> np.ndarray:
        shapes = model.input_shapes(game)
        inputs = jax.tree.map(lambda like: like.update(shape=(count, *like.shape[1:])), shapes)
        run = jax.make_jaxpr(functools.partial(model.apply, game))
        return np.reshape([*_products(run(model.param_shapes(game), inputs).jaxpr)], (-1, 2))

    flops, outputs = (products(2) - products(1)).T.tolist()
    live = _LIVE_LAYERS * 4 * max(outputs, default=0)
    return PositionCost(sum(flops), live, live + 2 * 4 * sum(outputs))


def _products(jaxpr: Any) -> Iterator[tuple[int, int]]:
    """Yields each layer's FLOPs, two for each term of each output, and its outputs."""
    for equation in jaxpr.eqns:
        if (name := equation.primitive.name) in ("conv_general_dilated", "dot_general"):
            kernel = equation.invars[1].aval.shape
            outputs = equation.outvars[0].aval.size
            is_dot = name == "dot_general"
            axes = equation.params["dimension_numbers"]
            summed = axes[0][1] if is_dot else axes.rhs_spec[1:]
            yield 2 * outputs * math.prod(kernel[axis] for axis in summed), outputs
        given = (getattr(each, "jaxpr", each) for each in _inner_programs(equation.params))
        for inner in (each for each in given if isinstance(each, core.Jaxpr)):
            yield from _products(inner)


def _inner_programs(params: dict[str, Any]) -> list[Any]:
    """Returns the programs inside an operation.

    Of the forms for several platforms, a CPU's counts, so that FLOPs are the same on all.
    """
    if platforms := params.get("branches_platforms"):
        forms = zip(platforms, params["branches"], strict=True)
        return [next(form for names, form in forms if names is None or "cpu" in names)]
    return list(jax.tree.leaves(params))
