"""AlphaGo's input planes (Silver et al., 2016, Extended Data Table 2)."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from alphazero_jax.games.go.bitset import Board
from alphazero_jax.games.go.ladders import ladder_moves
from alphazero_jax.games.go.position import BLACK, HISTORY_LENGTH, true_eyes
from alphazero_jax.games.go.tactics import consequences, occupied

POLICY_PLANES = 48
VALUE_PLANES = 49
SENSIBLE_PLANE = 46
_LEVELS = 8


def alphago_planes(boards: Board, legal: Array) -> Array:
    """Returns `[B, size, size, 49]` from the mover's side. A count is one-hot, from 1 to 8.

    0 to 3: own stones, the opponent's, empty points, and ones
    4 to 11: moves since each stone was played
    12 to 19: its chain's liberties
    20 to 27: the stones that a legal move captures
    28 to 35: those that it leaves in self-atari
    36 to 43: its liberties afterwards
    44, 45: it captures in a ladder; it escapes one
    46, 47: it fills no own true eye; zeros
    48: Black is to move

    Args:
        boards: `[B]` the positions.
        legal: `[B, P]` the points that the mover may play on.
    """
    size = boards.position.size
    words = jax.vmap(_words)(boards, legal, *ladder_moves(boards.position))
    # Packing and unpacking vectorises over points; stacking on the last axis does not.
    word, bit = np.divmod(np.arange(VALUE_PLANES, dtype=np.uint32), np.uint32(28))
    planes = jnp.where(word == 0, words[0][..., None], words[1][..., None]) >> bit & 1 != 0
    return planes.reshape(-1, size, size, VALUE_PLANES)


def _words(board: Board, legal: Array, captures: Array, escapes: Array) -> tuple[Array, Array]:
    position = board.position
    after = consequences(board)
    stones = position.stones * position.sign
    age = jnp.zeros(legal.shape, jnp.int32)
    for earlier in reversed(range(HISTORY_LENGTH)):
        age = (age + 1) * occupied(position, earlier)
    first = (
        _flags(stones > 0, stones < 0, stones == 0, jnp.ones_like(legal))
        | _one_hot(age) << 4
        | _one_hot(position.liberties) << 12
        | _one_hot(after.captures * legal) << 20
    )
    sensible = legal & ~true_eyes(position)
    never = jnp.zeros_like(legal)
    second = (
        _one_hot(after.chain * (legal & (after.liberties == 1)))
        | _one_hot(after.liberties * legal) << 8
        | _flags(captures & legal, escapes & legal, sensible, never, position.color == BLACK) << 16
    )
    return first, second


def _one_hot(counts: Array) -> Array:
    """Returns a bit for 1 to 7 and for 8 or more, and none for 0."""
    return np.uint32(1) << jnp.minimum(counts, _LEVELS).astype(jnp.uint32) >> 1


def _flags(*planes: Array) -> Array:
    return jnp.asarray(sum(plane.astype(jnp.uint32) << bit for bit, plane in enumerate(planes)))
