"""What makes two Go positions alike for a search: as a whole, or around one move."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from alphazero_jax.games.go.position import HISTORY_LENGTH, Position
from alphazero_jax.games.hashing import hash_of

_SAFE_LIBERTIES = 3
_WINDOW = 5
_OFF_BOARD = 9


def position_key(position: Position, legal: Array, *, bans_repeats: bool) -> Array:
    """Returns `[2]` a hash. Under superko it has the recent boards that could soon recur.

    A board cannot recur until every stone that came since is captured. So, like KataGo, this
    overlooks only long cycles: here those that capture a chain which now has three liberties.
    """
    now = position.replace(history=None, liberties=None), legal
    if not bans_repeats:
        return hash_of(now)
    shifts = 2 * np.arange(HISTORY_LENGTH, dtype=np.uint16)[:, None]
    boards = position.history >> shifts & 3
    is_far = ((boards != boards[0]) & (position.liberties >= _SAFE_LIBERTIES)).any(axis=1)
    return hash_of((now, (jnp.where(is_far[:, None], 3, boards) << shifts).sum(axis=0)))


def surroundings(position: Position, move: Array) -> Array:
    """Returns a hash of the mover, the ko, and the 5x5 stones and ataris around a move."""
    size = position.size
    cells = position.stones * (1 + (position.liberties == 1))
    padded = jnp.pad(cells.reshape(size, size), _WINDOW // 2, constant_values=_OFF_BOARD)
    window = jax.lax.dynamic_slice(padded, jnp.divmod(move, size), (_WINDOW, _WINDOW))
    return hash_of((window * (move < size**2), position.color, position.ko))[0]
