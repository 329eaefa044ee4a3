"""The settings of a part: fields of its frozen dataclass that check and describe themselves.

Flags, player keys and `config.json` are all derived from such fields.
"""

import dataclasses
import functools
import inspect
import math
import numbers
import re
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, TypeVar

from alphazero_jax.errors import UserError, require_kind, unknown

_T = TypeVar("_T")
_LARGEST_INT = 2**31 - 1
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_KIND_NAMES = {bool: "true or false", int: "a whole number", float: "a finite number", str: "text"}


@dataclasses.dataclass(frozen=True)
class Setting:
    """What one field means, and the values that it may take.

    `needs` is a condition on another field, without which nothing reads this one:
    `leaves>1`, `share<1` or `name=sgd|muon`.
    """

    help: str
    low: float = -math.inf
    high: float = _LARGEST_INT
    choices: Sequence[str] = ()
    needs: str = ""
    kind: type = str
    optional: bool = False

    def applies_to(self, part: object) -> bool:
        if not self.needs:
            return True
        field, relation, bound = re.split("([<=>])", self.needs)
        value = getattr(part, field)
        if relation == "=":
            return str(value) in bound.split("|")
        return bool((value or 0) > float(bound) if relation == ">" else value < float(bound))

    @property
    def has_ceiling(self) -> bool:
        return self.high < _LARGEST_INT

    def checked(self, name: str, value: object) -> Any:
        """Returns `value` as this field's type, parsing it if it is text."""
        if value is None and self.optional:
            return None
        try:
            result = _convert(self.kind, value)
        except (KeyError, ValueError, OverflowError):
            raise UserError(f"{name} must be {_KIND_NAMES[self.kind]}, not {value!r}") from None
        if self.choices and result not in self.choices:
            raise unknown(name, result, self.choices)
        if self.kind in (int, float) and result < self.low:
            raise UserError(f"{name} must be at least {self.low}, not {value}")
        if self.kind in (int, float) and result > self.high:
            raise UserError(f"{name} must be at most {self.high}, not {value}")
        return result


def _convert(kind: type, value: Any) -> Any:
    if kind is bool:
        return _BOOLEANS[str(value).lower()]
    accepted = {int: numbers.Integral, float: numbers.Real, str: str}[kind]
    if isinstance(value, bool) or not isinstance(value, str | accepted):
        raise ValueError(value)
    result = kind(value)
    if kind is float and not math.isfinite(result):
        raise ValueError(value)
    return result


def setting(default: _T, help: str, **limits: Any) -> _T:
    """Declares a field of a `Settings` class; `limits` are those of a `Setting`."""
    return dataclasses.field(default=default, metadata={"setting": Setting(help, **limits)})


@dataclasses.dataclass(frozen=True)
class Settings:
    """A record whose `setting` fields are parsed and checked, and whose others have their type."""

    def __post_init__(self) -> None:
        declared = describe(type(self))
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if "setting" in field.metadata:
                checked = declared[field.name].checked(field.name, value)
                object.__setattr__(self, field.name, checked)
            else:
                require_kind(field.name, value, field.type)

    def updated(self, changes: Mapping[str, Any]) -> Self:
        """Returns a copy with `changes` to its settings, given as values or as text."""
        for name in changes:
            if name not in describe(type(self)):
                raise unknown("setting", name, describe(type(self)))
        return dataclasses.replace(self, **changes)


def settings_of(part: object) -> dict[str, Any]:
    """Returns the values of those settings of a part that apply."""
    declared = describe(type(part)).items()
    return {name: getattr(part, name, None) for name, each in declared if each.applies_to(part)}


def plain_kind(annotation: object) -> type | None:
    """Returns the `bool`, `int`, `float` or `str` that an annotation names, even as text."""
    kinds = {kind.__name__: kind for kind in _KIND_NAMES}
    return kinds.get(getattr(annotation, "__name__", str(annotation)))


def _describe(cls: type) -> Mapping[str, Setting]:
    described = {}
    fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    for field in (field for field in fields if "setting" in field.metadata):
        kind, *optional = typing.get_args(field.type) or (field.type,)
        declared = field.metadata["setting"]
        described[field.name] = dataclasses.replace(declared, kind=kind, optional=bool(optional))
    if not cls.__module__.startswith("alphazero_jax."):
        for name, parameter in inspect.signature(cls).parameters.items():
            if (own := plain_kind(parameter.annotation)) and name != "name":
                described.setdefault(name, Setting(f"A field of {cls.__name__}.", kind=own))
    return described


describe: Callable[[type], Mapping[str, Setting]] = functools.cache(_describe)
"""Returns the settings of a class. Each plain number or text that a user's takes is one."""
