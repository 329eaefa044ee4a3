"""Models from their `network.*` settings, and so networks from their files."""

import contextlib
import inspect
from collections.abc import Mapping
from typing import Any

import flax.linen as nn

from alphazero_jax.config.choices import chosen_name
from alphazero_jax.config.flags import Flags
from alphazero_jax.config.settings import Setting, arguments_of, describe
from alphazero_jax.config.user_code import load_class, load_function
from alphazero_jax.errors import UserError, checks_arguments
from alphazero_jax.game_names import is_go, names_code
from alphazero_jax.games.game import Game
from alphazero_jax.models.files import UnloadedModel, read_network
from alphazero_jax.models.model import Model, Network, is_nnx
from alphazero_jax.models.own_trunk import TrunkModel
from alphazero_jax.models.towers import GoModel, Tower
from alphazero_jax.papers.catalogue import ARCHITECTURES
from alphazero_jax.storage.files import PathLike

_PREFIX = "network."
_IS_TRUNK = Setting("Your module gives features alone, and gets our heads.", kind=bool)


@checks_arguments
def load_network(source: PathLike, architecture: object = None) -> Network:
    """Returns the network of a bundled name, an exported file, a checkpoint or a work directory.

    It also reads KataGo's files. A file never runs code, so a network of your own needs its
    `architecture` before it can play: a `Model`, a Flax module, or `FILE.py:CLASS`.
    """

    def make_model(stored: Mapping[str, Any], game: str) -> Model:
        if architecture and not names_code(stored["architecture"]):
            raise UserError(f"{source} is one of our networks; leave architecture out")
        if isinstance(architecture, Model):
            return architecture
        if architecture is None or isinstance(architecture, str):
            return stored_model(stored, game, architecture)
        cls = TrunkModel if stored.get("is_trunk") else GoModel
        return Flags(stored).build(cls, module=architecture)

    return read_network(source, make_model)


def stored_model(stored: Mapping[str, Any], game: str, architecture: str | None = None) -> Model:
    """Returns the model of a file's settings. Only `architecture` can name code to run."""
    if names_code(stored["architecture"]) and not architecture:
        return UnloadedModel(stored=tuple(stored.items()))
    named = dict(stored, architecture=architecture or stored["architecture"])
    flags = Flags({_PREFIX + name: value for name, value in named.items()})
    name = chosen_name(flags, _PREFIX + "architecture", ARCHITECTURES, current="")
    return _built(flags, _class_of(name or ""), {}, _unread(flags, game), filled={})


def model_with_flags(
    model: Model, game: Game, flags: Flags, defaults: Mapping[str, Any] = {}
) -> Model:
    """Returns a recipe's model under the flags, which may name another architecture.

    That one keeps the settings which both have. `defaults` take the place of either's own.
    """
    reset = _unread(flags, game.source)
    name = chosen_name(flags, _PREFIX + "architecture", ARCHITECTURES, model.architecture)
    if name is None:
        start = arguments_of(model) | _among(defaults, type(model))
        if model.module and not hasattr(model.module, "wrapped"):
            filled = _among(arguments_of(model.module), type(model.module), only="num_actions")
            start["module"] = flags.apply(model.module, _PREFIX, **filled)
        return flags.build(type(model), _PREFIX, start=start, reset=reset)

    cls = _class_of(name)
    for architecture, each in ((model.architecture, type(model)), (name, cls)):
        if getattr(each, "needs_its_recipe", False):
            raise UserError(
                f"network.architecture={architecture} and its own recipe only work together"
            )
    # A recipe's sizes are those of its own kind of architecture.
    kept = _among(arguments_of(model), cls if issubclass(cls, Tower) else GoModel)
    filled = {"num_actions": game.num_actions}
    return _built(flags, cls, kept | dict(defaults), reset, filled)


def _class_of(name: str) -> Any:
    if name in ARCHITECTURES:
        return ARCHITECTURES[name]
    try:
        return load_class(name, nn.Module, Model)
    except UserError:
        with contextlib.suppress(UserError):
            if is_nnx(cls := load_function(name)):
                return cls
        raise


def _built(
    flags: Flags, cls: Any, start: Mapping[str, Any], reset: list[str], filled: Mapping[str, Any]
) -> Model:
    """Returns a new model of a `Model` class or a Flax one. A module may take what is `filled`."""
    if issubclass(cls, Model):
        model: Model = flags.build(cls, _PREFIX, start=_among(start, cls), reset=reset)
        return model
    if is_nnx(cls):
        module = _from_nnx(flags, cls, filled)
    else:
        module = flags.build(cls, _PREFIX, **_among(filled, cls))
    outer = TrunkModel if flags.read_if_set(_PREFIX + "is_trunk", _IS_TRUNK) else GoModel
    return flags.build(outer, _PREFIX, start=_among(start, outer), reset=reset, module=module)


def _from_nnx(flags: Flags, cls: Any, filled: Mapping[str, Any]) -> nn.Module:
    from alphazero_jax.models import nnx

    taken = inspect.signature(cls.__init__).parameters
    arguments = {name: value for name, value in filled.items() if name in taken}
    arguments |= flags.arguments(cls.__init__, _PREFIX, cls.__name__, [*nnx.FILLED, *filled])
    return nnx.FromNnx(cls, tuple(sorted(arguments.items())))


def _among(values: Mapping[str, Any], cls: type, only: str | None = None) -> dict[str, Any]:
    """Returns those of the values that are settings of a class."""
    names = (name for name in values if name in describe(cls) and only in (None, name))
    return {name: values[name] for name in names}


def _unread(flags: Flags, game: str) -> list[str]:
    """Returns the settings that mean nothing in a game."""
    of_go = [] if is_go(game) else [*describe(GoModel).keys() - {"planes"}, "counting"]
    flags.explain((_PREFIX + name for name in of_go), f"is for Go, not {game}")
    flags.explain([_PREFIX + "is_trunk"], "is for a module of your own")
    return of_go
