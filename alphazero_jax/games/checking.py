"""Tries a user's game on random play, and names what would make it train wrongly."""

import dataclasses
import functools
import hashlib
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
import pgx
from jax import Array

from alphazero_jax.errors import UserError
from alphazero_jax.games.game import Game, Symmetry

_GAMES = 128
_MOST_MOVES = 512
_MOVES_SHOWN = 40
_SURELY = 10  # Wins by each side's last move, after which one winner for all is no chance.


@dataclasses.dataclass(frozen=True)
class _Games:
    """A batch of random games.

    It holds `[T, G]` whether each was still going on, its move, and what that led to.
    """

    game: Game
    live: np.ndarray
    moves: np.ndarray
    movers: np.ndarray
    rewards: np.ndarray
    ends: np.ndarray
    faults: dict[str, np.ndarray]

    def refuse(self, where: np.ndarray, fault: str, *, with_move: bool = False) -> None:
        """Raises at the earliest live position that `where` marks."""
        if (found := np.argwhere(where & self.live)).size:
            turn, row = found[0]
            self.fail(turn, row, fault, with_move=with_move)

    def fail(self, turn: int, row: int, fault: str, *, with_move: bool) -> NoReturn:
        played = self.moves[: turn + with_move, row].tolist()
        names = [self.game.notation.name(None, move) for move in played[:_MOVES_SHOWN]]
        if len(played) > _MOVES_SHOWN:
            names.append("...")
        place = f"after the moves {' '.join(names)}" if names else "at the start"
        raise UserError(f"{place}, {fault}")


@functools.cache
def checked_behaviour(game: Game) -> str:
    """Returns a digest of how a game plays, or refuses a game that breaks what we rely on."""
    draws = np.random.default_rng(0).random((min(game.max_moves, _MOST_MOVES), _GAMES), np.float32)
    with jax.ensure_compile_time_eval():
        seen = jax.device_get(_play(game, draws))
    live = seen.pop("live")
    planes = seen.pop("planes")
    moves, movers, rewards, ends = map(seen.pop, ("moves", "movers", "rewards", "ends"))
    games = _Games(game, live, moves, movers, rewards, ends, faults=seen)
    _check_positions(games)
    _check_rewards(games)
    _check_symmetries(games)
    facts = games.moves, games.movers, games.rewards, games.ends, planes
    return hashlib.sha256(b"".join(each[live].tobytes() for each in facts)).hexdigest()[:16]


def _check_positions(games: _Games) -> None:
    refuse = games.refuse
    found = games.faults
    refuse(~np.isin(games.movers, (0, 1)), "current_player is neither 0 nor 1")
    refuse(found["legal"] == 0, "the game goes on but no move is legal; end it or add a pass")
    refuse(found["not_finite"], "the observation is not finite")
    if most := games.game.most_legal:
        refuse(found["legal"] > most, f"more moves are legal than most_legal={most}; raise it")
    if not (found["shows_mover"] & games.live).any():
        refuse(
            found["depends_on_mover"],
            "the observation is the same whoever is to move, though the game is not; show the "
            "board from the side of `player_id`",
        )


def _check_rewards(games: _Games) -> None:
    rewards = games.rewards
    ends = games.ends & games.live

    def refuse(where: np.ndarray, fault: str) -> None:
        if (found := np.argwhere(where & games.live)).size:
            turn, row = found[0]
            shown = ", ".join(f"{reward:g}" for reward in rewards[turn, row])
            games.fail(turn, row, f"the rewards are [{shown}]{fault}", with_move=True)

    usual = "; give the winner 1 and the loser -1, or both 0"
    refuse(~(np.abs(rewards) <= 1).all(axis=-1), usual)
    refuse(np.abs(rewards.sum(axis=-1)) > 1e-6, usual)
    refuse(rewards.any(axis=-1) & ~ends, ", but the game goes on; give rewards at its end alone")

    decisive = ends & rewards.any(axis=-1)
    last_movers = np.bincount(games.movers[decisive], minlength=2)
    if last_movers.min() >= _SURELY and len(np.unique(np.sign(rewards[decisive][:, 0]))) == 1:
        refuse(
            decisive & (games.movers == 1),
            f", and they favour that id in all {decisive.sum()} random games that were decided, "
            "whoever moved last; list them by the players' ids, and not as mover and opponent",
        )


def _check_symmetries(games: _Games) -> None:
    """Refuses a game with a wrong symmetry.

    Each is tried on the same games turned, which needs a start that it leaves as it is.
    """
    if "turned_boards" not in games.faults:
        return
    causes = {
        "turned_boards": "another board than its squares say",
        "turned_moves": "other legal moves or rewards than the game has",
    }
    for number, fits_the_start in enumerate(~games.faults["turned_boards"][0].any(axis=0)):
        for name, cause in causes.items() if fits_the_start else ():
            fault = f"the same moves turned by row {number} of its symmetries give {cause}"
            games.refuse(games.faults[name][..., number], f"{fault}; mend that row")


@functools.partial(jax.jit, static_argnums=0)
def _play(game: Game, draws: Array) -> dict[str, Array]:
    """Returns `[T, G, ...]` facts about games whose moves those uniform draws pick."""
    table = game.symmetry_table and jax.tree.map(jnp.asarray, game.symmetry_table)

    def turn(carry: tuple[pgx.State, Any], draw: Array) -> tuple[Any, dict[str, Array]]:
        states, twins = carry
        counts = jnp.cumsum(states.legal_action_mask, axis=-1)
        moves = jnp.argmax(counts > (draw * counts[:, -1])[:, None], axis=-1)
        after = game.step(states, moves)
        planes = jnp.float32(states.observation).reshape(len(moves), -1)
        weights = np.arange(1, planes.shape[-1] + 1, dtype=np.int32)
        facts = {
            "live": ~(states.terminated | states.truncated),
            "moves": jnp.int32(moves),
            "movers": jnp.int32(states.current_player),
            "rewards": jnp.float32(after.rewards) + 0,
            "ends": after.terminated | after.truncated,
            "legal": counts[:, -1],
            "not_finite": ~jnp.isfinite(planes).all(axis=-1),
            "planes": (jnp.int32(jnp.round(planes * 61)) * weights).sum(axis=-1),
            **_with_the_other_mover(game, states, moves, after),
        }
        if table:
            follow = functools.partial(_follow, game, states, moves, after)
            twins, differences = jax.vmap(follow, out_axes=(0, 1))(table, twins)
            facts |= differences
        return (after, twins), facts

    start = game.start(jax.random.key(0, impl="threefry2x32"), draws.shape[1])
    twins = table and jax.vmap(lambda _: start)(table.moves)
    facts: dict[str, Array] = jax.lax.scan(turn, (start, twins), draws)[1]
    return facts


def _with_the_other_mover(
    game: Game, states: pgx.State, moves: Array, after: pgx.State
) -> dict[str, Array]:
    """Says whether the observation would show that, and whether the move would do another thing."""
    swapped = states.replace(current_player=1 - states.current_player)
    seen = jax.vmap(game.env.observe)(swapped)
    return {
        "shows_mover": _differ(seen, states.observation),
        "depends_on_mover": _differ(game.step(swapped, moves).observation, after.observation),
    }


def _follow(
    game: Game,
    states: pgx.State,
    moves: Array,
    after: pgx.State,
    symmetry: Symmetry,
    twins: pgx.State,
) -> tuple[pgx.State, dict[str, Array]]:
    """Plays the turned moves in the turned games, and says where those differ."""
    next_twins = game.step(twins, symmetry.turn_moves(moves))
    legal = _differ(twins.legal_action_mask, states.legal_action_mask[:, symmetry.moves])
    return next_twins, {
        "turned_boards": _differ(twins.observation, jax.vmap(symmetry.turn)(states.observation)),
        "turned_moves": legal | _differ(next_twins.rewards, after.rewards),
    }


def _differ(one: Array, other: Array) -> Array:
    """Returns `[G]` from two `[G, ...]` arrays."""
    close = jnp.isclose(jnp.float32(one), jnp.float32(other), atol=1e-5)
    return ~close.reshape(len(close), -1).all(axis=-1)
