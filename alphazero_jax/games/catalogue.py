"""The games other than Go. Each is imported on first use, since chess and shogi take seconds."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import pgx

from alphazero_jax.errors import UserError, about, first_line
from alphazero_jax.game_names import is_own_game, out_of_reach
from alphazero_jax.games import chess
from alphazero_jax.games.notation import Columns, NamedMoves, Notation, Squares
from alphazero_jax.games.traits import MOVE_CAP, Traits
from alphazero_jax.storage.user_code import load_class

_LARGEST = 2**15 - 1  # Moves and their numbers are stored as int16.
_AS_IN_PGX = {
    "connect_four": Traits(42, Columns()),
    "hex": Traits(122, Squares("swap", is_rhombus=True)),
    "othello": Traits(128, Squares()),
    "tic_tac_toe": Traits(9, Squares()),
}


def find_game(name: str) -> tuple[pgx.Env, Traits]:
    """The same name gives the same objects, so that nothing compiles twice."""
    if is_own_game(name):
        with about(f"game {name}"):
            return _own_game(load_class(name, pgx.Env))
    return _pgx_game(name)


@functools.cache
def _pgx_game(name: str) -> tuple[pgx.Env, Traits]:
    # pgx computes tables on import, which must not become part of a program being traced.
    with jax.ensure_compile_time_eval():
        if name == "shogi":
            from alphazero_jax.games.shogi import shogi

            return shogi()
        if name == "animal_shogi":
            from alphazero_jax.games.animal_shogi import animal_shogi

            return animal_shogi()
        if name in _AS_IN_PGX:
            return pgx.make(name), _AS_IN_PGX[name]
        return {"chess": chess.chess, "gardner_chess": chess.gardner_chess}[name]()


@functools.cache
def _own_game(cls: Any) -> tuple[pgx.Env, Traits]:
    key, move = jax.random.key(0), jnp.int32(0)
    try:
        env = cls()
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
    (moves,), max_moves = state.legal_action_mask.shape, getattr(env, "max_moves", MOVE_CAP)
    if not (moves <= _LARGEST and 0 < max_moves <= _LARGEST):
        raise UserError(f"it may have at most {_LARGEST} actions, and max_moves of 1 to as many")
    names = hasattr(env, "move_name") and tuple(str(env.move_name(m)) for m in range(moves))
    notation = NamedMoves(names) if names else Notation()
    return env, Traits(max_moves, notation, getattr(env, "most_legal", None))
