"""One gradient step on a batch that is spread over the devices."""

import dataclasses

import jax
import jax.numpy as jnp
import optax
from jax import Array

from alphazero_jax.config.network import NetworkConfig
from alphazero_jax.config.optimizer import OptimizerConfig
from alphazero_jax.config.selfplay import LossConfig
from alphazero_jax.games.game import Game
from alphazero_jax.networks.network import Params, predict_in_training
from alphazero_jax.records.examples import Example
from alphazero_jax.runtime import AXIS
from alphazero_jax.training.losses import head_losses
from alphazero_jax.training.optimizers import Optimizer, Weights, mean_over_devices

LossSums = dict[str, Array]
"""Per head, `[2]`: the sum of weighted losses and the sum of weights."""


@dataclasses.dataclass(frozen=True)
class Learner:
    """Static: a network, its loss and its optimiser."""

    game: Game
    network: NetworkConfig
    loss: LossConfig
    optimizer: OptimizerConfig

    def start(self, params: Params) -> Weights:
        return Optimizer(self.optimizer).start(params)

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
        gradients, sums = mean_over_devices((gradients, sums))
        if self.loss.l2:  # The gradient of l2 times the sum of squares.
            gradients = optax.tree.add_scale(gradients, 2 * self.loss.l2, params["params"])
        return gradients, statistics, sums

    def step(self, weights: Weights, batch: Example, progress: Array) -> tuple[Weights, LossSums]:
        """Takes one step, when a share `progress` of the run has passed."""
        gradients, statistics, sums = self.gradients(weights.trained, batch)
        return Optimizer(self.optimizer).step(weights, gradients, progress, statistics), sums
