"""Files of openings as text: lines of moves, EPD and PGN. A game reads the moves."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from alphazero_jax.errors import UserError, first_line
from alphazero_jax.records.pgn import read_pgn
from alphazero_jax.storage.files import decode, read_bytes

MOST_OPENINGS = 1_000_000
_MOST_MIB = 256
_COMMENT = re.compile(r"(?<![1-8QRBNO])#.*|#(?![\s;,\"]|$).*")  # After a move, `#` is mate.
_EPD = re.compile(r"\s*((?:\S+\s+){3}[^\s;]+(?:\s+\d+){0,2})(.*)")
_UNREAD = {
    ".kif": "KIF",
    ".kifu": "KIF",
    ".ki2": "KI2",
    ".csa": "CSA",
    ".tsv": "TSV",
    ".sgf": "SGF",
}


class Entry(NamedTuple):
    """Where an opening stands in its file, its name, and any position with the moves after it.

    A PGN file may also say which `variant` it is of.
    """

    place: str
    name: str
    text: str
    variant: str = ""


def read_book(path: str) -> list[Entry]:
    suffix, text = _unpacked(Path(path).expanduser())
    if suffix in _UNREAD:
        raise UserError(f"{path} is {_UNREAD[suffix]}; give lines of moves, EPD or PGN")
    read = {".pgn": _games, ".epd": _positions}.get(suffix, _lines)
    entries = [each._replace(name=each.name or " ".join(each.text.split())) for each in read(text)]
    if not 0 < len(entries) <= MOST_OPENINGS:
        raise UserError(f"{path} has {len(entries)} openings; list 1 to {MOST_OPENINGS}")
    return entries


def _unpacked(path: Path) -> tuple[str, str]:
    """Returns the suffix and the text of a file, or of the one file in a ZIP archive."""
    if path.suffix.lower() != ".zip":
        return path.suffix.lower(), decode(read_bytes(path, "a file of openings", _MOST_MIB))
    try:
        with zipfile.ZipFile(path) as archive:
            files = (each for each in archive.infolist() if not each.is_dir())
            members = [each for each in files if not Path(each.filename).name.startswith(".")]
            if len(members) != 1 or members[0].file_size > _MOST_MIB * 2**20:
                raise UserError(f"it must hold one file, of at most {_MOST_MIB} MiB")
            return Path(members[0].filename).suffix.lower(), decode(archive.read(members[0]))
    except Exception as error:  # Each kind of damage has its own.
        raise UserError(f"cannot read {path}: {first_line(error)}") from error


def numbered_lines(text: str) -> dict[int, str]:
    """Returns the lines without their comments, by their numbers; none is blank."""
    stripped = (_COMMENT.sub("", line).strip(" ") for line in text.splitlines())
    return {number: line for number, line in enumerate(stripped, start=1) if line.strip()}


def _lines(text: str) -> Iterator[Entry]:
    for number, line in numbered_lines(text).items():
        name, _, moves = line.rpartition(":")
        yield Entry(f"line {number}", name.strip(), moves)


def _positions(text: str) -> Iterator[Entry]:
    for number, line in enumerate(text.splitlines(), start=1):
        if line.strip() and not line.lstrip().startswith("#"):
            position, rest = found.groups() if (found := _EPD.match(line)) else (line, "")
            said = dict(re.findall(r'(\w+)\s+("[^"]*"|[^;\s]+)[^;]*;?', rest))
            if len(position.split()) == 4:
                position += f" {said.get('hmvc', 0)} {said.get('fmvn', 1)}"
            yield Entry(f"line {number}", said.get("id", "").strip('"'), position)


def _games(text: str) -> Iterator[Entry]:
    for number, (tags, moves) in enumerate(read_pgn(text), start=1):
        name = ", ".join(tags[each] for each in ("Opening", "Variation") if tags.get(each))
        line = " ".join([tags.get("FEN", ""), *moves])
        yield Entry(f"game {number}", name, line, tags.get("Variant", ""))
