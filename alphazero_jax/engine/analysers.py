"""Any player as an `Analyser`, on a board of a given size."""

import jax
import numpy as np
import pgx
from jax import Array

from alphazero_jax.arena.config import MatchConfig
from alphazero_jax.arena.engines import Engine
from alphazero_jax.arena.gtp_player import clear_board, read_vertex, start_engine
from alphazero_jax.engine.config import EngineConfig
from alphazero_jax.engine.focus import Focus, narrowed
from alphazero_jax.engine.goban import Goban
from alphazero_jax.engine.opinions import Analyser, Candidate
from alphazero_jax.engine.positions import moves_between, state_of
from alphazero_jax.engine.thinkers import for_thinking, make_thinker
from alphazero_jax.errors import UserError, about
from alphazero_jax.game_names import GO_SIZES
from alphazero_jax.games.go.coordinates import to_vertex
from alphazero_jax.games.go.game import as_go
from alphazero_jax.models.files import go_network
from alphazero_jax.models.model import Network
from alphazero_jax.recipes.matches import seated
from alphazero_jax.search.players import Player
from alphazero_jax.search.search import Search


def default_player(size: int) -> str:
    return f"auto:net={go_network(size)}"


def engine_player(given: str | Player | Network) -> tuple[Player | Engine, int | None]:
    """As `for_thinking`, for a player of Go."""
    player, limit = for_thinking(given)
    return require_go(player), limit


def require_go(player: Player | Engine) -> Player | Engine:
    with about(f"player {player.name}"):
        if isinstance(player, Player) and player.network and player.network.game not in GO_SIZES:
            raise UserError(f"its network plays {player.network.game}; name a network for Go")
    return player


def on_board(player: Player | Engine, size: int, ko: str = "superko") -> Player | Engine:
    """Returns the player on that board, or refuses it."""
    if f"go_{size}x{size}" not in GO_SIZES:
        raise UserError(f"boards are 5x5 to 19x19, not {size}x{size}")
    return seated([player], {"game": f"go_{size}x{size}", "ko": ko})[1][0]


def make_analyser(
    player: Player | Engine, limit: int | None, size: int, config: EngineConfig
) -> Analyser:
    player = on_board(player, size, config.ko)
    if isinstance(player, Engine):
        return _Relay(player, MatchConfig(ko=config.ko))
    return _Own(with_leads(player), limit, config.seed)


def with_leads(player: Player) -> Player:
    is_ours = isinstance(player, Search) and player.loop == "linear"
    return player.replace(keeps_leads=True) if is_ours else player


class _Own(Analyser):
    def __init__(self, player: Player, limit: int | None, seed: int) -> None:
        self._player, self._game = player, as_go(player.game)
        self._thinker = make_thinker(player, limit, seed)
        self._root: tuple[Goban, int] | None = None

    def look_at(
        self, goban: Goban, color: int, allowed: np.ndarray, seconds: float, focus: Focus
    ) -> None:
        states, is_whole = state_of(self._game, goban, color, allowed), focus == Focus()
        moves = moves_between(*self._root, goban, color) if self._root and is_whole else None
        self._root = (goban, color) if is_whole else None  # A narrowed tree is no use later.
        narrow = jax.tree_util.Partial(narrowed, focus.bans(len(allowed)) + states._step_count[0])
        self._thinker.look_at(states, moves, seconds, narrow=narrow)
        self._states = states

    def think(self, seconds: float) -> bool:
        return self._thinker.think(seconds)

    def candidates(self, least: int = 1) -> tuple[Candidate, ...]:
        return self._thinker.candidates(least)

    def owners(self) -> np.ndarray | None:
        found = _ownership(self._player, self._states)
        return None if found is None else np.asarray(found[0])


@jax.jit
def _ownership(player: Player, states: pgx.State) -> Array | None:
    return player.own_evaluator()(player.params, jax.random.key(0), states).ownership


class _Relay(Analyser):
    """An outside engine, which is told the whole game before each move."""

    def __init__(self, engine: Engine, config: MatchConfig) -> None:
        self._client = start_engine(engine, config)

    def look_at(self, goban: Goban, color: int, *_: object) -> None:
        record, size, ask = goban.record, goban.size, self._client.ask
        clear_board(self._client, size, goban.komi)
        setup = [(0, p) for p in record.black_stones] + [(1, p) for p in record.white_stones]
        for mover, move in setup + goban.turns:
            ask(f"play {'bw'[mover]} {to_vertex(move, size)}")
        reply = ask(f"genmove {'bw'[color]}").lower()
        move = read_vertex(self._client, reply.replace("resign", "pass"), size)
        self._choice = Candidate((move,), 1, win_rate=0.5 * (reply != "resign"), prior=1.0)

    def candidates(self, least: int = 1) -> tuple[Candidate, ...]:
        return (self._choice,)

    def close(self) -> None:
        self._client.close()
