"""Reads every game under some paths, and says why any could not be read."""

import dataclasses
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from alphazero_jax.errors import UserError, checks_arguments
from alphazero_jax.games.go.record import GameRecord
from alphazero_jax.records.sgf.meaning import UnreadableError, read_game
from alphazero_jax.records.sgf.sources import read_files
from alphazero_jax.records.sgf.syntax import declared_encoding, main_lines
from alphazero_jax.storage.files import PathLike, decode


@dataclasses.dataclass(frozen=True)
class Reading:
    """One game of a file, or a file that gave none.

    Attributes:
        source: the file's path. In an archive, that of the archive and then the member's.
        record: its main line; None if it was skipped.
        skipped: why, in a sentence that names the file.
        warnings: what was assumed or left unknown, in such sentences.
    """

    source: str
    record: GameRecord | None = None
    skipped: str | None = None
    warnings: tuple[str, ...] = ()

    def as_json(self) -> dict[str, Any]:
        """Returns the game's facts, or why it was skipped, as plain values."""
        facts: dict[str, Any] = dict.fromkeys(("size", "komi", "setup", "moves", "first", "winner"))
        if record := self.record:
            facts = {
                "size": record.size,
                "komi": record.komi,
                "setup": len(record.black_stones) + len(record.white_stones),
                "moves": len(record.moves),
                "first": (record.colors or record.to_play)[:1] or None,
                "winner": {1.0: "B", 0.0: "W"}.get(record.points),  # type: ignore[arg-type]
            }
        return {"source": self.source, **facts, "skipped": self.skipped}


@checks_arguments
def read_records(
    paths: Sequence[PathLike] | PathLike, *, on_other_file: Callable[[str], object] = lambda _: None
) -> Iterator[Reading]:
    """Yields every game in SGF files, folders and archives. No bad game stops it.

    `on_other_file` gets the path of each file in a folder or an archive that is no record.

    Raises:
        UserError: before the first game, if a path does not exist.
    """
    for file in read_files([paths] if isinstance(paths, str | os.PathLike) else paths):
        if file.is_other:
            on_other_file(file.name)
        elif file.problem:
            yield Reading(file.name, skipped=f"{_printable(file.name)} {file.problem}")
        else:
            yield from read_sgf(file.content, file.name)


def read_one_game(path: PathLike) -> GameRecord:
    """Returns the first game of a file, or raises `UserError` with the reason."""
    if not os.path.isfile(os.path.expanduser(path)):
        raise UserError(f"there is no file {str(path)[:200]!r}; name an SGF file")
    reading = next(read_records(path), Reading("", skipped=f"{path} holds no game"))
    if reading.record is None:
        reason = str(reading.skipped)
        raise UserError(reason if "; " in reason else f"{reason}; name another file")
    return reading.record


def read_sgf(content: bytes, source: str) -> Iterator[Reading]:
    """Yields the games of one file: at least one `Reading`, whatever the bytes."""
    declared = declared_encoding(content)
    text = decode(content, [declared]) if declared else decode(content)
    for number, line in enumerate(main_lines(text), start=1):
        subject = _printable(source) if number == 1 else f"game {number} of {_printable(source)}"
        try:
            if line.damage:
                raise UnreadableError(line.damage)
            record, warnings = read_game(line.properties)
        except UnreadableError as error:
            yield Reading(source, skipped=f"{subject} {error}")
        else:
            yield Reading(source, record, warnings=tuple(f"{subject} {w}" for w in warnings))


def _printable(name: str) -> str:
    """Returns a name from an archive in a form that cannot steer the terminal."""
    return name if name.isprintable() else repr(name)
