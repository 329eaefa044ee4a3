"""The layout of a work directory, its lock and its `config.json`."""

import contextlib
import dataclasses
import importlib.metadata
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from alphazero_jax.config.run import TrainConfig
from alphazero_jax.errors import UserError, first_line
from alphazero_jax.storage.files import PathLike, require_version, write_json, writing

FORMAT_VERSION = 1
_LIBRARIES = ("alphazero-jax", "jax", "jaxlib", "flax", "optax", "mctx", "pgx", "orbax-checkpoint")


def numbered(paths: Iterable[Path], *, after: int) -> list[tuple[int, Path]]:
    """Returns the paths that are named by an iteration later than `after`, with it, in order."""
    named = ((path.stem.partition("-")[0], path) for path in paths)
    return sorted((int(n), path) for n, path in named if n.isdecimal() and int(n) > after)


@dataclasses.dataclass(frozen=True)
class Workdir:
    """Where one run keeps each of its files."""

    path: Path

    @classmethod
    def at(cls, path: PathLike) -> "Workdir":
        return cls(Path(path).expanduser())

    @property
    def config_file(self) -> Path:
        return self.path / "config.json"

    @property
    def metrics_file(self) -> Path:
        return self.path / "metrics.jsonl"

    @property
    def openings_file(self) -> Path:
        return self.path / "openings.jsonl"

    @property
    def report_file(self) -> Path:
        return self.path / "report.html"

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def snapshots(self) -> Path:
        return self.path / "snapshots"

    @property
    def games(self) -> Path:
        return self.path / "games"

    @property
    def records(self) -> Path:
        return self.path / "records"

    @property
    def value_games(self) -> Path:
        return self.path / "value_games"

    @property
    def tensorboard(self) -> Path:
        return self.path / "tensorboard"

    @property
    def profile(self) -> Path:
        return self.path / "profile"

    @property
    def set_aside(self) -> Path:
        return self.path / "set_aside"

    def snapshot_file(self, iteration: int) -> Path:
        return self.snapshots / f"{iteration:06d}.safetensors"

    def holds_run(self) -> bool:
        with writing(self.path):
            return self.config_file.exists()

    def read_config(self) -> TrainConfig:
        if not self.holds_run():
            raise UserError(f"{self.path} holds no run; name a directory that `train` wrote")
        try:
            stored = json.loads(self.config_file.read_bytes())
            require_version(stored, FORMAT_VERSION, self.config_file)
            return TrainConfig().updated(stored["config"])
        except UserError as error:
            raise UserError(f"cannot open the run in {self.path}: {error}") from error
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise UserError(
                f"{self.config_file} is not a run's config ({first_line(error)}); restore it or "
                "name another directory"
            ) from error

    def write_config(self, config: TrainConfig) -> None:
        header: dict[str, Any] = {"format_version": FORMAT_VERSION, "libraries": {}}
        for name in _LIBRARIES:
            with contextlib.suppress(importlib.metadata.PackageNotFoundError):
                header["libraries"][name] = importlib.metadata.version(name)
        write_json(self.config_file, header | {"config": config.flat()})

    def require_unused(self) -> None:
        """Refuses to start a run where it would overwrite files that it did not write."""
        ours = (self.metrics_file, self.report_file, self.checkpoints, self.snapshots)
        for path in (*ours, self.openings_file, self.games, self.value_games, self.tensorboard):
            if path.exists():
                raise UserError(
                    f"{self.path} has {path.name} but no config.json; choose another directory"
                )
