"""Rollout and tree policies: one weight per feature, and a softmax over their sums."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import pgx
from jax import Array

from alphazero_jax.games.game import Game
from alphazero_jax.games.go import bitset
from alphazero_jax.games.go.game import as_go
from alphazero_jax.games.go.patterns import DIAMOND, SQUARE, Features, features, slot_of
from alphazero_jax.games.go.position import true_eyes
from alphazero_jax.models.model import Evaluation, Inputs, Model, Params

Tables = dict[str, Array]
_NAKADE_SLOTS = 8192
_EXCLUDED = -1e3


@dataclasses.dataclass(frozen=True, kw_only=True)
class LinearPolicies(Model):
    """A model of linear policies on Go's patterns, which gives the logits of each as an output.

    `LinearPolicies.of(rollout={"square": slots, "captures": 1})` names each with its own tables.
    """

    sizes: tuple[tuple[str, tuple[tuple[str, int], ...]], ...]
    is_isotropic = True  # A pattern is the same under every symmetry.

    @classmethod
    def of(cls, **policies: dict[str, int]) -> "LinearPolicies":
        """Returns policies that each have the tables that all share, and their own."""
        shared = {"saves": 1, "neighbour": len(SQUARE), "nakade": _NAKADE_SLOTS}
        return cls(sizes=tuple((n, tuple((shared | own).items())) for n, own in policies.items()))

    def init(self, game: Game, key: Array) -> Params:
        """Returns the weights of uniform policies."""
        return {"params": {n: {t: jnp.zeros(size) for t, size in own} for n, own in self.sizes}}

    def encode(self, game: Game, states: pgx.State) -> Inputs:
        # Their features are quick to find, and larger than they are.
        return {"boards": as_go(game).bitset.board(states).bare}

    def considered_moves(self, game: Game, states: pgx.State) -> Array:
        return game.sensible_moves(states, in_playout=True)

    def call(self, game: Game, params: Params, inputs: Inputs, *_: Any, **__: Any) -> Any:
        def logits(tables: Tables, board: bitset.Board, seen: Features) -> Array:
            points = jnp.where(sensible_points(board), linear_logits(tables, seen), _EXCLUDED)
            return jnp.append(points, _EXCLUDED)

        given = inputs["boards"], jax.vmap(features)(inputs["boards"])
        found = {n: jax.vmap(logits, (None, 0, 0))(t, *given) for n, t in params["params"].items()}
        return Evaluation(found["rollout"], found["rollout"][:, 0] * 0, found), {}


def sensible_points(board: bitset.Board) -> Array:
    """Returns `[P]`: the legal moves that fill no true eye of the mover's."""
    return bitset.legal_moves(board)[:-1] & ~true_eyes(board.position)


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
        by_shape = of_pattern("diamond", features.diamond)
        logits += by_shape + tables["self_atari"] * features.self_atari
    return logits
