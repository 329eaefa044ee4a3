"""Darkforest's network, which predicts the next few moves (Tian and Zhu, 2016)."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from alphazero_jax.networks.convolution import Conv
from alphazero_jax.networks.signature import Evaluation, Inputs

_KEEP_VARIANCE = nn.initializers.he_normal()
_PASS = -1e3  # Below any other move, and finite, so that a softmax needs no mask.


class NextMoves(nn.Module):
    """A 5x5 convolution of `stem` filters, `layers` of 3x3, and a softmax for each of `steps`.

    It has no value head, and gives 0. Only training sees the moves after the first.
    """

    stem: int
    layers: int
    channels: int
    steps: int

    @nn.compact
    def __call__(
        self, inputs: Inputs, *, training: bool = False, axis_name: str | None = None
    ) -> Evaluation:
        features: Array = inputs.planes.astype(jnp.float32)
        for side, filters in ((5, self.stem), *[(3, self.channels)] * self.layers):
            features = nn.relu(Conv(filters, _KEEP_VARIANCE, side=side)(features))
            features = nn.BatchNorm(not training, momentum=0.9, axis_name=axis_name)(features)
        points = Conv(self.steps)(features).reshape(len(features), -1, self.steps).swapaxes(1, 2)
        logits = jnp.pad(points, ((0, 0), (0, 0), (0, 1)), constant_values=_PASS)
        later = logits[:, 1:] if training else None
        return Evaluation(logits[:, 0], jnp.zeros(len(logits)), later_logits=later)
