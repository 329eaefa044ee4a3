"""From gradients to new weights."""

import dataclasses
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from jax import Array
from jax.flatten_util import ravel_pytree

from alphazero_jax.config.optimizer import OptimizerConfig
from alphazero_jax.networks.network import Params
from alphazero_jax.runtime import AXIS

_T = TypeVar("_T")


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
class Optimizer:
    """Static."""

    config: OptimizerConfig

    def start(self, params: Params) -> Weights:
        return Weights(params, params, self._transformation().init(params["params"]))

    def step(
        self, weights: Weights, gradients: Params, progress: Array, statistics: Params = ()
    ) -> Weights:
        """Takes one step, when a share `progress` of the run has passed."""
        old = weights.trained["params"]
        updates, optimizer = self._transformation().update(gradients, weights.optimizer, old)
        rate = learning_rate(self.config, progress)
        trained = dict(statistics, params=optax.tree.add_scale(old, rate, updates))
        playing = optax.incremental_update(trained, weights.playing, 1 - self.config.averaging)
        return Weights(trained, playing, optimizer)

    def _transformation(self) -> optax.GradientTransformation:
        """The optimiser at a rate of 1. `step` scales it, as the schedule may follow the clock."""
        config = self.config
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
        elif config.name == "adagrad":  # Starting from one example's gradient tames rare features.
            rule = optax.adagrad(1.0, initial_accumulator_value=config.batch**-2, eps=0)
        else:
            rule = optax.adamw(learning_rate=1.0, weight_decay=config.weight_decay)
        clip = optax.clip_by_global_norm(config.clip_norm) if config.clip_norm else optax.identity()
        return optax.chain(clip, rule)


def learning_rate(config: OptimizerConfig, progress: Array) -> Array:
    """Returns the rate once a share `progress` of the run has passed."""
    drops = sum(progress >= np.float32(share) for share in config.drop_shares)
    halved = 0.5 ** jnp.floor(progress * config.halvings)
    rate = config.learning_rate * (1 - progress * (1 - config.final_rate)) * 0.1**drops * halved
    return rate * jnp.minimum(progress / config.warm_up, 1) if config.warm_up else rate


def _kernel_axes(params: Params) -> Any:
    """Gives Muon the convolution kernels and what is named `matrix`. The rest gets AdamW."""

    def axes(path: Any, leaf: Array) -> Any:
        if leaf.ndim != 4 and jax.tree_util.keystr(path[-1:], simple=True) != "matrix":
            return None
        return optax.contrib.MuonDimensionNumbers(tuple(range(leaf.ndim - 1)), leaf.ndim - 1)

    return jax.tree.map_with_path(axes, params)


def mean_over_devices(tree: _T) -> _T:
    """One flat array makes the devices meet once per step, not once per layer."""
    flat, unflatten = ravel_pytree(tree)
    mean: _T = unflatten(jax.lax.pmean(flat, AXIS))
    return mean
