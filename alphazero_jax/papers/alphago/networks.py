"""AlphaGo's networks (Silver et al., 2016). One `Network` holds all the parts of a run."""

import dataclasses
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from alphazero_jax.config.flags import Flags
from alphazero_jax.config.settings import Setting, setting
from alphazero_jax.errors import UserError
from alphazero_jax.games.game import Game
from alphazero_jax.games.go.alphago_planes import POLICY_PLANES, SENSIBLE_PLANE
from alphazero_jax.games.go.patterns import DISTANCES
from alphazero_jax.models.convolution import Conv
from alphazero_jax.models.linear import LinearPolicies, Tables
from alphazero_jax.models.model import Evaluation, Inputs, Network, Params, merged
from alphazero_jax.models.towers import GoModel, Tower

_PARTS = {
    "rollout": ("rollout policy", "rollout"),
    "tree": ("tree policy", "rollout"),
    "policy": ("supervised policy", "supervised"),
    "reinforced": ("REINFORCE policy", "reinforce"),
    "value": ("value network", "value"),
}
"""Each part's name in messages, and the stage that trains it."""
# Finite, so that a softmax needs no mask. The pass is above a senseless move, and below any other.
_PASS = -1e3
_SENSELESS = -2e3
_KEEP_VARIANCE = nn.initializers.he_normal()
_VALUE_UNITS = 256
_PRIOR = Setting("Which of the policy networks.", choices=("supervised", "reinforced"))


@dataclasses.dataclass(frozen=True, kw_only=True)
class AlphaGo(Tower):
    """AlphaGo's policy, value and rollout networks as one model.

    Each part is an entry of `params`. It predicts by `supervised` and `value`, or else zeros.

    Attributes:
        entries: those that `init` makes.
    """

    name = "alphago"
    policy_has_value = False
    needs_its_recipe = True
    square_slots: int = setting(69_338, "Rollouts' weights for 3x3 patterns.", low=1, high=2**23)
    diamond_slots: int = setting(32_207, "Weights for each kind of diamond.", low=1, high=2**23)
    entries: tuple[str, ...] = ("rollout", "tree", "supervised", "reinforced", "value")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.komi_input:
            raise UserError("komi_input is not for this paper's network; leave it out")

    def for_player(self, network: Network, keys: Flags) -> Network:
        """Returns the network as a player with these keys uses it.

        With `prior=reinforced`, the REINFORCE policy takes the supervised one's place.
        """
        if keys.read("prior", _PRIOR, "supervised") == "supervised":
            return network
        network.require_parts(("reinforced",), keys.get("net", "its network"))
        if network.params is None:
            return network
        own = {"params": {"supervised": network.params["params"]["reinforced"]}}
        return network.replace(params=merged(network.params, own))

    @property
    def policy_network(self) -> GoModel:
        return GoModel(PolicyNet(self.blocks, self.channels), planes=self.planes, dtype=self.dtype)

    @property
    def value_network(self) -> GoModel:
        return GoModel(ValueNet(self.blocks, self.channels), planes=self.planes, dtype=self.dtype)

    @property
    def linear_policies(self) -> LinearPolicies:
        responses = {"response": 1, "response_pattern": self.diamond_slots}
        rollout = {"square": self.square_slots} | responses
        tree = {"self_atari": 1, "distance": 2 * DISTANCES, "diamond": self.diamond_slots}
        return LinearPolicies.of(rollout=rollout, tree=rollout | tree)

    def rollout_tables(self, params: Params) -> Tables:
        return dict(params["params"]["rollout"])

    def part_of(self, path: tuple[str, ...]) -> str:
        return "policy" if path[1] == "supervised" else path[1]

    def lack_of(self, part: str) -> str:
        return "{}; train --stage={} makes one".format(*_PARTS[part])

    def init(self, game: Game, key: Array) -> Params:
        linear = self.linear_policies.init(game, key)["params"]
        networks = dict.fromkeys(self.entries, self.policy_network) | {"value": self.value_network}
        parts = {n: linear.get(n) or networks[n].init(game, key)["params"] for n in self.entries}
        return {"params": parts}

    def call(self, game: Game, params: Params, inputs: Inputs, *_: Any, **__: Any) -> Any:
        count = len(inputs["planes"])
        held = params["params"]
        logits = jnp.zeros((count, game.num_actions))
        value = jnp.zeros(count)
        if "supervised" in held:
            logits = self.policy_network.apply(game, {"params": held["supervised"]}, inputs).logits
        if "value" in held:
            value = self.value_network.apply(game, {"params": held["value"]}, inputs).value
        return Evaluation(logits, value), {}


def _trunk(features: Array, layers: int, channels: int) -> Array:
    for side in (5, *[3] * layers):
        features = nn.relu(Conv(channels, _KEEP_VARIANCE, side=side)(features))
    return features


class PolicyNet(nn.Module):
    """The policy network, from `[B, H, W, 49]` planes, of which it reads 48, to `[B, A]` logits."""

    layers: int
    channels: int

    @nn.compact
    def __call__(self, planes: Array) -> tuple[Array, Array]:
        features = _trunk(planes[..., :POLICY_PLANES], self.layers, self.channels)
        logits = nn.Dense(1, use_bias=False)(features).reshape(len(planes), -1)
        logits += self.param("bias", nn.initializers.zeros, logits.shape[1:])
        is_sensible = planes[..., SENSIBLE_PLANE].reshape(logits.shape) > 0
        logits = jnp.where(is_sensible, logits, _SENSELESS)
        return jnp.pad(logits, ((0, 0), (0, 1)), constant_values=_PASS), jnp.zeros(len(planes))


class ValueNet(nn.Module):
    """The value network, from `[B, H, W, 49]` planes to `[B]` values for the mover."""

    layers: int
    channels: int

    @nn.compact
    def __call__(self, planes: Array) -> tuple[Array, Array]:
        features = nn.Dense(1)(_trunk(planes, self.layers + 1, self.channels))
        hidden = nn.relu(nn.Dense(_VALUE_UNITS)(features.reshape(len(planes), -1)))
        value = jnp.tanh(nn.Dense(1, kernel_init=nn.initializers.zeros)(hidden))
        return jnp.zeros((len(planes), features[0].size + 1)), value


def at_temperature(weights: Any, temperature: float) -> Any:
    """Returns the policy network whose logits are those of `weights` over `temperature`."""
    last = {name: weights[name] for name in ("Dense_0", "bias")}
    return weights | jax.tree.map(lambda array: array / temperature, last)
