"""Talks GTP to an engine."""

from alphazero_jax.protocols.process import LONGEST_REPLY, EngineError, EngineProcess


class RefusedError(EngineError):
    """An engine answered a command with `?`."""


class GtpClient(EngineProcess):
    """A process that speaks GTP."""

    def ask(self, command: str, timeout: float | None = None) -> str:
        """Returns the text of the reply to `command`. `timeout` replaces the usual one."""
        reply = ""
        for line in self.lines_after(command, timeout):
            if reply and not line:
                break
            # Some engines greet on stdout, so lines before the reply's own are skipped.
            if reply or line.startswith(("=", "?")):
                reply += line + "\n"
            if len(reply) > LONGEST_REPLY:
                raise self.fault(f"answered '{command}' with more than a megabyte")
        text = reply[1:].strip()
        if reply.startswith("?"):
            raise self.fault(f"refused '{command}': {text[:80]!r}", RefusedError)
        return text
