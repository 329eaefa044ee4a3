"""What `config.json` says of a user's own parts, so that a run is not resumed with others."""

import re
from collections.abc import Mapping
from typing import Any

import jax

from alphazero_jax.config.choices import name_of
from alphazero_jax.config.settings import settings_of
from alphazero_jax.config.user_code import code_digest
from alphazero_jax.learning.system import System
from alphazero_jax.recipes.calling import Recipe, defaults_of
from alphazero_jax.recipes.inheriting import require_same_system
from alphazero_jax.search.search import LOOPS, Search
from alphazero_jax.training.method import Method

FROM_PYTHON = "custom"
"""The recipe of a run that was given a `System`."""


def described(system: System) -> dict[str, Any]:
    """Returns the settings of a run that was given a system in Python."""
    found = {"recipe": FROM_PYTHON, "game": system.game.source, **settings_of(system.game)}
    found |= {f"network.{name}": value for name, value in system.model.settings().items()}
    for place, part in _parts(system).items():
        found[f"system.{place}"] = type(part).__name__
        own = settings_of(part) if part else {}
        if isinstance(part, Search):
            own["loop"] = name_of(type(part.loop), LOOPS)
            own |= {
                name: value for each in part.extensions for name, value in settings_of(each).items()
            }
        found |= {f"system.{place}.{name}": value for name, value in own.items()}
    return found | _kinds(system)


def described_recipe(recipe: Recipe, method: Method, stored: Mapping[str, Any]) -> dict[str, Any]:
    """Returns what a user's recipe gives before any flag. It refuses an edit that changes that.

    Without an edit the stored run's values hold, even if a recipe of ours below it has changed.
    """
    code = code_digest(recipe.function)
    if stored.get("system.code") == code:
        return {name: value for name, value in stored.items() if name.startswith("system.")}
    values = defaults_of(method).resolved.items()
    found = {f"system.{name}": value for name, value in values if not name.startswith("monitor.")}
    parts: dict[str, Any] = {f"stages.{stage.name}": stage for stage in method.stages}
    parts |= {f"callbacks.{number}": each for number, each in enumerate(method.callbacks)}
    if method.system:
        parts |= _parts(method.system)
        found |= _kinds(method.system)
    found |= {f"system.{place}": type(part).__name__ for place, part in parts.items()}
    if "system.code" in stored:
        require_same_system(found | {"system.code": stored["system.code"]}, stored)
    return found | {"system.code": code}


def _parts(system: System) -> dict[str, Any]:
    inner = system.player.innermost
    parts: dict[str, Any] = {"player": system.player}
    if inner is not system.player:
        parts["inner"] = inner
    parts["rule"] = getattr(inner, "rule", None)
    parts |= {f"heads.{head.name}": head for head in system.heads}
    return parts | {
        "optimizer": system.learner.optimizer,
        "buffer": system.buffer,
        "selfplay": system.selfplay,
        "adjudicator": system.selfplay.adjudicator,
    }


def _kinds(system: System) -> dict[str, str]:
    """Returns the kinds of the optimiser's states, and of any extensions of the search."""
    state = jax.eval_shape(system.learner.optimizer.transformation.init, {})
    kinds = {"system.optimizer": " ".join(re.findall(r"(\w+)State", str(state)))}
    if extensions := getattr(system.player.innermost, "extensions", ()):
        kinds["system.extensions"] = " ".join(type(each).__name__ for each in extensions)
    return kinds
