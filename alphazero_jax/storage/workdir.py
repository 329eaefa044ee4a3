"""The layout of a work directory, its lock and its `config.json`."""

import dataclasses
import json
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from alphazero_jax import hosts
from alphazero_jax.errors import UserError, first_line
from alphazero_jax.migrations.settings import upgraded_run
from alphazero_jax.storage.buckets import Mirror, renames_directories
from alphazero_jax.storage.files import PathLike, as_url, require_version, write_json, writing
from alphazero_jax.storage.versions import library_versions

FORMAT_VERSION = 2

# What to fetch of a run that is in a bucket, as patterns for the names of its files.
LOGS = r"config\.json|(metrics|openings)\.jsonl|(report|comparison)\.html"
NETWORKS = rf"{LOGS}|snapshots/.*|(checkpoints/\d+/)?(_\w+|network/.*)|"
"""These also fit the URL of a checkpoint, and that of a single file."""
_FOLDERS = r"checkpoints/\d+|snapshots|games|records|value_games|tensorboard|profile|set_aside"
WHOLE = rf"{LOGS}|({_FOLDERS})/.*"


def numbered(paths: Iterable[Path], *, after: int) -> list[tuple[int, Path]]:
    """Returns the paths that are named by an iteration later than `after`, with it, in order."""
    named = ((path.stem.partition("-")[0], path) for path in paths)
    return sorted((int(n), path) for n, path in named if n.isdecimal() and int(n) > after)


def _entry(name: str) -> Any:
    return property(lambda run: run.path / name)


@dataclasses.dataclass(frozen=True)
class Workdir:
    """Where one run keeps each of its files. With a `mirror`, `path` is a copy of a bucket's."""

    path: Path
    mirror: Mirror | None = None

    @classmethod
    def at(cls, path: PathLike, needed: str = NETWORKS) -> "Workdir":
        """Takes a path or a URL. From a bucket it fetches the files that are `needed`."""
        if url := as_url(path):
            mirror = Mirror(url, needed)
            return cls(mirror.path, mirror)
        return cls(Path(path).expanduser())

    @classmethod
    def for_training(cls, path: PathLike) -> "Workdir":
        """Returns the work directory at `path`, to train in.

        A mounted bucket that cannot rename a checkpoint is treated as any other bucket.
        """
        run = cls.at(path, WHOLE)
        if run.mirror or renames_directories(run.path):
            return run
        return cls.at(f"file://{run.path.absolute()}", WHOLE)

    def __str__(self) -> str:
        return self.mirror.url if self.mirror else str(self.path)

    config_file = _entry("config.json")
    report_file = _entry("report.html")
    metrics_file = _entry("metrics.jsonl")
    openings_file = _entry("openings.jsonl")
    checkpoints = _entry("checkpoints")
    snapshots = _entry("snapshots")
    games = _entry("games")
    records = _entry("records")
    value_games = _entry("value_games")
    tensorboard = _entry("tensorboard")
    profile = _entry("profile")
    set_aside = _entry("set_aside")

    def snapshot_file(self, iteration: int) -> Path:
        return self.snapshots / f"{iteration:06d}.safetensors"

    def where(self, file: Path) -> Path | str:
        """Returns where its user finds one of its files."""
        return f"{self}/{file.relative_to(self.path).as_posix()}" if self.mirror else file

    def claim(self) -> None:
        """Takes the directory for this job, and checks that every host sees it.

        Every host calls this once the first has readied the directory for training.
        """
        with hosts.failing_together():
            if self.mirror and hosts.is_lead():
                self.mirror.claim()
            elif self.mirror:  # The first host may have set some of these aside.
                shutil.rmtree(self.checkpoints, ignore_errors=True)
        is_seen = self.mirror.has(self.config_file.name) if self.mirror else self.holds_run()
        if not hosts.from_each(is_seen).all():
            raise UserError(f"not every host sees {self}; use a bucket or a shared file system")

    def upload(self) -> None:
        """Brings any bucket up to date. Every host calls it."""
        if self.mirror:
            self.mirror.upload()

    def holds_run(self) -> bool:
        with writing(self.path):
            return self.config_file.exists()

    def read_config(self) -> dict[str, Any]:
        """Returns the run's settings by the names of their flags."""
        if not self.holds_run():
            raise UserError(f"{self} holds no run; name a directory that `train` wrote")
        try:
            stored = json.loads(self.config_file.read_bytes())
            require_version(stored, FORMAT_VERSION, self.config_file)
            config = stored["config"]
            settings = {"recipe": config["recipe"], "game": config["game"], **config}
            return upgraded_run(settings, stored["format_version"])
        except UserError as error:
            raise UserError(f"cannot open the run in {self}: {error}") from error
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise UserError(
                f"{self.where(self.config_file)} is not a run's config ({first_line(error)}); "
                "restore it or name another directory"
            ) from error

    def write_config(self, settings: dict[str, Any]) -> None:
        header = {"format_version": FORMAT_VERSION, "libraries": library_versions()}
        write_json(self.config_file, header | {"config": settings})

    def require_unused(self) -> None:
        """Refuses to start a run where it would overwrite files that it did not write."""
        ours = (self.metrics_file, self.report_file, self.checkpoints, self.snapshots)
        for path in (*ours, self.openings_file, self.games, self.value_games, self.tensorboard):
            if path.exists():
                raise UserError(f"{self} has {path.name} but no config.json; choose another")
