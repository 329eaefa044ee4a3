"""AlphaGo Zero's evaluator: a candidate plays the best network, and replaces it if it wins."""

import functools

import jax
import numpy as np

from alphazero_jax import hosts
from alphazero_jax.config.run import TrainConfig
from alphazero_jax.networks.network import Params
from alphazero_jax.play.entrants import Entrant
from alphazero_jax.play.match import play_match
from alphazero_jax.play.players import search_player
from alphazero_jax.storage.metrics import Metrics
from alphazero_jax.training.rating import own_match

_AT_ITS_BEST = {"temperature": 0, "dirichlet_fraction": 0, "gumbel_scale": 0, "forced_playouts": 0}


def hold_gate(config: TrainConfig, candidate: Params, best: Params, iteration: int) -> Metrics:
    """Plays the match, of which each host takes a share, and returns its metrics."""
    search = config.search.updated(_AT_ITS_BEST)
    make_player = functools.partial(search_player, network=config.network, search=search)
    sides = [Entrant("the gate", make_player, jax.device_get(side)) for side in (candidate, best)]
    pairs = -(-config.gate.pairs // jax.process_count())
    seed = np.random.default_rng([config.seed, iteration, jax.process_index()]).integers(2**31)
    own = play_match(sides, own_match(config, pairs, int(seed))).players[0]
    points, games = hosts.from_each([own.points, own.games]).sum(axis=0).tolist()
    score = points / games
    return {
        "gate_score": score,
        "gate_games": int(games),
        "promoted": score > config.gate.threshold,
    }
