"""Our search beside KataGo's own, with one network on the same positions and the same cores."""

import contextlib
import functools
import os

import jax
import numpy as np

from alphazero_jax import runtime
from alphazero_jax.arena.gtp_player import clear_board
from alphazero_jax.benchmarks.searches import nodes_made
from alphazero_jax.benchmarks.timing import BenchRow, Trial, best_rates
from alphazero_jax.games.catalogue import make_game
from alphazero_jax.networks import load_network
from alphazero_jax.protocols.gtp_client import GtpClient
from alphazero_jax.search.rules.puct import Puct
from alphazero_jax.search.search import Search

_VISITS = 800
_TIMEOUT = 600
_GAME = "E5 G5 F7 F3 D3 G7 G8 H8 G6 H7 F6 H6 F4 G4 E2 F2 C6 F8 E8 G9"
_LINES = [_GAME.split()[:length] for length in (4, 12, 20)]
_CONFIG = (
    "koRule=POSITIONAL,scoringRule=AREA,multiStoneSuicideLegal=false,allowResignation=false,"
    "resignThreshold=-1,ponderingEnabled=false,logAllGTPCommunication=false,logSearchInfo=false,"
    f"logToStderr=false,maxVisits={_VISITS}"
)


def katago_row(file: str) -> BenchRow:
    """Measures our search against KataGo's own, with the same network.

    KataGo's visits include those that its cache answers. Ours all run the network.
    """
    game = make_game(ko="superko")
    mesh = runtime.make_mesh()
    network = jax.device_put(load_network(file), runtime.shardings(mesh, runtime.REPLICATED))
    positions = [game.after(" ".join(line)) for line in _LINES]

    def ours(leaves: int) -> Trial:
        search = Search(Puct(paper="katago"), _VISITS, leaves=leaves, game=game, network=network)
        return lambda: float(np.sum([nodes_made(mesh, search, states) for states in positions]))

    with contextlib.ExitStack() as stack:

        def theirs(threads: int) -> Trial:
            command = ["katago", "gtp", "-model", file, "-config", os.devnull, "-override-config"]
            client = GtpClient(
                "katago", [*command, f"{_CONFIG},numSearchThreads={threads}"], _TIMEOUT
            )
            return functools.partial(_searched, stack.enter_context(contextlib.closing(client)))

        value, baseline = best_rates(
            (ours(each * mesh.size) for each in (8, 16)),
            (theirs(each * runtime.core_count()) for each in (1, 2, 4)),
        )
    return BenchRow("katago_9", "visits/s", value, "KataGo's own search", baseline)


def _searched(client: GtpClient) -> float:
    for line in _LINES:
        clear_board(client, 9, 7.5)
        for number, vertex in enumerate(line):
            client.ask(f"play {'bw'[number % 2]} {vertex}")
        client.ask("clear_cache")
        client.ask("genmove b")
    return _VISITS * len(_LINES)
