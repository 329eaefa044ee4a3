"""The `darkforest` player."""

import dataclasses

from alphazero_jax.config.network import NetworkConfig
from alphazero_jax.config.search import DarkforestConfig, SearchConfig
from alphazero_jax.games.game import Game
from alphazero_jax.play.players import SearchPlayer
from alphazero_jax.search.darkforest import BestFew, NoisyUct, SmoothedPuct
from alphazero_jax.search.evaluators import NetworkEvaluator
from alphazero_jax.search.search import Search


def darkforest_player(
    game: Game, network: NetworkConfig, search: SearchConfig, own: DarkforestConfig
) -> SearchPlayer:
    """Its `params` hold a policy network and a rollout policy."""
    evaluator = NetworkEvaluator(network, game, search.random_symmetry)
    at_root = BestFew(evaluator, own.top, own.cumulative)
    at_leaves = dataclasses.replace(at_root, hurried=own.hurried)
    kind = NoisyUct if own.search == "uct" else SmoothedPuct
    rule = kind(exploration=search.exploration or 0.0, noise=own.noise)
    return SearchPlayer(Search(game, at_leaves, rule, search, root_evaluator=at_root))
