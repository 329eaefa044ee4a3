"""KataGo's two uses of the variance below a node: to choose the move, and to explore."""

import jax.numpy as jnp
from jax import Array

from alphazero_jax.search.rules.rule import Node

_GROWTH = 0.45
_GROWTH_BASE = 500
_USUAL_DEVIATION = 0.4
_USUAL_WEIGHT = 2.0
_SENSITIVITY = 0.85


def lower_bounds(node: Node, deviations: float) -> Array:
    """Returns `[A]` Q less so many standard errors. Few visits count as the largest variance."""
    assert node.spread
    weights = node.weights
    squares = node.spread.weight_squares
    doubt = weights * (squares / weights**2) ** 3
    variances = node.spread.variances + doubt / (weights + doubt)
    return node.q - deviations * jnp.sqrt(variances * (squares + doubt**2)) / (weights + doubt)


def dynamic_exploration(node: Node, constant: Array | float) -> Array:
    """Returns c. It grows with the visits, and with the deviation of the values below the node."""
    assert node.spread
    below = node.weights.sum()
    total = below + node.raw_weight
    squares = node.spread.variance * total + _USUAL_DEVIATION**2 * _USUAL_WEIGHT + node.value**2
    deviation = jnp.sqrt(squares / (_USUAL_WEIGHT + total - 1))
    factor = jnp.where(total > 1, 1 + _SENSITIVITY * (deviation / _USUAL_DEVIATION - 1), 1)
    return (constant + _GROWTH * jnp.log1p(below / _GROWTH_BASE)) * factor
