"""Players that run on the device. Self-play and matches know only `Player`."""

import abc
import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import mctx
import pgx
from flax import struct
from jax import Array

from alphazero_jax.config.network import NetworkConfig
from alphazero_jax.config.search import SearchConfig
from alphazero_jax.games.game import Game
from alphazero_jax.networks.network import Params
from alphazero_jax.search.evaluators import Evaluator, NetworkEvaluator, ScoreEvaluator, mask_logits
from alphazero_jax.search.playouts import PlayoutEvaluator
from alphazero_jax.search.rules.catalogue import make_rule
from alphazero_jax.search.rules.rule import Node, Rule
from alphazero_jax.search.search import Search
from alphazero_jax.search.tree import NO_NODE, ROOT, child_of, subtree

NO_MOVE = -1
"""Observing it makes a player forget the game."""

Memory = Any
"""`[B, ...]` what a player keeps of each game between its moves; None for most players."""


class Decision(struct.PyTreeNode):
    """What a player makes of a batch of positions.

    Attributes:
        move: `[B]` the move to play.
        policy: `[B, A]` its probabilities for the moves, which self-play learns.
        value: `[B]` the result that it expects for the mover.
        memory: what it wants back for its next decision, after `observe`.
        hope: `[B]` of a search, the better of the root's value and its best move's.
        ownership: `[B, P]` from a search that keeps it, 1 for the mover.
    """

    move: Array
    policy: Array
    value: Array
    memory: Memory = None
    hope: Array | None = None
    ownership: Array | None = None


class Player(abc.ABC):
    """Static and hashable. Weights arrive as `params`, so new weights compile nothing."""

    @abc.abstractmethod
    def decide(
        self,
        params: Params,
        key: Array,
        states: pgx.State,
        memory: Memory = None,
        simulations: Array | None = None,
    ) -> Decision:
        """Decides a batch of live states. A clock sets `simulations`, in place of the player's."""

    def init(self, states: pgx.State) -> Memory:
        """Returns the memory of games that it has not seen before."""
        return None

    def observe(self, memory: Memory, moves: Array) -> Memory:
        """Returns `memory` after `[B]` moves, by either side."""
        return memory


@dataclasses.dataclass(frozen=True)
class RandomPlayer(Player):
    """Plays every legal move, the pass included, with equal probability."""

    def decide(self, params: Params, key: Array, states: pgx.State, *_: Any, **__: Any) -> Decision:
        logits = jnp.where(states.legal_action_mask, 0.0, -jnp.inf)
        move = jax.random.categorical(key, logits)
        return Decision(move, jax.nn.softmax(logits), value=jnp.zeros(len(logits)))


@dataclasses.dataclass(frozen=True)
class PolicyPlayer(Player):
    """Plays an evaluator's policy, without search."""

    evaluator: Evaluator
    temperature: float = 0.0

    def decide(self, params: Params, key: Array, states: pgx.State, *_: Any, **__: Any) -> Decision:
        evaluation_key, move_key = jax.random.split(key)
        evaluation = self.evaluator(params, evaluation_key, states)
        logits = mask_logits(evaluation.logits, states.legal_action_mask)
        move = _sample(move_key, logits, self.temperature)
        return Decision(move, jax.nn.softmax(logits), evaluation.value)


class _KeptTrees(struct.PyTreeNode):
    """`[B]` trees, and the node of each that the game has reached, or `NO_NODE`."""

    trees: mctx.Tree
    current: Array


@dataclasses.dataclass(frozen=True)
class SearchPlayer(Player):
    """Plays by tree search. With a temperature, it samples the first moves by their visits."""

    search: Search

    def init(self, states: pgx.State) -> Memory:
        if not self.search.config.reuse_tree:
            return None
        nowhere = jnp.full(len(states.rewards), NO_NODE, jnp.int32)
        return _KeptTrees(self.search.empty_trees(states), nowhere)

    def observe(self, memory: Memory, moves: Array) -> Memory:
        if memory is None:
            return None
        return memory.replace(current=jax.vmap(child_of)(memory.trees, memory.current, moves))

    def decide(
        self,
        params: Params,
        key: Array,
        states: pgx.State,
        memory: Memory = None,
        simulations: Array | None = None,
    ) -> Decision:
        search_key, move_key = jax.random.split(key)
        kept = None if memory is None else jax.vmap(subtree)(memory.trees, memory.current)
        trees = self.search.run(params, search_key, states, kept, simulations)
        if memory is not None:
            memory = _KeptTrees(trees, jnp.full_like(memory.current, ROOT))
        return self.conclude(move_key, states, trees).replace(memory=memory)

    def conclude(self, key: Array, states: pgx.State, trees: mctx.Tree) -> Decision:
        """Decides from the searched `trees` of a batch of states."""
        move, policy = self.search.conclude(trees)
        root, config = trees.summary(), self.search.config
        hope = jnp.maximum(root.value, root.qvalues[jnp.arange(len(move)), move])
        if config.temperature > 0:
            visits = jnp.where(policy > 0, root.visit_counts, 0)  # Not what the target prunes.
            sampled = _sample(key, jnp.log(visits), config.temperature)
            is_early = states._step_count < config.temperature_moves
            move = jnp.where(is_early & visits.any(axis=-1), sampled, move)
        # The root's own mean also counts the visits that were spent on refuted moves.
        weights = jnp.where(root.visit_counts > 0, policy + 1e-12, 0.0)
        value = jnp.average(root.qvalues, axis=-1, weights=weights)
        return Decision(move, policy, value, hope=hope, ownership=trees.extra_data.ownership)

    def move_values(self, root: Node) -> Array:
        """Returns `[A]` what the moves of one root are worth to its mover."""
        return root.q


def policy_player(game: Game, network: NetworkConfig, temperature: float = 0.0) -> PolicyPlayer:
    """Returns the player of a network's raw policy; its `params` are the network's."""
    return PolicyPlayer(NetworkEvaluator(network, game), temperature)


def search_player(
    game: Game,
    network: NetworkConfig | None,
    search: SearchConfig,
    rule: Rule | None = None,
    in_bfloat16: bool = False,
) -> SearchPlayer:
    """Returns the player that searches with a network, or else with random playouts."""
    evaluator: Evaluator = PlayoutEvaluator(game)
    if network is not None:
        turns = search.random_symmetry and not network.judges_symmetries_alike
        evaluator = NetworkEvaluator(network, game, turns, in_bfloat16)
    if search.objective == "score":
        evaluator = ScoreEvaluator(evaluator)
    return SearchPlayer(Search(game, evaluator, rule or make_rule(search), search))


def _sample(key: Array, logits: Array, temperature: float) -> Array:
    """Samples by logits / temperature, in a form that is exact at 0 and cannot overflow."""
    if temperature == 0:
        return jnp.argmax(logits, axis=-1)
    return jnp.argmax(logits + temperature * jax.random.gumbel(key, logits.shape), axis=-1)
