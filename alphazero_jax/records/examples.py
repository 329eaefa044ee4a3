"""`Example`: what a network is trained on."""

import jax.numpy as jnp
from flax import struct
from jax import Array

from alphazero_jax.networks.signature import Inputs


class Targets(struct.PyTreeNode):
    """One entry per head of a network. Most networks have neither of the last two."""

    policy: Array
    value: Array
    ownership: Array | None
    score: Array | None


class Example(struct.PyTreeNode):
    """A position and what to learn about it, from the mover's point of view.

    Attributes:
        inputs: the position.
        targets: `[A]` move probabilities, a value in [-1, 1], `[P]` final owners, the final lead.
        weights: a scalar for each target; 0 where it is unknown.
    """

    inputs: Inputs
    targets: Targets
    weights: Targets


def turn_planes(planes: Array, symmetry: Array) -> Array:
    """Returns `[H, W, ...]` planes under `symmetry` `[A]`, a row of `Game.symmetries`."""
    points = planes.reshape(-1, *planes.shape[2:])
    return jnp.asarray(points)[symmetry[: len(points)]].reshape(planes.shape)


def turn_inputs(inputs: Inputs, symmetry: Array) -> Inputs:
    """Returns one position under `symmetry`. Its chains keep their numbers."""
    chains = None if inputs.chains is None else turn_planes(inputs.chains, symmetry)
    return inputs.replace(planes=turn_planes(inputs.planes, symmetry), chains=chains)


def transform(example: Example, symmetry: Array) -> Example:
    """Returns one example under `symmetry`."""
    targets = example.targets
    owners = None if targets.ownership is None else targets.ownership[symmetry[:-1]]
    return example.replace(
        inputs=turn_inputs(example.inputs, symmetry),
        targets=targets.replace(policy=targets.policy[symmetry], ownership=owners),
    )
