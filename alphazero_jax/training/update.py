"""One gradient step on a batch that is spread over the devices."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from jax import Array
from jax.flatten_util import ravel_pytree

from alphazero_jax.config.network import NetworkConfig
from alphazero_jax.config.optimizer import OptimizerConfig
from alphazero_jax.config.selfplay import LossConfig
from alphazero_jax.games.game import Game
from alphazero_jax.networks.network import Params, predict_in_training
from alphazero_jax.records.examples import Example
from alphazero_jax.runtime import AXIS
from alphazero_jax.training.losses import head_losses

LossSums = dict[str, Array]
"""Per head, `[2]`: the sum of weighted losses and the sum of weights."""


class Weights(struct.PyTreeNode):
    """What learning changes. Every device holds a copy.

    Attributes:
        trained: the variables that the optimiser moves.
        playing: their moving average, which plays and is exported.
        optimizer: the optax state.
    """

    trained: Params
    playing: Params
    optimizer: Any


@dataclasses.dataclass(frozen=True)
class Learner:
    """Static: a network, its loss and its optimiser."""

    game: Game
    network: NetworkConfig
    loss: LossConfig
    optimizer: OptimizerConfig

    def start(self, params: Params) -> Weights:
        return Weights(params, params, self._transformation().init(params["params"]))

    def gradients(self, params: Params, batch: Example) -> tuple[Params, Params, LossSums]:
        """Returns the gradients, batch statistics and losses of the whole batch.

        Call it inside `on_each_device`, with this device's part of the batch.
        """

        def total_loss(trainable: Params) -> tuple[Array, tuple[Params, LossSums]]:
            evaluation, statistics = predict_in_training(
                self.network, self.game, {**params, "params": trainable}, batch.inputs, AXIS
            )
            total, sums = jnp.float32(0), {}
            for head, losses in head_losses(evaluation, batch.targets).items():
                weights = getattr(batch.weights, head)
                total += getattr(self.loss, head) * (weights * losses).mean()
                sums[head] = jnp.stack([weights * losses, weights]).sum(axis=-1)
            return total, (statistics, sums)

        gradients, (statistics, sums) = jax.grad(total_loss, has_aux=True)(params["params"])
        # One flat array makes the devices meet once per step, not once per layer.
        flat, unflatten = ravel_pytree((gradients, sums))
        gradients, sums = unflatten(jax.lax.pmean(flat, AXIS))
        if self.loss.l2:  # The gradient of l2 times the sum of squares.
            gradients = optax.tree.add_scale(gradients, 2 * self.loss.l2, params["params"])
        return gradients, statistics, sums

    def step(self, weights: Weights, batch: Example, progress: Array) -> tuple[Weights, LossSums]:
        """Takes one step, when a share `progress` of the run has passed."""
        config = self.optimizer
        gradients, statistics, sums = self.gradients(weights.trained, batch)
        old = weights.trained["params"]
        updates, optimizer = self._transformation().update(gradients, weights.optimizer, old)
        rate = learning_rate(config, progress)
        trained = {**statistics, "params": optax.tree.add_scale(old, rate, updates)}
        playing = optax.incremental_update(trained, weights.playing, 1 - config.averaging)
        return Weights(trained, playing, optimizer), sums

    def _transformation(self) -> optax.GradientTransformation:
        """The optimiser at a rate of 1. `step` scales it, as the schedule may follow the clock."""
        config = self.optimizer
        if config.name == "muon":
            rule = optax.contrib.muon(
                learning_rate=1.0,
                beta=0.9,
                weight_decay=config.weight_decay,
                adam_weight_decay=config.weight_decay,
                muon_weight_dimension_numbers=_kernel_axes,
                consistent_rms=0.2,
            )
        elif config.name == "sgd":
            decay = optax.add_decayed_weights(config.weight_decay)
            rule = optax.chain(optax.trace(config.momentum), decay, optax.scale(-1.0))
        else:
            rule = optax.adamw(learning_rate=1.0, weight_decay=config.weight_decay)
        clip = optax.clip_by_global_norm(config.clip_norm) if config.clip_norm else optax.identity()
        return optax.chain(clip, rule)


def learning_rate(config: OptimizerConfig, progress: Array) -> Array:
    """Returns the rate once a share `progress` of the run has passed."""
    drops = sum(progress >= np.float32(share) for share in config.drop_shares)
    return config.learning_rate * (1 - progress * (1 - config.final_rate)) * 0.1**drops


def _kernel_axes(params: Params) -> Any:
    """Marks 3x3 kernels as matrices for Muon; everything else gets AdamW."""
    axes = optax.contrib.MuonDimensionNumbers(reduction_axis=(0, 1, 2), output_axis=3)
    return jax.tree.map(lambda leaf: axes if leaf.ndim == 4 else None, params)
