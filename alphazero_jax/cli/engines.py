"""What the commands `gtp`, `uci` and `usi` share."""

import contextlib
import io
import logging
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

from absl import flags

from alphazero_jax.cli.options import define, define_settings, given_settings
from alphazero_jax.config.settings import Settings
from alphazero_jax.errors import UserError
from alphazero_jax.storage.files import writing

_STDIN, _STDOUT, _STDERR = range(3)


def define_engine_flags(values: flags.FlagValues, config: type[Settings]) -> None:
    define_settings(values, config)
    define(values, "log", "A file to which the dialogue and any warnings are added.")


def run_engine(
    serve: Callable[..., None],
    config: type[Settings],
    values: flags.FlagValues,
    positional: list[str],
) -> None:
    if len(positional) > 1:
        raise UserError("an engine takes one player, such as auto:net=go9")
    player = next(iter(positional), None)
    settings = given_settings(values, config)
    # Not `sys.stdin`: at exit, Python would wait for the lock that the reading thread holds.
    commands = io.BufferedReader(io.FileIO(_STDIN, closefd=False))
    with _replies_alone(Path(values.log or os.devnull).expanduser()) as replies:
        serve(commands, replies, player, settings)


@contextlib.contextmanager
def _replies_alone(log: Path) -> Iterator[BinaryIO]:
    """Yields the real stdout. All else goes to `log`, since some clients read stderr as replies."""
    with contextlib.ExitStack() as stack:
        with writing(log):
            file = stack.enter_context(log.open("a", errors="backslashreplace"))
        handler = logging.StreamHandler(file)
        logger = logging.getLogger("alphazero_jax.protocols")
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        logger.handlers = [handler]
        logger.propagate = False
        logger.setLevel(logging.INFO)
        stdout, stderr = (stack.enter_context(open(os.dup(n), "wb", 0)) for n in (_STDOUT, _STDERR))
        stack.callback(os.dup2, stderr.fileno(), _STDERR)
        for number in (_STDOUT, _STDERR):
            os.dup2(file.fileno(), number)
        yield stdout
