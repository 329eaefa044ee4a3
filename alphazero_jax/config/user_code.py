"""A class or a function in a user's own code, named as `FILE.py:NAME` or `MODULE:NAME`."""

import functools
import hashlib
import importlib
import importlib.util
import inspect
import re
import sys
import types
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, cast

from alphazero_jax.config.imports import digest_of_code, is_library, own_imports
from alphazero_jax.errors import UserError, first_line
from alphazero_jax.game_names import names_code

_MOST_LISTED = 12
_NAMES_A_PART = re.compile(
    r"(\w+\.)*(recipe|game|heads|rule|architecture|backup|loop|extensions|adjudicator|kind"
    r"|optimizer\.name)"
)


def code_names(settings: Mapping[str, object]) -> dict[str, list[str]]:
    """Returns the `FILE.py:NAME`s among some flags or a player's keys, by their flags."""
    return {
        name: [source.strip() for source in str(value).split(",")]
        for name, value in settings.items()
        if _NAMES_A_PART.fullmatch(name) and names_code(str(value))
    }


def load_class(source: str, *bases: type) -> Any:
    """Runs the user's code, and returns the subclass of one of `bases` that `source` names."""
    place, _, name = source.rpartition(":")
    module = _load(place)
    classes = {
        name: value
        for name, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, bases) and not inspect.isabstract(value)
    }
    if name not in classes:
        methods = ", ".join(sorted(getattr(bases[0], "__abstractmethods__", ["__call__"])))
        raise UserError(
            f"{place} has no subclass of {bases[0].__name__} called {name!r} that defines "
            f"{methods}; it has {', '.join(classes) or 'none'}"
        )
    return classes[name]


def load_function(source: str) -> Callable[..., Any]:
    """Runs the user's code, and returns the function or the class that `source` names."""
    place, _, name = source.rpartition(":")
    module = _load(place)
    if not callable(found := getattr(module, name, None)):
        functions = [name for name, value in vars(module).items() if inspect.isfunction(value)]
        listed = ", ".join(functions[:_MOST_LISTED]) or "none"
        raise UserError(f"{place} has no function {name!r}; it has {listed}")
    return cast(Callable[..., Any], found)


def source_of(cls: type) -> str:
    """Returns the name by which `load_class` finds a class."""
    module = sys.modules.get(cls.__module__)
    place = module.__file__ if module and hasattr(module, "__source__") else cls.__module__
    return f"{place}:{cls.__name__}"


def is_installed(cls: type) -> bool:
    """Returns whether a class is Python's, ours, or that of an installed package."""
    module = sys.modules.get(cls.__module__)
    file = getattr(module, "__file__", None)
    return is_library(Path(file)) if file else cls.__module__ == "builtins"


def code_digest(cls: Callable[..., object]) -> str:
    """Returns what changes with the code around a class or a function, or with what it imports."""
    module = sys.modules[cls.__module__]
    try:
        source = getattr(module, "__source__", None) or inspect.getsource(module).encode()
    except (OSError, TypeError):  # A notebook's cells have no file.
        return own_file_digest(cls)
    imported = own_imports(Path(module.__file__ or ""), source, module.__package__ or "")
    return digest_of_code(source, *(path.read_bytes() for path in imported.values()))


def own_file_digest(cls: Callable[..., object]) -> str:
    """Returns a digest of the text of a class's file, or without one of its methods."""
    module = sys.modules[cls.__module__]
    try:
        code = getattr(module, "__source__", None) or inspect.getsource(module).encode()
    except (OSError, TypeError):
        methods = [value for value in (cls, *vars(cls).values()) if inspect.isfunction(value)]
        code = repr([_instructions(method.__code__) for method in methods]).encode()
    return hashlib.sha256(code).hexdigest()


def _instructions(value: object) -> object:
    if not isinstance(value, types.CodeType):
        return value
    return value.co_code, value.co_names, [_instructions(inner) for inner in value.co_consts]


def _load(place: str) -> types.ModuleType:
    try:
        if place.endswith(".py"):
            return _load_file(Path(place).expanduser())
        return importlib.import_module(place)
    except Exception as error:
        raise UserError(f"cannot load {place}: {first_line(error)}; mend it or its name") from error


def _load_file(path: Path) -> types.ModuleType:
    source = path.read_bytes()
    imported = own_imports(path.absolute(), source).items()
    neighbours = tuple((name, file.resolve(), file.read_bytes()) for name, file in imported)
    return _run_file(str(path), source, neighbours)


@functools.cache
def _run_file(
    path: str, source: bytes, neighbours: tuple[tuple[str, Path, bytes], ...]
) -> types.ModuleType:
    """Runs a user's file as a module, which can import the modules beside it.

    It is cached by its content and that of its imports, so that an edit to either makes a new
    module, and an unchanged one compiles once.
    """
    changes = [_imported.setdefault(name, version) != version for name, *version in neighbours]
    if any(changes):
        for name, *version in neighbours:
            _imported[name] = version
            sys.modules.pop(name, None)
            # Python takes an edit within the same second for none, if the size is the same.
            Path(importlib.util.cache_from_source(str(version[0]))).unlink(missing_ok=True)
    name = hashlib.sha256(repr((source, neighbours)).encode()).hexdigest()[:16]
    module = types.ModuleType(f"_user_{name}")
    vars(module).update(__file__=path, __source__=source)
    sys.modules[module.__name__] = module  # `dataclasses` looks a class's module up there.
    folder = str(Path(path).absolute().parent)
    sys.path.insert(0, folder)
    importlib.invalidate_caches()
    try:
        exec(compile(source, path, "exec"), vars(module))
    finally:
        sys.path.remove(folder)
    if neighbours and folder not in sys.path:  # A method may import one later.
        sys.path.append(folder)
    return module


_imported: dict[str, list[Any]] = {}
"""The file and the source of each neighbour, as it was last imported."""
