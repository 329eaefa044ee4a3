"""The `alphago` player."""

import dataclasses

import jax
import jax.numpy as jnp
import mctx
import pgx
from jax import Array

from alphazero_jax.config.network import NetworkConfig
from alphazero_jax.config.search import MixtureConfig, SearchConfig
from alphazero_jax.games.game import Game
from alphazero_jax.play.players import Decision, Player, SearchPlayer, policy_player
from alphazero_jax.play.table import RESIGN
from alphazero_jax.search.evaluators import NetworkEvaluator
from alphazero_jax.search.mixture import LeafEvaluator, MixedPuct, Tempered
from alphazero_jax.search.prior_queue import PriorQueue
from alphazero_jax.search.rules.catalogue import make_rule
from alphazero_jax.search.rules.rule import Node
from alphazero_jax.search.search import Search
from alphazero_jax.search.tree import ROOT, node_at


@dataclasses.dataclass(frozen=True)
class AlphaGoPlayer(SearchPlayer):
    """Resigns when the Q of every move that it tried is below `resign`."""

    resign: float

    def move_values(self, root: Node) -> Array:
        assert isinstance(self.search.rule, MixedPuct)
        return self.search.rule.mixed(root)

    def conclude(self, key: Array, states: pgx.State, trees: mctx.Tree) -> Decision:
        def judge(tree: mctx.Tree, move: Array) -> tuple[Array, Array]:
            root = node_at(tree, ROOT)
            q = self.move_values(root)
            return q[move], q.max(where=root.visits > 0, initial=-1)

        decision = super().conclude(key, states, trees)
        value, hope = jax.vmap(judge)(trees, decision.move)
        move = jnp.where(hope < self.resign, RESIGN, decision.move)
        return decision.replace(move=move, value=value, hope=hope)


def alphago_player(
    game: Game, network: NetworkConfig, search: SearchConfig, mixture: MixtureConfig
) -> Player:
    """Its `params` hold the parts that `mixture.parts` names."""
    if not (mixture.value or mixture.rollouts):
        return policy_player(game, network, search.temperature)
    evaluator, queue = NetworkEvaluator(network, game, search.random_symmetry), None
    if mixture.policy:
        # By default the network just keeps up with the nodes that the threshold lets through.
        answers = mixture.answers or -(-search.leaves // (search.threshold + 1))
        queue = PriorQueue(Tempered(evaluator, mixture.prior_temperature), answers)
    rule = MixedPuct(**vars(make_rule(search)), mixing=mixture.share)
    leaves, is_mixed = LeafEvaluator(evaluator, mixture.share), 0 < mixture.share < 1
    return AlphaGoPlayer(Search(game, leaves, rule, search, queue, is_mixed), mixture.resign)
