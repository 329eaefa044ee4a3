"""Networks on disk: exported files, checkpoints, work directories and the bundled names."""

import contextlib
import json
import logging
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors
import safetensors.numpy
from flax import traverse_util

from alphazero_jax.config.network import NetworkConfig
from alphazero_jax.errors import UserError, first_line
from alphazero_jax.game_names import is_own_game
from alphazero_jax.games.game import make_game
from alphazero_jax.networks.network import Network, Params, param_shapes
from alphazero_jax.networks.parts import join_parts, split_parts
from alphazero_jax.storage import checkpoints
from alphazero_jax.storage.files import PathLike, require_version, write_atomically
from alphazero_jax.storage.metrics import read_lines
from alphazero_jax.storage.workdir import Workdir, numbered

_log = logging.getLogger(__name__)

DEFAULT_NETWORK = "go9"
"""For every size of board: it is the stronger on 19x19 too."""

FORMAT_VERSION = 1
_HEADER_KEY = "alphazero_jax"
_BUNDLED = {
    name: Path(__file__).parent / "bundled" / f"{name}.safetensors" for name in ("go9", "go19")
}
_SOURCES = f"a work directory, a checkpoint, an exported network, {' or '.join(_BUNDLED)}"


def network_header(network: Network) -> dict[str, Any]:
    """Returns what an exported file or a checkpoint says about its network."""
    return {"game": network.game, "network": network.config.flat()}


def save_network(network: Network, path: PathLike) -> None:
    """Writes a network as one safetensors file."""
    header = {"format_version": FORMAT_VERSION, **network_header(network)}
    arrays = traverse_util.flatten_dict(jax.device_get(network.params), sep="/")
    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    content = safetensors.numpy.save(contiguous, metadata={_HEADER_KEY: json.dumps(header)})
    write_atomically(Path(path).expanduser(), content)


def is_bundled(source: str) -> bool:
    return source in _BUNDLED


def load_network(source: PathLike) -> Network:
    """Loads a bundled name, an exported file, a checkpoint, or a work directory's newest one."""
    path = _BUNDLED.get(str(source)) or Path(source).expanduser()
    try:
        if path.is_file():
            return _load_exported(path)
        if checkpoints.is_checkpoint(path):
            return _load_checkpoint(path)
        if not Workdir(path).config_file.exists():
            raise UserError(f"there is no network at {str(source)!r}; name {_SOURCES}")
    except OSError as error:
        raise UserError(f"cannot read {path}: {first_line(error)}; name {_SOURCES}") from error
    return _load_run(Workdir(path))


def newest_saved(run: Workdir) -> tuple[int, Network] | None:
    """Returns the iteration and the network of a run's newest checkpoint that is whole."""
    return checkpoints.load_newest(
        run.checkpoints, lambda path: (int(path.name), _load_checkpoint(path))
    )


def _load_run(run: Workdir) -> Network:
    """After a kill, or the loss of a checkpoint, a snapshot may be newer than any that is left."""
    saved = newest_saved(run)
    if saved is None:
        raise UserError(f"the run in {run.path} has no checkpoint yet; let it train for longer")
    iteration, network = saved
    for number, path in numbered(run.snapshots.glob("*.safetensors"), after=iteration)[::-1]:
        with contextlib.suppress(UserError):
            iteration, network = number, _load_exported(path)
            _log.warning("%s is newer than the run's last checkpoint, and is used", path)
            break
    with contextlib.suppress(UserError):  # A damaged log need not cost the network.
        reached = max((line["iteration"] for line in read_lines(run.metrics_file)), default=0)
        if reached > iteration:
            message = "%s reached iteration %d, but its newest saved network is from iteration %d"
            _log.warning(message, run.path, reached, iteration)
    return network


def _checked(header: dict[str, Any], params: Params) -> Network:
    """A stored name never runs code, so a user's own game is checked when it is played."""
    config, game = NetworkConfig().updated(header["network"]), header["game"]
    shapes = params if is_own_game(game) else param_shapes(config, make_game(game))
    whole, held = split_parts(config, shapes), split_parts(config, params)
    # A run has the parts of the stages that it has begun.
    shapes = join_parts(config, {part: whole[part] for part in held or whole})
    jax.tree.map(_require_like, params, shapes)
    return Network(config, game, params)


def _load_checkpoint(path: Path) -> Network:
    header, arrays = checkpoints.load_header(path), checkpoints.load_arrays(path, "network")
    with checkpoints.reading(path):
        return _checked(header, traverse_util.unflatten_dict(arrays, sep=checkpoints.SEPARATOR))


def _load_exported(path: Path) -> Network:
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            header = json.loads((file.metadata() or {})[_HEADER_KEY])
            require_version(header, FORMAT_VERSION, path)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        return _checked(header, traverse_util.unflatten_dict(arrays, sep="/"))
    except UserError:
        raise
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(
            f"{path} is damaged or not an alphazero-jax network; name {_SOURCES}"
        ) from error


def _require_like(array: np.ndarray, shape: Params) -> None:
    if (array.shape, array.dtype) != (shape.shape, shape.dtype) or not np.isfinite(array).all():
        raise ValueError("the weights do not fit the header")
