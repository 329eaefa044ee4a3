"""Orbax checkpoints: named trees of arrays, a JSON header and a checksum of each tree."""

import contextlib
import logging
import shutil
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np

from alphazero_jax import hosts
from alphazero_jax.errors import RunError, UserError, first_line, quiet
from alphazero_jax.storage.files import require_version

_T = TypeVar("_T")
_log = logging.getLogger(__name__)

FORMAT_VERSION = 2
MARKER = "_CHECKPOINT_METADATA"
"""The file that makes a folder a checkpoint."""
SEPARATOR = "-"
"""Between the parts of an array's name."""

Fit = Callable[[dict[str, Any], dict[str, Any]], dict[str, Any]]
"""From stored arrays and the wanted shapes, both by name, to the arrays to use."""
_KEPT = 3
_ORBAX_LOGGERS = "absl", "asyncio"
_MEGABYTE = 10**6


class DamagedCheckpointError(UserError):
    """A checkpoint that cannot be read, or that does not hold what was saved."""


def _orbax() -> Any:
    from orbax.checkpoint import v1  # Slow to import, and most commands never need it.

    return v1


def is_checkpoint(path: Path) -> bool:
    return (path / MARKER).exists()


def list_checkpoints(folder: Path) -> list[Path]:
    """Returns the finished checkpoints, oldest first. Orbax renames one when it is whole."""
    finished = [path for path in folder.glob("*") if path.name.isdecimal()]
    return sorted(finished, key=lambda path: int(path.name))


def save(
    folder: Path,
    iteration: int,
    trees: dict[str, Any],
    header: dict[str, Any],
    *,
    is_shared: bool = True,
) -> None:
    """Saves a checkpoint, and only then deletes the oldest ones. Each host writes its own rows.

    If the hosts do not share the folder, the files of all their folders make up the checkpoint.
    """
    is_apart = not is_shared and jax.process_count() > 1
    path = folder.absolute() / f"{iteration:06d}"
    # Arrays by path: the format then depends on neither the devices nor our classes.
    arrays = {name: _by_path(jax.tree.map(_as_saved, tree)) for name, tree in trees.items()}
    checksums = {name: _checksum(named) for name, named in arrays.items()}
    header = {"format_version": FORMAT_VERSION, "checksums": checksums, **header}
    try:
        _require_room(folder, sum(array.nbytes for array in jax.tree.leaves(arrays)))
        with quiet(*_ORBAX_LOGGERS):
            write = _save_apart if is_apart else _orbax().save_checkpointables
            write(path, arrays, custom_metadata=header)
    except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError.
        delete_unfinished(folder)
        raise RunError(
            f"cannot save {path} ({first_line(error)}); earlier checkpoints are intact, so free "
            "some space and run the command again"
        ) from error
    for old in list_checkpoints(folder)[:-_KEPT] if hosts.is_lead() or is_apart else ():
        _delete(old)


def load_header(path: Path) -> dict[str, Any]:
    with reading(path):
        header = _orbax().checkpointables_metadata(path.absolute()).custom_metadata
        require_version(header, FORMAT_VERSION, path)
        return dict(header)


def load_arrays(path: Path, name: str, shapes: Any = None) -> dict[str, Any]:
    """Returns one tree's arrays by name, in NumPy. One that `shapes` spreads over several hosts is
    a JAX array, of which each reads only its own rows. Every host must call it.
    """
    expected = load_header(path)["checksums"]
    wanted = _by_path(shapes)
    with reading(path):
        stored = _orbax().checkpointables_metadata(path.absolute()).metadata[name]
        targets = {
            key: wanted[key] if _is_spread(wanted.get(key)) else np.empty(entry.shape, entry.dtype)
            for key, entry in stored.items()
        }
        arrays = _orbax().load_checkpointables(path.absolute(), {name: targets})[name]
        if _checksum(arrays) != expected[name]:
            raise ValueError("wrong checksum")
        return dict(arrays)


def load_tree(path: Path, name: str, shapes: _T, fit: Fit) -> _T:
    """Returns one tree in the structure of `shapes`, and on its devices."""
    arrays = load_arrays(path, name, shapes)
    with reading(path):
        return filled(shapes, arrays, fit)


def filled(like: _T, arrays: dict[str, Any], fit: Fit) -> _T:
    """Returns a tree of shapes or of arrays with the named `arrays` in it. A shape needs one."""
    arrays = fit(arrays, _by_path(like))

    def placed(where: Any, leaf: Any) -> Any:
        if _name(where) not in arrays and isinstance(leaf, jax.Array):
            return leaf
        array = arrays[_name(where)]
        if array.shape != leaf.shape:
            raise ValueError("its arrays do not have the shapes that the settings give them")
        if _is_spread(array):
            return array
        rows = np.asarray(array, leaf.dtype).__getitem__
        return jax.make_array_from_callback(array.shape, leaf.sharding, rows)

    tree: _T = jax.tree.map_with_path(placed, like)
    return tree


def load_newest(folder: Path, load: Callable[[Path], _T]) -> _T | None:
    """Loads the newest checkpoint that is not damaged. Returns None if there never was one."""
    paths = list_checkpoints(folder)
    for path in reversed(paths):
        try:
            return load(path)
        except DamagedCheckpointError as error:
            if path == paths[0]:
                raise UserError(f"{error}, and none is older; restore a backup") from error
            _log.warning("%s; falling back to the one before it", error)
    return None


def _save_apart(path: Path, trees: dict[str, Any], custom_metadata: dict[str, Any]) -> None:
    """Has each host write a file for each of its devices' rows, which nobody has to merge.

    This is Orbax's first interface, since `v1` wants one path on all hosts. Both write one format.
    """
    import orbax.checkpoint as ocp

    everyone = ocp.options.MultiprocessingOptions(primary_host=None)
    own_rows: Any = {"primary_host": None, "replica_id": None, "use_replica_parallel": False}
    by_type = ocp.type_handlers.create_type_handler_registry(
        (np.ndarray, ocp.type_handlers.NumpyHandler()),
        (jax.Array, ocp.type_handlers.ArrayHandler(**own_rows)),
    )
    handlers = ocp.handlers.DefaultCheckpointHandlerRegistry()
    for name in trees:
        handler = ocp.PyTreeCheckpointHandler(
            use_ocdbt=False,
            use_zarr3=True,
            multiprocessing_options=everyone,
            type_handler_registry=by_type,
        )
        handlers.add(name, ocp.args.PyTreeSave, handler)
    # Otherwise a host may write on another's signal that the folders exist, before its own do.
    folders_first = ocp.options.AsyncOptions(create_directories_asynchronously=False)
    options = ocp.CompositeOptions(multiprocessing_options=everyone, async_options=folders_first)
    composite = ocp.CompositeCheckpointHandler(composite_options=options, handler_registry=handlers)
    items = ocp.args.Composite(**{name: ocp.args.PyTreeSave(trees[name]) for name in trees})
    with ocp.Checkpointer(composite, multiprocessing_options=everyone) as checkpointer:
        checkpointer.save(path, items, custom_metadata=custom_metadata)


def _require_room(folder: Path, size: int) -> None:
    """Finds a full disk before Orbax does, which leaves its other writes running."""
    folder.mkdir(parents=True, exist_ok=True)
    needed = size + _MEGABYTE
    free = shutil.disk_usage(folder).free
    if free < needed:
        raise OSError(f"no space: {needed / _MEGABYTE:.0f} MB needed, {free / _MEGABYTE:.0f} free")


def _delete(path: Path) -> None:
    """Renames first, so that a kill cannot leave half a checkpoint under its own name."""
    shutil.rmtree(path.rename(path.with_suffix(".tmp")), ignore_errors=True)


def delete_unfinished(folder: Path) -> None:
    for path in (*folder.glob("[0-9]*.tmp"), *folder.glob("[0-9]*.orbax*tmp*")):
        shutil.rmtree(path, ignore_errors=True)


def _name(where: Any) -> str:
    return jax.tree_util.keystr(where, simple=True, separator=SEPARATOR)


def _by_path(tree: Any) -> dict[str, Any]:
    return {_name(where): leaf for where, leaf in jax.tree.leaves_with_path(tree)}


def _is_sharded(array: Any) -> bool:
    is_large = (
        isinstance(array, jax.Array) and array.nbytes > _MEGABYTE and jax.process_count() == 1
    )
    return bool(is_large and len(array.devices()) == 1) or not getattr(
        array, "is_fully_replicated", True
    )


def _is_spread(array: Any) -> bool:
    sharding = getattr(array, "sharding", None)
    return bool(sharding and not (sharding.is_fully_addressable or sharding.is_fully_replicated))


def _as_saved(array: Any) -> Any:
    """Returns an array in the form in which Orbax gets it.

    Sharded rows stay in JAX. Orbax copies a NumPy array, and keeps the first host's only.
    """
    return array if _is_sharded(array) else np.asarray(array)


def _checksum(arrays: dict[str, Any]) -> int:
    """Returns the sum of every row's CRC-32, which is the same however the hosts share the rows."""
    total = 0
    for name, array in arrays.items():
        if _is_sharded(array):
            parts = [(shard.index[0].start or 0, shard.data) for shard in array.addressable_shards]
        else:
            parts = [(0, array)] if hosts.is_lead() else []
        seed = zlib.crc32(name.encode())
        for first, part in parts:
            rows = enumerate(np.ascontiguousarray(part), start=first)
            total += sum(zlib.crc32(row.tobytes(), seed + number) for number, row in rows)
    return int(hosts.from_each(np.uint32(total % 2**32)).sum(dtype=np.uint32))


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns any failure into a `DamagedCheckpointError`."""
    try:
        with quiet(*_ORBAX_LOGGERS):
            yield
    except (UserError, MemoryError, jax.errors.JaxRuntimeError):
        raise
    except Exception as error:  # Damage surfaces from Orbax as many kinds of exception.
        cause = first_line(error)
        raise DamagedCheckpointError(f"checkpoint {path} is damaged ({cause})") from error
