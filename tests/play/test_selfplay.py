import jax
import numpy as np
import pgx
import pytest

from alphazero_jax import make_game
from alphazero_jax.config.network import NetworkConfig
from alphazero_jax.config.selfplay import SelfPlayConfig
from alphazero_jax.play.players import RandomPlayer
from alphazero_jax.play.selfplay import SelfPlay


def new_lanes(name, opening_moves):
    config = SelfPlayConfig(opening_moves=opening_moves)
    self_play = SelfPlay(make_game(name), RandomPlayer(), NetworkConfig("pooled"), config, 7.5)
    return jax.device_get(jax.jit(self_play.start, static_argnums=1)(jax.random.key(0), 64))


@pytest.mark.parametrize(("name", "most"), [("go_9x9", 3), ("tic_tac_toe", 9)])
def test_games_start_live_after_the_random_moves_that_they_record(name, most):
    lanes, env = new_lanes(name, most), pgx.make(name)
    lengths, step = lanes.states._step_count, jax.jit(env.step)
    assert set(range(4)) <= set(lengths) <= set(range(most + 1))
    assert not lanes.states.terminated.any()

    start, lines = env.init(jax.random.key(0)), set()
    for moves, length, seen in zip(lanes.moves, lengths, lanes.states.observation, strict=True):
        state = start
        for move in moves[:length]:
            state = step(state, np.int32(move))
        np.testing.assert_array_equal(seen, state.observation)
        lines.add(tuple(moves[:length]))
    assert len(lines) > 32
