"""Fills the dame, which people leave open, to find the defensive moves that this forces.

Under territory rules each of those costs a point.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import pgx
from jax import Array

from alphazero_jax.games.go.game import as_go
from alphazero_jax.games.go.position import beside
from alphazero_jax.models.model import Params
from alphazero_jax.search.evaluators import NetworkEvaluator

_PLAYABLE, _FORCED = 0.002, 0.6  # Probabilities under the network's policy.
_FEW_LIBERTIES = 3
_MOST_MOVES = 80


class Filled(NamedTuple):
    """A board whose dame are filled.

    Attributes:
        stones: `[P]` 1 for Black and -1 for White.
        surplus: how many more stones Black has played than White to get there.
        owners: `[P]` the network's ownership of that board, for Black.
    """

    stones: Array
    surplus: Array
    owners: Array


@functools.partial(jax.jit, static_argnums=0)
def fill_dame(
    evaluator: NetworkEvaluator,
    params: Params,
    stones: Array,
    komi: Array,
    color: Array,
    dame: Array,
    free: Array,
) -> Filled:
    """Lets a network play on the `[P]` `dame`, `color` first, until both sides pass.

    It plays another of the `free` points only beside a chain that is short of liberties, and only
    if it has no doubt about that move.
    """
    game = as_go(evaluator.game)

    def play(carry: tuple[pgx.State, Filled]) -> tuple[pgx.State, Filled]:
        states, filled = carry
        position = jax.tree.map(lambda field: field[0], game.positions(states))
        evaluation = evaluator(params, jax.random.key(0), states)
        legal = states.legal_action_mask[0]
        policy = jax.nn.softmax(evaluation.logits[0], where=legal)[:-1]

        is_short = (position.stones != 0) & (position.liberties <= _FEW_LIBERTIES)
        is_forced = free & beside(is_short) & (policy > _FORCED)
        candidates = is_forced | dame & (policy > _PLAYABLE)
        move = jnp.where(candidates.any(), jnp.argmax(policy * candidates), len(dame))

        after = game.step(states, move[None])
        return after, Filled(
            stones=game.positions(after).stones[0],
            surplus=filled.surplus + position.sign * candidates.any(),
            owners=evaluation.outputs["ownership"][0] * position.sign,
        )

    def goes_on(carry: tuple[pgx.State, Filled]) -> Array:
        return jnp.asarray(~carry[0].terminated[0] & (carry[0]._step_count[0] < _MOST_MOVES))

    env = game.bitset
    start = Filled(jnp.int8(stones), jnp.int32(0), jnp.zeros(len(dame)))
    empty = env.with_komi(env.init(jax.random.key(0)), komi)
    state = env.with_turn(env.with_stones(empty, stones), color)
    states = jax.tree.map(lambda field: field[None], state)
    return jax.lax.while_loop(goes_on, play, (states, start))[1]
