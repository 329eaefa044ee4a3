"""From a `SearchConfig` to its rule."""

import dataclasses
from typing import Any

from alphazero_jax.config.search import SearchConfig
from alphazero_jax.search.rules.classical import FlatMonteCarlo, Rave, Uct
from alphazero_jax.search.rules.gumbel import Gumbel
from alphazero_jax.search.rules.puct import PAPERS, Puct
from alphazero_jax.search.rules.rule import Rule

_RULES: dict[str, Any] = {
    "flat_mc": FlatMonteCarlo,
    "uct": Uct,
    "rave": Rave,
    "puct": Puct,
    "gumbel": Gumbel,
}
_EXPLORATION = {"uct": 0.4, "rave": 0.0}


def rule_settings(rule: str) -> list[str]:
    """Returns the fields of `SearchConfig` that belong to one rule."""
    return ["paper"] * (rule == "puct") + [field.name for field in dataclasses.fields(_RULES[rule])]


def make_rule(config: SearchConfig) -> Rule:
    """Returns the config's rule. A setting that is None takes the rule's or the paper's value."""
    given = {name: getattr(config, name) for name in rule_settings(config.rule)}
    given = {name: value for name, value in given.items() if value is not None}
    if config.rule == "puct":
        return dataclasses.replace(PAPERS[given.pop("paper")], **given)
    if config.rule in _EXPLORATION:
        given.setdefault("exploration", _EXPLORATION[config.rule])
    rule: Rule = _RULES[config.rule](**given)
    return rule
