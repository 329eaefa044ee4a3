"""`alphazero-jax COMMAND`: parses the flags, runs the command and reports errors in one line."""

import gc
import importlib
import logging
import os
import signal
import sys
from collections.abc import Sequence
from types import ModuleType

from absl import flags

import alphazero_jax
from alphazero_jax.cli.flag_files import Argument, expanded, located
from alphazero_jax.cli.options import define_named, flag_help
from alphazero_jax.errors import RunError, UserError, first_line, unknown

COMMANDS = "train match score play gtp uci usi analyze study records export report bench".split()  # noqa: SIM905
_OFF_THE_ACCELERATOR = "records", "export", "report"
_HELP = ("-h", "-help", "--help", "--helpshort", "--helpfull")


def main() -> None:
    """Runs the command line, and sets up the program's logging and signals."""
    handler = logging.StreamHandler(_CurrentStderr())
    handler.setFormatter(logging.Formatter("%(kind)s: %(message)s", defaults={"kind": "warning"}))
    logger = logging.getLogger("alphazero_jax")
    logger.addHandler(handler)
    logger.propagate = False
    signal.signal(signal.SIGINT, signal.default_int_handler)  # Also when a script started us.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    sys.unraisablehook = _report_unraisable
    gc.set_threshold(100_000)  # Importing and tracing JAX make many objects and little garbage.
    if sys.argv[1:2] and sys.argv[1] in _OFF_THE_ACCELERATOR:  # A run may be using it.
        os.environ["JAX_PLATFORMS"] = "cpu"
    # JAX would take three quarters of a GPU, which only a run has a use for.
    if sys.argv[1:2] != ["train"] or {"--dry_run", *_HELP} & {*sys.argv}:
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    status = run(sys.argv[1:])
    if status == 1 and "jax" in sys.modules and sys.modules["jax"].distributed.is_initialized():
        sys.stdout.flush()
        os._exit(status)  # An orderly exit would wait for the host that has gone.
    sys.exit(status)


def _report_unraisable(unraisable: "sys.UnraisableHookArgs") -> None:
    """Reports an exception that cannot be raised, unless it is about a closed event loop.

    When one read or write of a checkpoint fails, each of the others would print this.
    """
    if str(unraisable.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(unraisable)


def run(arguments: Sequence[str]) -> int:
    """Runs one command line, and returns its exit status."""
    try:
        _dispatch(arguments)
    except (UserError, RunError) as error:
        print("error:", *str(error).splitlines(), file=sys.stderr)
        return 2 if isinstance(error, UserError) else 1
    except BrokenPipeError:  # As after `| head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0


def _dispatch(arguments: Sequence[str]) -> None:
    name, *rest = arguments or ["help"]
    if name in ("help", *_HELP):
        print(_overview())
        return
    if name == "--version":
        print(alphazero_jax.__version__)
        return
    if name not in COMMANDS:
        raise unknown("command", name, COMMANDS)
    command = _command(name)
    values = flags.FlagValues()
    command.define_flags(values)
    wants_help = any(each in _HELP for each in rest)
    is_open = hasattr(command, "settings_help")
    if wants_help and not is_open:
        print(f"{command.__doc__}\n{flag_help(values)}")
        return
    given = expanded((Argument(each) for each in rest if each not in _HELP), values, is_open)
    try:
        texts = [argument.text for argument in given]
        fixed = flag_help(values)
        positional = _parse(values, define_named(values, texts) if is_open else texts)
        alphazero_jax.start_runtime()
        if wants_help:
            print(f"{command.__doc__}\n{fixed}\n\n{command.settings_help(values)}")
        else:
            command.run(values, positional)
    except UserError as error:
        raise UserError(located(str(error), given)) from error


def _parse(values: flags.FlagValues, arguments: Sequence[str]) -> list[str]:
    try:
        return values(["alphazero-jax", *arguments])[1:]
    except flags.UnrecognizedFlagError as error:
        raise unknown("flag", f"--{error.flagname}", (f"--{name}" for name in values)) from None
    except flags.Error as error:
        raise UserError(f"{first_line(error)}; see --help") from None


def _command(name: str) -> ModuleType:
    """Returns a command's module, which imports JAX only when it runs so that help is quick."""
    return importlib.import_module(f"alphazero_jax.cli.{name}")


def _overview() -> str:
    lines = (f"  {name:9}{str(_command(name).__doc__).splitlines()[0]}" for name in COMMANDS)
    return "\n".join(["usage: alphazero-jax COMMAND [--help]\n", *lines])


class _CurrentStderr:
    """Follows `sys.stderr`, which a progress bar replaces while it is drawn."""

    def write(self, text: str) -> int:
        return sys.stderr.write(text)
