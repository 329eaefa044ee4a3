"""What lets any ordinary Flax module train as well as ours: its modes, and its convolutions."""

import contextlib
import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from alphazero_jax.models import convolution
from alphazero_jax.platforms import by_platform

PLAIN_CONVOLUTION = jax.lax.conv_general_dilated
_TRUE_IN_TRAINING = "training", "train", "is_training", "is_train"
_FALSE_IN_TRAINING = "deterministic", "use_running_average", "inference", "is_eval"


def modes(training: bool) -> dict[str, bool]:
    """Returns each name by which modules ask whether they are being trained, with its value."""
    return dict.fromkeys(_TRUE_IN_TRAINING, training) | dict.fromkeys(
        _FALSE_IN_TRAINING, not training
    )


def keywords_for(module: Any, offered: Mapping[str, Any]) -> dict[str, Any]:
    """Returns those of the inputs and modes that a module's `__call__` takes after its planes."""
    if getattr(module, "takes_every_input", False):
        return {name: value for name, value in offered.items() if name != "planes"}
    names = list(inspect.signature(module.__call__).parameters)[1:]
    return {name: offered[name] for name in names if name in offered}


def in_mode(module: nn.Module, training: bool) -> nn.Module:
    """Returns the module with any field of such a name set."""
    fields = {field.name for field in dataclasses.fields(module)}
    changes: dict[str, Any] = {name: on for name, on in modes(training).items() if name in fields}
    return module.clone(**changes) if changes else module


def with_fast_convolutions() -> contextlib.AbstractContextManager[None]:
    """Returns a context in which each `nn.Conv` has a gradient that stays fast in a CPU's loop."""

    def intercept(call: Callable[..., Any], arguments: Any, keywords: Any, context: Any) -> Any:
        layer = context.module
        if type(layer) is nn.Conv and not (
            layer.conv_general_dilated or layer.conv_general_dilated_cls
        ):
            object.__setattr__(layer, "conv_general_dilated", fast_convolution)
        return call(*arguments, **keywords)

    return nn.intercept_methods(intercept)


def fast_convolution(
    inputs: Array, kernel: Array, strides: Any, padding: Any, **options: Any
) -> Array:
    """Convolves as `lax.conv_general_dilated` does, on the layout that `nn.Conv` gives it."""

    def plain(inputs: Array, kernel: Array) -> Array:
        return jax.lax.conv_general_dilated(inputs, kernel, strides, padding, **options)

    side = len(kernel)
    steps = (*strides, *options["lhs_dilation"], *options["rhs_dilation"])
    is_square = kernel.ndim == 4 and kernel.shape[1] == side and side % 2 == 1
    keeps_the_board = padding == "SAME" or list(padding) == [(side // 2, side // 2)] * 2
    if is_square and keeps_the_board and {*steps, options["feature_group_count"]} == {1}:
        return by_platform(inputs, kernel, cpu=convolution.convolve, accelerator=plain)
    if options["feature_group_count"] == 1 and set(options["lhs_dilation"]) == {1}:
        by_patches = functools.partial(_by_patches, strides, padding, options["rhs_dilation"])
        return by_platform(inputs, kernel, cpu=by_patches, accelerator=plain)
    return plain(inputs, kernel)


def _by_patches(strides: Any, padding: Any, dilation: Any, inputs: Array, kernel: Array) -> Array:
    """Convolves with any shape of kernel, as a sum of one matrix product for each offset."""
    window = [(side - 1) * step + 1 for side, step in zip(kernel.shape[:-2], dilation, strict=True)]
    if isinstance(padding, str):
        padding = jax.lax.padtype_to_pads(inputs.shape[1:-1], window, strides, padding)
    padded = jnp.pad(inputs, ((0, 0), *padding, (0, 0)))

    def term(offset: tuple[int, ...]) -> Array:
        axes = zip(offset, dilation, padded.shape[1:-1], window, strides, strict=True)
        cuts = [
            slice(at * step, at * step + size - reach + 1, stride)
            for at, step, size, reach, stride in axes
        ]
        return padded[:, *cuts] @ kernel[offset]

    return functools.reduce(jnp.add, map(term, np.ndindex(kernel.shape[:-2])))
