"""Rollout and tree policies: one weight per feature, and a softmax over their sums."""

import jax.numpy as jnp
from jax import Array

from alphazero_jax.config.network import NetworkConfig
from alphazero_jax.games.go.patterns import DIAMOND, DISTANCES, SQUARE, Features, slot_of

Tables = dict[str, Array]
_NAKADE_SLOTS = 8192


def empty_tables(config: NetworkConfig, *, is_tree: bool) -> Tables:
    """Returns the weights of the uniform policy: Darkforest's default one, or one of AlphaGo's."""
    sizes = {
        "saves": 1,
        "neighbour": len(SQUARE),
        "nakade": _NAKADE_SLOTS,
        "square": config.square_slots,
    }
    if config.architecture == "darkforest":
        sizes |= {"captures": 1}
    else:
        sizes |= {"response": 1, "response_pattern": config.diamond_slots}
    if is_tree:
        sizes |= {"self_atari": 1, "distance": 2 * DISTANCES, "diamond": config.diamond_slots}
    return {name: jnp.zeros(size) for name, size in sizes.items()}


def linear_logits(tables: Tables, features: Features) -> Array:
    """Returns `[P]` for one position. No move is masked."""

    def of_pattern(name: str, patterns: Array) -> Array:
        return tables[name].at[slot_of(patterns, len(tables[name]))].get(mode="promise_in_bounds")

    near = jnp.pad(tables["neighbour"], (0, len(DIAMOND) - len(SQUARE)))
    if "response" in tables:
        near += of_pattern("response_pattern", features.responses) + tables["response"]
    near += jnp.where(features.nakade != 0, of_pattern("nakade", features.nakade), 0)
    logits = of_pattern("square", features.square).at[features.near].add(near, mode="drop")
    logits += tables["saves"] * features.saves
    if "captures" in tables:
        logits += tables["captures"] * features.captures
    if "diamond" in tables:
        by_distance = jnp.pad(tables["distance"].reshape(2, -1), ((0, 0), (1, 0)))
        logits += by_distance[0, features.distances[0]] + by_distance[1, features.distances[1]]
        logits += (
            of_pattern("diamond", features.diamond) + tables["self_atari"] * features.self_atari
        )
    return logits
