"""What a run takes over: from its own past, an initial network, or another run's games."""

import os
from collections.abc import Mapping
from typing import Any

import jax

from alphazero_jax.errors import UserError
from alphazero_jax.game_names import names_code
from alphazero_jax.games.game import Game
from alphazero_jax.models.files import read_network
from alphazero_jax.models.model import HEADS, Model, Params
from alphazero_jax.options import Options
from alphazero_jax.papers.catalogue import has_stages, load_network
from alphazero_jax.settings import Setting
from alphazero_jax.storage.checkpoints import list_checkpoints
from alphazero_jax.storage.user_code import MAY_NAME_CODE
from alphazero_jax.storage.workdir import Workdir

_CHANGEABLE = ("monitor.", "stage", "reinforce.baseline")  # The last, for AlphaGo's second pass.
_FREE_OF_WEIGHTS = ("network.mask_eyes", "network.pass_after")
_OF_STORED_GAMES = (
    *("game", "board", "komi", "ko", "selfplay.games", "selfplay.moves", "replay.capacity"),
    *("network.planes", "network.komi_input", *_FREE_OF_WEIGHTS),
    *("replay.legal_only", "replay.horizon", "replay.margin"),
)


def resumed(run: Workdir, given: Mapping[str, Any], described: Mapping[str, Any] | None) -> Options:
    """Returns the options of a stored run. `described` is the `System` that it is given, if any."""
    stored = dict.fromkeys(("initial_network", "games_from", "records")) | run.read_config()
    has_own_recipe, owner = names_code(str(stored["recipe"])), f"the run in {run}"
    is_from_python = "system.player" in stored and not has_own_recipe
    if is_from_python and not described:
        raise UserError(f"{owner} was made from a System; resume it with az.train and that system")
    given = dict(given)
    if isinstance(given.get("records"), str):
        given["records"] = os.path.abspath(os.path.expanduser(given["records"]))
    totals = ("minutes", "iterations")
    free = {name for name in stored if name.endswith(totals) or name.startswith(_CHANGEABLE)}
    fixed = {name: value for name, value in stored.items() if name not in free}
    if jax.process_count() == 1 and not stored["games_from"]:  # A smaller device may need that.
        fixed.pop("replay.capacity", None)
    if not has_stages(stored):
        fixed["stage"] = None
    if (has_stages(stored) or stored["records"]) and not os.path.exists(stored["records"] or ""):
        del fixed["records"]  # They have moved, or were not needed so far.
    if described:
        require_same_system(described, stored, owner)
    elif has_own_recipe:  # It brings any other code with it.
        _require_named(given, {name: stored[name] for name in ("recipe", "game")}, "a run's")
    else:
        _require_named(given, stored, "a run's")
    refuse_conflicts(given, fixed, owner, "leave it out or use a new workdir")
    for name in () if given.get("stage") else totals:
        new, old = given.get(name), stored.get(name)
        if new is not None and old is not None and _as(name, new, old) < old:
            raise UserError(
                f"--{name}={new} is below the total of {owner}, {old:g}; a total can only be raised"
            )
    options = Options({name: value for name, value in given.items() if name not in fixed})
    options.inherited = stored | {"stage": None}
    return options


def require_same_system(
    described: Mapping[str, Any], stored: Mapping[str, Any], owner: str = "the stored run"
) -> None:
    absent = dict.fromkeys(name for name in stored if name.startswith("system."))
    ours, theirs = absent | dict(described), dict.fromkeys(described) | dict(stored)
    refuse_conflicts(ours, theirs, owner, "use a new workdir")


def from_network(options: Options, source: str, is_on_records: bool) -> None:
    """Takes over a network's settings. Records make it unlearn its passes, so not those."""
    settings = {f"network.{n}": v for n, v in load_network(source).config.settings().items()}
    _require_named(options.given, settings, "a network's")
    if names_code(settings["network.architecture"]):  # Its file may have moved.
        del settings["network.architecture"]
    fixed = {name: value for name, value in settings.items() if name not in _FREE_OF_WEIGHTS}
    chosen = options.inherited | options.given
    refuse_conflicts(chosen, fixed, f"the network {source}", "leave the flag out")
    options.inherited = (fixed if is_on_records else settings) | options.inherited


def weights(source: str, model: Model, game: Game) -> Params:
    """Returns those of an initial network. The layers of any further heads start anew."""
    is_ours = not names_code(model.architecture)
    network = load_network(source) if is_ours else read_network(source, lambda *_: model)
    network.replace(behaviour=()).require_game(game, source)  # A new run may be for an edit.
    own = {name: value for name, value in network.params.get("params", {}).items() if name != HEADS}
    return network.params | ({"params": own} if own else {})


def gently(options: Options) -> None:
    """A recipe's values suit random weights, and would undo most of what a network has learned.

    It would take large steps on its first few games, which a smaller search than its own played.
    """
    usual = options.preset
    changes = {
        "optimizer.learning_rate": usual["optimizer.learning_rate"] / 10,
        "optimizer.warm_up": 0.3,
        "optimizer.averaging": max(usual.get("optimizer.averaging", 0), 0.99),
        "replay.window": usual["replay.window"] and usual["replay.capacity"],
    }
    grows = {"growth.simulations": 1.0} if "growth.simulations" in usual else {}
    options.change("for an initial network", changes | grows)


def from_games(
    options: Options, source: str, stored: Mapping[str, Any] | None, *, of_value: bool
) -> Mapping[str, Any]:
    """Takes over what decides the form of another run's games, and returns that run's settings."""
    if stored is None:
        run = Workdir.at(source)
        stored = run.read_config()
        if not list_checkpoints(run.checkpoints):
            raise UserError(f"the run in {run} has no checkpoint yet; let it train for longer")
    is_self_play = not has_stages(stored) and "system.player" not in stored
    if not (stored["recipe"] == "alphago" if of_value else is_self_play):
        kind = "value" if of_value else "self-play"
        raise UserError(f"that run has no {kind} games to learn from; name another")
    _require_named(options.given, {"game": stored["game"]}, "a run's")
    fixed = {name: stored[name] for name in _OF_STORED_GAMES if name in stored}
    if stored.get("search.objective") == "score":  # Its search values are in other units.
        fixed["replay.bootstrap"] = 0.0
    refuse_conflicts(options.given, fixed, "the run of games_from", "leave the flag out")
    options.inherited |= fixed
    return stored


def refuse_conflicts(
    given: Mapping[str, Any], fixed: Mapping[str, Any], owner: str, fix: str
) -> None:
    for name, value in given.items():
        if name in fixed and _as(name, value, fixed[name]) != fixed[name]:
            cause = f"--{name}={value} conflicts with {owner}, which has {fixed[name]}"
            raise UserError(f"{cause}; {fix}")


def _as(name: str, value: Any, like: Any) -> Any:
    """Returns a value that may be text in the type of another."""
    declared = Setting("", kind=type(like), optional=True)
    return value if like is None else declared.checked(name, value)


def _require_named(given: Mapping[str, Any], stored: Mapping[str, Any], whose: str) -> None:
    for name in MAY_NAME_CODE:
        if names_code(stored.get(name, "")) and name not in given:
            raise UserError(f"{whose} files never run code; add --{name}={stored[name]}")
