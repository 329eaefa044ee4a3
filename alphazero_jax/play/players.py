"""Players that run on the device. Self-play and matches know only `Player`."""

import dataclasses
from collections.abc import Hashable
from typing import Protocol

import jax
import jax.numpy as jnp
import pgx
from flax import struct
from jax import Array

from alphazero_jax.config import NetworkConfig, SearchConfig
from alphazero_jax.games.game import Game
from alphazero_jax.networks.network import Params
from alphazero_jax.search.evaluators import Evaluator, NetworkEvaluator, mask_logits
from alphazero_jax.search.search import Search, make_search


class Decision(struct.PyTreeNode):
    """What a player makes of a batch of positions.

    Attributes:
        move: `[B]` the move to play.
        policy: `[B, A]` its probabilities for the moves, which self-play learns.
        value: `[B]` the result that it expects for the mover.
    """

    move: Array
    policy: Array
    value: Array


class Player(Hashable, Protocol):
    """Static and hashable. Weights arrive as `params`, so new weights compile nothing."""

    def decide(self, params: Params, key: Array, states: pgx.State) -> Decision:
        """Decides a batch of live states."""


@dataclasses.dataclass(frozen=True)
class RandomPlayer:
    """Plays every legal move, the pass included, with equal probability."""

    def decide(self, params: Params, key: Array, states: pgx.State) -> Decision:
        logits = jnp.where(states.legal_action_mask, 0.0, -jnp.inf)
        move = jax.random.categorical(key, logits)
        return Decision(move, jax.nn.softmax(logits), value=jnp.zeros(len(logits)))


@dataclasses.dataclass(frozen=True)
class PolicyPlayer:
    """Plays an evaluator's policy, without search."""

    evaluator: Evaluator
    temperature: float = 0.0

    def decide(self, params: Params, key: Array, states: pgx.State) -> Decision:
        evaluation_key, move_key = jax.random.split(key)
        evaluation = self.evaluator(params, evaluation_key, states)
        logits = mask_logits(evaluation.logits, states.legal_action_mask)
        move = _sample(move_key, logits, self.temperature)
        return Decision(move, jax.nn.softmax(logits), evaluation.value)


@dataclasses.dataclass(frozen=True)
class SearchPlayer:
    """Plays by tree search. With a temperature, it samples the first moves by their visits."""

    game: Game
    evaluator: Evaluator
    search: Search
    temperature: float = 0.0
    temperature_moves: int = 0

    def decide(self, params: Params, key: Array, states: pgx.State) -> Decision:
        search_key, move_key = jax.random.split(key)
        tree = self.search.run(self.game, self.evaluator, params, search_key, states)
        move, policy = jax.vmap(self.search.rule.conclude)(tree)
        root = tree.summary()
        if self.temperature > 0:
            sampled = _sample(move_key, jnp.log(root.visit_counts), self.temperature)
            move = jnp.where(states._step_count < self.temperature_moves, sampled, move)
        # The root's own mean also counts the visits that were spent on refuted moves.
        weights = jnp.where(root.visit_counts > 0, policy + 1e-12, 0.0)
        return Decision(move, policy, value=jnp.average(root.qvalues, axis=-1, weights=weights))


def policy_player(game: Game, network: NetworkConfig, temperature: float = 0.0) -> PolicyPlayer:
    """Returns the player of a network's raw policy; its `params` are the network's."""
    return PolicyPlayer(NetworkEvaluator(network, game), temperature)


def search_player(game: Game, network: NetworkConfig, search: SearchConfig) -> SearchPlayer:
    """Returns the player that searches with a network; its `params` are the network's."""
    evaluator = NetworkEvaluator(network, game)
    return SearchPlayer(
        game, evaluator, make_search(search), search.temperature, search.temperature_moves
    )


def _sample(key: Array, logits: Array, temperature: float) -> Array:
    """Samples by logits / temperature, in a form that is exact at 0 and cannot overflow."""
    if temperature == 0:
        return jnp.argmax(logits, axis=-1)
    return jnp.argmax(logits + temperature * jax.random.gumbel(key, logits.shape), axis=-1)
