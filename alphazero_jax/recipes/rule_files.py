"""A user's own selection rule, named as `FILE.py:CLASS` or `MODULE:CLASS`."""

import inspect
import typing
from collections.abc import Mapping
from typing import Any

from alphazero_jax.errors import UserError, first_line, unknown
from alphazero_jax.search.rules.rule import Rule
from alphazero_jax.settings import Setting
from alphazero_jax.storage.user_code import code_digest, load_class


def load_rule_class(source: str) -> type[Rule]:
    """Runs the user's code, and returns the class that it defines."""
    if ":" not in source:
        raise UserError("it needs a rule's file and class, as in rule=my_rule.py:MyRule")
    cls: type[Rule] = load_class(source, Rule)
    return cls


def rule_keys(cls: type[Rule]) -> dict[str, Setting]:
    """Returns the dataclass fields of a rule that can be written as text."""
    hints = typing.get_type_hints(cls)
    return {
        name: Setting(name, kind=hints[name])
        for name in inspect.signature(cls).parameters
        if hints.get(name) in (bool, int, float, str)
    }


def make_own_rule(cls: type[Rule], keys: Mapping[str, object]) -> Rule:
    declared = rule_keys(cls)
    for name in keys:
        if name not in declared:
            raise unknown("key", name, declared)
    try:
        rule = cls(**{name: declared[name].checked(name, value) for name, value in keys.items()})
        hash(rule)
    except TypeError as error:
        raise UserError(
            f"{first_line(error)}; a rule is a frozen dataclass, with a key for each field that "
            "has no default"
        ) from error
    return rule


def rule_identity(rule: Rule) -> dict[str, Any]:
    """Returns what changes when the rule's code or its fields do."""
    cls = type(rule)
    fields = {name: getattr(rule, name) for name in rule_keys(cls)}
    return {"class": cls.__name__, "code": code_digest(cls), "fields": fields}
