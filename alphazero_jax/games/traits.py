"""What we need to know of a game beyond `pgx.Env`."""

import dataclasses

import jax
import jax.numpy as jnp
import pgx
from jax import Array

from alphazero_jax.games.notation import Notation

MOVE_CAP = 512
"""AlphaZero's, for chess and shogi, and ours for a game that states none."""


@dataclasses.dataclass(frozen=True)
class Traits:
    """The defaults suit any game.

    Attributes:
        max_moves: a game that lasts this long is drawn.
        notation: its moves and its board as text.
        most_legal: a bound on the legal moves of a position, if that is far below all moves.
        count_planes: the planes that hold one number for the whole board, if all the others
            hold 0 or 1. None if that is not known.
        board_turns: if a move is a square and a kind, in that order, the quarter turns of the
            observation after which the squares come row by row. Else None.
    """

    max_moves: int = MOVE_CAP
    notation: Notation = Notation()
    most_legal: int | None = None
    count_planes: tuple[int, ...] | None = None
    board_turns: int | None = None


class SelectingEnv(pgx.Env):
    """`pgx.Env.step` without its `cond`, which under `vmap` copies the rules' tables per game."""

    def step(self, state: pgx.State, action: Array, key: Array | None = None) -> pgx.State:
        played = self._step(state.replace(_step_count=state._step_count + 1), action, key)
        stays = state.replace(rewards=jnp.zeros_like(state.rewards))
        after = _select(state.terminated | state.truncated, stays, played)
        lost = self._step_with_illegal_action(after, state.current_player)
        after = _select(state.legal_action_mask[action], after, lost)
        after = after.replace(legal_action_mask=after.legal_action_mask | after.terminated)
        return after.replace(observation=self.observe(after))


def _select(condition: Array, chosen: pgx.State, other: pgx.State) -> pgx.State:
    return jax.tree.map(lambda a, b: a if a is b else jnp.where(condition, a, b), chosen, other)
