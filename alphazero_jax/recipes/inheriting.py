"""What a run takes over: from its own past, an initial network, or another run's games."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import jax

from alphazero_jax.config.flags import Flags
from alphazero_jax.config.settings import Setting
from alphazero_jax.config.user_code import code_names
from alphazero_jax.errors import UserError
from alphazero_jax.game_names import names_code
from alphazero_jax.games.game import Game
from alphazero_jax.models.files import read_network
from alphazero_jax.models.model import HEADS, Model, Params
from alphazero_jax.networks import load_network
from alphazero_jax.storage.checkpoints import list_checkpoints
from alphazero_jax.storage.workdir import Workdir
from alphazero_jax.training.run import has_stages
from alphazero_jax.training.stage import Stage

_CHANGEABLE = "monitor.", "stage"
_TOTALS = "minutes", "iterations"
_PATHS = "records", "teacher"
_FREE_OF_WEIGHTS = ("network.mask_eyes", "network.pass_after")
_OF_STORED_GAMES = (
    *("game", "board", "komi", "ko", "selfplay.games", "selfplay.moves", "replay.capacity"),
    *("network.planes", "network.komi_input", *_FREE_OF_WEIGHTS),
    *("replay.legal_only", "replay.horizon", "replay.margin"),
)


def resumed(
    run: Workdir,
    given: Mapping[str, Any],
    described: Mapping[str, Any] | None,
    declared: Callable[[Flags], Mapping[str, Setting]],
) -> Flags:
    """Returns the flags of a stored run, or refuses given ones that conflict with it.

    Args:
        run: its work directory.
        given: what the user has set now.
        described: the `System` that it is given, if any.
        declared: returns what the settings of a run with some flags mean.
    """
    stored = dict.fromkeys(("initial_network", "games_from", "records")) | run.read_config()
    owner = f"the run in {run}"
    is_from_python = "system.player" in stored and not names_code(str(stored["recipe"]))
    if is_from_python and not described:
        raise UserError(f"{owner} was made from a System; resume it with az.train and that system")
    if described:
        require_same_system(described, stored, owner)
    given = dict(given)
    for name in given.keys() & _PATHS:
        if isinstance(given[name], str) and (name == "records" or os.path.exists(given[name])):
            given[name] = os.path.abspath(os.path.expanduser(given[name]))
    inherited = stored | {"stage": None}
    code = {name: given[name] for name in code_names(given)}
    fixed = _fixed(stored)
    refuse_conflicts(code, fixed, owner, "leave it out or use a new workdir")
    if any(_conflicts(given, fixed)) and not described:
        settings = declared(Flags(code, inherited)).items()
        fixed = {
            name: fixed[name] for name in fixed.keys() - {n for n, s in settings if s.is_changeable}
        }
    refuse_conflicts(given, fixed, owner, "leave it out or use a new workdir")
    for name in () if given.get("stage") else _TOTALS:
        new = given.get(name)
        old = stored.get(name)
        if new is not None and old is not None and _as(name, new, old) < old:
            raise UserError(
                f"--{name}={new} is below the total of {owner}, {old:g}; a total can only be raised"
            )
    return Flags({name: given[name] for name in given if name not in fixed} | code, inherited)


def _fixed(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the settings of a stored run that may not change."""
    free = {name for name in stored if name.endswith(_TOTALS) or name.startswith(_CHANGEABLE)}
    if jax.process_count() == 1 and not stored["games_from"]:  # A smaller device may need that.
        free.add("replay.capacity")
    reads_records = has_stages(stored) or stored["records"]
    if reads_records and not os.path.exists(stored["records"] or ""):
        free.add("records")  # They have moved, or were not needed so far.
    if os.path.isabs(teacher := stored.get("teacher", "")) and not os.path.exists(teacher):
        free.add("teacher")
    fixed = {
        name: value
        for name, value in ({"teacher": None} | dict(stored)).items()
        if name not in free
    }
    return fixed if has_stages(stored) else fixed | {"stage": None}


def require_same_system(
    described: Mapping[str, Any], stored: Mapping[str, Any], owner: str = "the stored run"
) -> None:
    absent = dict.fromkeys(name for name in stored if name.startswith("system."))
    ours = absent | dict(described)
    theirs = dict.fromkeys(described) | dict(stored)
    refuse_conflicts(ours, theirs, owner, "use a new workdir")


def from_network(flags: Flags, source: str, *, is_on_records: bool) -> None:
    """Takes over a network's settings. Records make it unlearn its passes, so not those."""
    settings = {f"network.{n}": v for n, v in load_network(source).config.settings().items()}
    if names_code(architecture := settings["network.architecture"]):
        del settings["network.architecture"]  # Its file may have moved.
        if not ("network.architecture" in flags.given or names_code(flags.get("recipe", ""))):
            raise UserError(
                f"a network's files never run code; add --network.architecture={architecture}"
            )
    fixed = {name: value for name, value in settings.items() if name not in _FREE_OF_WEIGHTS}
    chosen = flags.inherited | flags.given
    refuse_conflicts(chosen, fixed, f"the network {source}", "leave the flag out")
    flags.inherited = (fixed if is_on_records else settings) | flags.inherited


def weights(source: str, model: Model, game: Game) -> Params:
    """Returns those of an initial network. The layers of any further heads start anew."""
    is_ours = not names_code(model.architecture)
    network = load_network(source) if is_ours else read_network(source, lambda *_: model)
    network.replace(behaviour=()).require_game(game, source)  # A new run may be for an edit.
    own = {name: value for name, value in network.params.get("params", {}).items() if name != HEADS}
    return network.params | ({"params": own} if own else {})


def fine_tuning_defaults(usual: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the changes to a recipe's `usual` values for self-play from a trained network.

    Those suit random weights. The network would take large steps on its first few games, which a
    smaller search than its own played, and would lose most of what it has learned.
    """
    return {
        "optimizer.learning_rate": usual.get("optimizer.learning_rate", 0) / 10,
        "optimizer.warm_up": 0.3,
        "optimizer.averaging": max(usual["optimizer.averaging"], 0.99),
        "replay.window": usual.get("replay.window", 0) and usual["replay.capacity"],
        "growth.boards": "",
        "growth.simulations": 1.0,
    }


def from_games(flags: Flags, source: str, stored: Mapping[str, Any] | None) -> Mapping[str, Any]:
    """Takes over what decides the form of another run's games, and returns that run's settings."""
    if stored is None:
        run = Workdir.at(source)
        stored = run.read_config()
        if not list_checkpoints(run.checkpoints):
            raise UserError(f"the run in {run} has no checkpoint yet; let it train for longer")
    fixed = {name: stored[name] for name in _OF_STORED_GAMES if name in stored}
    if stored.get("search.objective") == "score":  # Its search values are in other units.
        fixed["replay.bootstrap"] = 0.0
    refuse_conflicts(flags.given, fixed, "the run of games_from", "leave the flag out")
    flags.inherited |= fixed
    return stored


def require_games_for(
    stages: Sequence[Stage], making_games: Collection[str], stored: Mapping[str, Any]
) -> None:
    """Refuses the games of a run with those settings, if the stages cannot learn from them."""
    wanted = [f"{name}.games" for name in making_games] or ["selfplay.games"]
    if not stored.keys() >= {*wanted}:
        kind = "value" if making_games else "self-play"
        raise UserError(f"that run has no {kind} games to learn from; name another")
    for head in () if making_games else stages[-1].heads:
        if f"loss.{head.name}" not in stored:
            raise UserError(f"those games hold no {head.name} for this network; choose another")


def refuse_conflicts(
    given: Mapping[str, Any], fixed: Mapping[str, Any], owner: str, fix: str
) -> None:
    for name in _conflicts(given, fixed):
        raise UserError(
            f"--{name}={given[name]} conflicts with {owner}, which has {fixed[name]}; {fix}"
        )


def _conflicts(given: Mapping[str, Any], fixed: Mapping[str, Any]) -> Iterator[str]:
    shared = (name for name in given if name in fixed)
    return (name for name in shared if _as(name, given[name], fixed[name]) != fixed[name])


def _as(name: str, value: Any, like: Any) -> Any:
    """Returns a value that may be text in the type of another."""
    declared = Setting("", kind=type(like), optional=True)
    return value if like is None else declared.checked(name, value)
