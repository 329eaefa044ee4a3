"""The two kinds of failure that are reported in one line, without a traceback."""

import contextlib
import difflib
import functools
import inspect
import io
import logging
import numbers
import re
import reprlib
import types
import typing
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, ParamSpec, TypeVar

_P = ParamSpec("_P")
_T = TypeVar("_T")


class UserError(ValueError):
    """A mistake in what was asked for. The message names the cause and the fix."""


class RunError(RuntimeError):
    """A fault that stopped valid work: a full disk, a diverged loss, a failed outside engine."""


@contextlib.contextmanager
def about(subject: str) -> Iterator[None]:
    """Starts the message of any `UserError` with what it is about."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{subject}: {error}") from error


@contextlib.contextmanager
def quiet(*libraries: str) -> Iterator[None]:
    """Silences loggers that print a traceback for each failure that their library then raises."""
    loggers = [logging.getLogger(name) for name in libraries]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


def unknown(kind: str, name: object, known: Iterable[str]) -> UserError:
    """Returns the error for a name that is not among the `known` ones."""
    options = list(known)
    if not options:
        return UserError(f"unknown {kind} {name!r}; there are none, so leave it out")
    nearest = difflib.get_close_matches(str(name), options, n=3)
    if len(options) > 16 and nearest:
        return UserError(f"unknown {kind} {name!r}; did you mean {' or '.join(nearest)}?")
    return UserError(f"unknown {kind} {name!r}; choose from {', '.join(options)}")


def first_line(error: BaseException) -> str:
    """Returns the start of another library's message, short enough to quote in ours."""
    lines = str(error).strip().splitlines()
    return lines[0][:200] if lines else type(error).__name__


def checks_arguments(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """Makes a public function refuse arguments that do not fit its signature."""

    @functools.wraps(function)
    def checked(*arguments: _P.args, **keywords: _P.kwargs) -> _T:
        with about(function.__name__):
            try:
                given = signature.bind(*arguments, **keywords).arguments
            except TypeError as error:
                raise UserError(f"{error}; see docs/reference/api.md") from None
            for name, value in given.items():
                parameter = signature.parameters[name]
                for each in value if parameter.kind is parameter.VAR_POSITIONAL else [value]:
                    require_kind(name, each, parameter.annotation)
        return function(*arguments, **keywords)

    signature = inspect.signature(function)
    return checked


def require_kind(name: str, value: object, hint: Any) -> None:
    """Refuses a value that an annotation rules out."""
    if not _fits(value, hint):
        wanted = inspect.formatannotation(hint).replace("typing.", "")
        wanted = re.sub(r"(\w+\.)+", "", wanted)
        raise UserError(f"{name} must be of type {wanted}, not {reprlib.repr(value)}")


def _fits(value: Any, hint: Any) -> bool:
    kind = typing.get_origin(hint) or hint
    inner = typing.get_args(hint)
    if kind in (typing.Union, types.UnionType):
        return any(_fits(value, each) for each in inner)
    if kind is Sequence:
        is_plural = isinstance(value, Collection) and not isinstance(value, str)
        return is_plural and all(_fits(each, inner[0]) for each in value)
    if kind is typing.BinaryIO:
        return hasattr(value, "flush") and not isinstance(value, io.TextIOBase)
    if getattr(kind, "_is_protocol", False):
        return callable(value)
    kind = {int: numbers.Integral, float: numbers.Real}.get(kind, kind)
    is_checked = isinstance(kind, type) and kind not in (Any, inspect.Parameter.empty)
    return not is_checked or isinstance(value, kind)
