"""Digests of what decides a cell besides its settings: code, programs and records."""

import ast
import functools
import hashlib
import importlib.metadata
import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import alphazero_jax
from alphazero_jax.config.imports import digest_of_code
from alphazero_jax.config.user_code import code_digest, code_names, load_function

PACKAGE = Path(alphazero_jax.__file__).parent
_DECIDING = (
    "games",
    "models",
    "records",
    "search",
    "learning",
    "arena",
    "training",
    "papers",
    "recipes",
    "config",
)
_LIBRARIES = ("pgx", "mctx", "flax", "optax")  # JAX, like the devices, only changes the dice.


@functools.cache
def library_digest(package: Path = PACKAGE) -> str:
    """Changes with the code that plays and learns, and not with its comments or messages."""
    versions = repr(list(map(importlib.metadata.version, _LIBRARIES))).encode()
    paths = sorted(path for name in _DECIDING for path in (package / name).rglob("*.py"))
    sources = (ast.unparse(_WithoutMessages().visit(ast.parse(p.read_bytes()))) for p in paths)
    return digest_of_code(b"_ = " + versions, *map(str.encode, sources))


class _WithoutMessages(ast.NodeTransformer):
    """Drops the text of errors, warnings and help."""

    def visit_Raise(self, node: ast.Raise) -> ast.Raise:
        return ast.Raise()

    def visit_Call(self, node: ast.Call) -> ast.AST:
        called = ast.unparse(node.func)
        if called in ("setting", "Setting"):  # The help follows any default.
            del node.args[called == "setting" :]
        elif called.startswith("_log.") or called.endswith((".explain", "about")):
            node.args = []
        return self.generic_visit(node)


def with_code(settings: Mapping[str, Any], given: Collection[str] | None = None) -> dict[str, Any]:
    """Returns settings in which a user's class or function stands as its name and a digest.

    Any that is not among the `given` settings came with a recipe, whose digest covers it.
    """

    def digest(name: str, source: str) -> tuple[str, str | None]:
        is_given = given is None or name in given
        return source.rpartition(":")[2], code_digest(load_function(source)) if is_given else None

    named = code_names(settings).items()
    return dict(settings) | {
        name: [digest(name, each) for each in sources] for name, sources in named
    }


def files_digest(words: Iterable[str]) -> str:
    """Returns a digest of the files that these words name, such as an engine and its network."""
    digest = hashlib.sha256()
    for word in filter(os.path.isfile, words):
        with open(word, "rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def records_digest(path: str) -> str:
    top = Path(path).expanduser()
    return files_digest(map(str, sorted([top, *top.rglob("*")])))
