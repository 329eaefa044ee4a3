"""After a loss that is not finite, finds the part in which that arose."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from alphazero_jax.learning.system import System, TrainState
from alphazero_jax.runtime import AXIS, REPLICATED, SHARDED, on_each_device

_EXAMPLES = 256


def part_at_fault(system: System, state: TrainState) -> str | None:
    """Names the first part that fails on the stored moves, even with random weights.

    Returns None if all of them work then, so that learning itself has diverged.
    """
    found = jax.device_get(_failures(system, state))
    model = type(system.model.module or system.model).__name__
    player = type(getattr(system.player, "rule", system.player)).__name__
    causes = {
        "inputs": "the model's inputs, from the game's observation or from `encode`,",
        "outputs": f"the outputs of {model}",
        **{
            f"target {head.name}": f"the targets of the {head.name} head, from it or {player},"
            for head in system.heads
        },
        **{f"loss {head.name}": f"the losses of the {head.name} head" for head in system.heads},
        "gradient": f"the gradients of {model} under its losses",
    }
    return next((f"{causes[name]} are not finite" for name in causes if found[name]), None)


@functools.partial(jax.jit, static_argnums=0)
def _failures(system: System, state: TrainState) -> dict[str, Array]:
    key = jax.random.key(0)
    learner = system.learner

    def on_device(replay: Any) -> dict[str, Array]:
        slots = system.buffer.sample(replay, key, _EXAMPLES, system.selfplay)
        batch = system.examples(replay, slots)
        params = learner.random_weights(key)
        gradients, _, sums = learner.gradients(params, key, batch)
        arrays = {
            "inputs": batch.inputs,
            "outputs": system.model.apply(system.game, params, batch.inputs),
            **{f"target {name}": target for name, target in batch.targets.items()},
            **{f"loss {name}": each for name, each in sums.items()},
            "gradient": gradients,
        }
        return jax.lax.pmax({name: _has_a_fault(each) for name, each in arrays.items()}, AXIS)

    return on_each_device(on_device, system.devices, SHARDED, REPLICATED)(state.replay)


def _has_a_fault(tree: Any) -> Array:
    return jnp.int32(~jnp.array([jnp.isfinite(each).all() for each in jax.tree.leaves(tree)]).all())
