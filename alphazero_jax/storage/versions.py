"""The versions of the code that a run or a study was made with."""

import contextlib
import functools
import importlib.metadata
import json
import subprocess
from pathlib import Path

from alphazero_jax.version import __version__

_LIBRARIES = "jax", "jaxlib", "flax", "optax", "mctx", "pgx", "orbax-checkpoint"


def library_versions() -> dict[str, str]:
    """Returns each library's by its name, and under `commit` ours, if that is known."""
    versions = {"alphazero-jax": __version__}
    if commit := _commit():
        versions["commit"] = commit
    for name in _LIBRARIES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return versions


@functools.cache
def _commit() -> str | None:
    """Returns our checkout's commit, with `-dirty` after an edit; or the one that pip installed."""
    checkout = Path(__file__).parents[2]
    with contextlib.suppress(OSError, KeyError, subprocess.SubprocessError):
        if (checkout / ".git").exists():
            describe = "git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"
            found = subprocess.run(describe, cwd=checkout, capture_output=True, check=True)
            return found.stdout.decode().strip()
    with contextlib.suppress(importlib.metadata.PackageNotFoundError, KeyError):
        origin = importlib.metadata.distribution("alphazero-jax").read_text("direct_url.json")
        return str(json.loads(origin or "{}")["vcs_info"]["commit_id"])
    return None
