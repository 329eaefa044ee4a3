"""The `[[variant]]` tables of a study file, with their grids spread out."""

import dataclasses
import itertools
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

from flax import traverse_util

from alphazero_jax.errors import UserError, about, unknown

MAX_VARIANTS = 200
SHARED_FIELDS: dict[str, Any] = {"player": str, "keys": dict, "train": dict, "against": str | list}
"""What the top of the file may give for all variants."""

_FIELDS = SHARED_FIELDS | {"name": str, "published": str}
_KINDS = {
    str: "text",
    int: "a whole number",
    int | float: "a number",
    dict: "a table",
    list: "a list",
    str | list: "a name or a list of names",
}
_PLACEHOLDER = re.compile(r"\{([\w.]+)\}")


@dataclasses.dataclass(frozen=True)
class Variant:
    """One point of a grid.

    Attributes:
        name: its name in the results.
        player: a player in its text form.
        keys: changes to that player's keys.
        train: changes to the recipe; None if the file names no training for it.
        against: the names that it plays.
        published: what a paper found for it.
        grid: the name of its table, as written.
        point: its value on each axis of that grid.
        shared: those of its keys and settings that the file gives all variants. They may go unread.
    """

    name: str
    player: str
    keys: Mapping[str, object] = dataclasses.field(default_factory=dict)
    train: Mapping[str, object] | None = None
    against: tuple[str, ...] = ()
    published: str = ""
    grid: str = ""
    point: Mapping[str, object] = dataclasses.field(default_factory=dict)
    shared: frozenset[str] = frozenset()

    def line(self, axis: str) -> str:
        """Returns the name shared by the variants of its grid that differ only on `axis`."""
        others = {name: value for name, value in self.point.items() if name != axis}
        return _fill(self.grid, others | {axis: ""}, listed=others).strip(" ,=") or _short(axis)


def require_fields(table: Mapping[str, Any], fields: Mapping[str, Any]) -> None:
    """Refuses a field that is unknown or of the wrong kind."""
    for name, value in table.items():
        if name not in fields:
            raise unknown("field", name, fields)
        if not isinstance(value, fields[name]):
            raise UserError(f"{name} must be {_KINDS[fields[name]]}, not {value!r}")


def dotted(table: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a table with dotted names, since TOML reads `search.simulations` as nested tables."""
    return dict(traverse_util.flatten_dict(dict(table), sep="."))


def read_variants(tables: list[Any], shared: Mapping[str, Any]) -> list[Variant]:
    """Returns every variant. `shared` holds the fields from the top of the file."""
    variants: dict[str, Variant] = {}
    for number, table in enumerate(tables, start=1):
        with about(f"variant {number}"):
            if not isinstance(table, dict):
                raise UserError("it is not a table; start each one with [[variant]]")
            require_fields(table, _FIELDS)
            for variant in _spread(table, shared, room=MAX_VARIANTS - len(variants)):
                if variant.name in variants:
                    raise UserError(f"the name {variant.name!r} is used twice; rename one")
                variants[variant.name] = variant
    return list(variants.values())


def _spread(table: dict[str, Any], shared: Mapping[str, Any], room: int) -> Iterator[Variant]:
    """Yields the variants of one table.

    Each list among the keys and training settings is an axis of a grid.
    """
    if not table.get("name", "").strip():
        raise UserError('it has no name; add name = "..."')
    keys, train = (dotted(shared.get(f, {})) | dotted(table.get(f, {})) for f in ("keys", "train"))
    own = dotted(table.get("keys", {})) | dotted(table.get("train", {}))
    axes = {name: values for name, values in (keys | train).items() if isinstance(values, list)}
    for name, values in axes.items():
        if not values:
            raise UserError(f"the grid of {name} is empty; list one or more values")
    if math.prod(map(len, axes.values())) > room:
        raise UserError(f"a study has at most {MAX_VARIANTS} variants; shorten the grids")
    rivals = table.get("against", shared.get("against", []))
    rivals = [rivals] if isinstance(rivals, str) else rivals

    for combination in itertools.product(*axes.values()):
        point = dict(zip(axes, combination, strict=True))
        own_keys, own_train = ({n: point.get(n, v) for n, v in g.items()} for g in (keys, train))
        yield Variant(
            name=_fill(table["name"], point, listed=point),
            player=table.get("player", shared.get("player", "gumbel")),
            keys=own_keys,
            train=own_train if "train" in table or "train" in shared else None,
            against=tuple(_fill(str(rival), point, listed={}) for rival in rivals),
            published=table.get("published", ""),
            grid=table["name"],
            point=point,
            shared=frozenset((keys | train).keys() - own.keys() - axes.keys()),
        )


def _fill(template: str, point: Mapping[str, object], listed: Mapping[str, object]) -> str:
    """Puts values in place of `{axis}`, and appends those of `listed` that have no such place."""
    texts = {name: _text(point[axis]) for axis in point for name in (_short(axis), axis)}
    places = set(_PLACEHOLDER.findall(template))
    if missing := places - texts.keys():
        raise unknown("axis", min(missing), point)
    rest = [f"{_short(axis)}={texts[axis]}" for axis in listed if not {axis, _short(axis)} & places]
    return " ".join([*_PLACEHOLDER.sub(lambda found: texts[found[1]], template).split(), *rest])


def _short(axis: str) -> str:
    return axis.rpartition(".")[2]


def _text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
