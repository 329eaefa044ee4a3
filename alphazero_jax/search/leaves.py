"""From positions to leaves: a step of the game, the evaluator, and the moves that are allowed."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import pgx
from jax import Array

from alphazero_jax.games.game import Game
from alphazero_jax.models.model import Params
from alphazero_jax.search.evaluators import Evaluator, mask_logits, scalar_outputs
from alphazero_jax.search.listing import list_moves, listed
from alphazero_jax.search.tree import Found, Leaf


# Jitted so that a game and an evaluator are traced once, however many searches use them.
@functools.partial(jax.jit, static_argnums=(0, 1))
def expand(
    game: Game, evaluator: Evaluator, params: Params, key: Array, parents: pgx.State, moves: Array
) -> Found:
    children = game.step_stripped(parents, moves)
    rewards, discounts = game.outcome(parents, children)
    leaves, _ = evaluate(game, evaluator, params, key, children)
    return leaves.replace(value=jnp.where(discounts == 0, 0.0, leaves.value)), rewards, discounts


@functools.partial(jax.jit, static_argnums=(0, 1))
def evaluate(
    game: Game, evaluator: Evaluator, params: Params, key: Array, states: pgx.State
) -> tuple[Leaf, dict[str, Any]]:
    found = evaluator(params, key, states)
    legal = states.legal_action_mask
    moves = None
    played = jnp.zeros(legal.shape, jnp.int8) if found.played is None else found.played
    if game.listed_moves:
        moves = jax.vmap(list_moves, (0, None))(legal, game.listed_moves)
        legal = moves < game.num_actions
    logits = mask_logits(jax.vmap(listed)(found.logits, moves), legal)
    kept = game.stripped(states)
    value = found.value.astype(jnp.float32)
    more = found.estimate, found.expands, moves, scalar_outputs(found)
    return Leaf(kept, logits, value, played, *more), found.outputs
