"""Digests of the code that a user's parts run, which the rest of their file does not change."""

import ast
import collections
import dataclasses
import functools
import inspect
import numbers
import textwrap
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from alphazero_jax.config.imports import digest_of_code, is_library
from alphazero_jax.config.user_code import is_installed


def part_digests(whole: object, apart_from: tuple[type, ...] = ()) -> dict[str, str]:
    """Returns, by its class's name, a digest of each of the user's parts in a tree of parts.

    It covers the methods, and the user's functions, classes and constants that they name.
    """
    statements: dict[str, set[bytes]] = collections.defaultdict(set)
    for definition in _definitions(whole, apart_from):
        if not is_installed(definition):
            statements[definition.__name__] |= _reached_from(definition)
    return {name: digest_of_code(*sorted(each)) for name, each in statements.items()}


def _definitions(part: object, apart_from: tuple[type, ...]) -> Iterator[Any]:
    """Yields the class of a part and of each part in it, and any function that a field holds."""
    if isinstance(part, type | types.FunctionType):
        yield part
    elif isinstance(part, tuple | list):
        for each in part:
            yield from _definitions(each, apart_from)
    elif not isinstance(part, apart_from):
        yield type(part)
        for field in dataclasses.fields(part) if dataclasses.is_dataclass(part) else ():
            yield from _definitions(getattr(part, field.name, None), apart_from)


def _reached_from(definition: Any) -> set[bytes]:
    """Returns the statements that make up a class or a function, and whatever that names."""
    statements = set()
    seen = set()
    waiting: list[tuple[str, Any]] = [(definition.__name__, definition)]
    while waiting:
        name, value = waiting.pop()
        value = _unwrapped(value)
        if _is_constant(value):
            statements.add(f"_ = {(name, repr(value))!r}")
        elif isinstance(value, type | types.FunctionType) and value not in seen:
            seen.add(value)
            if isinstance(value, type):
                waiting += _members(value)
            elif source := _source(value):
                statements.add(source)
                waiting += _named_by(value, source)
    return {statement.encode() for statement in statements}


def _unwrapped(value: Any) -> Any:
    """Returns the function behind a property, a partial or a decorator such as `jax.jit`."""
    if isinstance(value, property):
        value = value.fget
    if isinstance(value, functools.cached_property | functools.partial):
        value = value.func
    return inspect.unwrap(value) if callable(value) or isinstance(value, classmethod) else value


def _is_constant(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_constant, value))
    return isinstance(value, numbers.Number | str)


def _members(cls: type) -> list[tuple[str, Any]]:
    """Returns the bases, methods and constants of a user's class. Its fields are settings."""
    if is_installed(cls):
        return []
    fields = getattr(cls, "__dataclass_fields__", {})
    members = [(base.__name__, base) for base in cls.__bases__]
    for name, value in vars(cls).items():
        is_pythons = name.startswith("__") and not inspect.isfunction(value)
        if not is_pythons and name not in fields:
            members.append((name, value))
    return members


def _source(function: types.FunctionType) -> str | None:
    """Returns a user's function without its comments; or None if it has no source of its own."""
    file = function.__code__.co_filename
    if file == "<string>" or is_library(Path(file)):  # `dataclasses` writes the former.
        return None
    try:
        return ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(function))))
    except (OSError, SyntaxError):
        return None


def _named_by(function: types.FunctionType, source: str) -> Iterator[tuple[str, Any]]:
    """Yields what its names stand for outside it, such as `SCALE` and `helpers.loss`."""
    outside = function.__globals__ | dict(inspect.getclosurevars(function).nonlocals)
    nodes = list(ast.walk(ast.parse(source)))
    names = [node for node in nodes if isinstance(node, ast.Name)]
    local = {node.id for node in names if isinstance(node.ctx, ast.Store)}
    local |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    for node in nodes:
        if isinstance(node, ast.Name | ast.Attribute):
            first, *others = (name := ast.unparse(node)).split(".")
            value = None if first in local else outside.get(first)
            for attribute in others:
                value = vars(value).get(attribute) if inspect.ismodule(value) else None
            yield name, value
