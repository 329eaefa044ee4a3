"""Finds the root moves that end the game, by the rules alone.

So a solver never misses a win in one move, however unlikely its evaluator finds that move.
"""

import jax
import jax.numpy as jnp
import mctx
import pgx
from jax import Array

from alphazero_jax.games.game import Game
from alphazero_jax.platforms import fusion_barrier
from alphazero_jax.search.evaluators import EXCLUDED
from alphazero_jax.search.tree import ROOT, action_of

_STEPS_AT_ONCE = 16


def with_final_moves(game: Game, states: pgx.State, trees: mctx.Tree) -> mctx.Tree:
    """Gives a visit to each untried root move that ends the game, in a batch of trees."""
    edges = jnp.arange(trees.children_visits.shape[-1])
    actions = fusion_barrier(jax.vmap(action_of, (0, None, None))(trees, ROOT, edges))
    is_legal = jnp.take_along_axis(states.legal_action_mask, actions, axis=1, mode="clip")
    is_allowed = is_legal & (trees.children_prior_logits[:, ROOT] > EXCLUDED)
    is_untried = is_allowed & (trees.children_visits[:, ROOT] == 0)

    rewards, is_final = _outcomes(game, states, actions, is_untried)
    rewards = fusion_barrier(jnp.where(is_final, rewards, trees.children_rewards[:, ROOT]))
    return trees.replace(
        node_visits=trees.node_visits.at[:, ROOT].add(is_final.sum(axis=1)),
        children_visits=trees.children_visits.at[:, ROOT].add(jnp.int32(is_final)),
        children_rewards=trees.children_rewards.at[:, ROOT].set(rewards),
    )


def _outcomes(game: Game, states: pgx.State, actions: Array, wanted: Array) -> tuple[Array, Array]:
    """Returns the rewards of the `wanted` of `[B, A]` actions, and which of them end the game."""
    count = len(actions)
    width = max(_STEPS_AT_ONCE // count, 1)
    parents = jax.tree.map(lambda field: jnp.repeat(field, width, axis=0), states)
    order = jnp.argsort(~wanted, axis=1)
    playable = jnp.minimum(actions, game.num_actions - 1)  # A list is filled up with `A`.
    rows = jnp.arange(count)[:, None]

    def play_some(turn: Array, outcomes: tuple[Array, Array]) -> tuple[Array, Array]:
        columns = order.take(turn * width + jnp.arange(width), axis=1, mode="clip")
        children = game.step(parents, playable[rows, columns].ravel())
        rewards, discounts = game.outcome(parents, children)
        return (
            outcomes[0].at[rows, columns].set(rewards.reshape(count, width)),
            outcomes[1].at[rows, columns].set(discounts.reshape(count, width) == 0),
        )

    turns = -(-wanted.sum(axis=1).max() // width)
    nothing = jnp.zeros(actions.shape), jnp.zeros(actions.shape, bool)
    rewards, is_final = jax.lax.fori_loop(0, turns, play_some, nothing)
    return rewards, is_final & wanted
