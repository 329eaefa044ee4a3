"""What REINFORCE keeps of its games, and which of their moves it learns from."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from alphazero_jax.records.examples import turn_planes


class Episodes(struct.PyTreeNode):
    """The learner's `[T, G / 2]` turns. It has Black in the games of even plies, and else White.

    Attributes:
        planes: packed into bits.
        slopes: `[T, G / 2, A]` the gradient of its choice's log probability in its logits; 0 in
            the opening and after the end.
        surprises: minus that log probability, or 0.
        expected: the result that rollouts last expected for it; 0 without them.
    """

    planes: Array
    slopes: Array
    surprises: Array
    expected: Array


def record_turn(
    planes: Array, logits: Array, moves: Array, is_live: Array, expected: Array
) -> Episodes:
    """Returns one ply of a batch of games."""
    chosen, logs = jax.nn.one_hot(moves, logits.shape[1]), jax.nn.log_softmax(logits)
    slopes, surprises = chosen - jnp.exp(logs), -(chosen * logs).sum(axis=1)
    packed = jnp.packbits(planes, axis=-1)
    return Episodes(packed, slopes * is_live[:, None], surprises * is_live, expected)


def draw_turned(
    key: Array, planes: Array, pulls: Array, symmetries: np.ndarray, count: int
) -> tuple[Array, Array]:
    """Draws turns in proportion to their `[N, A]` pulls on the logits, and scales those to match.

    Most moves are forced or come after the game is decided, and pull next to nothing. The work
    that this saves shows each of the others under several symmetries, which averages noise out.
    """
    sizes = jnp.abs(pulls).sum(axis=1)
    step = sizes.sum() / count
    marks = (jnp.arange(count) + jax.random.uniform(key)) * step
    rows = jnp.searchsorted(sizes.cumsum(), marks, side="right").clip(max=len(sizes) - 1)
    turns = jnp.asarray(symmetries)[np.arange(count) % len(symmetries)]
    scaled = pulls[rows] * (step / jnp.maximum(sizes[rows], 1e-20))[:, None]
    return jax.vmap(turn_planes)(planes[rows], turns), jnp.take_along_axis(scaled, turns, axis=1)
