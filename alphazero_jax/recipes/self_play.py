"""Builds a `System` and its callbacks from the flags of a self-play recipe."""

import logging
from typing import Any

import jax

from alphazero_jax import runtime
from alphazero_jax.errors import UserError
from alphazero_jax.games.game import Game
from alphazero_jax.games.go.game import GoGame, as_go
from alphazero_jax.learning.heads import Head, PolicyHead, ValueHead
from alphazero_jax.learning.replay import ReplayBuffer
from alphazero_jax.learning.selfplay import Adjudicator, SelfPlay
from alphazero_jax.learning.starts import Starts
from alphazero_jax.learning.system import System
from alphazero_jax.models.model import Model
from alphazero_jax.models.towers import judges_territory
from alphazero_jax.options import Options
from alphazero_jax.papers import klent
from alphazero_jax.papers.alphago_zero.gate import Gate
from alphazero_jax.papers.alphago_zero.resignation import Resignation
from alphazero_jax.papers.catalogue import RULES, choose
from alphazero_jax.papers.fast.growth import Growth
from alphazero_jax.papers.fast.material import MaterialValueHead
from alphazero_jax.papers.fast.mixing import Mixing, SelfJudged
from alphazero_jax.papers.fast.territory import OwnershipHead, ScoreHead, ScoreSearch, Settled
from alphazero_jax.papers.muzero.network import MuZero
from alphazero_jax.papers.muzero.search import LatentSearch
from alphazero_jax.papers.muzero.unrolling import UnrolledHead
from alphazero_jax.papers.recipe import build_optimizer, for_own_network
from alphazero_jax.recipes.players import OBJECTIVE, build_search
from alphazero_jax.search.players import Player, PolicyPlayer
from alphazero_jax.search.rules.rule import Rule
from alphazero_jax.search.search import Search
from alphazero_jax.settings import Setting, describe
from alphazero_jax.storage.user_code import load_class
from alphazero_jax.training.self_play import Callback, SelfPlayStage
from alphazero_jax.training.stored_games import SplitBuffer, StoredGamesStage

_log = logging.getLogger(__name__)
_PRECISION = Setting(
    "Of the network in self-play; auto is a 16-bit type where that is faster.",
    choices=("float32", "bfloat16", "float16", "auto"),
)
_RESIGN = Setting("Resign games that look lost.", kind=bool)
_HEADS = Setting("More heads, as FILE.py:CLASS with commas between them.")
OF_TERRITORY = (
    *("loss.ownership", "loss.score", "replay.ownership_lambda"),
    *("search.objective", "search.score_utility", "selfplay.settled"),
)
OF_SELF_PLAY = "search.", "selfplay.", "resign.", "gate.", "replay.", "growth.", "starts.", "heads"
OF_MATERIAL = "replay.horizon", "replay.margin"
_LEAST_AGE = 4  # A lambda-return of fewer moves is mostly the network's own prediction.


def build_system(options: Options, game: Game, model: Model) -> System:
    has_territory = _has_territory(options, game, model)
    is_klent = isinstance(model, klent.Klent)
    player, heads = klent.build_parts(options) if is_klent else _searching(options, game, model)
    heads += _own_heads(options)
    adjudicator = _adjudicator(options, has_territory)
    optimizer = for_own_network(options, build_optimizer(options, ""), model, game)
    age = _LEAST_AGE * (options.resolved.get("replay.ownership_lambda", 1) < 1)
    buffer = options.build(ReplayBuffer, "replay.", skip=_unread(options, game), least_age=age)
    starts = options.build(Starts, "starts.", skip=["regret"] * ("mix.games" in options.resolved))
    selfplay = options.build(SelfPlay, "selfplay.", adjudicator=adjudicator, starts=starts)
    return System(game, model, player, heads, optimizer, buffer, selfplay, _dtype(options, model))


def self_play_stage(options: Options, system: System) -> SelfPlayStage:
    gate, player = options.build(Gate, "gate."), system.player.innermost
    is_go, has_budget = isinstance(system.game, GoGame), getattr(player, "loop", "") == "linear"
    growth = options.build(Growth, "growth.", skip=() if is_go else ["boards"])
    if growth.boards and not system.model.plays_any_size:
        raise UserError("this run cannot change its board; set growth.boards=''")
    if growth.simulations < 1 and not has_budget:
        raise UserError("this player has one budget, as in mctx's loop; set growth.simulations=1")
    callbacks: tuple[Callback, ...] = (growth,) * (growth != Growth())
    callbacks += (_mixing(options, system),) if "mix.games" in options.resolved else ()
    callbacks += (gate,) * bool(gate.every)
    mean = growth.mean_simulations(player) if isinstance(player, Search) else None
    return SelfPlayStage(system, callbacks, mean)


def stored_games_stage(options: Options, game: Game, model: Model, source: str) -> StoredGamesStage:
    """Its buffer has the shape of the other run's, whose settings it has inherited."""
    options.explain(OF_SELF_PLAY, "is for self-play, and a run with games_from plays no games")
    _has_territory(options, game, model)
    heads = build_heads(options, game, model, "value", "ownership_lambda")
    optimizer = for_own_network(options, build_optimizer(options, ""), model, game)
    drawn = describe(ReplayBuffer).keys() - {"capacity", "reuse", "symmetries"}
    buffer = options.build(SplitBuffer, "replay.", skip=[*drawn, *_unread(options, game)])
    played = describe(SelfPlay).keys() - {"games", "moves"}
    selfplay = options.build(SelfPlay, "selfplay.", skip=played)
    system = System(game, model, PolicyPlayer(), heads, optimizer, buffer, selfplay)
    return StoredGamesStage(system, source=source)


def build_heads(
    options: Options, game: Game, model: Model, searched: str, *skip: str
) -> tuple[Head, ...]:
    """Returns the heads that the model has. Only the one that is `searched` for may bootstrap."""
    of_territory = [OwnershipHead, ScoreHead] * judges_territory(model, game)
    options.preset = {"loss.ownership": 0.0, "loss.score": 0.0} | options.preset

    def build(cls: Any) -> Any:
        unread = [*skip, *(() if cls.name == searched else ("bootstrap", "td_lambda"))]
        return options.build(cls, "replay.", {"weight": f"loss.{cls.name}"}, skip=unread)

    options.explain(OF_MATERIAL, f"needs material to count, and {game.name} has none")
    policy, value = build(PolicyHead), build(MaterialValueHead if game.material else ValueHead)
    if game.material and not (value.horizon or value.margin):
        value = build(ValueHead)
    return policy, value, *map(build, of_territory)


def _searching(options: Options, game: Game, model: Model) -> tuple[Player, tuple[Head, ...]]:
    """Returns the search of self-play, and the heads that learn from it."""
    has_territory = judges_territory(model, game)
    for_score = has_territory and options.read("search.objective", OBJECTIVE, "result") == "score"
    heads, search = build_heads(options, game, model, "score" if for_score else "value"), Search
    if isinstance(model, MuZero):
        inner: Any = {"policy": heads[0], "value": heads[1]}
        heads += (options.build(UnrolledHead, "unroll.", {"weight": "loss.unrolled"}, **inner),)
        search = LatentSearch
    return _player(options, game, ScoreSearch if for_score else search, has_territory), heads


def _mixing(options: Options, system: System) -> Mixing:
    game, model = as_go(system.game), system.model
    if game.board != "bitset" or jax.process_count() > 1:
        raise UserError("mix.games needs board=bitset and one host; leave it out")
    options.explain(["starts.regret"], "is for positions of self-play, and these are from records")
    options.explain(["mix.komi_spread"], "needs a network that reads the komi")
    heads = build_heads(options, game, model, "", "ownership_lambda", "legal_only")
    objects: Any = {"game": game, "model": model, "whole": model, "heads": heads}
    objects["optimizer"] = system.learner.optimizer
    skip = ["komi_spread"] * ("scalars" not in model.input_shapes(game))
    options.preset |= {"mix.positions": 16}
    lessons = options.build(SelfJudged, "mix.", skip=skip, **objects)
    if lessons.games % jax.device_count():
        raise UserError(f"mix.games must be a multiple of the {jax.device_count()} devices")
    options.explain(["mix.handicap"], "needs starts.share>0")
    unread = [] if system.selfplay.starts.share else ["handicap"]
    return options.build(Mixing, "mix.", skip=unread, lessons=lessons)


def _own_heads(options: Options) -> tuple[Head, ...]:
    heads = []
    for source in filter(None, map(str.strip, options.read("heads", _HEADS, "").split(","))):
        cls = load_class(source, Head)
        name = cls.name or cls.__name__
        heads.append(options.build(cls, f"heads.{name}.", {"weight": f"loss.{name}"}))
    return tuple(heads)


def _has_territory(options: Options, game: Game, model: Model) -> bool:
    if not judges_territory(model, game):
        options.explain(OF_TERRITORY, "needs ownership and score heads, as pooled networks have")
    return judges_territory(model, game)


def _unread(options: Options, game: Game) -> list[str]:
    """Returns the buffer's settings that nothing would read."""
    options.explain(["replay.reuse"], "has no use beside optimizer.steps")
    has_steps = bool(options.resolved["optimizer.steps"])
    return ["reuse"] * has_steps + ["symmetries"] * (not game.symmetry_table)


def _player(options: Options, game: Game, search: type, has_territory: bool) -> Search:
    """A recipe's values are for its own rule. Any other brings its own, noise included."""
    usual, cls = RULES[options.preset["search.rule"]], choose(options, "search.rule", RULES, Rule)
    for name in () if issubclass(cls, usual) else (*describe(usual), "temperature"):
        options.preset.pop(f"search.{name}", None)
    noise = {**cls.self_play_noise, "temperature": cls.self_play_temperature}
    options.preset = {f"search.{name}": value for name, value in noise.items()} | options.preset
    skip = ["seconds", *["random_symmetry"] * (not game.symmetry_table)]
    skip += ["score_utility"] * (not has_territory)
    return build_search(options, "search.", search, options.build(cls, "search."), skip)


def _adjudicator(options: Options, has_territory: bool) -> Adjudicator:
    settled = options.build(Settled, "selfplay.") if has_territory else Settled()
    if not options.read("resign.enabled", _RESIGN, False):
        options.explain(["resign."], "needs resign.enabled=true")
        return settled if settled.settled else Adjudicator()
    known = options.resolved
    if known.get("loss.ownership") or known.get("loss.score") or settled.settled:
        raise UserError(
            "a resigned game has no ownership or score; set both losses and selfplay.settled to 0"
        )
    if known.get("search.objective") == "score":
        raise UserError("a search for the score cannot resign; set search.objective=result")
    return options.build(Resignation, "resign.")


def _dtype(options: Options, model: Model) -> str:
    """The setting is stored as it was asked for, so a run can move between devices."""
    asked, native = options.read("selfplay.precision", _PRECISION, "float32"), runtime.half_dtypes()
    if asked == "auto":
        gains = model.is_faster_in_half or runtime.has_accelerator()
        return native[0] if native and gains else "float32"
    if asked not in ("float32", *native):
        _log.warning("these devices have no fast %s, so self-play runs in float32", asked)
    return asked if asked in native else "float32"
