"""A user's own recipe: a function from a game to a `System`, named as `FILE.py:NAME`."""

import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any

from alphazero_jax.errors import UserError
from alphazero_jax.games.game import Game
from alphazero_jax.learning.system import System
from alphazero_jax.options import Options
from alphazero_jax.settings import Setting, plain_kind
from alphazero_jax.storage.user_code import load_function


def own_system(source: str, game: Game, options: Options, reserved: Collection[str]) -> System:
    """Calls the recipe with the game, and with its other arguments from the flags of their names.

    Args:
        source: the function's name.
        game: its first argument.
        options: the flags. An argument called `scale` gets the one that has been read.
        reserved: the run's own flags, which no argument may be called after.
    """
    recipe = load_function(source)
    system = recipe(game, **_arguments(source, recipe, options, reserved))
    if not isinstance(system, System):
        raise UserError(f"{source} must return an az.System, not {type(system).__name__}")
    if system.game.source != game.source:
        raise UserError(
            f"{source} returned a System for {system.game.source}; use the game that it is given, "
            f"or add --game={system.game.source}"
        )
    return system


def _arguments(
    source: str, recipe: Callable[..., object], options: Options, reserved: Collection[str]
) -> Mapping[str, Any]:
    parameters = list(inspect.signature(recipe).parameters.values())
    if not parameters:
        raise UserError(f"{source} takes no argument; let it take the game first")
    arguments = {}
    for parameter in parameters[1:]:
        name, is_required = parameter.name, parameter.default is parameter.empty
        kind = plain_kind(parameter.annotation) or plain_kind(type(parameter.default))
        if name == "scale":
            arguments[name] = options.resolved[name]
        elif name in reserved:
            raise UserError(f"{source} has an argument {name}, which is a flag of ours; rename it")
        elif kind and (not is_required or options.get(name) is not None):
            declared = Setting(f"An argument of {source}.", kind=kind, optional=not is_required)
            arguments[name] = options.read(name, declared, parameter.default)
        elif is_required:
            raise UserError(f"{source} needs {name}; add --{name}, or give it a default")
    return arguments
