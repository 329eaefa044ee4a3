"""Games by name. Those on pgx's rules are imported on first use, since some take seconds."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pgx

from alphazero_jax import game_names
from alphazero_jax.config.user_code import load_class, source_of
from alphazero_jax.errors import UserError, about, checks_arguments, first_line
from alphazero_jax.game_names import DEFAULT_GAME, DEFAULT_KOMI, GO_SIZES, names_code, out_of_reach
from alphazero_jax.games import stones
from alphazero_jax.games.checking import checked_behaviour
from alphazero_jax.games.chess import game as chess
from alphazero_jax.games.game import MOVE_CAP, Game, Symmetry
from alphazero_jax.games.go.game import GoGame
from alphazero_jax.games.layout import MoveLayout, from_squares
from alphazero_jax.games.notation import NamedMoves, Notation
from alphazero_jax.games.shogi import game as shogi

_LARGEST = 2**15 - 1  # Moves and their numbers are stored as int16.
_GAMES = {
    **{"chess": chess.chess, "gardner_chess": chess.gardner_chess, "shogi": shogi.shogi},
    **{"connect_four": stones.connect_four, "hex": stones.hex_game, "othello": stones.othello},
    "tic_tac_toe": stones.tic_tac_toe,
}


@checks_arguments
def make_game(
    name: str | pgx.Env = DEFAULT_GAME,
    *,
    board: str = "bitset",
    ko: str = "simple",
    komi: float = DEFAULT_KOMI,
    moves_per_point: int = 2,
) -> Game:
    """Returns a game. The options are those of `GoGame`, and apply to Go alone.

    Args:
        name: `go_5x5` to `go_19x19`, a pgx id such as `chess`, `FILE.py:CLASS`, or a `pgx.Env`.
    """
    if not isinstance(name, str):
        return _own_game(name, source_of(type(name)))
    game_names.require_game_name(name)
    if name in GO_SIZES:
        size = GO_SIZES[name]
        return GoGame(size=size, board=board, ko=ko, komi=komi, moves_per_point=moves_per_point)
    if names_code(name):
        with about(f"game {name}"):
            return _own_game(load_class(name, pgx.Env), name)
    return dataclasses.replace(_pgx_game(name), source=name)


@functools.cache  # The same name gives the same environment, so that nothing compiles twice.
def _pgx_game(name: str) -> Game:
    # pgx computes tables on import, which must not become part of a program being traced.
    with jax.ensure_compile_time_eval():
        if name == "animal_shogi":
            from alphazero_jax.games.shogi.animal import animal_shogi

            return animal_shogi()
        return _GAMES[name]()


@functools.cache
def _own_game(given: pgx.Env | type[pgx.Env], source: str) -> Game:
    key = jax.random.key(0)
    move = jnp.int32(0)
    try:
        env = given() if isinstance(given, type) else given
        state = jax.eval_shape(env.init, key)
        jax.eval_shape(env.step, state, move, key)
    except Exception as error:
        raise UserError(f"{type(error).__name__}: {first_line(error)}; mend its class") from error
    if env.num_players != 2:
        raise out_of_reach("it", f"num_players={env.num_players}")
    try:
        jax.eval_shape(env.step, state, move)
    except Exception:
        raise out_of_reach("it", "chance, since its step needs a random key") from None
    if state.observation.ndim != 3:
        raise UserError(f"its observation is {state.observation.shape}; make it [H, W, planes]")
    (moves,) = state.legal_action_mask.shape
    max_moves = getattr(env, "max_moves", MOVE_CAP)
    if not (moves <= _LARGEST and 0 < max_moves <= _LARGEST):
        raise UserError(f"it may have at most {_LARGEST} actions, and max_moves of 1 to as many")
    names = hasattr(env, "move_name") and tuple(str(env.move_name(m)) for m in range(moves))
    notation = NamedMoves(names) if names else Notation()
    table = Symmetry(*map(np.asarray, env.symmetries)) if hasattr(env, "symmetries") else None
    sizes = np.prod(state.observation.shape[:2]), moves
    if table and not all(map(_permutes, table, sizes)):
        raise UserError(f"its symmetries must permute {sizes[0]} squares and {moves} moves")
    most_legal = getattr(env, "most_legal", None)
    layout = _layout(env, moves, *state.observation.shape[:2])
    game = Game(env, source, max_moves, notation, most_legal, symmetry_table=table, layout=layout)
    checked_behaviour(game)
    return game


def _layout(env: pgx.Env, moves: int, height: int, width: int) -> MoveLayout | None:
    if not hasattr(env, "move_squares"):
        return None
    squares = np.asarray(env.move_squares)
    has_shape = squares.ndim in (1, 2) and len(squares) == moves and squares.dtype.kind in "iu"
    if not (has_shape and squares.min() >= -1 and squares.max() < height * width):
        raise UserError(
            f"its move_squares must give each of {moves} moves its squares, from 0 to "
            f"{height * width - 1}, or -1 for none"
        )
    return from_squares(squares.astype(int), width)


def _permutes(rows: np.ndarray, size: int) -> bool:
    return rows.shape[1:] == (size,) and bool((np.sort(rows) == np.arange(size)).all())
