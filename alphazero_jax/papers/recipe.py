"""`Recipe`: a paper as values for flags, and what the papers on records share."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import jax

from alphazero_jax.game_names import is_go, names_code
from alphazero_jax.games.game import Game
from alphazero_jax.games.go.game import GoGame
from alphazero_jax.learning.optimizers import Optimizer, Scheduled
from alphazero_jax.models.layers import hidden_matrices
from alphazero_jax.models.model import Model
from alphazero_jax.options import Options
from alphazero_jax.settings import Setting
from alphazero_jax.training.stage import Stage

Preset = dict[str, Any]
_MUON_FOR = "optimizer.muon_for"
_WEIGHTS = Setting(
    "Which weights of your network Muon trains: those of its hidden layers, or only the "
    "convolution kernels and what is named matrix.",
    choices=("hidden", "named"),
)


@dataclasses.dataclass(frozen=True)
class Recipe:
    """What `--recipe` names.

    Attributes:
        preset: its values, by the names of their flags.
        scales: the changes to those at each `--scale`.
        adapt: changes them for the named game, or for what the user has given.
        shares: of a paper that learns from records, each stage's share of a run's total.
        stages: yields those stages in order, from the options, the game and the model.
    """

    preset: Preset
    scales: Mapping[str, Preset]
    adapt: Callable[[Options, str], None] = lambda options, game: None
    shares: Mapping[str, float] | None = None
    stages: Callable[[Options, GoGame, Any], Iterable[Stage]] | None = None


def group(prefix: str, /, **values: Any) -> Preset:
    """Returns values by their dotted names."""
    return {f"{prefix}.{name}": value for name, value in values.items()}


def with_masks_in_go(options: Options, game: str) -> None:
    """A `Recipe.adapt`. Without them a young network passes at once, and learns nothing."""
    if is_go(game):
        options.change(f"for {game}", group("network", mask_eyes=True, pass_after=0.62))


def build_optimizer(options: Options, prefix: str, *skip: str) -> Optimizer:
    """Returns the optimiser of the flags below `prefix`, without the fields in `skip`."""
    prefix += "optimizer."
    optimizer = options.build(Optimizer, prefix, {"l2": "loss.l2"}, skip=skip)
    rule = options.build(Scheduled, prefix, batch=optimizer.batch)
    return dataclasses.replace(optimizer, transformation=rule)


def for_own_network(options: Options, optimizer: Optimizer, model: Model, game: Game) -> Optimizer:
    """Gives Muon the hidden layers of a user's network, whatever their names, and says so."""
    rule = optimizer.transformation
    has_muon = isinstance(rule, Scheduled) and rule.name == "muon"
    options.explain([_MUON_FOR], "is for your own network under muon")
    if not (has_muon and names_code(model.architecture)):
        return optimizer
    assert isinstance(rule, Scheduled)
    if options.read(_MUON_FOR, _WEIGHTS, "hidden") == "hidden":
        rule = dataclasses.replace(rule, matrices=hidden_matrices(model, game))
    shares: dict[bool, list[str]] = {True: [], False: []}
    for path, array in jax.tree.leaves_with_path(model.param_shapes(game)["params"]):
        if array.ndim > 1:
            name = jax.tree_util.keystr(path, simple=True, separator="/")
            shares[rule.is_for_muon(path, array)].append(name)
    muon, others = ", ".join(shares[True]) or "nothing", ", ".join([*shares[False], "the vectors"])
    options.notes.append(f"Muon trains {muon}; AdamW trains {others}")
    return dataclasses.replace(optimizer, transformation=rule)
