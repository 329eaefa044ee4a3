"""Digests of what decides a cell besides its settings: code, programs and records."""

import functools
import hashlib
import importlib.metadata
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import alphazero_jax
from alphazero_jax.game_names import names_code
from alphazero_jax.storage.imports import digest_of_code
from alphazero_jax.storage.user_code import MAY_NAME_CODE, code_digest, load_class

PACKAGE = Path(alphazero_jax.__file__).parent
_DECIDING = "games", "models", "records", "search", "learning", "arena", "runs", "papers", "recipes"
_LIBRARIES = ("pgx", "mctx", "flax", "optax")  # JAX, like the devices, only changes the dice.


@functools.cache
def library_digest(package: Path = PACKAGE) -> str:
    """Changes with the code that plays and learns, and not with its comments or docstrings."""
    versions = repr(list(map(importlib.metadata.version, _LIBRARIES))).encode()
    paths = sorted(path for name in _DECIDING for path in (package / name).rglob("*.py"))
    return digest_of_code(b"_ = " + versions, *(path.read_bytes() for path in paths))


def with_code(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Returns settings in which each user's class stands as its name and the digest of its code."""

    def digests(sources: str) -> list[tuple[str, str]]:
        classes = (load_class(source.strip(), object) for source in sources.split(","))
        return [(cls.__name__, code_digest(cls)) for cls in classes]

    named = (name for name in MAY_NAME_CODE if names_code(settings.get(name) or ""))
    return dict(settings) | {name: digests(settings[name]) for name in named}


def files_digest(words: Iterable[str]) -> str:
    """Of the words that name files, as an engine's command does its program and its network."""
    digest = hashlib.sha256()
    for word in filter(os.path.isfile, words):
        with open(word, "rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def records_digest(path: str) -> str:
    top = Path(path).expanduser()
    return files_digest(map(str, sorted([top, *top.rglob("*")])))
