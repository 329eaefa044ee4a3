"""Files that are either whole or absent, and the versions of their formats."""

import contextlib
import errno
import json
import os
import re
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import chardet
import filelock

from alphazero_jax.errors import RunError, UserError

PathLike = str | os.PathLike[str]
_URL = re.compile(r"([a-zA-Z][a-zA-Z0-9+]+):/+(.*)", re.DOTALL)
_OUT_OF_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_MOST_RECOGNISED_BYTES = 2**24
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_LEGACY = ("cp1252", "cp1251", "gb18030", "big5", "cp932", "euc_jp", "iso2022_jp", "cp949")


def as_url(path: PathLike) -> str | None:
    """Returns the URL that a path is, if any. `Path` has made `gs:/bucket` of `gs://bucket`."""
    if found := _URL.fullmatch(os.fspath(path)):
        scheme = found[1].lower()
        rest = found[2]
        return f"file:///{rest}" if scheme == "file" else f"{scheme}://{rest}"
    return None


def require_local(path: PathLike) -> None:
    if url := as_url(path):
        raise UserError(f"only a run can be in a bucket; name a local path in place of {url}")


def decode(content: bytes, legacy: Sequence[str] = _LEGACY) -> str:
    """Returns the text of a file that is in Unicode or in one of the `legacy` encodings."""
    known: Any = {"include_encodings": (*_UNICODE, *legacy), "no_match_encoding": legacy[0]}
    found = chardet.detect(content, max_bytes=len(content) + 1, **known)
    return content.decode(found["encoding"] or "utf-8", errors="replace")


def read_text(path: Path, kind: str, most_mib: int = 1) -> str:
    """Returns a small file that a person wrote. `kind` names it in errors."""
    return decode(read_bytes(path, kind, most_mib))


def read_bytes(path: Path, kind: str, most_mib: int) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(most_mib * 2**20 + 1)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}; name {kind}") from error
    if len(content) > most_mib * 2**20:
        raise UserError(f"{path} is over {most_mib} MiB, the most for {kind}; name another")
    return content


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns a failure to write `path` into an error of one line."""
    require_local(path)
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
    temporary = path.parent / f".{path.name}.{uuid.uuid4().hex[:8]}.tmp"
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


def write_new(path: Path, content: bytes) -> bool:
    """Writes a file unless its name is taken, even by another process. Returns whether it did."""
    with writing(path):
        if not path.parent.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
        try:
            path.touch(exist_ok=False)
        except FileExistsError:
            return False
    try:
        write_atomically(path, content)
    except BaseException:
        path.unlink(missing_ok=True)
        raise
    return True


def require_replaceable(path: Path, kind: str, is_of_kind: Callable[[bytes], object]) -> None:
    """Refuses to write over a file, unless it is empty or its start shows it to be of that kind."""
    if os.path.isfile(path):
        with writing(path), path.open("rb") as file:
            start = file.read(_MOST_RECOGNISED_BYTES)
        if start and not is_of_kind(start):
            raise UserError(f"{path} exists and is not {kind}; move it or choose another name")


@contextlib.contextmanager
def file_lock(path: Path, *, wait: bool) -> Iterator[bool]:
    """Yields whether this process has the lock. The system drops it when its process dies."""
    lock = filelock.FileLock(path)
    with writing(path.parent), contextlib.suppress(filelock.Timeout):
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=wait)
    try:
        yield lock.is_locked
    finally:
        lock.release()


@contextlib.contextmanager
def locked(directory: Path, *, by: str) -> Iterator[None]:
    """Makes a directory and keeps others out."""
    with file_lock(directory / ".lock", wait=False) as is_ours:
        if not is_ours:
            raise UserError(
                f"another {by} is using {directory}; stop it or choose another directory"
            )
        yield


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
