"""Networks on disk: exported files, KataGo's, checkpoints, work directories and bundled names."""

import contextlib
import dataclasses
import json
import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NoReturn

import jax
import numpy as np
import safetensors
import safetensors.numpy
from flax import traverse_util

from alphazero_jax.errors import UserError, checks_arguments, first_line
from alphazero_jax.game_names import GO_SIZES, is_go, names_code
from alphazero_jax.games.catalogue import make_game
from alphazero_jax.games.game import Game
from alphazero_jax.migrations.settings import upgraded_network
from alphazero_jax.models.behaviour import from_json
from alphazero_jax.models.katago_file import is_katago_file, read_katago
from alphazero_jax.models.model import Model, Network, Params
from alphazero_jax.storage import checkpoints
from alphazero_jax.storage.files import PathLike, require_version, write_atomically
from alphazero_jax.storage.metrics import read_lines
from alphazero_jax.storage.workdir import Workdir, numbered

_log = logging.getLogger(__name__)
FORMAT_VERSION = 2
_HEADER_KEY = "alphazero_jax"
_BUNDLED = {path.stem: path for path in Path(__file__).with_name("bundled").glob("*.safetensors")}
_SOURCES = (
    f"a work directory, a checkpoint, an exported or KataGo network, {', '.join(sorted(_BUNDLED))}"
)

ModelMaker = Callable[[Mapping[str, Any], str], Model]
"""From a file's `network.*` settings and the name of its game to its model."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class UnloadedModel(Model):
    """Stands for a user's architecture whose code nobody has named. It can be saved, not run."""

    stored: tuple[tuple[str, Any], ...]
    has_code = False

    @property
    def architecture(self) -> str:
        return str(self.settings()["architecture"])

    def settings(self) -> dict[str, Any]:
        return dict(self.stored)

    def module_for(self, game: Game) -> NoReturn:
        raise UserError(f"a network's file never runs code; add architecture={self.architecture}")


def network_header(network: Network) -> dict[str, Any]:
    """Returns what an exported file or a checkpoint says about its network."""
    header = {"game": network.game, "network": network.config.settings()}
    return header | ({"behaviour": dict(network.behaviour)} if network.behaviour else {})


@checks_arguments
def save_network(network: Network, path: PathLike) -> None:
    """Writes a network as one safetensors file."""
    header = {"format_version": FORMAT_VERSION, **network_header(network)}
    arrays = traverse_util.flatten_dict(jax.device_get(network.params), sep="/")
    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    content = safetensors.numpy.save(contiguous, metadata={_HEADER_KEY: json.dumps(header)})
    write_atomically(Path(path).expanduser(), content)


def is_exported(content: bytes) -> bool:
    """Returns whether a file that starts with these bytes is one of `save_network`'s."""
    header = content[8 : 8 + int.from_bytes(content[:8], "little")]
    return header.startswith(b"{") and f'"{_HEADER_KEY}"'.encode() in header


def is_bundled(source: str) -> bool:
    """Returns whether `source` names a bundled network, and no run or file of the user's."""
    path = Path(source)
    return source in _BUNDLED and not (path.is_file() or Workdir(path).config_file.exists())


def bundled_name(game: str) -> str | None:
    """Returns our network for a game, if we have one: its name, unless a user's own has that."""
    name = game
    if is_go(game):
        name = "go19" if GO_SIZES[game] >= 15 else "go9"
    if name not in _BUNDLED:
        return None
    return name if is_bundled(name) else str(_BUNDLED[name])


def read_network(source: PathLike, make_model: ModelMaker) -> Network:
    """Reads a bundled name, an exported file, a checkpoint, or a work directory's newest one."""
    run = Workdir.at(_BUNDLED[str(source)] if is_bundled(str(source)) else source)
    path = run.path
    try:
        if path.is_file():
            return read_katago(path) if is_katago_file(path) else _load_exported(path, make_model)
        if checkpoints.is_checkpoint(path):
            return _load_checkpoint(path, make_model)
        if not run.config_file.exists():
            raise UserError(f"there is no network at {str(source)!r}; name {_SOURCES}")
    except OSError as error:
        raise UserError(f"cannot read {path}: {first_line(error)}; name {_SOURCES}") from error
    return _load_run(run, make_model)


def newest_saved(run: Workdir, make_model: ModelMaker) -> tuple[int, Network] | None:
    """Returns the iteration and the network of a run's newest checkpoint that is whole."""
    return checkpoints.load_newest(
        run.checkpoints, lambda path: (int(path.name), _load_checkpoint(path, make_model))
    )


def _load_run(run: Workdir, make_model: ModelMaker) -> Network:
    """Returns a run's newest network.

    After a kill, or the loss of a checkpoint, a snapshot may be newer than any that is left.
    """
    saved = newest_saved(run, make_model)
    if saved is None:
        raise UserError(f"the run in {run} has no checkpoint yet; let it train for longer")
    iteration, network = saved
    for number, path in numbered(run.snapshots.glob("*.safetensors"), after=iteration)[::-1]:
        with contextlib.suppress(UserError):
            iteration = number
            network = _load_exported(path, make_model)
            _log.warning("%s is newer than the run's last checkpoint, and is used", path)
            break
    with contextlib.suppress(UserError):  # A damaged log need not cost the network.
        reached = max((line["iteration"] for line in read_lines(run.metrics_file)), default=0)
        if reached > iteration:
            message = "%s reached iteration %d, but its newest saved network is from iteration %d"
            _log.warning(message, run, reached, iteration)
    return network


def _checked(header: dict[str, Any], make_model: ModelMaker, params: Params) -> Network:
    """Returns the network that a file holds, once its weights are found finite and fitting.

    A stored name never runs code, so what needs a user's own is checked when it is played.
    """
    settings = upgraded_network(header)
    game = header["game"]
    network = Network(make_model(settings, game), game, params, from_json(header.get("behaviour")))
    if not all(np.isfinite(array).all() for array in jax.tree.leaves(params)):
        raise ValueError("the weights are not finite")
    is_known = not (names_code(game) or isinstance(network.config, UnloadedModel))
    if is_known and not network.fits(make_game(game)):
        if names_code(name := network.config.architecture):
            raise UserError(f"the weights do not fit {name}; name the code that made them")
        raise ValueError("the weights do not fit the header")
    return network


def _load_checkpoint(path: Path, make_model: ModelMaker) -> Network:
    header = checkpoints.load_header(path)
    arrays = checkpoints.load_arrays(path, "network")
    with checkpoints.reading(path):
        params = traverse_util.unflatten_dict(arrays, sep=checkpoints.SEPARATOR)
        return _checked(header, make_model, params)


def _load_exported(path: Path, make_model: ModelMaker) -> Network:
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            header = json.loads((file.metadata() or {})[_HEADER_KEY])
            require_version(header, FORMAT_VERSION, path)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        return _checked(header, make_model, traverse_util.unflatten_dict(arrays, sep="/"))
    except UserError:
        raise
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(
            f"{path} is damaged or not an alphazero-jax network; name {_SOURCES}"
        ) from error
