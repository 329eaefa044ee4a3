"""Frozen dataclasses whose fields check themselves and can be set by dotted name.

Flags, player keys and `config.json` are all derived from such fields.
"""

import dataclasses
import functools
import math
import numbers
import typing
from collections.abc import Mapping, Sequence
from typing import Any, Self, TypeVar

from alphazero_jax.errors import UserError, unknown

_T = TypeVar("_T")
_LARGEST_INT = 2**31 - 1
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_KIND_NAMES = {bool: "true or false", int: "a whole number", float: "a finite number", str: "text"}


@dataclasses.dataclass(frozen=True)
class Setting:
    """What one field means, and the values that it may take."""

    help: str
    low: float = -math.inf
    high: float = _LARGEST_INT
    choices: Sequence[str] = ()
    kind: type = str
    optional: bool = False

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
    """Declares a field of a `Settings` class; `limits` are `low`, `high` or `choices`."""
    return dataclasses.field(default=default, metadata={"setting": Setting(help, **limits)})


@dataclasses.dataclass(frozen=True)
class Settings:
    """A record of `setting` fields and of nested `Settings`."""

    def __post_init__(self) -> None:
        for name, declared in describe(type(self)).items():
            if "." not in name:
                object.__setattr__(self, name, declared.checked(name, getattr(self, name)))

    def flat(self) -> dict[str, Any]:
        """Returns every value by its dotted name."""
        return {
            name: functools.reduce(getattr, name.split("."), self) for name in describe(type(self))
        }

    @classmethod
    def checked(cls, changes: Mapping[str, object]) -> dict[str, Any]:
        """Returns `changes`, given by dotted name as values or as text, as checked values."""
        declared = describe(cls)
        for name in changes:
            if name not in declared:
                raise unknown("setting", name, declared)
        return {name: declared[name].checked(name, value) for name, value in changes.items()}

    def updated(self, changes: Mapping[str, object]) -> Self:
        """Returns a copy with `changes`, in the form that `checked` takes."""
        own: dict[str, Any] = {}
        nested: dict[str, dict[str, Any]] = {}
        for name, value in self.checked(changes).items():
            group, _, rest = name.partition(".")
            target = nested.setdefault(group, {}) if rest else own
            target[rest or name] = value
        for group, inner in nested.items():
            try:
                own[group] = getattr(self, group).updated(inner)
            except UserError as error:  # A group does not know its own name.
                is_named = str(error).startswith(tuple(f"{name} " for name in inner))
                raise UserError(f"{group}.{error}" if is_named else str(error)) from None
        return dataclasses.replace(self, **own)


def describe(cls: type) -> Mapping[str, Setting]:
    """Returns the fields of a `Settings` class, nested ones included, by dotted name."""
    return _describe(cls)


@functools.cache
def _describe(cls: type) -> Mapping[str, Setting]:
    described, hints = {}, typing.get_type_hints(cls)
    for field in dataclasses.fields(cls):
        hint = hints[field.name]
        if "setting" in field.metadata:
            kind, *optional = typing.get_args(hint) or (hint,)
            declared = field.metadata["setting"]
            described[field.name] = dataclasses.replace(
                declared, kind=kind, optional=bool(optional)
            )
        else:
            described |= {f"{field.name}.{name}": inner for name, inner in describe(hint).items()}
    return described
