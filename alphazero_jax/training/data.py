"""The games of a run on records: people's records, and those played for a value network."""

import contextlib
import dataclasses
import functools
import logging
from pathlib import Path

import numpy as np

from alphazero_jax.errors import UserError
from alphazero_jax.game_names import GO_SIZES
from alphazero_jax.games.game import Game
from alphazero_jax.records.datasets import (
    UNKNOWN,
    DataSet,
    DataSetWriter,
    is_data_set,
    open_data_set,
)
from alphazero_jax.records.importing import import_records
from alphazero_jax.records.transcripts import import_transcripts
from alphazero_jax.storage.workdir import WHOLE, Workdir

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Split:
    """A data set, and the numbers of its games of the run's size on each side."""

    data: DataSet
    training: np.ndarray
    held_out: np.ndarray


class DataSets:
    """Opens each data set when it is first needed."""

    def __init__(
        self, run: Workdir, game: Game, records: str | None, games_from: str | None
    ) -> None:
        self._run = run
        self._game = game
        self._records = records
        self._games_from = games_from
        self._writer: DataSetWriter | None = None

    @functools.cached_property
    def records(self) -> Split:
        if not self._records:
            raise UserError("this run learns from game records; add --records=PATH")
        try:
            split = open_records(self._records, self._run.records, self._game)
        except UserError:
            with contextlib.suppress(OSError):
                self._run.path.rmdir()
            raise
        _tell_of_gaps(split, self._game)
        return split

    @functools.cached_property
    def generated(self) -> Split:
        return _split(self._source.value_games, self._game)

    @functools.cached_property
    def _source(self) -> Workdir:
        return Workdir.at(self._games_from, WHOLE) if self._games_from else self._run

    def add_generated(self, kept: int, games: np.ndarray, words: list[np.ndarray]) -> None:
        """Appends generated games to the run's data set.

        The first call drops whatever a killed run wrote after its `kept` games.
        """
        self._writer = self._writer or DataSetWriter(self._run.value_games, kept)
        self._writer.append(games, words)
        self._writer.commit()


def open_records(given: str, own: Path, game: Game) -> Split:
    """Opens a data set, or raw files, which are imported into `own` the first time."""
    if is_data_set(Path(given)):
        return _split(Path(given), game)
    if not is_data_set(own) and not game.is_go:
        import_transcripts(given, own, game)
    elif not is_data_set(own):
        result = import_records(given, own, {"size": GO_SIZES[game.source]})
        if result.skipped or result.passed_over or result.read > result.training + result.held_out:
            _log.warning("%s", " ".join(result.as_text().splitlines()))
    return _split(own, game)


def _split(path: Path, game: Game) -> Split:
    data = open_data_set(path)
    fits = data.games["size"] == GO_SIZES.get(game.source, 0)
    is_held_out = data.games["held_out"] > 0
    fits &= data.game in (None, game.name)
    if not (fits & ~is_held_out).any():
        raise UserError(
            f"none of the {len(fits):,} games in {path} is one of {game.name} for training; "
            "add more games, or set --game to their size"
        )
    return Split(data, np.flatnonzero(fits & ~is_held_out), np.flatnonzero(fits & is_held_out))


def _tell_of_gaps(split: Split, game: Game) -> None:
    games = split.data.games[split.training]
    if others := len(split.data.games) - len(games) - len(split.held_out):
        _log.warning("%s games of other sizes than %s are skipped", f"{others:,}", game.name)
    gaps = (games["outcome"] == UNKNOWN).sum(), (games["ranks"] == UNKNOWN).any(axis=1).sum()
    if any(gaps) and game.is_go:
        counts = (f"{count:,}" for count in (len(games), *gaps))
        text = "of %s training games, %s have no result and %s lack a rank"
        _log.warning(f"{text}; they teach what they can", *counts)
    if not len(split.held_out):
        _log.warning("no game is held out, so accuracy is not measured")
