"""AlphaGo's evaluators and its selection rule (Silver et al., 2016, "Search algorithm")."""

import dataclasses

import jax
import jax.numpy as jnp
import pgx
from jax import Array

from alphazero_jax.games.go.patterns import features
from alphazero_jax.networks.linear import linear_logits
from alphazero_jax.networks.network import Params, considered_moves
from alphazero_jax.networks.signature import Evaluation
from alphazero_jax.search.evaluators import Evaluator, NetworkEvaluator
from alphazero_jax.search.rollouts import roll_out
from alphazero_jax.search.rules.puct import Puct
from alphazero_jax.search.rules.rule import Node

_LAST_RESORT = -1e3


@dataclasses.dataclass(frozen=True)
class LeafEvaluator:
    """Gives a leaf the tree policy's priors, and a rollout's result or the value network's or both.

    Attributes:
        network: of AlphaGo's parts.
        mixing: lambda. At 0 there is no rollout, and at 1 no value network.
    """

    network: NetworkEvaluator
    mixing: float

    def __call__(self, params: Params, key: Array, states: pgx.State) -> Evaluation:
        game, parts = self.network.game, params["params"]
        boards, (value_key, rollout_key) = game.bitset.board(states), jax.random.split(key)
        logits = jax.vmap(lambda board: linear_logits(parts["tree"], features(board)))(boards)
        logits = jnp.pad(logits, ((0, 0), (0, 1)), constant_values=_LAST_RESORT)
        logits = jnp.where(considered_moves(self.network.config, game, states), logits, -jnp.inf)
        if self.mixing == 0:
            return Evaluation(logits, self.network(params, value_key, states).value)
        result, _ = roll_out(parts["rollout"], rollout_key, boards, game.max_moves)
        estimate = self.network(params, value_key, states).value if self.mixing < 1 else None
        return Evaluation(logits, result, estimate=estimate)


@dataclasses.dataclass(frozen=True)
class Tempered:
    """An evaluator whose logits are divided by a temperature."""

    evaluator: Evaluator
    temperature: float

    def __call__(self, params: Params, key: Array, states: pgx.State) -> Evaluation:
        evaluation = self.evaluator(params, key, states)
        return evaluation.replace(logits=evaluation.logits / self.temperature)


@dataclasses.dataclass(frozen=True, kw_only=True)
class MixedPuct(Puct):
    """PUCT on Q = (1 - lambda) W_v / N_v + lambda W_r / N_r. Virtual losses count in N_r."""

    mixing: float

    def mixed(self, node: Node) -> Array:
        """Returns `[A]` Q."""
        if node.estimates is None:
            return node.q
        counts, sums = node.estimates
        return (1 - self.mixing) * sums / jnp.maximum(counts, 1) + self.mixing * node.q

    def values(self, node: Node) -> Array:
        return super().values(node.replace(q=self.mixed(node)))
