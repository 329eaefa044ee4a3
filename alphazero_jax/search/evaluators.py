"""Evaluators: what a search asks about a position."""

import dataclasses
from typing import Protocol

import jax.numpy as jnp
import pgx
from jax import Array

from alphazero_jax.config import NetworkConfig
from alphazero_jax.games.game import Game
from alphazero_jax.networks.network import Params, considered_moves, encode, predict
from alphazero_jax.networks.signature import Evaluation

EXCLUDED = float(jnp.finfo(jnp.float32).min)
"""The logit of a move that a search must not try. Finite, so that mctx's sums stay finite."""


class Evaluator(Protocol):
    """Judges a batch of states. It is static and hashable; its arrays arrive as `params`."""

    def __call__(self, params: Params, key: Array, states: pgx.State) -> Evaluation: ...


@dataclasses.dataclass(frozen=True)
class NetworkEvaluator:
    """A network as an evaluator. Moves that it does not consider get `-inf`."""

    config: NetworkConfig
    game: Game

    def __call__(self, params: Params, key: Array, states: pgx.State) -> Evaluation:
        evaluation = predict(self.config, self.game, params, encode(self.config, self.game, states))
        considered = considered_moves(self.config, self.game, states)
        return evaluation.replace(logits=jnp.where(considered, evaluation.logits, -jnp.inf))


def mask_logits(logits: Array, legal: Array) -> Array:
    """Returns float32 `[..., A]` logits with a maximum of 0, and `EXCLUDED` where ruled out."""
    allowed = legal & (logits != -jnp.inf)
    logits = jnp.where(allowed, logits.astype(jnp.float32), EXCLUDED)
    return jnp.where(allowed, logits - logits.max(axis=-1, keepdims=True), EXCLUDED)
