"""Flax NNX modules as linen modules, so that every model has one form inside the library."""

import dataclasses
import inspect
import zlib
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
from flax import nnx, traverse_util
from jax import Array

from alphazero_jax.models import linen

FILLED = ("self", "rngs", "input_shape")
"""The arguments of a module's constructor that are no settings."""
_STATISTICS = nnx.Not(nnx.Any(nnx.Param, nnx.RngState, nnx.Intermediate))


@dataclasses.dataclass(frozen=True, eq=False)
class _Instance:
    """A module that has been made already. It is hashed by identity, since it holds arrays."""

    module: nnx.Module


class FromNnx(nn.Module):
    """Makes an NNX module anew in each call, and gives it the variables that linen holds.

    Attributes:
        wrapped: its class.
        arguments: pairs of a name and a value for the constructor.
        instance: a module to copy instead, whose weights are then the first ones.
    """

    wrapped: type
    arguments: tuple[tuple[str, Any], ...] = ()
    instance: _Instance | None = None
    takes_every_input = True

    @classmethod
    def of(cls, module: nnx.Module) -> "FromNnx":
        return cls(type(module), instance=_Instance(nnx.clone(module)))

    @nn.compact
    def __call__(self, planes: Array, **inputs: Any) -> Any:
        key = self.make_rng("params") if self.has_rng("params") else jax.random.key(0)
        module = self._made(key, planes.shape[1:])
        _replace(module, nnx.Param, lambda name, first: self.param(name, lambda _: first))
        _replace(module, _STATISTICS, self._statistic)
        if not inputs["training"]:
            module.eval()
            return module(planes, **linen.keywords_for(module, inputs))

        module.train()
        for _, layer in nnx.iter_graph(module):
            if type(layer) is nnx.Conv and layer.conv_general_dilated is linen.PLAIN_CONVOLUTION:
                layer.conv_general_dilated = linen.fast_convolution
        result = module(planes, **linen.keywords_for(module, inputs))
        for path, array in _arrays(module, _STATISTICS).items():
            self.put_variable("batch_stats", _name(path), array)
        return result

    @nn.nowrap
    def _made(self, key: Array, input_shape: tuple[int, ...]) -> Any:
        if self.instance:
            module = nnx.clone(self.instance.module)
            _replace(module, nnx.RngKey, lambda name, _: jax.random.fold_in(key, _number(name)))
            return module
        offered = {"rngs": nnx.Rngs(key), "input_shape": input_shape}
        names = inspect.signature(self.wrapped.__init__).parameters  # type: ignore[misc]
        filled = {name: value for name, value in offered.items() if name in names}
        return self.wrapped(**dict(self.arguments), **filled)

    @nn.nowrap
    def _statistic(self, name: str, first: Array) -> Any:
        return self.variable("batch_stats", name, lambda: first).value


def _arrays(module: nnx.Module, kind: Any) -> dict[tuple[Any, ...], Any]:
    arrays = traverse_util.flatten_dict(nnx.to_pure_dict(nnx.state(module, kind)))
    return {path: array for path, array in arrays.items() if array is not None}


def _replace(module: nnx.Module, kind: Any, new: Callable[[str, Array], Any]) -> None:
    """Sets each of a module's variables of one kind, from its name and its value."""
    arrays = {path: new(_name(path), array) for path, array in _arrays(module, kind).items()}
    state = nnx.state(module, kind)
    nnx.replace_by_pure_dict(state, traverse_util.unflatten_dict(arrays))
    nnx.update(module, state)


def _name(path: tuple[Any, ...]) -> str:
    return ".".join(map(str, path))


def _number(name: str) -> int:
    return zlib.crc32(name.encode())
