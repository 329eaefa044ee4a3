"""Evaluators: what a search asks about a position."""

import dataclasses
import functools
from typing import Protocol

import jax
import jax.numpy as jnp
import numpy as np
import pgx
from jax import Array

from alphazero_jax.config.network import NetworkConfig
from alphazero_jax.errors import UserError
from alphazero_jax.games.game import Game
from alphazero_jax.networks.network import Params, considered_moves, encode, predict
from alphazero_jax.networks.signature import Evaluation, Inputs
from alphazero_jax.records.examples import turn_inputs
from alphazero_jax.runtime import in_groups

EXCLUDED = float(jnp.finfo(jnp.float32).min)
"""The logit of a move that a search must not try. Finite, so that mctx's sums stay finite."""

_CACHED_BATCH = 128  # Past a core's cache, each position takes twice as long.


class Evaluator(Protocol):
    """Judges a batch of states. It is static and hashable; its arrays arrive as `params`."""

    def __call__(self, params: Params, key: Array, states: pgx.State) -> Evaluation: ...


@dataclasses.dataclass(frozen=True)
class NetworkEvaluator:
    """A network as an evaluator. Moves that it does not consider get `-inf`.

    With `random_symmetry`, it sees each Go position turned or mirrored at random.
    `in_bfloat16` allows the network that precision, if it has a use for it.
    """

    config: NetworkConfig
    game: Game
    random_symmetry: bool = False
    in_bfloat16: bool = False

    def __call__(self, params: Params, key: Array, states: pgx.State) -> Evaluation:
        inputs = encode(self.config, self.game, states)
        if self.random_symmetry:
            evaluation = self._turned(params, key, inputs)
        else:
            evaluation = self._predict(params, inputs)
        considered = considered_moves(self.config, self.game, states)
        return evaluation.replace(logits=jnp.where(considered, evaluation.logits, -jnp.inf))

    def _predict(self, params: Params, inputs: Inputs) -> Evaluation:
        run = functools.partial(
            predict, self.config, self.game, params, in_bfloat16=self.in_bfloat16
        )
        is_too_large = jax.default_backend() == "cpu" and len(inputs.planes) > _CACHED_BATCH
        return in_groups(run, inputs) if is_too_large else run(inputs)

    def _turned(self, params: Params, key: Array, inputs: Inputs) -> Evaluation:
        symmetries = self.game.symmetries
        turns = jax.random.randint(key, (len(inputs.planes),), 0, len(symmetries))
        there, back = jnp.asarray([symmetries, np.argsort(symmetries)])[:, turns]
        turned = jax.vmap(turn_inputs)(inputs, there)
        seen = self._predict(params, turned)
        logits, ownership = jax.tree.map(
            jax.vmap(lambda values, order: values[order[: len(values)]]),
            (seen.logits, seen.ownership),
            (back, None if seen.ownership is None else back),
        )
        return seen.replace(logits=logits, ownership=ownership)


@dataclasses.dataclass(frozen=True)
class ScoreEvaluator:
    """In Go, another evaluator's score as the value: the mover's lead as a share of the board."""

    evaluator: Evaluator

    def __call__(self, params: Params, key: Array, states: pgx.State) -> Evaluation:
        evaluation = self.evaluator(params, key, states)
        if evaluation.score is None:
            raise UserError("this player's evaluator has no score; set objective=result")
        return evaluation.replace(value=evaluation.score / (evaluation.logits.shape[-1] - 1))


def mask_logits(logits: Array, legal: Array) -> Array:
    """Returns float32 `[..., A]` logits with a maximum of 0, and `EXCLUDED` where ruled out."""
    allowed = legal & (logits != -jnp.inf)
    logits = jnp.where(allowed, logits.astype(jnp.float32), EXCLUDED)
    return jnp.where(allowed, logits - logits.max(axis=-1, keepdims=True), EXCLUDED)
