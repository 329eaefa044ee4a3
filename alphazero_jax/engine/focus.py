"""The moves that an analysis is to leave out, as Leela Zero's `avoid` and `allow` give them."""

import dataclasses
from collections.abc import Collection

import jax.numpy as jnp
import numpy as np
from jax import Array

from alphazero_jax.games.game import Game
from alphazero_jax.games.go.game import as_go
from alphazero_jax.search.evaluators import EXCLUDED
from alphazero_jax.search.tree import Leaf


@dataclasses.dataclass(frozen=True)
class Focus:
    """The moves that an analysis must avoid or keep to.

    Each entry has a colour, its moves, and the plies from the root for which it holds.
    """

    avoided: tuple[tuple[int, Collection[int], int], ...] = ()
    allowed: tuple[tuple[int, Collection[int], int], ...] = ()

    def bans(self, moves: int) -> np.ndarray:
        """Returns `[2, A]` by colour: for how many plies from the root each move is ruled out."""
        bans, spared = np.zeros((2, 2, moves), np.int32)
        for color, listed, plies in self.allowed:
            bans[color] = np.maximum(bans[color], plies)
            spared[color, list(listed)] = True
        bans *= 1 - spared
        for color, listed, plies in self.avoided:
            bans[color, list(listed)] = np.maximum(bans[color, list(listed)], plies)
        return bans


def narrowed(bans: Array, game: Game, leaves: Leaf) -> Leaf:
    """Rules moves out in a batch of leaves, before the move numbers in `[2, A]` `bans`.

    A leaf that is left with no move may pass.
    """
    states = leaves.state
    positions = as_go(game).positions(leaves.state)
    is_free = positions.move_number[:, None] >= bans[positions.color]
    logits = jnp.where(is_free, leaves.logits, EXCLUDED)
    is_pass = np.arange(game.num_actions) == game.num_actions - 1
    passes = is_pass & (logits == EXCLUDED).all(axis=1, keepdims=True)
    legal = states.legal_action_mask & (is_free | states.terminated[:, None]) | passes
    states = states.replace(legal_action_mask=legal)
    return leaves.replace(state=states, logits=jnp.where(passes, 0, logits))
