"""absl flags from the fields of a `Settings` class."""

from collections.abc import Sequence

from absl import flags

from alphazero_jax.errors import UserError
from alphazero_jax.settings import Settings, describe


def define_settings(
    values: flags.FlagValues, cls: type[Settings], defaults: Sequence[str], only: Sequence[str] = ()
) -> None:
    """Defines a dotted flag for each field, or `only` some. Help shows those `defaults`."""
    for name in only or describe(cls):
        declared = describe(cls)[name]
        text = declared.help
        if 0 < len(declared.choices) < 7:
            text += f" One of: {', '.join(declared.choices)}."
        if declared.has_ceiling:
            text += f" At most {declared.high:,}."
        default = cls().flat()[name] if name in defaults else None
        if declared.kind is bool:
            flags.DEFINE_boolean(name, default, text, flag_values=values)
        else:  # `Settings` parses the text, so that a flag and a player key fail alike.
            flags.DEFINE_string(
                name, None if default is None else str(default), text, flag_values=values
            )


def given_settings(values: flags.FlagValues, cls: type[Settings]) -> dict[str, object]:
    """Returns the settings that the command line set, and no defaults."""
    names = (name for name in describe(cls) if name in values)
    return {name: values[name].value for name in names if values[name].present}


def require_no_arguments(positional: Sequence[str]) -> None:
    if positional:
        raise UserError(f"unexpected argument {positional[0]!r}; write flags as --name=value")
