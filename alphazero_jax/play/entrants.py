"""A player as a match takes it, and the seat that it gets."""

import contextlib
import dataclasses
from collections.abc import Callable

import jax
from jax.sharding import Mesh

from alphazero_jax import runtime
from alphazero_jax.config.match import MatchConfig
from alphazero_jax.games.game import Game
from alphazero_jax.networks.network import Params
from alphazero_jax.play.clock import Clock
from alphazero_jax.play.engines import Engine, EngineSeat
from alphazero_jax.play.players import Player, SearchPlayer
from alphazero_jax.play.seats import DeviceSeat
from alphazero_jax.play.table import Seat
from alphazero_jax.search.mixture import LeafEvaluator
from alphazero_jax.search.playouts import PlayoutEvaluator

_BATCH_PER_CORE, _BATCH_PER_ACCELERATOR = 8, 512
_LEAVES_PER_CORE: dict[type, int] = {PlayoutEvaluator: 64, LeafEvaluator: 16}


@dataclasses.dataclass(frozen=True)
class Entrant:
    """A player that runs on the device.

    Attributes:
        name: its name in results and game files.
        make_player: returns the player for the match's game.
        params: the arrays that the player takes.
        seconds: the time per move of a search, in place of its simulations.
    """

    name: str
    make_player: Callable[[Game], Player]
    params: Params = None
    seconds: float | None = None


def device_seat(game: Game, entrant: Entrant, mesh: Mesh, games: int) -> DeviceSeat:
    """Returns a seat with a fast batch size whose trees fit, and that splits the games evenly."""
    player, clock, tree_bytes = entrant.make_player(game), None, 0
    is_cpu = jax.default_backend() == "cpu"
    most = _BATCH_PER_CORE if is_cpu else _BATCH_PER_ACCELERATOR
    if isinstance(player, SearchPlayer):
        search = player.search
        # A kept tree is in memory three times: as it came, cut down, and on the host.
        tree_bytes = search.tree_bytes() * (3 if search.config.reuse_tree else 1)
        if is_cpu:
            most = _LEAVES_PER_CORE.get(type(search.evaluator), most)
            most //= search.config.leaves
        most = min(most, runtime.device_memory(mesh) // 4 // tree_bytes)
        if entrant.seconds:
            clock = Clock(entrant.seconds, most=search.config.simulations)
    batches = -(-games // (max(most, 1) * mesh.size))
    batch = runtime.round_up(-(-games // batches), mesh.size)
    needs = {f"the simulations of {entrant.name}": batch // mesh.size * tree_bytes}
    runtime.require_memory(mesh, needs)
    return DeviceSeat(game, player, entrant.params, mesh, batch, clock)


def single_seat(
    game: Game, side: Entrant | Engine, config: MatchConfig, stack: contextlib.ExitStack
) -> Seat:
    """Returns a seat for one game at a time. `stack` closes an engine."""
    if isinstance(side, Entrant):
        return device_seat(game, side, runtime.make_mesh(1), games=1)
    seat = EngineSeat(side, config)
    stack.callback(seat.close)
    return seat
