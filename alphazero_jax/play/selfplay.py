"""Self-play as one `scan`: every lane plays a game, and starts the next as soon as it ends."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import pgx
from flax import struct
from jax import Array

from alphazero_jax.config import NetworkConfig, SelfPlayConfig
from alphazero_jax.games.game import Game, outcome_of_move
from alphazero_jax.games.go.position import ownership
from alphazero_jax.networks.network import Params, encode
from alphazero_jax.play.players import Memory, Player, RandomPlayer
from alphazero_jax.records.replay import Result, Steps, new_steps


class PlayedGames(struct.PyTreeNode):
    """One finished game per lane.

    Attributes:
        moves: `[G, max_moves]`, of which the first `length` count.
        length: `[G]`, and 0 before a lane's first game has ended.
        komi: `[G]`.
        score: `[G]` Black's lead by area.
        outcome: `[G]` Black's reward.
    """

    moves: Array
    length: Array
    komi: Array
    score: Array
    outcome: Array


class Lanes(struct.PyTreeNode):
    """The games that carry over from one iteration to the next.

    Attributes:
        states: `[G]` live states.
        moves: `[G, max_moves]` the moves that led to them.
        previous: the last game that each lane finished.
    """

    states: pgx.State
    moves: Array
    previous: PlayedGames


class Tally(struct.PyTreeNode):
    """`[G]` sums over the games that ended in each lane. A draw is half a win."""

    games: Array
    moves: Array
    black_wins: Array


@dataclasses.dataclass(frozen=True)
class SelfPlay:
    """Static: who plays what, and for which network the positions are recorded."""

    game: Game
    player: Player
    network: NetworkConfig
    config: SelfPlayConfig
    komi: float

    def start(self, key: Array, count: int) -> Lanes:
        """Returns `count` lanes at the start of their first game."""
        moves = jnp.zeros((count, self.game.go.max_moves), jnp.int16)
        zeros = jnp.zeros(count)
        previous = PlayedGames(moves, jnp.zeros(count, jnp.int32), zeros, zeros, zeros)
        return Lanes(self._new_games(key, count), moves, previous)

    def blank_steps(self, lanes: Lanes, length: int) -> Steps:
        """Returns zeros in the shape of `length` steps of each lane."""
        unsearched = dataclasses.replace(self, player=RandomPlayer())
        _, (step, _) = jax.eval_shape(unsearched._move, None, (lanes, None), jax.random.key(0))
        return jax.tree.map(lambda x: jnp.zeros((len(x), length, *x.shape[1:]), x.dtype), step)

    def play(self, params: Params, key: Array, lanes: Lanes) -> tuple[Lanes, Steps, Tally]:
        """Plays one iteration's `T` moves in every lane. The steps are `[G, T, ...]`.

        The player's memory starts empty, so a checkpoint need not hold its trees.
        """
        keys = jax.random.split(key, self.config.moves)
        start = lanes, self.player.init(lanes.states)
        (lanes, _), per_move = jax.lax.scan(functools.partial(self._move, params), start, keys)
        steps, tallies = per_move
        by_lane = jax.tree.map(lambda field: field.swapaxes(0, 1), steps)
        return lanes, by_lane, jax.tree.map(lambda field: field.sum(axis=0), tallies)

    def _new_games(self, key: Array, count: int) -> pgx.State:
        start_key, share_key, spread_key = jax.random.split(key, 3)
        varied = jax.random.bernoulli(share_key, self.config.komi_share, (count,))
        half_points = jnp.round(
            2 * self.config.komi_spread * jax.random.normal(spread_key, (count,))
        )
        return self.game.start(start_key, count, self.komi + varied * half_points / 2)

    def _move(
        self, params: Params, carry: tuple[Lanes, Memory], key: Array
    ) -> tuple[tuple[Lanes, Memory], tuple[Steps, Tally]]:
        lanes, memory = carry
        decide_key, restart_key = jax.random.split(key)
        states, count = lanes.states, len(lanes.moves)
        decision = self.player.decide(params, decide_key, states, memory)
        after = self.game.step(states, decision.move)
        reward, discount = outcome_of_move(states, after)
        ended = discount == 0

        before, final = (jax.vmap(self.game.go.position)(batch) for batch in (states, after))
        owners = jax.vmap(ownership)(final.stones * ended[:, None])
        score = owners.sum(axis=-1) - final.komi
        result = Result(ended, reward, owners * before.sign[:, None], score * before.sign)
        inputs = encode(self.network, self.game, states)
        steps = new_steps(inputs, decision.policy, decision.value, discount, result)

        moves = lanes.moves.at[jnp.arange(count), before.move_number].set(jnp.int16(decision.move))
        played = PlayedGames(moves, final.move_number, final.komi, score, reward * before.sign)
        lanes = Lanes(
            states=_where(ended, self._new_games(restart_key, count), after),
            moves=moves,
            previous=_where(ended, played, lanes.previous),
        )
        tally = Tally(ended, ended * played.length, ended * (played.outcome + 1) / 2)
        return (lanes, self.player.observe(decision.memory, decision.move)), (steps, tally)


def _where(lanes: Array, chosen: Any, other: Any) -> Any:
    """Takes `chosen` in the `[G]` lanes that are true, and `other` in the rest."""
    return jax.tree.map(lambda a, b: jax.vmap(jnp.where)(lanes, a, b), chosen, other)
