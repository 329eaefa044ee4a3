"""`Options`: builds parts from values by name, and knows afterwards which of them applied."""

import inspect
from collections.abc import Collection, Iterable, Mapping
from typing import Any, TypeVar

from alphazero_jax.errors import UserError, first_line, unknown
from alphazero_jax.settings import Setting, describe

_T = TypeVar("_T")


class Options:
    """Values in layers: what the user has `given`, over `inherited` ones, over a `preset`.

    Attributes:
        given: each of these must be read by some part.
        inherited: those of a stored run or network. They need not be read.
        preset: a recipe's. Nor need these.
        resolved: every value that has been read, defaults included.
        declared: what each of those means.
        notes: what else the user is to be told of the parts that were built.
    """

    def __init__(self, given: Mapping[str, Any], preset: Mapping[str, Any] | None = None) -> None:
        self.given, self.preset = dict(given), dict(preset or {})
        self.inherited: dict[str, Any] = {}
        self.resolved: dict[str, Any] = {}
        self.declared: dict[str, Setting] = {}
        self.notes: list[str] = []
        self._reasons: dict[str, str] = {}
        self._changes: dict[str, tuple[str, Any]] = {}

    def get(self, name: str, default: Any = None) -> Any:
        """Looks at a value, as the type of its preset or `default`, without reading it."""
        usual = self.preset.get(name, default)
        value = (self.inherited | self.given).get(name, usual)
        return value if usual is None else Setting("", kind=type(usual)).checked(name, value)

    def read(self, name: str, declared: Setting, default: Any = None) -> Any:
        value = declared.checked(name, self._values().get(name, default))
        self.resolved[name], self.declared[name] = value, declared
        return value

    def build(
        self,
        cls: type[_T],
        prefix: str = "",
        names: Mapping[str, str] | None = None,
        *,
        skip: Collection[str] = (),
        **objects: Any,
    ) -> _T:
        """Returns a part with each field from `prefix + field`, or from its entry in `names`.

        The fields in `skip` keep their defaults, and those in `objects` get these.
        """
        declared, known = describe(cls), self._values()
        fields = (field for field in declared if field not in skip and field not in objects)
        named = {field: (names or {}).get(field, prefix + field) for field in fields}
        values = {f: declared[f].checked(n, known[n]) for f, n in named.items() if n in known}
        try:
            inspect.signature(cls).bind(**values, **objects)
        except TypeError as error:
            raise UserError(f"{cls.__name__} is {first_line(error)}; set it") from None
        try:
            part = cls(**values, **objects)
        except UserError as error:  # A part does not know its prefix.
            field, _, rest = str(error).partition(" ")
            raise UserError(f"{named.get(field, field)} {rest}") from None
        for field, name in named.items():
            if declared[field].applies_to(part):
                self.resolved[name] = getattr(part, field, values.get(field))
                self.declared[name] = declared[field]
            else:
                self.explain([name], f"needs {prefix}{declared[field].needs}")
        return part

    def change(self, reason: str, values: Mapping[str, Any]) -> None:
        """Changes the preset for the user, who can see that in `changes`."""
        for name, value in values.items():
            if name not in self.preset or value != self.preset[name]:
                first = self._changes.get(name, ("", self.preset.get(name)))[1]
                self._changes[name], self.preset[name] = (reason, first), value

    def changes(self) -> list[str]:
        """Returns a sentence for each reason that changed values which apply."""
        found: dict[str, list[str]] = {}
        for name, (reason, before) in self._changes.items():
            is_the_presets = name not in self.given and name not in self.inherited
            if is_the_presets and self.resolved.get(name, before) != before:
                found.setdefault(reason, []).append(f"{name}={self.resolved[name]!r}")
        return [f"{reason}, the recipe sets {', '.join(each)}" for reason, each in found.items()]

    def explain(self, names: Iterable[str], reason: str) -> None:
        """Says why these may go unread. A name that ends in a dot stands for all below it."""
        self._reasons = dict.fromkeys(names, reason) | self._reasons

    def refuse_unread(self, kind: str, optional: Collection[str] = ()) -> None:
        for name, value in self.given.items():
            if name not in self.resolved and name not in optional:
                group = str(name).partition(".")[0] + "."
                if reason := self._reasons.get(name) or self._reasons.get(group):
                    raise UserError(f"{name}={value} {reason}; leave it out")
                raise unknown(kind, name, self.resolved)

    def _values(self) -> dict[str, Any]:
        return self.preset | self.inherited | self.given
