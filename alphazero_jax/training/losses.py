"""The losses. They take arrays, not networks."""

import math
from collections.abc import Mapping

import jax.numpy as jnp
import optax
from jax import Array

from alphazero_jax.networks.pooled import score_unit
from alphazero_jax.networks.signature import Evaluation
from alphazero_jax.records.examples import Targets

# Times the loss of a uniform policy. A run may recover from a spike, but must not end on one.
_DIVERGED, _DIVERGED_AT_THE_END = 10, 2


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


def divergence(line: Mapping[str, float], actions: int, *, is_last: bool = False) -> str | None:
    """Says what shows that training has diverged, in a game of that many moves; or None."""
    uniform = math.log(max(actions, 2))
    for name, value in line.items():
        if not math.isfinite(value):
            return "the loss is not finite"
        limit = _DIVERGED_AT_THE_END if is_last and name == "policy_loss" else _DIVERGED
        if name.endswith("_loss") and value > limit * uniform:
            return f"the {name.replace('_', ' ')} has diverged to {value:.3g}"
    return None
