"""The files of a user's own that one of their files imports, and a digest of all of them."""

import ast
import hashlib
import importlib.machinery
import site
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]


def is_library(file: Path) -> bool:
    """Returns whether a file is Python's, ours, or that of an installed package."""
    folders = str(_PACKAGE), sysconfig.get_path("stdlib"), site.getusersitepackages()
    is_installed = {"site-packages", "dist-packages"} & set(file.parts)
    return bool(is_installed) or any(map(file.resolve().is_relative_to, folders))


def own_imports(file: Path, source: bytes, package: str = "") -> dict[str, Path]:
    """Returns the user's modules that a source imports, directly or not, by name. None is run."""
    folders = [str(file.parent), *sys.path]
    found = {}
    waiting = list(_named_in(source, package))
    while waiting:
        name = waiting.pop()
        if name not in found and (path := _find(name, folders)) and not is_library(path):
            found[name] = path
            own_package = name if path.stem == "__init__" else name.rpartition(".")[0]
            waiting += _named_in(path.read_bytes(), own_package)
    return dict(sorted(found.items()))


def digest_of_code(*sources: bytes) -> str:
    """Changes with the code, and not with its comments, its docstrings or its layout."""
    digest = hashlib.sha256()
    for source in sources:
        digest.update(ast.unparse(_WithoutDocstrings().visit(ast.parse(source))).encode())
    return digest.hexdigest()


def _named_in(source: bytes, package: str) -> Iterator[str]:
    """Yields each name that an import could mean, with the packages above it."""
    for node in ast.walk(ast.parse(source)):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            above = package.rsplit(".", node.level - 1)[0] if node.level else ""
            names = [".".join(filter(None, (above, node.module, each.name))) for each in node.names]
        for parts in (name.split(".") for name in names):
            yield from (".".join(parts[:length]) for length in range(1, len(parts) + 1))


def _find(name: str, folders: list[str]) -> Path | None:
    """Returns a module's source, without importing the packages above it."""
    spec = None
    for part in name.split("."):
        if not (spec := importlib.machinery.PathFinder.find_spec(part, folders)):
            return None
        folders = list(spec.submodule_search_locations or ())
    origin = spec.origin if spec else None
    return Path(origin) if origin and origin.endswith(".py") else None


class _WithoutDocstrings(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node
