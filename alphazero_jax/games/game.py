"""`Game`: the static description of what is being played."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pgx
from jax import Array

from alphazero_jax.config.go import BOARDS, DEFAULT_KOMI, KO_RULES
from alphazero_jax.errors import UserError, unknown
from alphazero_jax.game_names import DEFAULT_GAME, GO_SIZES, is_go, require_game_name
from alphazero_jax.games.catalogue import find_game
from alphazero_jax.games.go import coordinates
from alphazero_jax.games.go.env import BitsetGo, GoEnv, PgxGo
from alphazero_jax.games.go.position import WHITE, area_score
from alphazero_jax.games.notation import Vertices
from alphazero_jax.games.traits import Traits

_GO_NOTATION = Vertices()


@dataclasses.dataclass(frozen=True)
class Game:
    """A two-player pgx environment, hashed by value so that it can be static under `jit`.

    With the points of a `handicap`, a game of Go starts from those black stones, and White moves.
    """

    env: pgx.Env
    traits: Traits = Traits()
    handicap: tuple[int, ...] = ()

    @property
    def name(self) -> str:
        return str(self.env.id)

    @property
    def is_go(self) -> bool:
        return isinstance(self.env, GoEnv)

    @property
    def max_moves(self) -> int:
        return self.go.max_moves if self.is_go else self.traits.max_moves

    @functools.cached_property
    def num_actions(self) -> int:
        return int(self.state_shapes().legal_action_mask.shape[-1])

    @property
    def go(self) -> GoEnv:
        """The environment, for code that only makes sense in Go."""
        if not isinstance(self.env, GoEnv):
            raise UserError(f"this needs a Go board, and the game is {self.name}")
        return self.env

    @property
    def bitset(self) -> BitsetGo:
        """The environment, for code that reads chains."""
        if not isinstance(self.go, BitsetGo):
            raise UserError("these planes and patterns need the bitset board; set board=bitset")
        return self.go

    @property
    def symmetries(self) -> np.ndarray:
        """`[S, A]` permutations of the moves, the identity first. Points lead the moves."""
        return coordinates.symmetries(self.go.size)

    def without_ages(self) -> "Game":
        """Returns the game with a smaller state, for a network that does not read stones' ages."""
        if not isinstance(self.env, BitsetGo):
            return self
        return dataclasses.replace(self, env=dataclasses.replace(self.env, keeps_ages=False))

    def start(self, key: Array, count: int, komi: Array | float | None = None) -> pgx.State:
        """Returns `count` new games. `komi`, one or `[count]`, is ignored by pgx's own board."""
        states = jax.vmap(self.env.init)(jax.random.split(key, count))
        if self.handicap:
            stones = jnp.asarray(np.isin(np.arange(self.go.size**2), self.handicap))
            env = self.bitset
            states = jax.vmap(lambda s: env.with_turn(env.with_stones(s, stones), WHITE))(states)
        if komi is None or not isinstance(self.env, BitsetGo):
            return states
        return jax.vmap(self.env.with_komi)(states, jnp.broadcast_to(komi, count))

    def step(self, states: pgx.State, moves: Array) -> pgx.State:
        """Plays `moves` `[B]` in a batch of states."""
        after = jax.vmap(self.env.step)(states, moves)
        if self.is_go:
            return after
        return after.replace(terminated=after.terminated | (after._step_count >= self.max_moves))

    def state_shapes(self, count: int = 1) -> Any:
        """Returns the shapes of a batch of states, without computing one."""
        return jax.eval_shape(lambda: self.start(jax.random.key(0), count))


def outcome_of_move(before: pgx.State, after: pgx.State) -> tuple[Array, Array]:
    """Returns `[B]` rewards and discounts for whoever moved between two batches of states.

    A value of `after`, for its mover, is worth `reward + discount * value` to the mover of
    `before`. The discount is 0 once the game is over, so terminal values are exact.
    """
    reward = jnp.take_along_axis(after.rewards, before.current_player[:, None], axis=1)[:, 0]
    sign = jnp.where(after.current_player == before.current_player, 1.0, -1.0)
    return reward, jnp.where(after.terminated | after.truncated, 0.0, sign)


def final_margins(game: Game, states: pgx.State) -> Array:
    """Returns `[B]` in Go, by what share of the board each game that is over was won."""
    final = jax.vmap(game.go.position)(states)
    leads = jax.vmap(area_score)(final.stones * states.terminated[:, None], final.komi)
    return jnp.abs(leads) / game.go.size**2


def make_game(
    name: str = DEFAULT_GAME,
    *,
    board: str = "bitset",
    ko: str = "simple",
    komi: float = DEFAULT_KOMI,
    moves_per_point: int = 2,
) -> Game:
    """Returns a game by its name. The other arguments apply to Go alone.

    Args:
        name: `go_5x5` to `go_19x19`, a pgx id such as `chess`, or `FILE.py:CLASS`.
        board: `bitset` or `pgx`.
        ko: `simple`, or `superko` for positional superko on the bitset board.
        komi: the komi of pgx's board. The bitset board takes it in `Game.start` instead.
        moves_per_point: a game is scored as it stands after this many moves per point.
    """
    require_game_name(name)
    if not is_go(name):
        return Game(*find_game(name))
    for kind, value, known in (("board", board, BOARDS), ("ko", ko, KO_RULES)):
        if value not in known:
            raise unknown(kind, value, known)
    size, traits = GO_SIZES[name], Traits(notation=_GO_NOTATION)
    max_moves = moves_per_point * size * size
    if board == "bitset":
        return Game(BitsetGo(size, max_moves, superko=ko == "superko"), traits)
    if ko == "superko":
        raise UserError("pgx's board cannot mask superko; set ko=simple or board=bitset")
    return Game(PgxGo(size, max_moves, komi), traits)
