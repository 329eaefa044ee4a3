"""`Example`: what a network is trained on."""

import jax.numpy as jnp
from flax import struct
from jax import Array

from alphazero_jax.networks.signature import Inputs


class Targets(struct.PyTreeNode):
    """One entry per head of a network."""

    policy: Array
    value: Array
    ownership: Array
    score: Array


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


def transform(example: Example, symmetry: Array) -> Example:
    """Returns one example under `symmetry` `[A]`, a row of `Game.symmetries`."""
    planes, targets = example.inputs.planes, example.targets
    points = symmetry[: targets.ownership.size]
    moved = jnp.reshape(planes, (points.size, -1))[points].reshape(planes.shape)
    return example.replace(
        inputs=example.inputs.replace(planes=moved),
        targets=targets.replace(
            policy=targets.policy[symmetry], ownership=targets.ownership[points]
        ),
    )
