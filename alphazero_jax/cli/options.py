"""absl flags from the fields of a `Settings` class."""

from collections.abc import Sequence

from absl import flags

from alphazero_jax.errors import UserError
from alphazero_jax.settings import Settings, describe


def define_settings(values: flags.FlagValues, cls: type[Settings], defaults: Sequence[str]) -> None:
    """Defines a dotted flag for each field. Help shows the default of those in `defaults`."""
    for name, declared in describe(cls).items():
        text = declared.help
        if 0 < len(declared.choices) < 6:
            text += f" One of: {', '.join(declared.choices)}."
        default = cls().flat()[name] if name in defaults else None
        if declared.kind is bool:
            flags.DEFINE_boolean(name, default, text, flag_values=values)
        else:  # `Settings` parses the text, so that a flag and a player key fail alike.
            flags.DEFINE_string(
                name, None if default is None else str(default), text, flag_values=values
            )


def given_settings(values: flags.FlagValues, cls: type[Settings]) -> dict[str, object]:
    """Returns the settings that the command line set, and no defaults."""
    return {name: values[name].value for name in describe(cls) if values[name].present}


def require_no_arguments(positional: Sequence[str]) -> None:
    if positional:
        raise UserError(f"unexpected argument {positional[0]!r}; write flags as --name=value")
