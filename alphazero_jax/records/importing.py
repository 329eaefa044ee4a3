"""From SGF files to a data set: filters, duplicates and the split."""

import collections
import dataclasses
import hashlib
import itertools
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from alphazero_jax.errors import UserError, checks_arguments
from alphazero_jax.game_names import GO_SIZES
from alphazero_jax.games.go.coordinates import symmetries
from alphazero_jax.games.go.record import GameRecord
from alphazero_jax.records.config import RecordsConfig
from alphazero_jax.records.datasets import GAME, UNKNOWN, WHITE_BIT, WORD, DataSetWriter
from alphazero_jax.records.sgf.phrases import read_rank
from alphazero_jax.records.sgf.reader import Reading, read_records
from alphazero_jax.storage.files import PathLike, locked, require_local, require_writable, writing

_GAMES_PER_WRITE = 4096
_SPLIT_SHARE = 0.15  # Of the board's points: the moves that decide a game's side of the split.


@dataclasses.dataclass(frozen=True)
class ImportResult:
    """Counts of games. Those `read` are the sum of the next six, if a data set was written.

    Attributes:
        skipped: games and files that could not be read.
        read: the others.
        other_size: read, and left out for their board size.
        low_rank: left out for a player's rank.
        empty: left out for having no move but passes.
        duplicates: left out for having an earlier game's moves, under any symmetry.
        training: written, to learn from.
        held_out: written, to measure on.
        passed_over: files in folders and archives that are no records.
    """

    skipped: int = 0
    read: int = 0
    other_size: int = 0
    low_rank: int = 0
    empty: int = 0
    duplicates: int = 0
    training: int = 0
    held_out: int = 0
    passed_over: int = 0

    def as_text(self) -> str:
        """Returns the counts as the `records` command prints them."""
        text = f"Games read: {self.read:,}. Skipped: {self.skipped:,}."
        if self.passed_over:
            text += f" Other files passed over: {self.passed_over:,}."
        if self.training or self.held_out:
            text += (
                f"\nLeft out: {self.left_out}."
                f"\nWritten: {self.training:,} for training and {self.held_out:,} held out."
            )
        return text

    @property
    def left_out(self) -> str:
        """The games that the data set does not have, in words."""
        return (
            f"{self.other_size:,} of another size, {self.low_rank:,} for their ranks, "
            f"{self.empty:,} without moves and {self.duplicates:,} duplicates"
        )


@checks_arguments
def import_records(
    paths: Sequence[PathLike] | PathLike,
    out: PathLike | None = None,
    settings: Mapping[str, object] | None = None,
    *,
    on_reading: Callable[[Reading], object] | None = None,
) -> ImportResult:
    """Reads SGF files, folders and archives, and with `out` writes them there as a data set.

    Args:
        paths: what to read.
        out: a new or empty directory. It appears whole or not at all.
        settings: values by the names of the `records` command's flags, such as `{"size": 9}`.
        on_reading: called with every game as it is read or skipped.

    Raises:
        UserError: if no game is usable, or `out` is taken. Nothing is written.
    """
    config = RecordsConfig().updated(settings or {})
    if config.min_rank and read_rank(config.min_rank) is None:
        raise UserError(f"min_rank={config.min_rank} is no rank; write it as 3k, 5d or 1p")
    if out is None and config != RecordsConfig():
        raise UserError("size, min_rank and held_out shape a data set; add --out=DIR")
    counts: collections.Counter[str] = collections.Counter()
    readings = read_records(paths, on_other_file=lambda _: counts.update(passed_over=1))
    records = _readable(readings, counts, on_reading)
    if out is None:
        collections.deque(records, maxlen=0)
    else:
        require_local(out)
        write_whole(Path(out).expanduser().resolve(), _kept(records, config, counts), counts)
    return ImportResult(**counts)


def _readable(
    readings: Iterable[Reading],
    counts: collections.Counter[str],
    on_reading: Callable[[Reading], object] | None,
) -> Iterator[GameRecord]:
    first_reason = None
    for reading in readings:
        if on_reading:
            on_reading(reading)
        counts["read" if reading.record else "skipped"] += 1
        first_reason = first_reason or reading.skipped
        if reading.record:
            yield reading.record
    if not counts["read"]:
        cause = first_reason or "there is no SGF file"
        if counts["skipped"] > 1:
            cause += f", and {counts['skipped'] - 1:,} more were skipped"
        if counts["passed_over"]:
            cause += f" (other files passed over: {counts['passed_over']:,})"
        raise UserError(f"no usable game: {cause}; name SGF records of Go")


def _kept(
    records: Iterable[GameRecord], config: RecordsConfig, counts: collections.Counter[str]
) -> Iterator[tuple[tuple[object, ...], np.ndarray]]:
    """Yields a row of `GAME` and the words of each game that passes the filters."""
    sizes = [config.size] if config.size else GO_SIZES.values()
    lowest = read_rank(config.min_rank or "")
    seen = set()
    for record in records:
        ranks = [read_rank(text) for text in (record.black_rank, record.white_rank)]
        if record.size not in sizes:
            counts["other_size"] += 1
        elif lowest is not None and any(rank is None or rank < lowest for rank in ranks):
            counts["low_rank"] += 1
        elif min(record.moves, default=record.size**2) == record.size**2:
            counts["empty"] += 1
        elif (whole := _fingerprint(record)) in seen:
            counts["duplicates"] += 1
        else:
            seen.add(whole)
            # By its opening, so that copies which stop at different moves fall on one side.
            is_held_out = split_of(record) < config.held_out
            counts["held_out" if is_held_out else "training"] += 1
            words = _words(record)
            setup = len(record.black_stones) + len(record.white_stones)
            komi = np.nan if record.komi is None else record.komi
            outcome = UNKNOWN if record.points is None else 2 * record.points - 1
            known = [UNKNOWN if rank is None else rank for rank in ranks]
            row = 0, setup, len(record.moves), 0, record.size, is_held_out, komi, outcome, known
            yield row, words
    if not seen:
        left_out = ImportResult(**counts).left_out
        raise UserError(f"no usable game: there are {left_out}; change the filters or the files")


def _words(record: GameRecord) -> np.ndarray:
    colors = "B" * len(record.black_stones) + "W" * len(record.white_stones) + record.colors
    is_white = np.frombuffer(colors.encode(), np.uint8) == ord("W")
    points = np.array((*record.black_stones, *record.white_stones, *record.moves), WORD)
    return np.asarray(points | is_white.astype(WORD) << WHITE_BIT)


def split_of(record: GameRecord) -> float:
    """Returns a number below 1 from a game's opening. A larger share of `held_out` has it."""
    return _fingerprint(record, round(_SPLIT_SHARE * record.size**2)) / 2**64


def _fingerprint(record: GameRecord, moves: int | None = None) -> int:
    """Returns 64 bits for the stones and the first `moves` but passes, under any symmetry."""
    turned = symmetries(record.size)
    played = np.array(record.moves)
    setups = (np.sort(turned[:, list(s)]) for s in (record.black_stones, record.white_stones))
    rows = np.hstack([*setups, turned[:, played[played < record.size**2][:moves]]]).astype(WORD)
    digest = hashlib.sha256(bytes([record.size]) + min(row.tobytes() for row in rows)).digest()
    return int.from_bytes(digest[:8])


def write_whole(
    out: Path,
    games: Iterator[tuple[tuple[object, ...], np.ndarray]],
    counts: Mapping[str, int],
    **facts: str,
) -> None:
    """Writes a data set of rows and their words, whose header also gets `counts` and `facts`.

    What a killed import leaves is hidden beside `out`, and the next one clears it.
    """
    with writing(out):
        if out.exists() and (not out.is_dir() or any(out.iterdir())):
            raise UserError(f"{out} is not empty; delete it or choose another directory")
    first = next(games)  # A refusal makes no directory.
    scratch = out.with_name(f".{out.name}.partial")
    games = itertools.chain([first], games)
    require_writable(out.parent)
    with locked(scratch, by="import"):
        try:
            writer = DataSetWriter(scratch / "unfinished")
            while batch := list(itertools.islice(games, _GAMES_PER_WRITE)):
                rows, words = zip(*batch, strict=True)
                writer.append(np.array(list(rows), GAME), words)
            writer.commit(imported=dict(counts), **facts)
            with writing(out):
                os.replace(scratch / "unfinished", out)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
