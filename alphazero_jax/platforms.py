"""Code that has one form for a CPU and another for accelerators.

The form is chosen when a program is lowered, so one process can make programs for any platform.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental.xla_metadata import set_xla_metadata

from alphazero_jax.runtime import round_up

_T = TypeVar("_T")

_ROWS_ON_AN_ACCELERATOR = 1024
_in_cpu_form = jax.make_user_context(None)
"""Which form is being traced, if any. `jit` caches by it."""


def by_platform(*arguments: Any, cpu: Callable[..., _T], accelerator: Callable[..., _T]) -> _T:
    """Returns what one of two functions makes of the arguments. Their results must match in type.

    Both are traced, but a choice inside either is settled already, and traces one form alone.
    """
    if _in_cpu_form.value is not None:
        return (cpu if _in_cpu_form.value else accelerator)(*arguments)

    def traced_as(is_cpu: bool, form: Callable[..., _T], *arguments: Any) -> _T:
        with _in_cpu_form(is_cpu):
            return form(*arguments)

    result: _T = jax.lax.platform_dependent(
        *arguments,
        cpu=functools.partial(traced_as, True, cpu),
        default=functools.partial(traced_as, False, accelerator),
    )
    return result


def repeated_on_a_gpu(step: Callable[[_T], _T], times: int) -> Callable[[_T], _T]:
    """Returns a function that takes a step once, or on a GPU that many times."""
    step = jax.jit(step)  # So it is traced once.

    def repeat(carry: _T) -> _T:
        for _ in range(times):
            carry = step(carry)
        return carry

    return functools.partial(jax.lax.platform_dependent, cuda=repeat, rocm=repeat, default=step)


def as_one_kernel(function: Callable[..., _T]) -> Callable[..., _T]:
    """Returns `function` as one CPU kernel, for loops whose steps are too small to dispatch.

    XLA does this itself for loops under 1 kB. It must hold no scatter, sort or large reduction.
    """

    def marked(*arguments: Any) -> _T:
        marks = {"xla_cpu_small_call": "true", "inlineable": "false"}
        result: _T = set_xla_metadata(jax.jit(function)(*arguments), **marks)
        return result

    return functools.partial(by_platform, cpu=marked, accelerator=function)


def fusion_barrier(array: _T) -> _T:
    """Keeps a CPU from fusing the work behind `array` into its users, which would each repeat it.

    XLA drops an `optimization_barrier` before it fuses, but not a call that it may not inline.
    """
    is_settled = _in_cpu_form.value is not None
    kept: _T = (_fusion_barrier if is_settled else _fusion_barrier_traced_once)(array)
    return kept


def _fusion_barrier(array: Any) -> Any:
    return by_platform(
        array,
        cpu=lambda array: set_xla_metadata(_barrier(array), inlineable="false"),
        accelerator=lambda array: array,
    )


_barrier = jax.jit(jax.lax.optimization_barrier)
_fusion_barrier_traced_once = jax.jit(_fusion_barrier)


def in_groups(
    function: Callable[[Any], _T],
    rows: Any,
    on_a_cpu: int = 64,
    on_an_accelerator: int | None = _ROWS_ON_AN_ACCELERATOR,
) -> _T:
    """Applies a batched function to at most so many rows at a time, or for None to all at once.

    That keeps its work in a CPU's cache, and within an accelerator's memory.
    """
    in_large_groups = functools.partial(_in_groups, function, on_an_accelerator or 0)
    return by_platform(
        rows,
        cpu=functools.partial(_in_groups, function, on_a_cpu),
        accelerator=in_large_groups if on_an_accelerator else function,
    )


def _in_groups(function: Callable[[Any], _T], most: int, rows: Any) -> _T:
    count = len(jax.tree.leaves(rows)[0])
    groups = -(-count // most)
    padded = round_up(count, groups)

    def split(field: jax.Array) -> jax.Array:
        whole = field if padded == count else field[np.arange(padded) % count]
        return whole.reshape(groups, padded // groups, *field.shape[1:])

    results = jax.lax.map(function, jax.tree.map(split, rows))
    joined: _T = jax.tree.map(lambda x: x.reshape(padded, *x.shape[2:])[:count], results)
    return joined
