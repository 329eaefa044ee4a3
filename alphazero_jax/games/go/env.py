"""The two Go boards as pgx environments that are hashed by value."""

import abc
import dataclasses
import functools
import types

import jax
import jax.numpy as jnp
import numpy as np
import pgx
import pgx.go
from flax import struct
from jax import Array

from alphazero_jax.game_names import DEFAULT_KOMI
from alphazero_jax.games.go import bitset
from alphazero_jax.games.go.planes import history_planes
from alphazero_jax.games.go.position import (
    BLACK,
    HISTORY_LENGTH,
    NO_KO,
    SIDES,
    Position,
    area_score,
    history_bits,
    neighbour,
)


class GoEnv(pgx.Env):
    """What both boards offer beyond `pgx.Env`. Methods are unbatched."""

    size: int
    max_moves: int

    @abc.abstractmethod
    def position(self, state: pgx.State) -> Position:
        """Returns the stones, liberties, history and turn of a state."""


@struct.dataclass
class BitsetState(pgx.State):
    """A state of Go: pgx's fields, the board, and the id of the player who has Black."""

    _board: bitset.Board
    _black_player: Array

    @property
    def env_id(self) -> str:
        return f"go_{self._size}x{self._size}"

    # pgx's drawing code reads these two.
    @property
    def _size(self) -> int:
        return self._board.position.size

    @property
    def _x(self) -> types.SimpleNamespace:
        return types.SimpleNamespace(board=self._board.position.stones)


@dataclasses.dataclass(frozen=True)
class BitsetGo(GoEnv):
    """The rules of Go, with area scoring and no suicide. A tie gives both players 0.

    Attributes:
        size: the side of the board.
        max_moves: the game is scored as it stands after this many moves.
        superko: mask every move that repeats a position, not only the retaking of a ko.
        keeps_ages: know when each stone was played, for Darkforest's planes.
    """

    size: int
    max_moves: int
    superko: bool = False
    keeps_ages: bool = True

    def position(self, state: BitsetState) -> Position:
        return state._board.position

    def board(self, state: BitsetState) -> bitset.Board:
        return state._board

    def state_of(self, board: bitset.Board) -> BitsetState:
        return self._live(board, black_player=jnp.int32(0))

    def with_komi(self, state: BitsetState, komi: Array | float) -> BitsetState:
        """Returns `state` with another komi, which is an array and so compiles nothing."""
        position = state._board.position.replace(komi=jnp.float32(komi))
        return state.replace(_board=state._board.replace(position=position))

    def with_stones(self, state: BitsetState, stones: Array) -> BitsetState:
        """Returns a game that starts from `stones` `[P]`, 1 or -1 or 0, with Black to move."""
        board = bitset.set_up(state._board, jnp.asarray(stones))
        return self._live(board, state._black_player)

    def with_turn(self, state: BitsetState, color: Array | int) -> BitsetState:
        """Returns `state` with `color` to move. A game that two passes ended goes on."""
        old = state._board.position
        position = old.replace(
            color=jnp.int32(color),
            ko=jnp.where(color == old.color, old.ko, NO_KO),
            passes=jnp.where((color == old.color) & (old.passes == 1), old.passes, 0),
        )
        return self._live(state._board.replace(position=position), state._black_player)

    def _init(self, key: Array) -> BitsetState:
        remembered = self.superko * (self.max_moves + 1)
        board = bitset.empty_board(self.size, DEFAULT_KOMI, remembered, ages=self.keeps_ages)
        return self._live(board, black_player=jax.random.bernoulli(key).astype(jnp.int32))

    def step(self, state: BitsetState, action: Array, key: Array | None = None) -> BitsetState:
        """Plays a move. As in pgx, an illegal move loses, and a finished game stays as it is.

        pgx's own uses `cond`, and under `vmap` that copies the rules' tables for every game.
        """
        was_over = state.terminated | state.truncated
        is_illegal = ~state.legal_action_mask[action]
        played = bitset.play(state._board, jnp.int32(action))
        board = jax.tree.map(functools.partial(jnp.where, was_over), state._board, played)
        position = board.position

        is_counted = ~was_over & ((position.passes >= 2) | (position.move_number >= self.max_moves))
        # Under vmap every lane floods until the slowest is done, so give live games no stones.
        result = jnp.sign(area_score(position.stones * is_counted, position.komi)) * is_counted
        result = jnp.where(is_illegal, -state._board.position.sign, result)
        after = self._live(board, state._black_player)
        terminated = state.terminated | is_counted | is_illegal
        return after.replace(
            rewards=jnp.where(np.arange(2) == state._black_player, result, -result),
            terminated=terminated,
            truncated=state.truncated,
            legal_action_mask=after.legal_action_mask | terminated,
        )

    _step = step  # `pgx.Env` requires the name.

    def _observe(self, state: BitsetState, player_id: Array) -> Array:
        return history_planes(state._board.position, color=player_id ^ state._black_player)

    def _live(self, board: bitset.Board, black_player: Array) -> BitsetState:
        position = board.position
        return BitsetState(
            current_player=jnp.where(position.color == BLACK, black_player, 1 - black_player),
            observation=history_planes(position, position.color),
            rewards=jnp.zeros(2, jnp.float32),
            terminated=jnp.bool_(False),
            truncated=jnp.bool_(False),
            legal_action_mask=bitset.legal_moves(board),
            _step_count=position.move_number,
            _board=board,
            _black_player=black_player,
        )

    @property
    def id(self) -> str:
        return f"go_{self.size}x{self.size}"

    @property
    def version(self) -> str:
        return "v1"

    @property
    def num_players(self) -> int:
        return 2


@dataclasses.dataclass(frozen=True)
class PgxGo(pgx.go.Go, GoEnv):
    """pgx's own Go, unchanged: a tie goes to White, and a move that repeats a position loses."""

    size: int
    max_moves: int
    komi: float

    def __post_init__(self) -> None:
        stock = pgx.go.Go(size=self.size, komi=self.komi, max_terminal_steps=self.max_moves)
        object.__setattr__(self, "_game", stock._game)

    def position(self, state: pgx.go.State) -> Position:
        game = state._x
        # pgx fills the history before the first move with 2.
        earlier = history_bits(jnp.where(game.board_history == 2, 0, game.board_history))
        ages = 2 * np.arange(HISTORY_LENGTH, dtype=np.uint16)[:, None]
        return Position(
            stones=jnp.sign(game.board).astype(jnp.int8),
            history=(earlier << ages).sum(axis=0, dtype=jnp.uint16),
            liberties=_liberties(chain_ids=jnp.abs(game.board)),
            color=game.color,
            ko=game.ko,
            passes=game.consecutive_pass_count,
            move_number=game.step_count,
            komi=jnp.float32(self.komi),
        )


def _liberties(chain_ids: Array) -> Array:
    """Returns `[P]` liberties from chain ids that are 0 on empty points."""
    around = jnp.stack([neighbour(chain_ids, side) for side in SIDES])
    counted_before = ((around[:, None] == around) & np.tri(4, k=-1, dtype=bool)[..., None]).any(1)
    is_liberty = (chain_ids == 0) & (around != 0) & ~counted_before
    counts = jnp.zeros(chain_ids.size + 1, jnp.int16).at[around].add(is_liberty.astype(jnp.int16))
    return counts[chain_ids]
