"""The games of an AlphaGo run: people's records, and those that it plays for its value network."""

import contextlib
import dataclasses
import functools
import logging
from pathlib import Path

import numpy as np

from alphazero_jax.config.run import TrainConfig
from alphazero_jax.errors import UserError
from alphazero_jax.game_names import GO_SIZES
from alphazero_jax.records.datasets import DataSet, DataSetWriter, is_data_set, open_data_set
from alphazero_jax.records.importing import import_records
from alphazero_jax.storage.files import write_atomically
from alphazero_jax.storage.workdir import Workdir

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Split:
    """A data set, and the numbers of its games of the run's size on each side."""

    data: DataSet
    training: np.ndarray
    held_out: np.ndarray


class Library:
    """Opens each data set when it is first needed."""

    def __init__(self, run: Workdir, config: TrainConfig) -> None:
        self._run, self._config, self._size = run, config, GO_SIZES[config.game]
        self._writer: DataSetWriter | None = None

    @functools.cached_property
    def records(self) -> Split:
        """Raw files are imported once, into the work directory."""
        given, own = self._config.records, self._run.records
        if not given:
            raise UserError("alphago learns from game records; add --records=PATH")
        if not (is_data_set(own) or is_data_set(Path(given))):
            self._import(given, own)
        split = self._split(Path(given) if is_data_set(Path(given)) else own)
        if others := len(split.data.games) - len(split.training) - len(split.held_out):
            _log.warning(
                "%s games of other sizes than %s are skipped", f"{others:,}", self._config.game
            )
        if not len(split.held_out):
            _log.warning("no game is held out, so accuracy is not measured")
        return split

    @functools.cached_property
    def generated(self) -> Split:
        source = Workdir.at(self._config.games_from) if self._config.games_from else self._run
        return self._split(source.value_games)

    def add_generated(self, kept: int, games: np.ndarray, words: list[np.ndarray]) -> None:
        """The first call drops whatever a killed run wrote after its `kept` games."""
        self._writer = self._writer or DataSetWriter(self._run.value_games, kept)
        self._writer.append(games, words)
        self._writer.commit()

    def save_sample(self, name: str, content: bytes) -> None:
        write_atomically(self._run.games / name, content)

    def _import(self, source: str, target: Path) -> None:
        try:
            result = import_records(source, target, {"size": self._size})
        except UserError:
            with contextlib.suppress(OSError):
                self._run.path.rmdir()
            raise
        if result.skipped or result.read > result.training + result.held_out:
            _log.warning("%s", " ".join(result.as_text().splitlines()))

    def _split(self, path: Path) -> Split:
        data = open_data_set(path)
        fits, is_held_out = data.games["size"] == self._size, data.games["held_out"] > 0
        if not (fits & ~is_held_out).any():
            raise UserError(
                f"none of the {len(fits):,} games in {path} is one of {self._config.game} for "
                "training; add more games, or set --game to their size"
            )
        return Split(data, np.flatnonzero(fits & ~is_held_out), np.flatnonzero(fits & is_held_out))
