"""absl flags from settings, and their help."""

import re
import textwrap
from collections.abc import Sequence
from typing import Any

from absl import flags

from alphazero_jax.config.settings import Setting, Settings, describe
from alphazero_jax.errors import UserError

_NAMED = re.compile(r"--?([A-Za-z][\w.]*)(=.*)?", re.DOTALL)


def define(values: flags.FlagValues, name: str, text: str, default: Any = None) -> None:
    """Defines a flag of its default's type, and else of text."""
    kinds = {bool: flags.DEFINE_boolean, int: flags.DEFINE_integer, list: flags.DEFINE_multi_string}
    of_kind: Any = kinds.get(type(default), flags.DEFINE_string)
    of_kind(name, default, text, flag_values=values)


def define_settings(
    values: flags.FlagValues, cls: type[Settings], only: Sequence[str] = ()
) -> None:
    """Defines a flag for each field, or `only` some."""
    for name in only or describe(cls):
        declared = describe(cls)[name]
        default = getattr(cls, name)
        # `Settings` parses any text, so that a flag and a player key fail alike.
        is_text = default is not None and declared.kind is not bool
        define(values, name, help_of(declared), str(default) if is_text else default)


def define_named(values: flags.FlagValues, arguments: Sequence[str]) -> list[str]:
    """Defines each new flag that the arguments name, since the parts they choose decide the rest.

    Returns the arguments, in which one without a value has become true, or false after `no`.
    """
    fixed = {*values, *(f"no{name}" for name in values)}
    written = list(arguments)
    for index, found in enumerate(map(_NAMED.fullmatch, arguments)):
        if found and (name := found[1]) not in fixed:
            if not found[2] and all(map(_NAMED.fullmatch, arguments[index + 1 : index + 2])):
                name, value = (name[2:], "false") if name.startswith("no") else (name, "true")
                written[index] = f"--{name}={value}"
            if name not in values:
                define(values, name, "")
    return written


def given_settings(values: flags.FlagValues, cls: type[Settings]) -> dict[str, object]:
    """Returns the settings that the command line set, and no defaults."""
    names = (name for name in describe(cls) if name in values)
    return {name: values[name].value for name in names if values[name].present}


def help_of(declared: Setting) -> str:
    text = declared.help
    if declared.choices:
        text += f" One of: {', '.join(declared.choices)}."
    if declared.has_ceiling:
        text += f" At most {declared.high:,}."
    return text


def help_entry(flag: str, text: str) -> str:
    return f"  --{flag}\n{textwrap.indent(textwrap.fill(text, 94), ' ' * 6)}"


def flag_help(values: flags.FlagValues) -> str:
    entries = []
    for flag in (values[name] for name in values):
        default = f" Default: {flag.default}." if flag.default not in (None, False, []) else ""
        name = f"[no]{flag.name}" if flag.boolean else flag.name
        entries.append(help_entry(name, flag.help + default))
    return "\n".join([*entries, help_entry("flagfile", "A file of flags, one per line.")])


def require_no_arguments(positional: Sequence[str]) -> None:
    if positional:
        raise UserError(f"unexpected argument {positional[0]!r}; write flags as --name=value")
