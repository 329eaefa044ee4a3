"""Any player, from its text form, as a `Thinker` on a board of a given size."""

import dataclasses
import functools

import jax
import numpy as np
import pgx
from jax import Array

from alphazero_jax.config.engine import EngineConfig
from alphazero_jax.config.match import MatchConfig
from alphazero_jax.engine.goban import Goban
from alphazero_jax.engine.opinions import Candidate, Thinker
from alphazero_jax.engine.positions import state_of
from alphazero_jax.engine.tree_thinker import TreeThinker
from alphazero_jax.errors import UserError, about
from alphazero_jax.game_names import GO_SIZES
from alphazero_jax.games.game import Game
from alphazero_jax.games.go.coordinates import to_vertex
from alphazero_jax.networks.files import DEFAULT_NETWORK, load_network
from alphazero_jax.networks.network import Network, Params
from alphazero_jax.play.engines import Engine, clear_board, read_vertex, start_engine
from alphazero_jax.play.match import match_game
from alphazero_jax.play.players import Decision, Player, SearchPlayer
from alphazero_jax.recipes.players import PlayerSpec, parse_player, split_player

_LEAVES_PER_CORE, _LEAVES_PER_ACCELERATOR = 16, 64
_LEAST_SHOWN = 0.001


@dataclasses.dataclass(frozen=True)
class Hired:
    """A checked player with its network.

    Attributes:
        text: its text form.
        spec: the same, parsed.
        network: its network, if it has one.
        simulations: its simulations per move, if the text gives them.
    """

    text: str
    spec: PlayerSpec
    network: Network | None
    simulations: int | None

    @property
    def size(self) -> int:
        """The board to start with."""
        return GO_SIZES[self.network.game] if self.network else 19

    def require_size(self, size: int) -> None:
        if f"go_{size}x{size}" not in GO_SIZES:
            raise UserError(f"boards are 5x5 to 19x19, not {size}x{size}")
        if self.network:
            self.network.require_game(f"go_{size}x{size}", str(self.spec.net))

    def thinker(self, size: int, config: EngineConfig) -> Thinker:
        entrant = self.spec.enter(self.text, self.network)
        conditions = MatchConfig(game=f"go_{size}x{size}", ko=config.ko)
        if isinstance(entrant, Engine):
            return _Relay(entrant, conditions)
        game, key = match_game(conditions), jax.random.key(config.seed)
        player = entrant.make_player(game)
        if isinstance(player, SearchPlayer) and player.search.config.loop == "linear":
            return TreeThinker(player, entrant.params, key, self.simulations)
        return _AtOnce(game, player, entrant.params, key)


def default_player() -> str:
    per_device = _LEAVES_PER_CORE if jax.default_backend() == "cpu" else _LEAVES_PER_ACCELERATOR
    leaves = per_device * min(jax.local_device_count(), 8)
    return f"puct:net={DEFAULT_NETWORK},leaves={leaves},unvisited=parent"


def hire(text: str) -> Hired:
    """Checks a player and loads its network. It keeps its tree unless the text says otherwise."""
    spec, (_, keys), network = parse_player(text), split_player(text), None
    if spec.search.loop == "linear" and "reuse_tree" not in keys:
        spec = dataclasses.replace(spec, search=spec.search.updated({"reuse_tree": True}))
    if spec.net:
        with about(f"player {text}"):
            network = load_network(spec.net)
            spec.take_from(network)
            if network.game not in GO_SIZES:
                raise UserError(f"its network plays {network.game}; name a network for Go")
    return Hired(text, spec, network, spec.search.simulations if "simulations" in keys else None)


class _AtOnce:
    """A player that decides in one call."""

    def __init__(self, game: Game, player: Player, params: Params, key: Array) -> None:
        self._game, self._calls = game, 0
        self._decide = functools.partial(_decide, player, jax.device_put(params), key)

    def look_at(self, goban: Goban, color: int, allowed: np.ndarray, *_: object) -> None:
        self._calls += 1
        states = state_of(self._game, goban, color, allowed)
        self._decision = jax.device_get(self._decide(self._calls, states))

    def think(self, seconds: float) -> bool:
        return False

    def candidates(self, least: int = 1) -> tuple[Candidate, ...]:
        chosen, policy = int(self._decision.move[0]), self._decision.policy[0]
        count = min(max(least, np.count_nonzero(policy >= _LEAST_SHOWN)), np.count_nonzero(policy))
        others = np.argsort(-policy)[:count].tolist()
        win_rate = float(np.clip((self._decision.value[0] + 1) / 2, 0, 1))
        moves = dict.fromkeys([chosen, *others])
        return tuple(Candidate((move,), 1, win_rate, float(policy[move])) for move in moves)

    def close(self) -> None:
        """It has started nothing."""


@functools.partial(jax.jit, static_argnums=0)
def _decide(player: Player, params: Params, key: Array, call: Array, states: pgx.State) -> Decision:
    return player.decide(params, jax.random.fold_in(key, call), states)


class _Relay:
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

    def think(self, seconds: float) -> bool:
        return False

    def candidates(self, least: int = 1) -> tuple[Candidate, ...]:
        return (self._choice,)

    def close(self) -> None:
        self._client.close()
