"""From a recipe's `Method` and the flags to the stages of a run."""

import dataclasses
from typing import Any

from alphazero_jax.config.flags import Flags
from alphazero_jax.config.settings import replaced
from alphazero_jax.game_names import names_code
from alphazero_jax.games.game import Game
from alphazero_jax.games.go.game import GoGame
from alphazero_jax.learning.optimizers import Optimizer, Scheduled
from alphazero_jax.learning.system import System
from alphazero_jax.models.model import Model, Network
from alphazero_jax.networks import model_with_flags
from alphazero_jax.recipes import self_play
from alphazero_jax.recipes.learners import (
    OF_TERRITORY,
    heads_for,
    heads_with_flags,
    optimizer_with_flags,
)
from alphazero_jax.training.method import Method, Scale
from alphazero_jax.training.one_host import OneHostStage
from alphazero_jax.training.stage import Budget, Stage
from alphazero_jax.training.supervised import Supervised

_VARIED_KOMI = {"komi_share": "selfplay.komi_share", "komi_spread": "selfplay.komi_spread"}
_OF_GO = "board", "komi", "ko", *_VARIED_KOMI.values(), "growth.boards", *OF_TERRITORY
# Records hold few passes, and one result is too noisy a teacher for a value without a count.
_NETWORK_ON_RECORDS = {"mask_eyes": True, "pass_after": 2.0, "counting": True}
_POSITIONS_OF_A_PAPERS_ITERATION = 2**15


@dataclasses.dataclass(frozen=True)
class Sources:
    """Where a run's games come from, if not from its own network.

    Attributes:
        is_on_records: whether a recipe of self-play learns from records instead.
        games_from: another run, whose games are learned from.
        teacher: a network that plays the games.
    """

    is_on_records: bool = False
    games_from: str | None = None
    teacher: Network | None = None


def on_records(system: System, method: Method, scale: Scale) -> Method:
    """Returns a method of self-play as one supervised stage, with its network, heads and budget."""
    game = system.game
    if isinstance(game, GoGame):
        game = replaced(game, board="bitset")
    # A game's positions share one result, which a heavier value loss learns by heart.
    weight = scale.pick(0.25, paper=0.01)
    heads = [replaced(h, weight=weight) if h.name == "value" else h for h in system.heads]
    # Plain SGD would learn next to nothing in a short run.
    muon = Scheduled(name="muon", learning_rate=0.003, final_rate=0.05, weight_decay=0.05)
    stage = Supervised(
        game,
        system.model,
        heads=heads,
        optimizer=Optimizer(muon, batch=scale.pick(128, gpu=512)),
        games=scale.pick(4096, smoke=256, laptop=256),
        positions=scale.pick(8, laptop=16),
        tested=scale.pick(50_000, smoke=4096),
    )
    if scale == "paper" and method.budget.iterations:  # Its own optimiser, for as many steps.
        own = system.learner.optimizer
        examples = (own.steps or 0) * own.batch or system.positions_per_iteration
        iterations = method.budget.iterations * examples // _POSITIONS_OF_A_PAPERS_ITERATION
        optimizer = replaced(own, steps=None)
        stage = replaced(stage, optimizer=optimizer, budget=Budget(iterations=iterations))
    monitor = replaced(method.monitor, snapshot_every=20)
    return Method(stages=[stage], budget=method.budget, monitor=monitor)


def stages_with_flags(method: Method, flags: Flags, sources: Sources) -> list[Stage]:
    """Returns a method's stages in order, with each flag in the part that it names."""
    defaults = _NETWORK_ON_RECORDS if sources.is_on_records else {}
    _explain(method, flags)
    model = model_with_flags(method.model, method.game, flags, defaults)
    game = _game_with_flags(method, model, flags, sources)
    stages: list[Stage] = [
        _stage_with_flags(each, game, model, flags, sources) for each in method.stages
    ]
    if method.system and sources.games_from:
        stages.append(
            self_play.stored_games_stage(method.system, game, model, flags, sources.games_from)
        )
    elif method.system:
        system = self_play.system_with_flags(method.system, game, model, flags, sources.teacher)
        stages.append(self_play.self_play_stage(system, method.callbacks, flags, sources.teacher))
    return stages


def _game_with_flags(method: Method, model: Model, flags: Flags, sources: Sources) -> Game:
    if not isinstance(method.game, GoGame):
        return method.game
    readers = [model, *([sources.teacher.config] if sources.teacher else [])]
    keeps_ages = bool(method.stages) or any(each.reads_ages for each in readers)
    plays = method.system and not sources.games_from
    unread = () if plays else _VARIED_KOMI
    return flags.apply(method.game, "", _VARIED_KOMI, reset=unread, keeps_ages=keeps_ages)


def _stage_with_flags(
    stage: OneHostStage, game: Game, model: Model, flags: Flags, sources: Sources
) -> OneHostStage:
    parts: dict[str, Any] = {"game": game, "model": model}
    if isinstance(stage, Supervised):
        parts["source"] = self_play.records_with_flags(
            stage.source, game, model, flags, stage.prefix
        )
    if sources.is_on_records:
        heads = heads_for(stage.heads, game, stage.model, model)
        parts["heads"] = heads_with_flags(heads, game, flags, None, self_play.OF_SEARCHES)
    if optimizer := getattr(stage, "optimizer", None):
        kept = ["steps"] if sources.is_on_records else ["steps", "l2"]
        if f"{stage.prefix}optimizer.batch" not in stage.sizes():
            kept.append("batch")
        is_own = names_code(model.architecture)
        trained = replaced(stage, **parts).trained_model if is_own else model
        parts["optimizer"] = optimizer_with_flags(
            optimizer, trained, game, flags, stage.prefix, kept
        )
    return flags.apply(stage, stage.prefix, **parts)


def _explain(method: Method, flags: Flags) -> None:
    """Says why whole groups of flags would go unread."""
    game = method.game
    if not game.is_go:
        flags.explain(_OF_GO, f"is for Go, not {game.source}")
    if not game.has_symmetries:
        names = "replay.symmetries", "search.random_symmetry"
        flags.explain(names, f"needs symmetries, and {game.source} has none")
    flags.explain(["mix."], "needs --records and --mix.games, in a recipe of self-play")
    if not method.system:
        flags.explain(self_play.OF_SELF_PLAY, "is for self-play, and this run learns from records")
        flags.explain(["optimizer."], "is a stage's own here, as --supervised.optimizer.batch")
    elif not method.stages:
        flags.explain(["supervised."], "needs --records")
