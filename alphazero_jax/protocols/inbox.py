"""The commands that a client has sent, and that are not answered yet."""

import collections
import contextlib
import dataclasses
import threading
from collections.abc import Callable, Iterator
from typing import BinaryIO

LONGEST_LINE = 1 << 16
_MOST_WAITING = 256


@dataclasses.dataclass(frozen=True)
class Command:
    """One line of input. Its `id` is empty if it has none."""

    id: str
    name: str = ""
    arguments: tuple[str, ...] = ()
    is_too_long: bool = False


BLANK = Command("")  # It gets no reply, but like any input it ends an analysis.


class Inbox:
    """Reads commands in a thread, so that a search can see that one has come."""

    def __init__(self, source: BinaryIO, parse: Callable[[bytes], Command | None]) -> None:
        self._parse = parse
        self._waiting: collections.deque[Command] = collections.deque()
        self._changed = threading.Condition()
        self._is_closed = False
        threading.Thread(target=self._read, args=(source,), daemon=True).start()

    def has_news(self) -> bool:
        """Returns whether a line is waiting, or none will come."""
        return bool(self._waiting) or self._is_closed

    def has_ended(self) -> bool:
        with self._changed:
            return self._is_closed and all(command is BLANK for command in self._waiting)

    def wait(self, seconds: float | None = None) -> None:
        with self._changed:
            self._changed.wait_for(self.has_news, seconds)

    def peek(self) -> Command | None:
        with self._changed:
            return self._waiting[0] if self._waiting else None

    def take(self) -> Command | None:
        """Waits for the next command. Returns None at the end of the input."""
        self.wait()
        with self._changed:
            self._changed.notify_all()
            return self._waiting.popleft() if self._waiting else None

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    @contextlib.contextmanager
    def closed_on_error(self) -> Iterator[None]:
        """Closes the inbox if the block fails, so that a thread's error is seen at once."""
        try:
            yield
        except Exception:
            self.close()
            raise

    def _read(self, source: BinaryIO) -> None:
        try:
            while not self._is_closed and (line := source.readline(LONGEST_LINE + 1)):
                rest = line
                while rest and not rest.endswith(b"\n"):
                    rest = source.readline(LONGEST_LINE)
                self._add(self._parse(line) or BLANK)
        finally:
            self.close()

    def _add(self, command: Command) -> None:
        with self._changed:
            self._changed.wait_for(lambda: len(self._waiting) < _MOST_WAITING or self._is_closed)
            self._waiting.append(command)
            self._changed.notify_all()
