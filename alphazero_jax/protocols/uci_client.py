"""Talks UCI to an engine, or USI, which differs only in a few words."""

import difflib
import itertools
import re
from collections.abc import Iterable

from alphazero_jax.protocols.process import EngineProcess

_OPTION = re.compile(r"option\s+name\s+(.+?)\s+type\s+(\S+)(.*)")
_RANGE = re.compile(r"\bmin\s+(-?[0-9]+)\s+max\s+(-?[0-9]+)")
_MOST_GREETING = 10_000


class UciClient(EngineProcess):
    """A process that speaks UCI or USI."""

    def greet(self, protocol: str, options: Iterable[tuple[str, str]]) -> None:
        """Sets the options. An engine would pass over a wrong one, so they are checked here."""
        lines = itertools.takewhile(f"{protocol}ok".__ne__, self.lines_after(protocol))
        found = filter(None, map(_OPTION.match, itertools.islice(lines, _MOST_GREETING)))
        offered = {_plain(option[1]): option for option in found}
        for name, value in options:
            if _plain(name) not in offered:
                names = [option[1] for option in offered.values()]
                near = difflib.get_close_matches(name, names, n=1)
                raise self.fault(f"has no option {name!r}; try {', '.join(near or names)}")
            self._set(offered[_plain(name)], value)

    def wait(self) -> None:
        next(line for line in self.lines_after("isready") if line == "readyok")

    def best_move(self, limits: str, timeout: float) -> str:
        replies = map(str.split, self.lines_after(f"go {limits}", timeout))
        return "".join(next(words for words in replies if words[:1] == ["bestmove"])[1:2])

    def _set(self, option: re.Match[str], value: str) -> None:
        name, kind, details = option.groups()
        if kind == "spin" and (ends := _RANGE.search(details)):
            low, high = map(int, ends.groups())
            if not (re.fullmatch("-?[0-9]{1,18}", value) and low <= int(value) <= high):
                raise self.fault(f"takes a whole number from {low} to {high} for {name}")
        if kind == "check" and (value := value.lower()) not in ("true", "false"):
            raise self.fault(f"takes true or false for {name}")
        if kind == "combo" and f" var {value} ".lower() not in f"{details} ".lower():
            raise self.fault(f"has no {value!r} for {name}")
        self.tell(f"setoption name {name} value {value}")


def _plain(name: str) -> str:
    """Capitals do not count, and an underscore may stand for a space."""
    return name.lower().replace("_", " ")
