"""Digests of what decides a cell besides its settings: code, programs and records."""

import ast
import functools
import hashlib
import importlib.metadata
import os
from collections.abc import Iterable
from pathlib import Path

import alphazero_jax
from alphazero_jax.game_names import is_own_game
from alphazero_jax.games.game import make_game
from alphazero_jax.storage.user_code import code_digest

PACKAGE = Path(alphazero_jax.__file__).parent
_DECIDING = ("config", "games", "networks", "records", "search", "play", "training", "recipes")
_LIBRARIES = ("pgx", "mctx", "flax", "optax")  # JAX, like the devices, only changes the dice.


@functools.cache
def library_digest(package: Path = PACKAGE) -> str:
    """Changes with the code that plays and learns, and not with its comments or docstrings."""
    digest = hashlib.sha256(repr(list(map(importlib.metadata.version, _LIBRARIES))).encode())
    for path in sorted(path for name in _DECIDING for path in (package / name).rglob("*.py")):
        digest.update(
            ast.unparse(_WithoutDocstrings().visit(ast.parse(path.read_bytes()))).encode()
        )
    return digest.hexdigest()


def game_digest(name: str) -> str | None:
    return code_digest(type(make_game(name).env)) if is_own_game(name) else None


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


class _WithoutDocstrings(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node
