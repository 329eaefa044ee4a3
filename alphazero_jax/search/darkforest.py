"""Darkforest's evaluator and its two selection rules (Tian and Zhu, 2016)."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pgx
from jax import Array

from alphazero_jax.networks.network import Params
from alphazero_jax.networks.parts import split_parts
from alphazero_jax.networks.signature import Evaluation
from alphazero_jax.search.evaluators import NetworkEvaluator
from alphazero_jax.search.rollouts import roll_out
from alphazero_jax.search.rules.classical import uncertainty
from alphazero_jax.search.rules.rule import Node, Rule


@dataclasses.dataclass(frozen=True)
class BestFew:
    """Admits the network's best moves alone, and values a position by one rollout.

    Attributes:
        network: one with a rollout policy.
        top: the most moves admitted.
        cumulative: no more are admitted once their probabilities add up to this.
        hurried: the share of the positions that only get their rollout, and no node.
    """

    network: NetworkEvaluator
    top: int
    cumulative: float
    hurried: float = 0.0

    def __call__(self, params: Params, key: Array, states: pgx.State) -> Evaluation:
        game, (rollout_key, key) = self.network.game, jax.random.split(key)
        tables = split_parts(self.network.config, params)["rollout"]
        result, _ = roll_out(tables, rollout_key, game.bitset.board(states), game.max_moves)
        if not self.hurried:
            return Evaluation(self._admitted(self.network(params, key, states).logits), result)
        # The whole part of the share is left out of the network's batch. The fraction is drawn.
        count, (order_key, share_key, key) = len(result), jax.random.split(key, 3)
        order, share = jax.random.permutation(order_key, count), self.hurried * count
        asked = order[int(share) :]
        logits = self.network(params, key, jax.tree.map(lambda field: field[asked], states)).logits
        logits = jnp.zeros(states.legal_action_mask.shape).at[asked].set(self._admitted(logits))
        hurried = jnp.floor(share + jax.random.uniform(share_key))
        return Evaluation(logits, result, expands=jnp.argsort(order) >= hurried)

    def _admitted(self, logits: Array) -> Array:
        best, moves = jax.lax.top_k(logits, min(self.top, logits.shape[1]))
        if self.cumulative < 1:
            shares = jnp.exp(best - jax.nn.logsumexp(logits, axis=1, keepdims=True))
            best = jnp.where(shares.cumsum(axis=1) - shares < self.cumulative, best, -jnp.inf)
        return jnp.full_like(logits, -jnp.inf).at[jnp.arange(len(best))[:, None], moves].set(best)


@dataclasses.dataclass(frozen=True, kw_only=True)
class NoisyUct(Rule):
    """The first search: UCT with no prior, and noise on [0, 2 sigma] that parts the simulations."""

    exploration: float
    noise: float

    def select(self, node: Node) -> Array:
        scores = (node.q + 1) / 2 + self.exploration * uncertainty(node)
        # Untried moves come first, and in the network's order unless the noise parts them.
        untried = 2 + self.exploration * uncertainty(node).max()
        return node.best(jnp.where(node.visits > 0, scores, untried) + _noise(node, self.noise))


@dataclasses.dataclass(frozen=True, kw_only=True)
class SmoothedPuct(Rule):
    """The later search: (wins + 1/2) / (N + 1) + c P sqrt(N(s) + 1) / (N + 1)."""

    exploration: float
    noise: float

    def select(self, node: Node) -> Array:
        wins = node.visits * (node.q + 1) / 2
        bonus = self.exploration * node.prior * jnp.sqrt(node.visits.sum() + 1)
        return node.best((wins + 0.5 + bonus) / (node.visits + 1) + _noise(node, self.noise))


def _noise(node: Node, sigma: float) -> Array | float:
    """Returns `[A]` uniform draws. A rule has no key, so they hash what differs between visits."""
    if not sigma:
        return 0.0
    own = jnp.stack([node.value, node.logits.sum(where=node.allowed)]).view(jnp.uint32)
    word = jnp.arange(len(node.q), dtype=jnp.uint32)
    for part in (jnp.uint32(node.count), jnp.uint32(node.under_way), *own):
        word = (word ^ word >> 16) * np.uint32(0x7FEB352D) + part
        word = (word ^ word >> 15) * np.uint32(0x846CA68B)
    return (word >> 8).astype(jnp.float32) * (2 * sigma / 2**24)
