"""Who is expected to own each point of a Go board."""

import jax
import jax.numpy as jnp
import pgx
from jax import Array

from alphazero_jax.games.go.playouts import final_owners
from alphazero_jax.networks.network import Params, judges_territory
from alphazero_jax.search.evaluators import NetworkEvaluator


def expected_owners(
    evaluator: NetworkEvaluator, params: Params, key: Array, states: pgx.State, playouts: int = 128
) -> Array:
    """Returns `[B, P]` the expected final owner of each point: 1 for the mover, -1 for the other.

    That is the network's ownership head if it has one, and else the mean of random `playouts`.
    """
    go = evaluator.game.go
    if judges_territory(evaluator.config, evaluator.game):
        return jnp.asarray(evaluator(params, key, states).ownership)
    copies = jax.tree.map(lambda f: jnp.repeat(f, playouts, axis=0), jax.vmap(go.position)(states))
    owners = final_owners(copies, key, go.max_moves)
    return owners.reshape(-1, playouts, go.size**2).mean(axis=1)
