"""Recipes, architectures and rules by the names that flags and files give them."""

from collections.abc import Callable, Mapping
from typing import Any

import flax.linen as nn

from alphazero_jax.errors import UserError, checks_arguments, unknown
from alphazero_jax.game_names import is_go, names_code
from alphazero_jax.models.files import UnloadedModel, read_network
from alphazero_jax.models.isotropic import Isotropic
from alphazero_jax.models.katago import KataGo
from alphazero_jax.models.mixer import Mixer
from alphazero_jax.models.model import Model, Network
from alphazero_jax.models.pooled import Pooled
from alphazero_jax.models.towers import GoModel, Tower
from alphazero_jax.models.trunks import Bottleneck, Transformer
from alphazero_jax.options import Options
from alphazero_jax.papers import alphazero, gumbel, klent
from alphazero_jax.papers.alphago import recipe as alphago
from alphazero_jax.papers.alphago.networks import AlphaGo
from alphazero_jax.papers.alphago_zero import recipe as alphago_zero
from alphazero_jax.papers.alphago_zero.network import DualConv, DualRes, SepConv, SepRes
from alphazero_jax.papers.darkforest import recipe as darkforest
from alphazero_jax.papers.darkforest.network import Darkforest
from alphazero_jax.papers.fast import recipe as fast
from alphazero_jax.papers.muzero import recipe as muzero
from alphazero_jax.papers.muzero.network import MuZero
from alphazero_jax.search.backups import PrunedMean, RunningMean, WeightedMean
from alphazero_jax.search.rules.classical import FlatMonteCarlo, Rave, Uct
from alphazero_jax.search.rules.gumbel import Gumbel
from alphazero_jax.search.rules.ments import Ments
from alphazero_jax.search.rules.puct import Puct
from alphazero_jax.search.rules.puct_v import PuctV
from alphazero_jax.search.rules.regularized import Regularized
from alphazero_jax.search.rules.rmcts import Rmcts
from alphazero_jax.search.rules.rule import Rule
from alphazero_jax.search.rules.thompson import Thompson
from alphazero_jax.settings import Setting, describe
from alphazero_jax.storage.files import PathLike
from alphazero_jax.storage.user_code import load_class

RECIPES = {
    "fast": fast.RECIPE,
    "gumbel": gumbel.RECIPE,
    "alphazero": alphazero.RECIPE,
    "alphago_zero": alphago_zero.RECIPE,
    "alphago": alphago.RECIPE,
    **darkforest.RECIPES,
    "muzero": muzero.RECIPE,
    "klent": klent.RECIPE,
}
_OF_ZERO = DualRes, SepRes, DualConv, SepConv
OF_ONE_RECIPE = AlphaGo, Darkforest, MuZero, klent.Klent
"""Each only works with the recipe of its name."""
_TOWERS = (
    gumbel.PgxExample,
    Pooled,
    Isotropic,
    Mixer,
    Bottleneck,
    Transformer,
    *_OF_ZERO,
    *OF_ONE_RECIPE,
)
ARCHITECTURES: dict[str, type[Model]] = {cls.name: cls for cls in _TOWERS} | {KataGo.name: KataGo}
RULES: dict[str, type[Rule]] = {
    "gumbel": Gumbel,
    "puct": Puct,
    "uct": Uct,
    "rave": Rave,
    "flat_mc": FlatMonteCarlo,
}
RULES |= {"regularized": Regularized, "puct_v": PuctV, "thompson": Thompson, "ments": Ments}
RULES |= {"rmcts": Rmcts}
BACKUPS = {"mean": RunningMean, "recomputed": WeightedMean, "pruned": PrunedMean}


def has_stages(settings: Mapping[str, Any]) -> bool:
    """Whether a run with these settings learns from records, and not by self-play."""
    recipe = RECIPES.get(settings.get("recipe", ""))
    on_records_alone = settings.get("records") and not settings.get("mix.games")
    return bool((recipe and recipe.stages) or on_records_alone or settings.get("stage"))


def choose(options: Options, name: str, ours: Mapping[str, type], *bases: type) -> Any:
    """Returns the class that a setting names: one of `ours`, or a user's `FILE.py:CLASS`."""
    value = options.read(name, Setting(f"One of {', '.join(ours)}, or your own FILE.py:CLASS."))
    prefix = name[: name.rfind(".") + 1]
    for field in {field for cls in ours.values() for field in describe(cls)}:
        owners = [other for other in ours if field in describe(ours[other])]
        if value not in owners:
            either = " or ".join(filter(None, (", ".join(owners[:-1]), owners[-1])))
            options.explain([prefix + field], f"is for {either}, and {name} is {value}")
    if value not in ours and not names_code(value):
        raise unknown(name, value, ours)
    return ours.get(value) or load_class(value, *bases)


def build_model(options: Options, game: str, actions: Callable[[], int] | None = None) -> Model:
    """Returns the model of the `network.*` settings. `actions` gives a module's `num_actions`."""
    of_go = [] if is_go(game) else [*describe(GoModel).keys() - {"planes"}, "counting"]
    options.explain((f"network.{name}" for name in of_go), f"is for Go, not {game}")
    cls = choose(options, "network.architecture", ARCHITECTURES, nn.Module, Model)
    if not issubclass(cls, Tower):  # A recipe's sizes are those of its own architecture.
        for name in describe(cls).keys() - describe(GoModel).keys():
            options.preset.pop(f"network.{name}", None)
    if issubclass(cls, Model):
        model: Model = options.build(cls, "network.", skip=of_go)
        return model
    known: Any = {"num_actions": actions()} if actions and "num_actions" in describe(cls) else {}
    module = options.build(cls, "network.", **known)
    return options.build(GoModel, "network.", skip=of_go, module=module)


@checks_arguments
def load_network(source: PathLike, architecture: str | Model | nn.Module | None = None) -> Network:
    """Loads a bundled name, an exported file, a checkpoint, or a work directory's newest one.

    A file never runs code. So a network of your own needs its `architecture` before it can play:
    a `Model`, a Flax module, or `FILE.py:CLASS`.
    """

    def make_model(stored: Mapping[str, Any], game: str) -> Model:
        if architecture and not names_code(stored["architecture"]):
            raise UserError(f"{source} is one of our networks; leave architecture out")
        if isinstance(architecture, nn.Module):
            return Options(stored).build(GoModel, module=architecture)
        if isinstance(architecture, Model):
            return architecture
        return stored_model(stored, game, architecture)

    return read_network(source, make_model)


def stored_model(stored: Mapping[str, Any], game: str, architecture: str | None = None) -> Model:
    """Returns the model of a file's settings. Only `architecture` can name code to run."""
    if names_code(stored["architecture"]) and not architecture:
        return UnloadedModel(stored=tuple(stored.items()))
    named = dict(stored, architecture=architecture or stored["architecture"])
    return build_model(Options({f"network.{name}": value for name, value in named.items()}), game)
