"""The two kinds of failure that are reported in one line, without a traceback."""

import contextlib
import difflib
from collections.abc import Iterable, Iterator


class UserError(ValueError):
    """A mistake in what was asked for. The message names the cause and the fix."""


class RunError(RuntimeError):
    """A fault that stopped valid work: a full disk, a diverged loss, a failed outside engine."""


@contextlib.contextmanager
def about(subject: str) -> Iterator[None]:
    """Starts the message of any `UserError` with what it is about."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{subject}: {error}") from error


def unknown(kind: str, name: object, known: Iterable[str]) -> UserError:
    """Returns the error for a name that is not among the `known` ones."""
    options = list(known)
    if not options:
        return UserError(f"unknown {kind} {name!r}; there are none, so leave it out")
    nearest = difflib.get_close_matches(str(name), options, n=3)
    if len(options) > 16 and nearest:
        return UserError(f"unknown {kind} {name!r}; did you mean {' or '.join(nearest)}?")
    return UserError(f"unknown {kind} {name!r}; choose from {', '.join(options)}")


def first_line(error: BaseException) -> str:
    """Returns the start of another library's message, short enough to quote in ours."""
    lines = str(error).strip().splitlines()
    return lines[0][:200] if lines else type(error).__name__
