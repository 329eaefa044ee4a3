"""Files that are either whole or absent, and the versions of their formats."""

import contextlib
import errno
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from alphazero_jax.errors import RunError, UserError

PathLike = str | os.PathLike[str]
_OUT_OF_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_MOST_TEXT_BYTES = 2**20


def read_text(path: Path, kind: str) -> str:
    """Returns a small file that a person wrote, in UTF-8 or UTF-16. `kind` names it in errors."""
    try:
        with path.open("rb") as file:
            content = file.read(_MOST_TEXT_BYTES + 1)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}; name {kind}") from error
    if len(content) > _MOST_TEXT_BYTES:
        raise UserError(f"{path} is over 1 MiB, the most for {kind}; name another")
    try:
        is_wide = content.startswith((b"\xff\xfe", b"\xfe\xff"))
        return content.decode("utf-16" if is_wide else "utf-8-sig")
    except UnicodeError as error:
        raise UserError(f"{path} is not text in UTF-8; save it as that") from error


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns a failure to write `path` into an error of one line."""
    try:
        yield
    except OSError as error:
        cause = f"cannot write {path}: {error.strerror or error}"
        if error.errno in _OUT_OF_ROOM:
            raise RunError(f"{cause}; free some space and run the command again") from error
        raise UserError(f"{cause}; choose a path that can be written") from error


def require_writable(directory: Path) -> None:
    """Makes a directory and tries it, before the work whose results it will hold."""
    with writing(directory):
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()


def write_atomically(path: Path, content: bytes | str) -> None:
    """Writes to a temporary name and renames it, so that a reader never sees half a file."""
    temporary = path.parent / f".{path.name}.{os.getpid()}.tmp"
    with writing(path):
        if not path.parent.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with temporary.open("wb") as file:
                file.write(content.encode() if isinstance(content, str) else content)
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)


@contextlib.contextmanager
def locked(directory: Path, *, by: str) -> Iterator[None]:
    """Makes a directory and keeps others out. The system drops the lock when its process dies."""
    lock = filelock.FileLock(directory / ".lock")
    with writing(directory):
        directory.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise UserError(
                f"another {by} is using {directory}; stop it or choose another directory"
            ) from None
    try:
        yield
    finally:
        lock.release()


def write_json(path: Path, content: Any) -> None:
    write_atomically(path, json.dumps(content, indent=2, allow_nan=False) + "\n")


def require_version(header: Any, newest: int, path: Path) -> None:
    """Refuses a header from a later release. Raises `KeyError` or `TypeError` if it is damaged."""
    version = header["format_version"]
    if version > newest:
        raise UserError(
            f"{path} has format version {version}, and this release reads up to {newest}; "
            "upgrade alphazero-jax"
        )
