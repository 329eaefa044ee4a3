"""Any player as an `Analyser`, on a board of a given size."""

from typing import Protocol

import jax
import numpy as np
import pgx

from alphazero_jax.arena.config import MatchConfig
from alphazero_jax.arena.engines import Engine
from alphazero_jax.arena.gtp_player import clear_board, read_vertex, start_engine
from alphazero_jax.engine.candidates import Candidate
from alphazero_jax.engine.config import EngineConfig
from alphazero_jax.engine.focus import Focus, narrowed
from alphazero_jax.engine.goban import Goban
from alphazero_jax.engine.positions import moves_between, state_of
from alphazero_jax.engine.session import Narrow
from alphazero_jax.engine.sessions import engine_player, open_session
from alphazero_jax.errors import UserError, about
from alphazero_jax.game_names import DEFAULT_KOMI, GO_SIZES
from alphazero_jax.games.go.coordinates import to_vertex
from alphazero_jax.games.go.game import as_go
from alphazero_jax.models.model import Network
from alphazero_jax.recipes.matches import bind_to_game
from alphazero_jax.search.players import Player
from alphazero_jax.search.search import Search


class Analyser(Protocol):
    """A session for Go on one size of board, which may also be an outside engine."""

    def set_position(
        self, goban: Goban, color: int, allowed: np.ndarray, seconds: float, focus: Focus
    ) -> None:
        """Starts to choose among `allowed` `[P + 1]`. A search keeps to `focus` further down."""

    def think(self, seconds: float) -> bool:
        return False

    def candidates(self, least: int = 1) -> tuple[Candidate, ...]: ...

    def owners(self) -> np.ndarray | None:
        """Returns `[P]` its network's ownership for the mover, if it has such a head."""
        return None

    def warm_up(self) -> None:
        """Compiles whatever it will run."""
        return

    def close(self) -> None:
        """Ends anything that it started."""
        return


def go_player(given: str | Player | Network) -> tuple[Player | Engine, int | None]:
    """Returns what `engine_player` does, for a player of Go."""
    player, limit = engine_player(given)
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
    return bind_to_game([player], {"game": f"go_{size}x{size}", "ko": ko})[1][0]


def make_analyser(
    player: Player | Engine, limit: int | None, size: int, config: EngineConfig
) -> Analyser:
    player = on_board(player, size, config.ko)
    if isinstance(player, Engine):
        return _Relay(player, MatchConfig(ko=config.ko))
    return _Own(with_leads(player), limit, config.seed)


def with_leads(player: Player) -> Player:
    is_ours = isinstance(player, Search) and player.takes_a_budget
    return player.replace(keeps_leads=True) if is_ours else player


class _Own(Analyser):
    def __init__(self, player: Player, limit: int | None, seed: int) -> None:
        self._game = as_go(player.game)
        self._session = open_session(player, limit, seed)
        self._root: tuple[Goban, int] | None = None

    def set_position(
        self, goban: Goban, color: int, allowed: np.ndarray, seconds: float, focus: Focus
    ) -> None:
        states = state_of(self._game, goban, color, allowed)
        is_whole = focus == Focus()
        moves = moves_between(*self._root, goban, color) if self._root and is_whole else None
        self._root = (goban, color) if is_whole else None  # A narrowed tree is no use later.
        self._session.set_position(states, moves, seconds, narrow=_narrowing(focus, states))

    def warm_up(self) -> None:
        goban = Goban.set_up(self._game.size, DEFAULT_KOMI, (), superko=False)
        states = state_of(self._game, goban, 0, goban.legal_moves(0))
        self._session.warm_up(self._game, states, _narrowing(Focus(), states))

    def think(self, seconds: float) -> bool:
        return self._session.think(seconds)

    def candidates(self, least: int = 1) -> tuple[Candidate, ...]:
        return self._session.candidates(least)

    def owners(self) -> np.ndarray | None:
        found = self._session.owners()
        return None if found is None else found[0]


def _narrowing(focus: Focus, states: pgx.State) -> Narrow:
    bans = focus.bans(states.legal_action_mask.shape[1])
    return jax.tree_util.Partial(narrowed, bans + states._step_count[0])


class _Relay(Analyser):
    """An outside engine, which is told the whole game before each move."""

    def __init__(self, engine: Engine, config: MatchConfig) -> None:
        self._client = start_engine(engine, config)

    def set_position(self, goban: Goban, color: int, *_: object) -> None:
        record = goban.record
        size = goban.size
        ask = self._client.ask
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
