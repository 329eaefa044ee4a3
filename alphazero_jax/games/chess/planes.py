"""What a small network is told of a position in chess, and the material that it learns from."""

import jax.numpy as jnp
import numpy as np
import pgx
from jax import Array

from alphazero_jax.games.chess.moves import attacks
from alphazero_jax.platforms import fusion_barrier

_PIECES = np.array([*range(1, 7), *range(-1, -7, -1)], np.int8)
_PAWNS_EACH = np.array([1, 3, 3, 5, 9, 0], np.float32)
_LARGE_LEAD = 12


def tactics(state: pgx.State) -> dict[str, Array]:
    """Returns one position's inputs, for its mover.

    The `[8, 8, 32]` planes are 12 of pieces and the 20 of `attacks`. The `[7]` scalars are the
    rights to castle, a repetition, the moves towards the fifty, and the men on the board.
    """
    board = state._boards[0]
    seen = attacks(board)[..., None] >> np.arange(32, dtype=np.uint32) & 1 == 1
    planes = jnp.concatenate([board == _PIECES[:, None], seen.reshape(-1, 64)])
    counts = state._repeats[0], state._quiet_moves / 50, (board != 0).sum() / 16 - 1
    scalars = jnp.array([*state._castling.ravel(), *counts])
    return {"planes": fusion_barrier(planes).reshape(-1, 8, 8).T[::-1], "scalars": scalars}


def material(state: pgx.State) -> Array:
    """Returns the mover's lead on a board of any size, where twelve pawns count as 1."""
    counts = state.observation[..., :12].sum(axis=(0, 1))
    return jnp.asarray(counts @ np.r_[_PAWNS_EACH, -_PAWNS_EACH] / _LARGE_LEAD)
