"""What a small network is told of a position in shogi, and the material that it learns from."""

import jax.numpy as jnp
import numpy as np
import pgx
from jax import Array

from alphazero_jax.games.shogi.moves import DROPS, OPPOSING, attacks
from alphazero_jax.platforms import fusion_barrier

# Pawn, lance, knight, silver, bishop, rook, gold and king; then the first six, promoted.
_PAWNS_EACH = np.array([1, 3, 4, 5, 8, 10, 6, 0, 6, 6, 6, 6, 10, 12], np.float32)
_LARGE_LEAD = 60


def tactics(state: pgx.State) -> dict[str, Array]:
    """Returns one position's inputs, for its mover.

    The `[9, 9, 42]` planes are 28 of pieces and the 14 of `attacks`. The `[29]` scalars say what
    both hands hold and how many, and whether the position has been seen before.
    """
    board = state._x.board
    hands = state._x.hand.ravel()
    pieces = jnp.rot90(board.reshape(9, 9), -1)[..., None] == np.arange(2 * OPPOSING)
    seen = attacks(board).T[:, None] >> np.arange(9, dtype=np.uint32)[:, None] & 1 == 1
    scalars = jnp.hstack([hands > 0, jnp.log1p(hands), state._counts[0, 0]])
    return {"planes": fusion_barrier(jnp.dstack([pieces, seen])), "scalars": scalars}


def material(state: pgx.State) -> Array:
    """Returns the mover's lead on the board and in hand, where sixty pawns count as 1."""
    on_board = jnp.r_[0, _PAWNS_EACH, -_PAWNS_EACH][state._x.board + 1].sum()
    in_hand = (state._x.hand[0] - state._x.hand[1]) @ _PAWNS_EACH[:DROPS]
    return jnp.asarray((on_board + in_hand) / _LARGE_LEAD)
