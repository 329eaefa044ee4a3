"""AlphaGo's networks (Silver et al., 2016). One `Network` holds all the parts of a run."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from alphazero_jax.config.network import NetworkConfig
from alphazero_jax.games.go.alphago_planes import POLICY_PLANES, SENSIBLE_PLANE, VALUE_PLANES
from alphazero_jax.networks.convolution import Conv
from alphazero_jax.networks.linear import empty_tables
from alphazero_jax.networks.parts import PARTS, Parts
from alphazero_jax.networks.signature import Evaluation, Inputs

# Finite, so that a softmax needs no mask. The pass is above a senseless move, and below any other.
_PASS, _SENSELESS = -1e3, -2e3
_KEEP_VARIANCE = nn.initializers.he_normal()
_VALUE_UNITS = 256


def _trunk(planes: Array, layers: int, channels: int) -> Array:
    features = planes.astype(jnp.float32)
    for side in (5, *[3] * layers):
        features = nn.relu(Conv(channels, _KEEP_VARIANCE, side=side)(features))
    return features


class PolicyNet(nn.Module):
    """From `[B, H, W, 49]` planes, of which it reads 48, to `[B, A]` logits."""

    layers: int
    channels: int

    @nn.compact
    def __call__(self, planes: Array) -> Array:
        features = _trunk(planes[..., :POLICY_PLANES], self.layers, self.channels)
        logits = nn.Dense(1, use_bias=False)(features).reshape(len(planes), -1)
        logits += self.param("bias", nn.initializers.zeros, logits.shape[1:])
        logits = jnp.where(planes[..., SENSIBLE_PLANE].reshape(logits.shape), logits, _SENSELESS)
        return jnp.pad(logits, ((0, 0), (0, 1)), constant_values=_PASS)


class ValueNet(nn.Module):
    """From `[B, H, W, 49]` planes to `[B]` values for the mover."""

    layers: int
    channels: int

    @nn.compact
    def __call__(self, planes: Array) -> Array:
        features = nn.Dense(1)(_trunk(planes, self.layers + 1, self.channels))
        hidden = nn.relu(nn.Dense(_VALUE_UNITS)(features.reshape(len(planes), -1)))
        return jnp.tanh(nn.Dense(1, kernel_init=nn.initializers.zeros)(hidden))[:, 0]


def init_part(config: NetworkConfig, size: int, part: str, key: Array) -> Any:
    """Returns the untrained weights of one of `PARTS`."""
    if part in ("rollout", "tree"):
        return empty_tables(config, is_tree=part == "tree")
    module = (ValueNet if part == "value" else PolicyNet)(config.blocks, config.channels)
    return module.init(key, jnp.zeros((1, size, size, VALUE_PLANES), bool))["params"]


def policy_logits(config: NetworkConfig, weights: Any, planes: Array) -> Array:
    return jnp.asarray(PolicyNet(config.blocks, config.channels).apply({"params": weights}, planes))


def at_temperature(weights: Any, temperature: float) -> Any:
    """Returns the policy network whose logits are those of `weights` over `temperature`."""
    last = {name: weights[name] for name in ("Dense_0", "bias")}
    return weights | jax.tree.map(lambda array: array / temperature, last)


def position_values(config: NetworkConfig, weights: Any, planes: Array) -> Array:
    return jnp.asarray(ValueNet(config.blocks, config.channels).apply({"params": weights}, planes))


def predict_with_parts(config: NetworkConfig, parts: Parts, inputs: Inputs) -> Evaluation:
    """The supervised policy and the value network. One that is missing gives zeros."""
    count, height, width, _ = inputs.planes.shape
    logits, value = jnp.zeros((count, height * width + 1)), jnp.zeros(count)
    if "supervised" in parts:
        logits = policy_logits(config, parts["supervised"], inputs.planes)
    if "value" in parts:
        value = position_values(config, parts["value"], inputs.planes)
    return Evaluation(logits, value)


def part_shapes(config: NetworkConfig, size: int) -> dict[str, Any]:
    return jax.eval_shape(lambda: {p: init_part(config, size, p, jax.random.key(0)) for p in PARTS})
