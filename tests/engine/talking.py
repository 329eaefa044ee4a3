"""The engine in a thread, behind real pipes."""

import concurrent.futures
import contextlib
import os

import alphazero_jax as az
from tests.helpers import POOLED

# One size of tree and of board, so that the tests compile one search.
TIMED = f"puct:net={POOLED},leaves=4,unvisited=parent,nodes=256"
PLAYER = f"{TIMED},simulations=32"


class Client:
    def __init__(self, commands, replies):
        self.commands, self.replies = commands, replies

    def send(self, line):
        self.commands.write((line.encode() if isinstance(line, str) else line) + b"\n")

    def line(self):
        line = self.replies.readline()
        assert line.endswith(b"\n"), "the engine has ended"
        return line.decode().rstrip()

    def reply(self):
        return "\n".join(iter(self.line, ""))

    def ask(self, script):
        """Returns the reply to each command of `a / b / c`."""
        return [self.send(command) or self.reply() for command in script.split(" / ")]

    def run(self, script):
        """Returns the text of the last reply. All must succeed."""
        replies = self.ask(script)
        assert all(reply.startswith("=") for reply in replies), replies
        return replies[-1][2:]

    def set_up(self, black="", white=""):
        for color, vertices in (("b", black), ("w", white)):
            for vertex in vertices.split():
                self.run(f"play {color} {vertex}")


@contextlib.contextmanager
def engine(player=PLAYER, size=5, **settings):
    (source, commands), (replies, sink) = os.pipe(), os.pipe()

    def serve():
        with open(sink, "wb") as output:
            az.serve_gtp(open(source, "rb"), output, player, settings)  # noqa: SIM115

    with concurrent.futures.ThreadPoolExecutor(1) as pool, open(replies, "rb") as reading:
        serving = pool.submit(serve)
        with open(commands, "wb", buffering=0) as writing:
            client = Client(writing, reading)
            if size:
                client.run(f"boardsize {size}")
            yield client
        reading.read()
        serving.result()
