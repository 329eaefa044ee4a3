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
from alphazero_jax.game_names import names_code

_T = TypeVar("_T")
_LARGEST_INT = 2**31 - 1
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_KIND_NAMES = {bool: "true or false", int: "a whole number", float: "a finite number", str: "text"}


@dataclasses.dataclass(frozen=True)
class Setting:
    """What one field means, and the values that it may take.

    Attributes:
        needs: a condition on another field, without which nothing reads this one, such as
            `leaves>1`, `share<1` or `name=sgd|muon`.
        takes_code: whether `FILE.py:NAME` may stand in place of the `choices`.
        is_changeable: whether a resumed run may be given another value.
    """

    help: str
    low: float = -math.inf
    high: float = _LARGEST_INT
    choices: Sequence[str] = ()
    needs: str = ""
    kind: type = str
    optional: bool = False
    takes_code: bool = False
    is_changeable: bool = False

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
        is_code = self.takes_code and names_code(result)
        if self.choices and result not in self.choices and not is_code:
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
    """Declares a field of a part as a flag with help, and checks its values.

    The `limits` are `low` and `high` for a number, and `choices` for text. A class that declares
    no field so gets a flag for each of its plain numbers and texts.
    """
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
        return replaced(self, **changes)

    def _derive(self, name: str, value: object) -> None:
        """Sets a field that follows from others. `replaced` works it out again."""
        vars(self).setdefault("_as_given", {})[name] = getattr(self, name)
        object.__setattr__(self, name, value)


def arguments_of(part: object) -> dict[str, Any]:
    """Returns the arguments that a dataclass was made with."""
    fields = dataclasses.fields(part) if dataclasses.is_dataclass(part) else ()
    held = {field.name: getattr(part, field.name) for field in fields if field.init}
    return held | getattr(part, "_as_given", {})


def replaced(part: _T, **changes: Any) -> _T:
    """Returns a copy of a dataclass with `changes`, and with its derived fields made anew."""
    return type(part)(**arguments_of(part) | changes)


def settings_of(part: object) -> dict[str, Any]:
    """Returns the values of those settings of a part that apply."""
    declared = describe(type(part)).items()
    return {name: getattr(part, name, None) for name, each in declared if each.applies_to(part)}


def plain_kind(annotation: object) -> type | None:
    """Returns the `bool`, `int`, `float` or `str` that an annotation names, even as text."""
    kinds = {kind.__name__: kind for kind in _KIND_NAMES}
    return kinds.get(getattr(annotation, "__name__", str(annotation)))


def is_ours(cls: type) -> bool:
    """Returns whether a class is defined in this package."""
    return cls.__module__.startswith("alphazero_jax.")


def _describe(cls: type) -> Mapping[str, Setting]:
    described = {}
    fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    for field in fields:
        if "setting" in field.metadata:
            kind, *optional = typing.get_args(field.type) or (field.type,)
            declared = field.metadata["setting"]
            kind = plain_kind(kind) or type(field.default)
            is_optional = bool(optional) or field.default is None
            described[field.name] = dataclasses.replace(declared, kind=kind, optional=is_optional)
    if is_ours(cls):
        return described
    bases = [base for base in cls.__mro__ if is_ours(base) and dataclasses.is_dataclass(base)]
    inherited = {field.name for base in bases for field in dataclasses.fields(base)}
    if described.keys() - inherited:
        return described
    for name, parameter in inspect.signature(cls).parameters.items():
        is_own = name != "name" and (name not in inherited or name in _annotated(cls))
        if is_own and (own_kind := plain_kind(parameter.annotation)):
            described.setdefault(name, Setting(f"A field of {cls.__name__}.", kind=own_kind))
    return described


def _annotated(cls: type) -> set[str]:
    """Returns the fields that a user's own classes declare, among the bases of one."""
    own = (base for base in cls.__mro__ if not is_ours(base))
    return {name for base in own for name in inspect.get_annotations(base)}


describe: Callable[[type], Mapping[str, Setting]] = functools.cache(_describe)
"""Returns the settings of a class by the names of their fields."""
