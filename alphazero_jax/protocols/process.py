"""An engine in a child process, which takes lines and answers with lines."""

import contextlib
import os
import queue
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence

from alphazero_jax.errors import RunError

LONGEST_REPLY = 1 << 20
_QUOTED_BYTES = 500


class EngineError(RunError):
    """The outside engine called `name` hung, died or broke the protocol or the rules."""

    def __init__(self, name: str, what: str) -> None:
        super().__init__(f"engine {name} {what}")
        self.name = name


class SilenceError(EngineError):
    """An engine did not answer in time."""


class CrashError(EngineError):
    """An engine has exited unasked."""


class EngineProcess:
    """One running engine. `command` is a list of arguments and never reaches a shell."""

    def __init__(self, name: str, command: Sequence[str], timeout: float) -> None:
        self._name = name
        self._timeout = timeout
        try:
            # Its own session keeps Ctrl-C from it, and lets `close` end its children too.
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        except OSError as error:
            raise EngineError(name, f"cannot start: {error.strerror}") from error
        self._lines: queue.Queue[bytes] = queue.Queue(maxsize=1024)
        self._closed = threading.Event()
        threading.Thread(target=self._read_lines, daemon=True).start()
        self._stderr = b""
        self._listener = threading.Thread(target=self._read_stderr, daemon=True)
        self._listener.start()

    def tell(self, command: str) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(OSError, ValueError):  # A dead engine shows in its output.
            self._process.stdin.write(f"{command}\n".encode())
            self._process.stdin.flush()

    def lines_after(self, command: str, timeout: float | None = None) -> Iterator[str]:
        """Yields all that follows `command`, until `timeout` or else the usual one has passed."""
        timeout = self._timeout if timeout is None else timeout
        self.tell(command)
        deadline = time.monotonic() + timeout
        while (line := self._next_line(command, deadline)) is not None:
            yield line
        raise self.fault(f"did not answer '{command}' within {timeout:g} seconds", SilenceError)

    def fault(self, what: str, kind: type[EngineError] = EngineError) -> EngineError:
        """Quotes the engine's last words, which usually give the cause."""
        last = " ".join(self._stderr.decode(errors="replace").split())
        if last:
            what += f" (its stderr ends with {last!r})"
        return kind(self._name, what)

    def close(self) -> None:
        """Asks the engine to quit, and kills it if it does not."""
        if self._closed.is_set():
            return
        self._closed.set()
        assert self._process.stdin is not None
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            with self._process.stdin as stdin:
                stdin.write(b"quit\n")
            self._process.wait(timeout=1)
        if self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    def _next_line(self, command: str, deadline: float) -> str | None:
        """Returns None at the deadline."""
        remaining = deadline - time.monotonic()
        with contextlib.suppress(queue.Empty):
            if remaining > 0:
                line = self._lines.get(timeout=remaining)
                if not line:
                    self._lines.put(line)  # The end of its output answers every later command too.
                    self._listener.join(timeout=1)
                    raise self.fault(f"exited without answering '{command}'", CrashError)
                return line.decode(errors="replace").strip()
        return None

    def _read_stderr(self) -> None:
        assert self._process.stderr is not None
        with self._process.stderr as stderr:
            while chunk := os.read(stderr.fileno(), LONGEST_REPLY):
                self._stderr = (self._stderr + chunk)[-_QUOTED_BYTES:]

    def _read_lines(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as stdout:
            while True:
                line = stdout.readline(LONGEST_REPLY)
                if not self._pass_on(line) or not line:
                    return

    def _pass_on(self, line: bytes) -> bool:
        """Waits for room in the queue, unless nobody will read it again."""
        while True:
            try:
                self._lines.put(line, timeout=0.1)
                return True
            except queue.Full:
                if self._closed.is_set():
                    return False
