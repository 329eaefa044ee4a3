"""`auto`: the search that engines and reviews give a network. It is `puct` with these keys."""

import functools
from collections.abc import Collection
from typing import Any

import jax

from alphazero_jax.game_names import is_go
from alphazero_jax.games.catalogue import make_game
from alphazero_jax.models.model import Network
from alphazero_jax.models.towers import judges_territory

# A policy that has learned Gumbel's targets is too sharp for a long search.
_IN_ANY_GAME = {"paper": "katago", "lcb": True, "sweep": 0.05, "prior_temperature": 1.6}
_IN_GO = {"dynamic_exploration": True, "value_bias": True, "graph": True}


def default_keys(
    network: Network, given: Collection[str], *, plays_the_game: bool
) -> dict[str, Any]:
    """Returns the keys for a network.

    Args:
        network: what will judge the positions.
        given: the keys that the user has set.
        plays_the_game: False for a search in a learned model, which has no rules to prove by.
    """
    if not plays_the_game:
        return dict(_IN_ANY_GAME)
    if not is_go(network.game):
        return _IN_ANY_GAME | {"solver": True}
    # A search either counts the score or proves results.
    counts_score = "solver" not in given and _predicts_the_score(network)
    objective = {"score_utility": counts_score, "solver": not counts_score}
    if "score_utility" in given:
        objective = {}
    return _IN_ANY_GAME | _IN_GO | objective | dict(network.config.engine_keys)


def _predicts_the_score(network: Network) -> bool:
    model = network.config
    game = make_game(network.game)
    if not judges_territory(model, game):
        return False
    predict = functools.partial(model.apply, game)
    params = network.params or model.param_shapes(game)
    return "score" in jax.eval_shape(predict, params, model.input_shapes(game)).outputs
