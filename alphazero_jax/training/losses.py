"""The losses. They take arrays, not networks."""

import jax.numpy as jnp
import optax
from jax import Array

from alphazero_jax.networks.pooled import score_unit
from alphazero_jax.networks.signature import Evaluation
from alphazero_jax.records.examples import Targets


def head_losses(evaluation: Evaluation, targets: Targets) -> dict[str, Array]:
    """Returns `[B]` losses for each head that the network has.

    Policy and value are the terms of AlphaGo Zero's (z - v)^2 - pi . log p. The cross-entropy has
    the same gradient as Gumbel AlphaZero's KL(pi || p).
    """
    losses = {
        "policy": jnp.asarray(optax.softmax_cross_entropy(evaluation.logits, targets.policy)),
        "value": jnp.square(evaluation.value - targets.value),
    }
    if targets.ownership is not None and targets.score is not None:
        losses |= territory_losses(evaluation, targets.ownership, targets.score)
    return losses


def territory_losses(evaluation: Evaluation, owners: Array, leads: Array) -> dict[str, Array]:
    """Returns `[B]` losses against `[B, P]` final owners and `[B]` leads, if it has the heads."""
    if evaluation.ownership is None or evaluation.score is None:
        return {}
    error = (evaluation.score - leads) / score_unit(owners.shape[-1])
    return {
        "ownership": jnp.square(evaluation.ownership - owners).mean(axis=-1),
        "score": jnp.asarray(optax.huber_loss(error)),
    }
