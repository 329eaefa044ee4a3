"""A `Goban` as a state on the device."""

import functools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pgx
from jax import Array

from alphazero_jax.engine.goban import Goban
from alphazero_jax.games.go.game import GoGame
from alphazero_jax.games.go.planes import sensible_moves
from alphazero_jax.games.go.position import within_board
from alphazero_jax.search.players import NO_MOVE


def state_of(game: GoGame, goban: Goban, color: int, allowed: np.ndarray) -> pgx.State:
    """Returns a batch of one state, with `color` to move.

    Its legal moves are those `allowed` `[P + 1]` that fill no true eye; or else the pass.
    """
    start = _after_last_suicide(goban)
    first = np.array(goban.boards[start].stones(), np.int8)
    state = _set_up(game, first, within_board(goban.komi, first.size))
    for mover, move in goban.turns[start:]:
        state, _ = _play(game, state, mover, move, allowed)
    return jax.device_get(_play(game, state, color, NO_MOVE, allowed)[1])


class Turn(NamedTuple):
    """The arguments of `state_of` for one position."""

    goban: Goban
    color: int
    allowed: np.ndarray


def states_along(game: GoGame, turns: Iterable[Turn]) -> Iterator[tuple[Turn, pgx.State]]:
    """Yields a record's turns, from its start on, each with its `state_of`. It replays once."""
    state = None
    for turn in turns:
        goban, color, allowed = turn
        komi = jnp.asarray(within_board(goban.komi, goban.size**2))
        if goban.turns:
            state, _ = _play(game, state, *goban.turns[-1], allowed)
        else:
            state = _set_up(game, goban.stones, komi)
        _, batch = _play(game, game.bitset.with_komi(state, komi), color, NO_MOVE, allowed)
        yield turn, jax.device_get(batch)


def moves_between(old: Goban, old_color: int, new: Goban, new_color: int) -> list[int] | None:
    """Returns the moves that lead from one position to another, if the colours take turns."""
    is_same_game = (old.komi, old.boards[0].position) == (new.komi, new.boards[0].position)
    if not is_same_game or new.turns[: len(old.turns)] != old.turns:
        return None
    colors, moves = zip(*new.turns[len(old.turns) :], (new_color, NO_MOVE), strict=True)
    takes_turns = all(color == (old_color + n) % 2 for n, color in enumerate(colors))
    return list(moves[:-1]) if takes_turns else None


def _after_last_suicide(goban: Goban) -> int:
    """Returns the number of moves until then, since the device's board cannot play one."""
    steps = enumerate(zip(goban.turns, goban.boards, goban.boards[1:], strict=False), start=1)
    shrunk = (n for n, ((color, _), a, b) in steps if a.position[color] & ~b.position[color])
    return max(shrunk, default=0)


@functools.partial(jax.jit, static_argnums=0)
def _set_up(game: GoGame, stones: Array, komi: Array) -> pgx.State:
    env = game.bitset
    return env.with_stones(env.with_komi(env.init(jax.random.key(0)), komi), stones)


@functools.partial(jax.jit, static_argnums=0)
def _play(
    game: GoGame, state: pgx.State, color: Array, move: Array, allowed: Array
) -> tuple[pgx.State, pgx.State]:
    """Returns the state after a move that the host has checked, and a batch of the one before."""
    env = game.bitset
    before = env.with_turn(state, color)
    after = env.step(before.replace(legal_action_mask=jnp.ones_like(allowed)), move)
    points = sensible_moves(env.position(before), allowed, mask_eyes=True, pass_after=0)[:-1]
    before = before.replace(legal_action_mask=jnp.append(points, allowed[-1] | ~points.any()))
    return after, jax.tree.map(lambda field: field[None], before)
