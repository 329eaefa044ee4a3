"""The files under some paths. Archives are streamed, and nothing is unpacked to disk."""

import bz2
import dataclasses
import gzip
import io
import lzma
import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import IO, Any

from alphazero_jax.errors import UserError, first_line
from alphazero_jax.storage.files import PathLike

MOST_FILE_BYTES = 2**27
MOST_EXPANSION = 100
"""An archive may unpack to `MOST_FILE_BYTES` and this many times its own size."""

_MOST_NESTING = 4
_HEAD = tarfile.BLOCKSIZE
_CHUNK = 2**20
_COMPRESSIONS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_UNREADABLE = {b"7z\xbc\xaf": "7z", b"Rar!": "RAR", b"\x28\xb5\x2f\xfd": "Zstandard"}
_SUFFIXES = {
    *(".sgf", ".sgfs", ".gib", ".ngf", ".ugf"),
    *(".zip", ".tar", ".gz", ".tgz", ".bz2", ".tbz", ".tbz2", ".xz", ".txz", ".7z", ".rar", ".zst"),
}
_SIGNS = re.compile(rb"\A(?:\x1f\x8b\x08|BZh\d1AY|\xfd7zXZ|PK\x03\x04|.{257}ustar)", re.DOTALL)
_SGF = re.compile(rb"(?i)\A\W{0,9}\(\s*+;|(?:GM|FF|SZ)\[\d+\]|;\s*+[BW]\[[a-t]{2}\]\s*+[;()]")
# zipfile raises the last two for a password and for a compression that it lacks.
_DAMAGE = (
    *(OSError, EOFError, ValueError, zlib.error, lzma.LZMAError),
    *(tarfile.TarError, zipfile.BadZipFile, RuntimeError, NotImplementedError),
)


@dataclasses.dataclass(frozen=True)
class File:
    """A file's `content`, or the `problem` with it. A member's name follows its archive's path.

    One that `is_other` lies among the records, but is none.
    """

    name: str
    content: bytes = b""
    problem: str | None = None
    is_other: bool = False


class _OverLimitError(Exception):
    """Ends the reading of the outermost archive."""


def read_files(paths: Sequence[PathLike]) -> Iterator[File]:
    """Yields every named file, and the game records in folders and archives."""
    expanded = [os.path.expanduser(path) for path in paths]
    for path in expanded:
        if not os.path.exists(path):
            raise UserError(f"there is no {path!r}; name SGF files, folders or archives")
    for path in expanded:
        yield from _folder(path) if os.path.isdir(path) else _file(path, is_named=True)


def _folder(top: str) -> Iterator[File]:
    errors: list[OSError] = []
    seen = set()
    for folder, folders, names in os.walk(top, onerror=errors.append, followlinks=True):
        is_new = os.path.realpath(folder) not in seen  # Links may lead in a circle.
        seen.add(os.path.realpath(folder))
        folders[:] = sorted(name for name in folders if is_new and not _is_litter(name))
        for name in sorted(name for name in names if is_new and not _is_litter(name)):
            if os.path.isfile(path := os.path.join(folder, name)):
                yield from _file(path, is_named=False)
            else:
                yield File(path, is_other=True)
    for error in errors:
        yield File(str(error.filename), problem=f"cannot be read: {error.strerror}")


def _file(path: str, *, is_named: bool) -> Iterator[File]:
    try:
        with open(path, "rb") as stream:
            unpacker = _Unpacker(MOST_FILE_BYTES + MOST_EXPANSION * Path(path).stat().st_size)
            yield from unpacker.unpack(path, stream, depth=0, is_named=is_named)
    except OSError as error:
        yield File(path, problem=f"cannot be read: {error.strerror}")
    except _OverLimitError:
        problem = f"unpacks to over {MOST_EXPANSION} times its size; unpack it, and name the folder"
        yield File(path, problem=problem)


def _is_litter(name: str) -> bool:
    """Returns whether macOS or version control left this beside the files."""
    return any(p.startswith("._") or p in (".git", "__MACOSX") for p in PurePosixPath(name).parts)


class _Unpacker:
    """Counts the bytes that come out of one file on disk."""

    def __init__(self, allowance: int) -> None:
        self.allowance = allowance

    def unpack(self, name: str, stream: IO[bytes], depth: int, *, is_named: bool) -> Iterator[File]:
        try:
            is_wanted = is_named or PurePosixPath(name).suffix.lower() in _SUFFIXES
            head = stream.read(_HEAD if is_wanted else _CHUNK)
            if is_wanted or _SIGNS.search(head) or _SGF.search(head.replace(b"\0", b"")):
                yield from self._by_kind(name, head, stream, depth)
            else:
                yield File(name, is_other=True)
        except _DAMAGE as error:
            yield File(name, problem=f"is damaged or locked: {first_line(error)}")

    def _by_kind(self, name: str, head: bytes, rest: IO[bytes], depth: int) -> Iterator[File]:
        whole: Any = _Rejoined(head, rest)
        if depth > _MOST_NESTING:
            yield File(name, problem="lies in too many archives; unpack the outer ones")
        elif kind := next((k for magic, k in _UNREADABLE.items() if head.startswith(magic)), None):
            yield File(name, problem=f"is a {kind} archive; unpack it, or use zip or tar")
        elif opener := next((o for m, o in _COMPRESSIONS.items() if head.startswith(m)), None):
            yield from self.unpack(name, self._counted(opener(whole)), depth + 1, is_named=True)
        elif head[257:262] == b"ustar" or name.lower().endswith(".tar"):
            yield from self._tar(name, whole, depth + 1)
        elif (is_zip := head.startswith(b"PK\x03\x04")) and not depth and rest.seekable():
            yield from self._zip(name, rest, depth + 1)
        elif len(content := whole.read(MOST_FILE_BYTES + 1)) > MOST_FILE_BYTES:
            yield File(name, problem=f"is over {MOST_FILE_BYTES >> 20} MiB; split it")
        elif is_zip:
            yield from self._zip(name, io.BytesIO(content), depth + 1)
        else:
            yield File(name, content)

    def _tar(self, name: str, stream: Any, depth: int) -> Iterator[File]:
        archive: Any = tarfile.open(fileobj=stream, mode="r|")  # noqa: SIM115
        while member := archive.next():
            archive.members.clear()  # It would keep every header.
            if member.size > self.allowance:
                raise _OverLimitError
            if member.isdir() or _is_litter(member.name):
                continue
            path = f"{name}/{member.name}"
            if member.isfile():
                yield from self.unpack(path, archive.extractfile(member), depth, is_named=False)
            else:
                yield File(path, is_other=True)
        # tarfile takes a damaged header for the end. Reading on also checks a compression's CRC.
        while padding := stream.read(_CHUNK):
            if padding.strip(b"\0"):
                raise tarfile.ReadError("it goes on after a header that cannot be read")

    def _zip(self, name: str, stream: IO[bytes], depth: int) -> Iterator[File]:
        archive = zipfile.ZipFile(stream)
        if sum(member.file_size for member in archive.infolist()) > self.allowance:
            raise _OverLimitError
        for member in archive.infolist():
            if member.is_dir() or _is_litter(member.filename):
                continue
            path = f"{name}/{member.filename}"
            try:
                content = self._counted(archive.open(member))
            except _DAMAGE as error:
                cause = "it has a password" if member.flag_bits & 1 else first_line(error)
                yield File(path, problem=f"is damaged or locked: {cause}")
            else:
                yield from self.unpack(path, content, depth, is_named=False)

    def _counted(self, stream: IO[bytes]) -> Any:
        return _Rejoined(b"", stream, self)


class _Rejoined:
    """A stream with its `head` put back. With an `unpacker`, what is read counts against it."""

    def __init__(self, head: bytes, rest: IO[bytes], unpacker: _Unpacker | None = None) -> None:
        self._head = head
        self._rest = rest
        self._unpacker = unpacker

    def read(self, size: int) -> bytes:
        chunks = [self._head[:size]]
        self._head = self._head[size:]
        size -= len(chunks[0])
        while size and (chunk := self._rest.read(min(size, _CHUNK))):
            chunks.append(chunk)
            size -= len(chunk)
            if self._unpacker:
                self._unpacker.allowance -= len(chunk)
                if self._unpacker.allowance < 0:
                    raise _OverLimitError
        return b"".join(chunks)
