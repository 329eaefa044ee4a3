"""When a network answers a pass with a pass.

Filling its own territory costs a network nothing in self-play, so it never learns to stop.
"""

import jax
import jax.numpy as jnp
import pgx
from jax import Array

from alphazero_jax.games.go.game import GoGame
from alphazero_jax.games.go.position import area_score


def has_nothing_to_play_for(game: GoGame, states: pgx.State, ownership: Array) -> Array:
    """Returns `[B]` where the mover should pass, by its own `[B, P]` ownership.

    That is after a pass, in a game that the doubtful points can no longer turn. A winner plays on
    until the board as it stands is won too.
    """
    positions = game.positions(states)
    expected_lead = ownership.sum(axis=1) - positions.sign * positions.komi
    doubtful_points = (1 - jnp.abs(ownership)).sum(axis=1)
    is_decided = jnp.abs(expected_lead) > doubtful_points
    standing_lead = positions.sign * jax.vmap(area_score)(positions.stones, positions.komi)
    may_answer = (positions.passes == 1) & states.legal_action_mask[:, -1]
    return may_answer & is_decided & ((standing_lead > 0) | (expected_lead < 0))
