"""A data set on disk: games as their moves, read through memory maps."""

import dataclasses
import json
import os
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from alphazero_jax.errors import UserError, first_line
from alphazero_jax.storage.files import require_version, write_json, writing

FORMAT_VERSION = 1
HEADER = "dataset.json"
WHITE_BIT = 15
UNKNOWN = -128
"""A rank or an outcome that the record does not give."""

GAME = np.dtype(
    [
        ("start", "<i8"),  # Of its words: the set-up stones, and then the moves.
        ("setup", "<u2"),
        ("moves", "<u2"),
        ("mark", "<u2"),  # In a generated game, the moves before its one position.
        ("size", "u1"),
        ("held_out", "u1"),
        ("komi", "<f4"),  # NaN if unknown.
        ("outcome", "i1"),  # For Black.
        ("ranks", "i1", 2),
    ]
)
WORD = np.dtype("<u2")
"""A point or the pass, with `WHITE_BIT` set for White."""

_FILES = {"games": GAME, "moves": WORD}
_CHUNK = 2**22


@dataclasses.dataclass(frozen=True)
class DataSet:
    """A data set on disk: `[N]` rows of `GAME`, and the `WORD`s that they point into.

    Outside Go, `game` names the game, a size is 0, a word is an action, and Black is the first
    player.
    """

    games: np.ndarray
    words: np.ndarray
    checksum: int
    game: str | None = None


def is_data_set(path: Path) -> bool:
    return os.path.isfile(path / HEADER)


def open_data_set(path: Path) -> DataSet:
    """Checks the files against their header, which takes about a second per gigabyte."""
    try:
        header = json.loads((path / HEADER).read_bytes())
        require_version(header, FORMAT_VERSION, path / HEADER)
        arrays = []
        for name, dtype in _FILES.items():
            count = int(header[name])
            file = path / f"{name}.bin"
            if _crc(file, count * dtype.itemsize) != header["checksums"][name]:
                raise ValueError(f"{file.name} has the wrong checksum")
            arrays.append(np.memmap(file, dtype, "r", shape=count) if count else np.zeros(0, dtype))
        return DataSet(arrays[0], arrays[1], header["checksums"]["moves"], header.get("game"))
    except UserError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(
            f"the data set in {path} is missing or damaged ({first_line(error)}); restore it or "
            "write it again"
        ) from error


class DataSetWriter:
    """Appends games. A reader sees those that the last `commit` counted, and no others."""

    def __init__(self, path: Path, kept: int = 0) -> None:
        """Goes on after the first `kept` games of the data set in `path`."""
        self._path = path
        self._counts = {"games": kept, "moves": 0}
        if kept:
            games = open_data_set(path).games
            if len(games) < kept:
                raise UserError(f"the data set in {path} has lost games; restore it")
            last = games[kept - 1]
            self._counts["moves"] = int(last["start"]) + int(last["setup"]) + int(last["moves"])
        sizes = {name: self._counts[name] * dtype.itemsize for name, dtype in _FILES.items()}
        with writing(path):
            path.mkdir(exist_ok=True)
            for name in sizes:
                self._file(name).touch()
            self._checksums = {name: _crc(self._file(name), size) for name, size in sizes.items()}
            self.commit()
            for name, size in sizes.items():
                os.truncate(self._file(name), size)

    def append(self, games: np.ndarray, words: Sequence[np.ndarray]) -> None:
        """Takes rows of `GAME`, whose `start` it fills in, and the words of each."""
        lengths = np.array([len(each) for each in words], np.int64)
        games = games.copy()
        games["start"] = self._counts["moves"] + np.cumsum(lengths) - lengths
        for name, array in (("games", games), ("moves", np.concatenate([[], *words]).astype(WORD))):
            with writing(self._path), self._file(name).open("ab") as file:
                file.write(array.tobytes())
                file.flush()
                os.fsync(file.fileno())
            self._counts[name] += len(array)
            self._checksums[name] = zlib.crc32(array.tobytes(), self._checksums[name])

    def commit(self, **facts: object) -> None:
        header = {"format_version": FORMAT_VERSION, **self._counts, "checksums": self._checksums}
        write_json(self._path / HEADER, header | facts)

    def _file(self, name: str) -> Path:
        return self._path / f"{name}.bin"


def _crc(path: Path, size: int) -> int:
    checksum = 0
    with path.open("rb") as file:
        while size > 0 and (chunk := file.read(min(size, _CHUNK))):
            checksum = zlib.crc32(chunk, checksum)
            size = size - len(chunk)
    return checksum
