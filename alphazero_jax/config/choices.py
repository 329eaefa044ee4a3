"""Flags that choose a part's class, by one of our names or as `FILE.py:CLASS`."""

from collections.abc import Mapping
from typing import Any

from alphazero_jax.config.flags import Flags
from alphazero_jax.config.settings import Setting, describe, is_ours
from alphazero_jax.config.user_code import load_class, source_of
from alphazero_jax.errors import unknown
from alphazero_jax.game_names import names_code


def name_of(cls: type, ours: Mapping[str, type]) -> str:
    """Returns the name by which a flag chooses a class."""
    named = (name for name, each in ours.items() if each is cls)
    return next(named, cls.__name__ if is_ours(cls) else source_of(cls))


def chosen_name(flags: Flags, flag: str, ours: Mapping[str, type], current: str) -> str | None:
    """Returns the name of the class that is to replace the `current` one, or None.

    It also says whose settings those of the other classes are, in case one is given.
    """
    declared = Setting(f"One of {', '.join(ours)}, or your own FILE.py:CLASS.")
    name = flags.replacement(flag, declared, current)
    if name is not None and name not in ours and not names_code(name):
        raise unknown(flag, name, ours)
    prefix = flag[: flag.rfind(".") + 1]
    for field in {field for cls in ours.values() for field in describe(cls)}:
        owners = [other for other in ours if field in describe(ours[other])]
        if (name or current) not in owners:
            either = " or ".join(filter(None, (", ".join(owners[:-1]), owners[-1])))
            flags.explain([prefix + field], f"is for {either}, and {flag} is {name or current}")
    return name


def chosen_class(
    flags: Flags, flag: str, ours: Mapping[str, type], base: type, current: str
) -> Any:
    """Returns the subclass of `base` that is to replace the part called `current`, or None."""
    name = chosen_name(flags, flag, ours, current)
    return name and (ours.get(name) or load_class(name, base))


def listed_classes(flags: Flags, flag: str, names: str | None, base: type) -> list[Any]:
    """Returns the user's classes in the value of a flag, which has commas between them."""
    flags.require_named(flag)
    return [load_class(name.strip(), base) for name in (names or "").split(",") if name.strip()]
