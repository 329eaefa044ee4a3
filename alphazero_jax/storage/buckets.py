"""A work directory in a bucket, through a local copy that follows it.

A bucket can neither append nor rename, so a run works in the copy and uploads what has changed. A
checkpoint counts once its marker is there, which goes up last and is deleted first.
"""

import concurrent.futures
import contextlib
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from alphazero_jax import hosts
from alphazero_jax.errors import RunError, UserError, first_line, quiet
from alphazero_jax.storage.checkpoints import MARKER

_OWNER = ".owner"
_CONFIG = "config.json"
_CHECKPOINT = re.compile(r"checkpoints/\d+/")
_TRANSFERS_AT_ONCE = 16
_DOWNLOADS = 3  # A trainer may delete an old checkpoint meanwhile.


class Mirror:
    """A copy of some files at a URL, in a temporary folder that lasts as long as this object.

    Attributes:
        url: the directory, or one file.
        path: its copy.
    """

    def __init__(self, url: str, names: str) -> None:
        """Downloads the files whose names below `url` match the pattern `names`."""
        import fsspec  # Slow to import, and only buckets need it.

        self.url = url.rstrip("/")
        self._names = re.compile(names)
        self._is_mounted = url.startswith("file:")
        self._token = uuid.uuid4().hex.encode()
        self._folder = tempfile.TemporaryDirectory(prefix="alphazero-jax-")
        self.path = Path(self._folder.name, Path(self.url).name.strip(".") or "run")
        with self._failing_as(UserError, "read", "check its name and your credentials"):
            options = {"auto_mkdir": True} if self._is_mounted else {}
            self._store, self._root = fsspec.url_to_fs(self.url, **options)
            self._downloaded = self._download()
        self._uploaded = self._local_files()

    def claim(self) -> None:
        """Makes this the one trainer of the directory, and makes that equal to the copy.

        A dead machine frees no lock. So the latest trainer wins, and an earlier one that is still
        alive stops before its next upload.
        """
        with self._failing_as(UserError, "write", "check its name and your permissions"):
            if self._remote_files() != self._downloaded:
                raise UserError(f"another trainer is using {self.url}; stop it or choose another")
            self._store.pipe_file(self._remote(_OWNER), self._token)
            self._put(self._changed())
            self._delete_stale(within="")

    def upload(self) -> None:
        """Uploads what has changed. Every host calls it, and adds its rows of a new checkpoint."""
        changed = self._changed()
        markers = [name for name in changed if name.endswith(MARKER)]
        rest = [name for name in changed if name not in markers]
        with self._step():
            if hosts.is_lead():
                self._require_claim()
                self._put(rest)
        with self._step():
            if not hosts.is_lead():
                there = self._remote_files()
                self._put(name for name in rest if _CHECKPOINT.match(name) and name not in there)
        with self._step():
            if hosts.is_lead() and markers:
                self._require_claim()
                self._put(markers)
                self._delete_stale(within="checkpoints/")

    def upload_file(self, path: Path) -> str:
        """Uploads one file of the copy, whoever trains there. Returns its URL."""
        name = path.relative_to(self.path).as_posix()
        with self._failing_as(UserError, "write", "check your permissions"):
            self._put([name])
        return f"{self.url}/{name}"

    def has(self, name: str) -> bool:
        with self._failing_as(UserError, "read", "check your credentials"):
            return name in self._remote_files()

    def _download(self) -> dict[str, int]:
        def get(name: str) -> None:
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            self._store.get_file(self._remote(name), str(self.path / name))

        for _ in range(_DOWNLOADS):
            files = self._remote_files()
            with contextlib.suppress(FileNotFoundError):
                _each(get, (name for name in files if _marker_of(name) in (None, *files)))
                return files
        raise OSError("its files keep changing")

    def _put(self, names: Iterable[str]) -> None:
        """Uploads files in an order that leaves the bucket readable after each.

        A directory without its config is no run, and a data set's header counts its games.
        """

        def turn(name: str) -> int:
            if name.endswith(MARKER):
                return 3
            return 0 if name == _CONFIG else 2 if name.endswith(".json") else 1

        def put(name: str) -> None:
            version = _version(self.path / name)
            self._store.put_file(str(self.path / name), self._remote(name))
            self._uploaded[name] = version

        turns = {name: turn(name) for name in names}
        for now in sorted(set(turns.values())):
            batch = [name for name in turns if turns[name] == now]
            _each(put, batch)
            sizes = self._remote_files()
            for name in (name for name in batch if sizes.get(name) != self._uploaded[name][0]):
                raise OSError(f"{name} did not arrive whole")

    def _delete_stale(self, within: str) -> None:
        """Deletes what the copy no longer has. Of a checkpoint it may have one host's rows."""
        remote = [name for name in self._remote_files() if name.startswith(within)]
        stale = [name for name in remote if not (self.path / (_marker_of(name) or name)).exists()]
        self._require_claim()
        for are_markers in (True, False):
            names = (name for name in stale if name.endswith(MARKER) == are_markers)
            _each(self._store.rm_file, map(self._remote, names))
        if self._is_mounted:  # There the empty folders would stay, and look like checkpoints.
            for folder in {found[0] for found in map(_CHECKPOINT.match, stale) if found}:
                shutil.rmtree(self._remote(folder))

    def _require_claim(self) -> None:
        if self._store.cat_file(self._remote(_OWNER)) != self._token:
            raise RunError(f"another trainer has taken {self.url} over, so this one stops")

    def _changed(self) -> list[str]:
        files = self._local_files()
        return [name for name in files if files[name] != self._uploaded.get(name)]

    def _local_files(self) -> dict[str, tuple[int, int]]:
        paths = {path.relative_to(self.path).as_posix(): path for path in self.path.rglob("*")}
        ours = (name for name in paths if self._names.fullmatch(name) and paths[name].is_file())
        return {name: _version(paths[name]) for name in ours}

    def _remote_files(self) -> dict[str, int]:
        """Returns their sizes by name. A URL of one file has the name ""."""
        self._store.invalidate_cache()
        found: dict[str, Any] = self._store.find(self._root, detail=True)
        sizes = {
            path.removeprefix(self._root).removeprefix("/"): facts["size"]
            for path, facts in found.items()
            if f"{path}/".startswith(f"{self._root}/") and not path.endswith("/")
        }
        ours = (name for name in sizes if self._names.fullmatch(name))
        return {name: sizes[name] for name in ours if ".." not in name.split("/")}

    def _remote(self, name: str) -> str:
        return f"{self._root}/{name}".rstrip("/")

    @contextlib.contextmanager
    def _step(self) -> Iterator[None]:
        advice = "earlier checkpoints are intact, so run the command again"
        with hosts.failing_together(), self._failing_as(RunError, "write", advice):
            yield

    @contextlib.contextmanager
    def _failing_as(self, kind: type[Exception], verb: str, advice: str) -> Iterator[None]:
        try:
            with quiet("gcsfs"):
                yield
        except (UserError, RunError):
            raise
        except Exception as error:  # Each store has exceptions of its own.
            cause = "not found" if isinstance(error, FileNotFoundError) else first_line(error)
            raise kind(f"cannot {verb} {self.url} ({cause}); {advice}") from error


def renames_directories(path: Path) -> bool:
    """Returns whether the file system of `path` renames directories, as gcsfuse does not."""
    with contextlib.suppress(OSError):  # One that cannot be written is refused later.
        parent = next(each for each in (path, *path.absolute().parents) if each.exists())
        with tempfile.TemporaryDirectory(prefix=".probe-", dir=parent) as folder:
            Path(folder, "old").mkdir()
            Path(folder, "old", "file").touch()
            try:
                os.rename(Path(folder, "old"), Path(folder, "new"))
            except OSError:
                return False
    return True


def _marker_of(name: str) -> str | None:
    checkpoint = _CHECKPOINT.match(name)
    return checkpoint[0] + MARKER if checkpoint else None


def _version(path: Path) -> tuple[int, int]:
    facts = path.stat()
    return facts.st_size, facts.st_mtime_ns


def _each(work: Callable[[str], object], names: Iterable[str]) -> None:
    with concurrent.futures.ThreadPoolExecutor(_TRANSFERS_AT_ONCE) as pool:
        list(pool.map(work, names))
