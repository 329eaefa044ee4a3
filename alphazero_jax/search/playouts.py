"""Random playouts as an evaluator, for any game."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import pgx
from jax import Array

from alphazero_jax.games.game import Game
from alphazero_jax.games.go import playouts as go_playouts
from alphazero_jax.games.go.env import BitsetGo, GoEnv
from alphazero_jax.games.go.planes import sensible_moves
from alphazero_jax.games.go.position import true_eyes
from alphazero_jax.networks.network import Params
from alphazero_jax.networks.signature import Evaluation

_JITTER = 1e-3


@dataclasses.dataclass(frozen=True)
class PlayoutEvaluator:
    """Values each position by the result of one game of uniformly random moves.

    In Go nobody fills their own true eye, in the playout or in the tree above it. The logits are
    level but for a jitter, which gives each node its own order for untried moves.
    """

    game: Game

    def __call__(self, params: Params, key: Array, states: pgx.State) -> Evaluation:
        order_key, playout_key = jax.random.split(key)
        play_out = self._on_bitboards if isinstance(self.game.env, BitsetGo) else self._by_steps
        value, played = play_out(playout_key, states)
        considered = self._considered(states)
        jitter = jax.random.uniform(order_key, considered.shape, maxval=_JITTER)
        return Evaluation(jnp.where(considered, jitter, -jnp.inf), value, played=played)

    def _on_bitboards(self, key: Array, states: pgx.State) -> tuple[Array, Array]:
        go = self.game.go
        lead, played = go_playouts.play_out(jax.vmap(go.position)(states), key, go.max_moves)
        return jnp.sign(lead), jnp.pad(played, ((0, 0), (0, 1)))

    def _by_steps(self, key: Array, states: pgx.State) -> tuple[Array, Array]:
        lanes, movers = jnp.arange(len(states.rewards)), states.current_player
        Playout = tuple[pgx.State, Array, Array, Array]

        def is_live(states: pgx.State) -> Array:
            return ~(states.terminated | states.truncated)

        def step(playout: Playout) -> Playout:
            states, key, value, played = playout
            key, move_key = jax.random.split(key)
            moves = jax.random.categorical(move_key, jnp.where(self._drawn(states), 0.0, -jnp.inf))
            side = jnp.where(states.current_player == movers, 1, -1) * is_live(states)
            earlier = played[lanes, moves]
            played = played.at[lanes, moves].set(jnp.where(earlier == 0, jnp.int8(side), earlier))
            states = self.game.step(states, moves)
            return states, key, value + states.rewards[lanes, movers], played

        start = states, key, jnp.zeros(len(lanes)), jnp.int8(states.legal_action_mask & False)
        _, _, value, played = jax.lax.while_loop(lambda p: is_live(p[0]).any(), step, start)
        return value, played

    def _considered(self, states: pgx.State) -> Array:
        """`[B, A]` for the tree. In Go it passes only to answer a pass, or for want of a move."""
        env = self.game.env
        if not isinstance(env, GoEnv):
            return states.legal_action_mask
        mask = functools.partial(sensible_moves, mask_eyes=True, pass_after=env.max_moves)
        return jax.vmap(mask)(jax.vmap(env.position)(states), states.legal_action_mask)

    def _drawn(self, states: pgx.State) -> Array:
        """`[B, A]` for a playout. In Go it passes only for want of a move."""
        env = self.game.env
        if not isinstance(env, GoEnv):
            return states.legal_action_mask
        points = states.legal_action_mask[:, :-1] & ~jax.vmap(true_eyes)(
            jax.vmap(env.position)(states)
        )
        return jnp.append(points, ~points.any(axis=1, keepdims=True), axis=1)
