"""Finds the hidden layers of any module, from the way that its weights are used."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
from flax import traverse_util
from jax.extend import core

from alphazero_jax.games.game import Game
from alphazero_jax.models.model import Model

_PRODUCTS = "dot_general", "conv_general_dilated"


@dataclasses.dataclass(frozen=True)
class _Source:
    """What an array is made of.

    Attributes:
        weights: the matrices that it holds, if it does not depend on the position.
        layers: if it does, the matrices that have multiplied it; and else None.
    """

    weights: frozenset[str] = frozenset()
    layers: frozenset[str] | None = None


@functools.cache
def hidden_matrices(model: Model, game: Game) -> tuple[str, ...]:
    """Returns the paths, such as `Dense_0/kernel`, of the weights of the hidden layers.

    Those multiply the features on their way to another such product. So the output layers are not
    among them, and nor are biases, scales and embeddings.
    """
    shapes = model.param_shapes(game)
    inputs = model.input_shapes(game)

    def named(path: tuple[Any, ...], array: Any) -> _Source:
        is_matrix = path[0] == "params" and array.ndim >= 2
        return _Source(frozenset(["/".join(path[1:])] if is_matrix else []))

    program = jax.make_jaxpr(lambda params, inputs: model.apply(game, params, inputs))
    weights = jax.tree.leaves(traverse_util.path_aware_map(named, shapes))
    features = [_Source(layers=frozenset())] * len(jax.tree.leaves(inputs))
    hidden: set[str] = set()
    _follow(program(shapes, inputs).jaxpr, [*weights, *features], hidden)
    return tuple(sorted(hidden))


def _follow(jaxpr: Any, arguments: Sequence[_Source], hidden: set[str]) -> list[_Source]:
    """Returns the sources of a program's results, and adds to the `hidden` layers."""
    known = dict(zip(jaxpr.invars, arguments, strict=True))

    def of(variable: Any) -> _Source:
        return _Source() if isinstance(variable, core.Literal) else known.get(variable, _Source())

    for equation in jaxpr.eqns:
        given = list(map(of, equation.invars))
        results = [_joined(given, equation.primitive.name in _PRODUCTS, hidden)]
        results *= len(equation.outvars)
        for inner in _programs_in(equation):
            skipped = len(given) - len(inner.invars)  # A conditional's first is its index.
            if skipped >= 0 and len(inner.outvars) == len(results):
                results = _follow(inner, given[skipped:], hidden)
        known.update(zip(equation.outvars, results, strict=True))
    return list(map(of, jaxpr.outvars))


def _joined(given: Sequence[_Source], is_product: bool, hidden: set[str]) -> _Source:
    weights = frozenset().union(*(each.weights for each in given))
    if all(each.layers is None for each in given):
        return _Source(weights)
    layers = frozenset().union(*(each.layers or () for each in given))
    if is_product and weights:
        hidden |= layers
        layers |= weights
    return _Source(layers=layers)


def _programs_in(equation: Any) -> list[Any]:
    inner = (getattr(each, "jaxpr", each) for each in jax.tree.leaves(equation.params))
    return [each for each in inner if isinstance(each, core.Jaxpr)]
