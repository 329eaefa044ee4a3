"""What goes into a network and what comes out."""

import jax.numpy as jnp
from flax import struct
from jax import Array


class Inputs(struct.PyTreeNode):
    """A batch of positions as their movers see them.

    Attributes:
        planes: `[B, H, W, C]` bool, or float32 in a game that has counts among them.
        scalars: `[B, S]` facts about the whole game, such as komi; or None.
        chains: `[B, H, W]` int16, a point's number that all stones of a chain share, and that no
            other point has; or None.
    """

    planes: Array
    scalars: Array | None
    chains: Array | None = None


class Evaluation(struct.PyTreeNode):
    """A judgement of a batch of positions, each from its mover's point of view.

    Attributes:
        logits: `[B, A]` move preferences. An evaluator rules a move out with `-inf`.
        value: `[B]` the expected result, in [-1, 1].
        ownership: `[B, P]` the expected final owner of each point, 1 for the mover; or None.
        score: `[B]` the expected final lead in points, komi included; or None.
        played: `[B, A]` int8, who was the first to make each move in a playout: 1 for the mover,
            -1 for the opponent and 0 for neither; or None.
        estimate: `[B]` a second value, which a search counts once per position; or None.
        expands: `[B]` whether a search may give the position a node; or None for always.
        later_logits: `[B, k - 1, A]` in training, the moves expected after the next; or None.
    """

    logits: Array
    value: Array
    ownership: Array | None = None
    score: Array | None = None
    played: Array | None = None
    estimate: Array | None = None
    expands: Array | None = None
    later_logits: Array | None = None


def logits_by_square(planes: Array, board_turns: int) -> Array:
    """Returns `[B, A]` logits from `[B, H, W, kinds]`, in the order of `Traits.board_turns`."""
    return jnp.rot90(planes, board_turns, axes=(1, 2)).reshape(len(planes), -1)
