"""`Flags`: puts values into parts by their dotted names, and knows which of them applied."""

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, TypeVar

from alphazero_jax.config.settings import Setting, arguments_of, describe, plain_kind
from alphazero_jax.errors import UserError, first_line, unknown
from alphazero_jax.game_names import names_code

_T = TypeVar("_T")


class Flags:
    """The flags of a run, or the keys of a player, by their dotted names.

    A recipe gets them if it has an argument `flags`, and may suit its own values to them with
    `get(name, default)`, `name in flags` and `apply(part, prefix)`. It need not pass them on, since
    they are applied to what it returns.

    Attributes:
        given: what the user has set. Some part must read each of these.
        inherited: the values of a stored run or network, which need not be read.
        fitted: values that were changed for the user, such as sizes that fit the devices.
        resolved: every value that has been read, defaults included.
        declared: what each of those means.
        chosen: the names among those whose parts did not have their class's default.
        asked: the names that were looked at and not read.
        notes: what the user is to be told of the parts that were built.
        warnings: what the user asked for and does not get.
    """

    def __init__(
        self, given: Mapping[str, Any], inherited: Mapping[str, Any] | None = None
    ) -> None:
        self.given = dict(given)
        self.inherited = dict(inherited or {})
        self.fitted: dict[str, Any] = {}
        self.resolved: dict[str, Any] = {}
        self.declared: dict[str, Setting] = {}
        self.chosen: set[str] = set()
        self.asked: set[str] = set()
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self._reasons: dict[str, str] = {}

    def copy(self) -> "Flags":
        """Returns the same values, of which none has been read."""
        flags = Flags(self.given, self.inherited)
        flags.fitted = dict(self.fitted)
        return flags

    def __contains__(self, name: str) -> bool:
        return self.get(name) is not None

    def get(self, name: str, default: Any = None) -> Any:
        """Returns a value as the type of `default`, without counting it as read."""
        self.asked.add(name)
        value = self._values().get(name)
        if value is None or default is None:
            return default if value is None else value
        return Setting("", kind=type(default)).checked(name, value)

    def read(self, name: str, declared: Setting, default: Any = None) -> Any:
        """Returns a value that belongs to no part."""
        self.declared[name] = declared
        self.resolved[name] = declared.checked(name, self._values().get(name, default))
        return self.resolved[name]

    def read_if_set(self, name: str, declared: Setting) -> Any:
        """Returns a value that `config.json` leaves out unless it is set, or else None."""
        self.declared[name] = declared
        return self.read(name, declared) if self.get(name) not in (None, "") else None

    def replacement(self, name: str, declared: Setting, current: str) -> str | None:
        """Returns the name of what is to replace the part called `current`, or None."""
        value = self.read(name, declared, current)
        if value == current:
            return None
        self.require_named(name)
        return str(value)

    def require_named(self, name: str) -> None:
        """Refuses a name of code that comes from a file, and not from the user."""
        value = self.get(name, "")
        if names_code(value) and name not in self.given:
            raise UserError(f"a run's files never run code; add --{name}={value}")

    def apply(
        self,
        part: _T,
        prefix: str = "",
        names: Mapping[str, str] | None = None,
        *,
        reset: Collection[str] = (),
        **objects: Any,
    ) -> _T:
        """Returns a copy of a part in which each setting has the value of its flag, if any.

        Args:
            part: a frozen dataclass.
            prefix: stands before the name of each field, as `search.` does.
            names: the whole flag's name, for the fields that do not follow the prefix.
            reset: the fields that nothing would read. They get their class's default and no flag.
            objects: fields that get these values and no flag.
        """
        held = arguments_of(part)
        return self.build(type(part), prefix, names, start=held, reset=reset, **objects)

    def build(
        self,
        cls: type[_T],
        prefix: str = "",
        names: Mapping[str, str] | None = None,
        *,
        start: Mapping[str, Any] = {},
        reset: Collection[str] = (),
        **objects: Any,
    ) -> _T:
        """Returns a new part, as `apply` does from one with the arguments in `start`."""
        declared = describe(cls)
        fields = (field for field in declared if field not in reset and field not in objects)
        flag_of = {field: (names or {}).get(field, prefix + field) for field in fields}
        self.asked.update(flag_of.values())
        values = self._values()
        arguments = {field: value for field, value in start.items() if field not in reset}
        for field, flag in flag_of.items():
            if field in arguments and arguments[field] != getattr(cls, field, None):
                self.chosen.add(flag)
            if flag in values:
                arguments[field] = declared[field].checked(flag, values[flag])
        part = _made(cls, arguments | objects, flag_of)
        for field, flag in flag_of.items():
            if declared[field].applies_to(part):
                value = getattr(part, field, arguments.get(field))
                if (
                    self.resolved.setdefault(flag, value) != value
                ):  # A resumed run would give both one.
                    raise UserError(f"two parts have the flag {flag}, with different values")
                self.declared[flag] = declared[field]
            else:
                self.explain([flag], f"needs {prefix}{declared[field].needs}")
        return part

    def arguments(
        self, function: Callable[..., object], prefix: str, source: str, filled: Collection[str]
    ) -> dict[str, Any]:
        """Returns a value for each plain argument of a user's function, from the flag of its name.

        Args:
            function: what is to be called.
            prefix: stands before the name of each argument.
            source: the function's name in messages.
            filled: the arguments that its caller gives it.
        """
        found = {}
        for name, parameter in inspect.signature(function).parameters.items():
            if name in filled or parameter.kind in (
                parameter.VAR_POSITIONAL,
                parameter.VAR_KEYWORD,
            ):
                continue
            flag = prefix + name
            is_required = parameter.default is parameter.empty
            kind = plain_kind(parameter.annotation) or plain_kind(type(parameter.default))
            if kind and (not is_required or flag in self):
                declared = Setting(f"An argument of {source}.", kind=kind, optional=not is_required)
                found[name] = self.read(flag, declared, parameter.default)
            elif is_required:
                raise UserError(f"{source} needs {name}; add --{flag}, or give it a default")
        return found

    def explain(self, names: Iterable[str], reason: str) -> None:
        """Says why these may go unread. A name that ends in a dot stands for all below it."""
        self._reasons = dict.fromkeys(names, reason) | self._reasons

    def refuse_unread(self, kind: str, optional: Collection[str] = ()) -> None:
        """Raises for the first given value that nothing has read, unless it is `optional`."""
        for name, value in self.given.items():
            is_unset = name in self.declared and value in (None, "")
            if name in self.resolved or name in optional or is_unset:
                continue
            group = str(name).partition(".")[0] + "."
            if reason := self._reasons.get(name) or self._reasons.get(group):
                raise UserError(f"{name}={value} {reason}; leave it out")
            raise unknown(kind, name, self.declared | self.resolved)

    def _values(self) -> dict[str, Any]:
        return self.fitted | self.inherited | self.given


def _made(cls: type[_T], arguments: Mapping[str, Any], flag_of: Mapping[str, str]) -> _T:
    try:
        inspect.signature(cls).bind(**arguments)
    except TypeError as error:
        raise UserError(f"{cls.__name__} is {first_line(error)}; set it") from None
    try:
        return cls(**arguments)
    except UserError as error:  # A part knows its fields, and not their flags.
        field, _, rest = str(error).partition(" ")
        raise UserError(f"{flag_of.get(field, field)} {rest}") from None
