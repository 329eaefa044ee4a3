"""A network's parts, which the stages of a run make one by one and which players ask for.

AlphaGo's are the entries of `params`. Darkforest's rollout policy is a collection beside its Flax
variables. Any other network is one part, `supervised`, with the value among its heads.
"""

from collections.abc import Mapping
from typing import Any

from alphazero_jax.config.network import NetworkConfig

Parts = Mapping[str, Any]

PARTS = {
    "rollout": ("rollout policy", "rollout"),
    "tree": ("tree policy", "rollout"),
    "supervised": ("supervised policy", "supervised"),
    "reinforced": ("REINFORCE policy", "reinforce"),
    "value": ("value network", "value"),
}
"""Each part's name in messages, and the stage that trains it."""


def split_parts(config: NetworkConfig, params: Any) -> dict[str, Any]:
    if config.architecture == "alphago":
        return dict(params["params"])
    variables = {name: value for name, value in params.items() if name != "rollout"}
    parts = {"supervised": variables, "rollout": params.get("rollout")}
    return {name: part for name, part in parts.items() if part}


def join_parts(config: NetworkConfig, parts: Parts) -> dict[str, Any]:
    if config.architecture == "alphago":
        return {"params": dict(parts)}
    return {**parts.get("supervised", {}), **{p: parts[p] for p in parts.keys() & {"rollout"}}}


def can_have(config: NetworkConfig) -> tuple[str, ...]:
    """Returns the parts of a fully trained network, with a value head counted as `value`."""
    own = {"alphago": tuple(PARTS), "darkforest": ("supervised", "rollout")}
    return own.get(config.architecture, ("supervised", "value"))


def has(config: NetworkConfig, params: Any, part: str) -> bool:
    is_whole = "rollout" not in can_have(config)
    return part in (can_have(config) if is_whole else split_parts(config, params))
