"""Calls a recipe, ours or a user's, and finds what it has changed for the game and the flags."""

import dataclasses
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from alphazero_jax import game_names
from alphazero_jax.config.flags import Flags
from alphazero_jax.config.settings import Setting
from alphazero_jax.config.user_code import load_function
from alphazero_jax.errors import UserError, unknown
from alphazero_jax.game_names import DEFAULT_GAME, names_code
from alphazero_jax.games.catalogue import make_game
from alphazero_jax.games.game import Game
from alphazero_jax.learning.system import System
from alphazero_jax.papers.catalogue import DEFAULT_RECIPE, RECIPES
from alphazero_jax.recipes.stages import Sources, stages_with_flags
from alphazero_jax.training.method import SCALES, Method, Scale
from alphazero_jax.training.stage import Budget

_RECIPE = Setting(f"The method to train: {', '.join(RECIPES)}, or your own as FILE.py:NAME.")
_SCALE = Setting("The size of the run.", choices=SCALES)
_OUR_FLAGS = (
    *("recipe", "game", "board", "komi", "ko", "seed", "minutes", "iterations", "heads"),
    *("initial_network", "games_from", "records", "stage", "teacher"),
)


@dataclasses.dataclass(frozen=True)
class Recipe:
    """A function from a game to a `Method`, with its scale and its own arguments."""

    name: str
    function: Callable[..., object]
    scale: Scale
    arguments: Mapping[str, Any]

    @classmethod
    def named(cls, flags: Flags) -> "Recipe":
        """Returns the one in `--recipe`. Its plain arguments are flags."""
        name = flags.replacement("recipe", _RECIPE, DEFAULT_RECIPE) or DEFAULT_RECIPE
        if name not in RECIPES and not names_code(name):
            raise unknown("recipe", name, RECIPES)
        function = RECIPES.get(name) or load_function(name)
        scale = Scale(flags.read("scale", _SCALE, "laptop"))
        first, *others = inspect.signature(function).parameters or [None]
        if first is None:
            raise UserError(f"{name} takes no argument; let it take the game first")
        if taken := next((each for each in others if each in _OUR_FLAGS), None):
            raise UserError(f"{name} has an argument {taken}, which is a flag of ours; rename it")
        return cls(
            name, function, scale, flags.arguments(function, "", name, [first, "scale", "flags"])
        )

    def method(self, flags: Flags) -> Method:
        """Returns what it makes of the flags' game. It may look at the flags, and reads none."""
        game = _game(flags)
        offered = {"scale": self.scale, "flags": flags}
        taken = inspect.signature(self.function).parameters
        found = self.function(
            game, **self.arguments, **{n: offered[n] for n in offered if n in taken}
        )
        method = Method(found) if isinstance(found, System) else found
        if not isinstance(method, Method):
            kind = type(method).__name__
            raise UserError(f"{self.name} must return an az.System or an az.Method, not {kind}")
        if "game" in flags and method.game.source != game.source:
            raise UserError(
                f"{self.name} returned a System for {method.game.source}; use the game that it is "
                f"given, or set --game={method.game.source}"
            )
        if {method.budget, *(stage.budget for stage in method.stages)} == {Budget()}:
            budget = self.scale.pick(Budget(minutes=10), smoke=Budget(iterations=4))
            return dataclasses.replace(method, budget=budget)
        return method

    def changes(self, flags: Flags, asked: set[str]) -> Iterator[tuple[str, str, Any]]:
        """Yields a reason, a name and a value for each setting that is not the recipe's usual one.

        The recipe is shown the user's flags one more at a time, of those that it has `asked` for.
        """
        names = [name for name in flags.given if name in asked and name != "game"]
        shown = {name: flags.given[name] for name in ("game",) if name in flags.given}
        steps = [(f"for {name}={flags.given[name]}", {name: flags.given[name]}) for name in names]
        if shown and not names_code(self.name):  # A user's may know one game alone.
            steps.insert(0, (f"for {shown['game']}", shown))
            shown = {}
        if taken_over := {name: flags.inherited[name] for name in asked & flags.inherited.keys()}:
            steps.append(("for the network or the games that it starts from", taken_over))
        before = self._defaults(shown) if steps else None
        for reason, more in steps:
            shown = shown | more
            after = self._defaults(shown)
            if before and after:
                yield from ((reason, *each) for each in _differences(before, after))
            before = after or before

    def _defaults(self, shown: Mapping[str, Any]) -> Flags | None:
        try:
            return defaults_of(self.method(Flags(shown)))
        except UserError:  # Some of the flags may make no sense without the others.
            return None


def defaults_of(method: Method) -> Flags:
    """Returns flags that have resolved every setting of a method to the value that it has."""
    flags = Flags({})
    stages_with_flags(method, flags, Sources())
    flags.apply(method.monitor, "monitor.")
    return flags


def _differences(before: Flags, after: Flags) -> Iterator[tuple[str, Any]]:
    for name, value in after.resolved.items():
        is_new = name in after.chosen and name not in before.resolved
        if is_new or before.resolved.get(name, value) != value:
            yield name, value


def _game(flags: Flags) -> Game:
    """Returns the flags' game, with the rules that they give it."""
    flags.require_named("game")
    name = flags.get("game", DEFAULT_GAME)
    game_names.require_game_name(name)
    game = make_game(name)
    if not game.is_go:
        return game
    return flags.copy().apply(game, reset=("komi_share", "komi_spread"))
