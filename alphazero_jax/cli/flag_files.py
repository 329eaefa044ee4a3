"""Files of flags, as people type them. absl's own reader takes a line as it is, and names none."""

import dataclasses
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from absl import flags

from alphazero_jax.errors import UserError, about
from alphazero_jax.storage.files import read_text

_FLAGFILE = re.compile(r"--?flagfile(?:=(.*))?")
_FLAG = re.compile(r"--?([\w.]+)(?:(?:\s*=|\s)\s*(.*))?")
_QUOTED = re.compile(r"""(["'])(.*)\1""")
_COMMENTED = re.compile(r"""(?:#|//)|((?:"[^"]*"|'[^']*'|[^"'])*?)\s#""")
_MOST_NESTING = 8


@dataclasses.dataclass(frozen=True)
class Argument:
    """A word of the command line, and its `place` if a file gave it."""

    text: str
    place: str = ""

    def is_named_in(self, message: str) -> bool:
        name, _, value = self.text.lstrip("-").partition("=")
        names = f"{re.escape(name)}|{re.escape(name.removeprefix('no'))}"
        is_quoted = repr(self.text) in message or (value and repr(value) in message)
        return bool(is_quoted or re.search(rf"(?<![\w.])(?:{names})(?![\w.])", message))


def expanded(
    given: Iterable[Argument], values: flags.FlagValues, is_open: bool, depth: int = 0
) -> list[Argument]:
    """Returns the arguments, with the lines of each `--flagfile` in its place.

    A command that `is_open` takes flags of any name.
    """
    arguments = []
    rest = iter(given)
    for argument in rest:
        if not (found := _FLAGFILE.fullmatch(argument.text)):
            arguments.append(argument)
            continue
        with about(argument.place or "--flagfile"):
            if depth == _MOST_NESTING:
                raise UserError("the files of flags include each other; leave one out")
            path = Path(found[1] or next(rest, Argument("")).text).expanduser()
            lines = read_text(path, "a file of flags").splitlines()
        inner = (
            Argument(text, f"{path}, line {number}")
            for number, line in enumerate(lines, start=1)
            for text in _words(line, values, is_open)
        )
        arguments += expanded(inner, values, is_open, depth + 1)
    return arguments


def located(message: str, arguments: Iterable[Argument]) -> str:
    """Adds the file and the line of each flag that a message of an error names."""
    cause = message.partition("; ")[0]
    named = [each for each in arguments if each.place and each.is_named_in(cause)]
    places = "; ".join(f"{each.text[:40]} is in {each.place}" for each in named[-3:])
    return f"{message} ({places})" if named else message


def _words(line: str, values: flags.FlagValues, is_open: bool) -> Iterator[str]:
    """Yields each flag of a line as `--name=value`. A value may hold spaces, quoted or not."""
    commented = _COMMENTED.match(line.strip())
    line = ((commented[1] or "") if commented else line).strip().removesuffix(" \\")
    names = r"[\w.]+" if is_open else "|".join(map(re.escape, ["flagfile", *values]))
    for part in re.split(rf"\s(?=--(?:no)?(?:{names})(?![^=\s]))", line):
        text = _unquoted(part.strip())
        if (flag := _FLAG.fullmatch(text)) and flag[2] is not None:
            yield f"--{flag[1]}={_unquoted(flag[2])}"
        elif text:
            yield text


def _unquoted(text: str) -> str:
    quoted = _QUOTED.fullmatch(text)
    return quoted[2] if quoted else text
