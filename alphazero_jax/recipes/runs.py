"""Builds a `Run`: a recipe at a scale, fitted to the game, under the user's settings."""

import dataclasses
import functools
import itertools
import os
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

import jax

from alphazero_jax import game_names, runtime
from alphazero_jax.errors import UserError, unknown
from alphazero_jax.game_names import DEFAULT_GAME, GO_SIZES, is_go, names_code
from alphazero_jax.games.catalogue import make_game
from alphazero_jax.games.game import Game
from alphazero_jax.games.go.game import GoGame, as_go
from alphazero_jax.learning.system import System
from alphazero_jax.models.model import Model, Params
from alphazero_jax.models.towers import PLANES_WITH_AGES, judges_territory
from alphazero_jax.options import Options
from alphazero_jax.papers.catalogue import OF_ONE_RECIPE, RECIPES, build_model, has_stages
from alphazero_jax.papers.fast.komi import VariedKomi
from alphazero_jax.papers.fast.recipe import WITH_TERRITORY
from alphazero_jax.papers.on_records import on_records
from alphazero_jax.papers.recipe import Recipe, build_optimizer, for_own_network, group
from alphazero_jax.recipes import inheriting, self_play
from alphazero_jax.recipes.own import own_system
from alphazero_jax.settings import Setting, describe, settings_of
from alphazero_jax.training.run import Run
from alphazero_jax.training.stage import Monitor, Stage, Total
from alphazero_jax.training.supervised import Supervised

SCALES = ("smoke", "laptop", "gpu", "paper")
TOTALS = tuple(describe(Total))
FROM_PYTHON = "custom"
"""The recipe of a run that was given a `System`."""
_STAGES = tuple({stage: 0 for recipe in RECIPES.values() for stage in recipe.shares or ()})
_SOURCES = {
    "initial_network": Setting("Start from this network, not random weights.", optional=True),
    "games_from": Setting("Learn from this run's games, and play none.", optional=True),
    "records": Setting("Learn from these SGF files, archive or data set.", optional=True),
    "stage": Setting("With records: run this stage alone.", choices=_STAGES, optional=True),
}
_RECIPE = Setting(f"The system to train: {', '.join(RECIPES)}, or your own as FILE.py:NAME.")
_SCALE = Setting("The size of the run.", choices=SCALES)
_VARIED_KOMI = "komi_share", "komi_spread"
_MEASURED: Any = {"low": 1e-4, "kind": float, "optional": True}
_MEMORY = Setting("GiB of each device to size the run for; by default what is free.", **_MEASURED)
_SPEED = Setting("Each device's TFLOP/s on this network; by default timed.", **_MEASURED)
_OF_GO = (
    *("board", "komi", "ko", "selfplay.komi_share", "selfplay.komi_spread"),
    *("growth.boards", *self_play.OF_TERRITORY),
)


def make_run(
    options: Options,
    system: System | None = None,
    *,
    optional: Collection[str] = (),
    games: Mapping[str, Any] | None = None,
    sizes: Mapping[str, Any] = {},
) -> Run:
    """Returns the run of the options, or of a `system` under them.

    Args:
        options: a resumed run's have its stored settings as their inherited ones.
        system: takes the place of a recipe.
        optional: the given settings that may go unread.
        games: the settings of a `games_from` that is yet to be run.
        sizes: changes to the recipe that fit it to the device.
    """
    if not system and names_code(options.get("recipe", "")):
        system = _of_own_recipe(options)
    if system:
        options.resolved = described(system) | options.resolved
        options.explain(
            [*_SOURCES, "recipe", "scale", "game", "network.", *self_play.OF_SELF_PLAY],
            "is for our recipes, and the System decides it",
        )
        shares: Mapping[str, float] = {"selfplay": 1.0}
        game, model = system.game, system.model
        start = options.read("initial_network", _SOURCES["initial_network"])
        initial = _initial(start, model, game)
        stages: list[Stage] = [self_play.self_play_stage(options, system)]
    else:
        game, model, initial, stages, shares = _of_recipe(options, games, sizes)
    by_name, stage = {each.name: each for each in stages}, options.resolved.get("stage")
    if stage and stage not in shares:
        known = ", ".join(shares)
        raise UserError(f"{options.resolved['recipe']} has no {stage} stage; choose from {known}")
    wanted = [*by_name[stage].follows, stage] if stage else list(shares)
    _replace_totals(options, {name: shares[name] for name in wanted} if stage else {})
    is_staged = "selfplay" not in shares
    if is_staged and options.resolved["games_from"]:
        wanted = [name for name in wanted if name != "value_games"]
    run = Run(
        settings=options.resolved,
        game=game,
        model=model,
        stages=by_name,
        shares=shares,
        wanted=tuple(wanted),
        total=options.build(Total),
        totals={name: options.build(Total, f"{name}.") for name in shares if is_staged},
        seed=options.read("seed", Setting("Seeds the weights and the games.", low=0, kind=int), 0),
        monitor=options.build(Monitor, "monitor.", skip=_of_rating(options) if is_staged else ()),
        initial=initial,
    )
    _read_device(options, run)
    if system and run.total == Total():
        raise UserError("the run has no total; add minutes or iterations")
    options.refuse_unread("setting", optional)
    return dataclasses.replace(run, notices=(*options.changes(), *options.notes))


def described(system: System) -> dict[str, Any]:
    """Returns what `config.json` says of a system that was made in Python."""
    optimizer, inner = system.learner.optimizer, system.player.innermost
    kinds = re.findall(r"(\w+)State", str(jax.eval_shape(optimizer.transformation.init, {})))
    parts = {
        "player": system.player,
        **({"inner": inner} if inner is not system.player else {}),
        "rule": getattr(inner, "rule", None),
        **{f"heads.{head.name}": head for head in system.heads},
        **{"optimizer": optimizer, "buffer": system.buffer, "selfplay": system.selfplay},
        "adjudicator": system.selfplay.adjudicator,
    }
    found = {"recipe": FROM_PYTHON, "game": system.game.source, **settings_of(system.game)}
    found |= group("network", **system.model.settings())
    for name, part in parts.items():
        found[f"system.{name}"] = type(part).__name__
        found |= group(f"system.{name}", **(settings_of(part) if part else {}))
    return found | {"system.optimizer": " ".join(kinds)}


def _of_own_recipe(options: Options) -> System:
    source = options.read("recipe", _RECIPE)
    scale = options.read("scale", _SCALE, "laptop")
    options.preset = {"iterations": 4} if scale == "smoke" else {"minutes": 10}
    name = options.read("game", Setting(game_names.HELP), DEFAULT_GAME)
    game_names.require_game_name(name)
    if is_go(name):
        game: Game = options.build(GoGame, skip=_VARIED_KOMI, size=GO_SIZES[name])
    else:
        game = make_game(name)
    reserved = *_SOURCES, *TOTALS, *options.resolved, "seed"
    system = own_system(source, game, options, reserved)
    if options.inherited:
        inheriting.require_same_system(described(system) | options.resolved, options.inherited)
    return system


def _of_recipe(
    options: Options, games: Mapping[str, Any] | None, sizes: Mapping[str, Any]
) -> tuple[Game, Model, Callable[[], Params], list[Stage], Mapping[str, float]]:
    name = options.read("recipe", _RECIPE, "fast")
    if name not in RECIPES:
        raise unknown("recipe", name, RECIPES)
    scale = options.read("scale", _SCALE, "laptop")
    recipe, is_new = RECIPES[name], not options.inherited
    if scale not in recipe.scales:
        raise UserError(f"{name} has no {scale} scale; choose from {', '.join(recipe.scales)}")
    options.preset = recipe.preset | recipe.scales[scale] | {"scale": scale}
    start, source, records, _ = (options.read(*each) for each in _SOURCES.items())
    if records:  # So that the run resumes from anywhere.
        options.resolved["records"] = os.path.abspath(os.path.expanduser(records))
        if options.get("mix.games") and not (recipe.stages or source):
            options.read("mix.games", describe(Supervised)["games"])
    options.explain(["mix."], "needs --records and --mix.games, in a recipe of self-play")
    is_staged = has_stages(options.resolved)
    if name in ("muzero", "klent") and (records or source):
        raise UserError(f"{name} learns from its own games; leave out records and games_from")
    if is_staged and not recipe.stages:
        options.preset |= on_records(options.preset, scale)
    if source and is_staged and "value_games" not in (recipe.shares or ()):
        raise UserError("this run learns from records; leave out games_from")
    if source and is_new:
        games = inheriting.from_games(options, source, games, of_value=is_staged)

    game_name = options.read("game", Setting(game_names.HELP), DEFAULT_GAME)
    game_names.require_game_name(game_name)
    if is_staged and not is_go(game_name):
        what = name if recipe.stages else "learning from records"
        raise UserError(f"{what} is for Go, not {game_name}; try --recipe=alphazero")
    _explain(options, name, game_name, is_staged)
    if start and is_new:
        inheriting.from_network(options, start, is_staged)
    recipe.adapt(options, game_name)
    if start and not is_staged:
        inheriting.gently(options)
    _fit_to_devices(options)
    options.change("for this device", sizes)

    model = build_model(options, game_name, lambda: make_game(game_name).num_actions)
    for paper in (cls.name for cls in OF_ONE_RECIPE):
        if (recipe.preset["network.architecture"] == paper) != (model.architecture == paper):
            raise UserError(f"recipe={paper} and network.architecture={paper} only work together")
    game = _game(options, game_name, model, plays=not (is_staged or source), is_staged=is_staged)
    initial = _initial(start, model, game)
    if start and is_new:
        initial()
    if is_staged:
        shares = recipe.shares or {"supervised": 1.0}
        return game, model, initial, _on_records(options, recipe, as_go(game), model), shares
    if not source:
        only = self_play.self_play_stage(options, self_play.build_system(options, game, model))
        return game, model, initial, [only], {only.name: 1.0}
    has_owners = not games or games["network.architecture"] in WITH_TERRITORY
    if judges_territory(model, game) and not has_owners:
        raise UserError("those games hold no ownership for this network; choose another")
    only = self_play.stored_games_stage(options, game, model, source)
    return game, model, initial, [only], {only.name: 1.0}


def _initial(source: str | None, model: Model, game: Game) -> Callable[[], Params]:
    return functools.partial(inheriting.weights, source, model, game) if source else dict


def _game(options: Options, name: str, model: Model, *, plays: bool, is_staged: bool) -> Game:
    if not is_go(name):
        game = make_game(name)
        if not game.symmetry_table:
            names = "replay.symmetries", "search.random_symmetry"
            options.explain(names, f"needs symmetries, and {name} has none")
        return game
    varied = {field: f"selfplay.{field}" for field in _VARIED_KOMI}
    keeps_ages = is_staged or getattr(model, "planes", "standard") in PLANES_WITH_AGES
    skip = () if plays else varied
    return options.build(GoGame, "", varied, skip=skip, size=GO_SIZES[name], keeps_ages=keeps_ages)


def _on_records(options: Options, recipe: Recipe, game: GoGame, model: Model) -> list[Stage]:
    if game.board != "bitset":
        raise UserError("a run on records needs board=bitset; leave the flag out")
    if recipe.stages and recipe.shares:
        if options.resolved["network.komi_input"]:
            raise UserError("this paper's network reads no komi; leave network.komi_input out")
        return list(itertools.islice(recipe.stages(options, game, model), len(recipe.shares)))
    heads = self_play.build_heads(options, game, model, "", "ownership_lambda", "legal_only")
    optimizer = build_optimizer(options, "supervised.", "steps")
    objects: Any = {"heads": heads, "optimizer": for_own_network(options, optimizer, model, game)}
    objects |= {"game": game, "model": model, "whole": model}
    options.explain(["supervised.komi_spread"], "needs a network that reads the komi")
    reads_komi = "scalars" in model.input_shapes(game)
    return [options.build(VariedKomi if reads_komi else Supervised, "supervised.", **objects)]


def _explain(options: Options, recipe: str, game: str, is_staged: bool) -> None:
    options.explain(() if is_go(game) else _OF_GO, f"is for Go, not {game}")
    if is_staged:
        options.explain(
            self_play.OF_SELF_PLAY, "is for self-play, and this run learns from records"
        )
        options.explain(["optimizer."], "is a stage's own here, as --supervised.optimizer.batch")
    else:
        options.explain(["supervised."], "needs --records")
    own = RECIPES[recipe].shares or ["supervised"]
    others = (f"{stage}." for stage in _STAGES if stage not in own)
    options.explain(others, f"is for a stage that {recipe} does not have")


def _read_device(options: Options, run: Run) -> None:
    """Records what `recipes/sizing.py` has sized a run for."""
    options.explain(["device.speed"], "sizes self-play at gpu scale, for a total in minutes")
    options.explain(["device."], "is for the gpu scale")
    if run.settings.get("scale") == "gpu" and not names_code(run.settings["recipe"]):
        options.read("device.memory", _MEMORY)
        if run.total.minutes and getattr(run.stages.get("selfplay"), "plays", False):
            options.read("device.speed", _SPEED)


def _of_rating(options: Options) -> list[str]:
    fields = ["points", "simulations", "rating_share", "pairs", "opening_moves"]
    options.explain((f"monitor.{field}" for field in fields), "is for rating a run of self-play")
    return fields


def _fit_to_devices(options: Options) -> None:
    """Rounds a recipe's games and batches up to what the devices can share."""
    units = {"reinforce.games": 2, "value_games.games": options.get("value_games.together", 32)}
    names = filter(re.compile(r"(?!replay)\w+\.games|.*optimizer\.batch").fullmatch, options.preset)
    devices = jax.device_count()
    multiples = {name: max(units.get(name, 1), 1) * devices for name in names}
    sizes = {name: runtime.round_up(options.preset[name], each) for name, each in multiples.items()}
    options.change(f"for {devices} devices", sizes)


def _replace_totals(options: Options, shares: Mapping[str, float]) -> None:
    """Either total replaces both earlier ones, and a run's total replaces those of its stages.

    With `shares`, the run's total is for those stages alone.
    """

    def given(prefix: str) -> dict[str, Any]:
        pair = settings_of(Options(options.given).build(Total, prefix))
        for name in TOTALS:
            if pair[name] is None or (shares and not prefix):  # None stands for a total not given.
                options.given.pop(prefix + name, None)
        return pair if any(pair.values()) else {}

    own = given("")
    options.inherited |= {} if shares else own
    for stage in _STAGES:
        part: dict[str, Any] = {} if shares else dict.fromkeys(own)
        if own and stage in shares:
            share, (minutes, iterations) = shares[stage] / sum(shares.values()), own.values()
            part = {"minutes": minutes and max(share * minutes, 0.001)}
            part["iterations"] = iterations and max(round(share * iterations), 1)
        options.inherited |= {f"{stage}.{n}": v for n, v in (given(f"{stage}.") or part).items()}
