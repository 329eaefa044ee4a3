"""The config of a new run: a recipe, at a scale, fitted to the game, with the user's settings."""

import os
from collections.abc import Mapping
from typing import Any

import jax

from alphazero_jax import runtime
from alphazero_jax.config.go import GO_ONLY, refuse_outside_go
from alphazero_jax.config.run import TrainConfig
from alphazero_jax.config.stages import SHARES, STAGES, run_with
from alphazero_jax.errors import UserError, unknown
from alphazero_jax.game_names import is_go, is_own_game, require_game_name
from alphazero_jax.networks.files import load_network
from alphazero_jax.recipes import (
    alphago,
    alphago_zero,
    alphazero,
    darkforest,
    fast,
    gumbel,
    supervised,
)
from alphazero_jax.storage.checkpoints import list_checkpoints
from alphazero_jax.storage.workdir import Workdir
from alphazero_jax.training.placement import sharded_settings

TOTALS = ("minutes", "iterations")
_RECIPES = {
    "fast": fast,
    "gumbel": gumbel,
    "alphazero": alphazero,
    "alphago_zero": alphago_zero,
    "alphago": alphago,
    **dict.fromkeys(("darkforest", *darkforest.VARIANTS), darkforest),
}
_OF_STORED_GAMES = (
    *("game", "board", "komi", "ko", "selfplay.games", "selfplay.moves", "replay.capacity"),
    *("network.planes", "network.komi_input", "network.mask_eyes", "network.pass_after"),
)
_OF_SELF_PLAY = ("search", "selfplay", "resign", "gate", "replay", "optimizer", "growth")
_NOISE: dict[str, dict[str, Any]] = {
    "gumbel": {"search.gumbel_scale": 1.0},
    "puct": {"search.dirichlet_fraction": 0.25, "search.temperature": 1.0},
}
_FREE_OF_WEIGHTS = ("network.mask_eyes", "network.pass_after")


def make_config(
    settings: Mapping[str, object] | None = None, source: TrainConfig | None = None
) -> TrainConfig:
    """Returns the config of a new run. `source` stands for a `games_from` that is yet to be run."""
    given = checked_settings(settings or {})
    preset, recipe = _preset(given.get("recipe", "fast"), given.get("scale", "laptop"))
    preset = _for_records(preset, given)
    _refuse_unused(given, preset)
    inherited: dict[str, Any] = {}
    if given.get("games_from"):
        if not _games_of(preset):
            raise UserError("this run learns from records; leave out games_from")
        source = source or _saved_config(Workdir.at(given["games_from"]))
        if _games_of(source) != _games_of(preset):
            raise UserError(
                f"that run has no {_games_of(preset)} games to learn from; name another"
            )
        inherited = _of_stored_games(given, source)
    game = (inherited | given).get("game", preset.game)
    require_game_name(game)
    refuse_outside_go(game, given)
    if preset.has_stages and not is_go(game):
        what = preset.recipe if preset.recipe in SHARES else "learning from records"
        raise UserError(f"{what} is for Go, not {game}; use --recipe=alphazero without records")

    fitted: dict[str, Any] = {
        name: runtime.round_up(preset.flat()[name], unit * jax.device_count())
        for name, unit in sharded_settings(preset).items()
    }
    if given.get("initial_network") is not None:
        inherited = _of_initial_network(inherited | given, game, preset.has_stages) | inherited
    if hasattr(recipe, "adapt"):
        adapted = recipe.adapt(preset.flat() | fitted | inherited | given)
        fitted |= {name: value for name, value in adapted.items() if _is_used(name, preset)}
    if not preset.has_stages:
        fitted |= _for_exploring(preset, given)
        if given.get("initial_network") is not None:
            fitted |= _for_continuing(preset.flat() | fitted)
    if not is_go(game):
        fitted |= {name: TrainConfig().flat()[name] for name in GO_ONLY}
    if (inherited | given).get("board") == "pgx":
        fitted["selfplay.komi_share"] = 0.0
    config = preset.updated(fitted | inherited | with_totals(given))
    if source and config.network.has_territory_heads > source.network.has_territory_heads:
        raise UserError("those games hold no ownership for this network; choose another")
    return config


def refuse_conflicts(given: dict[str, Any], fixed: dict[str, Any], owner: str, fix: str) -> None:
    for name, value in given.items():
        if name in fixed and value != fixed[name]:
            raise UserError(
                f"--{name}={value} conflicts with {owner}, which has {fixed[name]}; {fix}"
            )


def checked_settings(settings: Mapping[str, object]) -> dict[str, Any]:
    """The path of the records is made absolute, so that the run resumes from anywhere."""
    given = TrainConfig.checked(settings)
    if given.get("records"):
        given["records"] = os.path.abspath(os.path.expanduser(given["records"]))
    return given


def with_totals(given: dict[str, Any]) -> dict[str, Any]:
    """Either total replaces both earlier ones, and None stands for a total not given.

    A run's total replaces those of its stages. With a `stage`, it is that stage's alone.
    """
    totals = {name: value for name, value in given.items() if name.rpartition(".")[2] in TOTALS}
    own, shares = _pair(totals, ""), run_with(given["stage"]) if given.get("stage") else {}
    changes = {} if shares else own
    for stage in STAGES:
        inherited = _share(own, shares.get(stage)) if shares else dict.fromkeys(own)
        pair = _pair(totals, f"{stage}.") or inherited
        changes = changes | {f"{stage}.{name}": value for name, value in pair.items()}
    return {name: value for name, value in given.items() if name not in totals} | changes


def _pair(totals: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    pair = {name: totals.get(prefix + name) for name in TOTALS}
    return pair if any(pair.values()) else {}


def _share(totals: Mapping[str, Any], share: float | None) -> dict[str, Any]:
    rounded = {"minutes": lambda part: max(part, 0.001), "iterations": lambda p: max(round(p), 1)}
    return {name: total and rounded[name](share * total) for name, total in totals.items() if share}


def _for_records(preset: TrainConfig, given: Mapping[str, Any]) -> TrainConfig:
    """Turns a recipe of self-play into a run on records, if it is given those or their stage."""
    sources = {name: given[name] for name in ("records", "stage") if given.get(name)}
    if preset.has_stages or not sources:
        return preset
    return preset.updated(supervised.on_records(preset) | sources)


def _is_used(name: str, preset: TrainConfig) -> bool:
    group = name.partition(".")[0]
    if group in STAGES:
        return preset.has_stages and group in preset.shares
    if group == "loss":
        return preset.recipe not in SHARES
    return not (preset.has_stages and group in _OF_SELF_PLAY)


def _refuse_unused(given: Mapping[str, Any], preset: TrainConfig) -> None:
    usual = preset.flat()
    for name, value in given.items():
        if not _is_used(name, preset) and value != usual[name]:
            fix = "add --records" if name.startswith("supervised.") else "choose another recipe"
            if name.startswith("optimizer."):
                fix = f"set a stage's, as --supervised.{name}"
            raise UserError(
                f"this {preset.recipe} run has no use for --{name}; leave it out, or {fix}"
            )


def _preset(name: str, scale: str) -> tuple[TrainConfig, Any]:
    if name not in _RECIPES:
        raise unknown("recipe", name, _RECIPES)
    recipe = _RECIPES[name]
    if scale not in recipe.SCALES:
        raise UserError(f"{name} has no {scale} scale; choose from {', '.join(recipe.SCALES)}")
    variant = getattr(recipe, "VARIANTS", {}).get(name, {})
    changes = {"recipe": name, "scale": scale, **variant, **recipe.SCALES[scale]}
    return recipe.CONFIG.updated(changes), recipe


def _of_initial_network(given: dict[str, Any], game: str, is_on_records: bool) -> dict[str, Any]:
    source = given["initial_network"]
    network = load_network(source)
    network.require_game(game, source)
    inherited = {f"network.{name}": value for name, value in network.config.flat().items()}
    fixed = {name: value for name, value in inherited.items() if name not in _FREE_OF_WEIGHTS}
    refuse_conflicts(given, fixed, f"the network {source}", "leave the flag out")
    return fixed if is_on_records else inherited  # Records make it unlearn its passes.


def _for_continuing(usual: Mapping[str, Any]) -> dict[str, Any]:
    """A recipe's values suit random weights, and would undo most of what a network has learned.

    It would take large steps on its first few games, which a smaller search than its own played.
    """
    return {
        "optimizer.learning_rate": usual["optimizer.learning_rate"] / 10,
        "optimizer.warm_up": 0.3,
        "optimizer.averaging": max(usual["optimizer.averaging"], 0.99),
        "replay.window": usual["replay.window"] and usual["replay.capacity"],
        "growth.simulations": 1.0,
    }


def _for_exploring(preset: TrainConfig, given: Mapping[str, Any]) -> dict[str, Any]:
    """A recipe's noise belongs to its own rule. Another rule would play one game for ever."""
    rule = given.get("search.rule", preset.search.rule)
    return {} if rule == preset.search.rule else _NOISE.get(rule, {"search.temperature": 1.0})


def _games_of(config: TrainConfig) -> str | None:
    """Returns the kind of games that a run plays."""
    if config.has_stages:
        return "value" if config.recipe == "alphago" else None
    return "self-play"


def _saved_config(run: Workdir) -> TrainConfig:
    config = run.read_config()
    if not list_checkpoints(run.checkpoints):
        raise UserError(f"the run in {run.path} has no checkpoint yet; let it train for longer")
    return config


def _of_stored_games(given: dict[str, Any], source: TrainConfig) -> dict[str, Any]:
    if is_own_game(source.game) and "game" not in given:
        raise UserError(f"a run's files never run a game's code; add --game={source.game}")
    inherited = {name: source.flat()[name] for name in _OF_STORED_GAMES}
    refuse_conflicts(given, inherited, "the run of games_from", "leave the flag out")
    # Stored search values are in the units of their own objective, and guesses are not read.
    unread: dict[str, Any] = {"search.objective": "result", "replay.ownership_lambda": 1.0}
    if source.search.objective == "score":
        unread |= {"replay.bootstrap": 0.0}
        refuse_conflicts(
            given, unread, "learning from a search for the score", "leave the flag out"
        )
    return inherited | unread | {"gate.every": 0, "resign.enabled": False}
