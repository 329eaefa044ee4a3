import collections
import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pgx
import pytest

from alphazero_jax import make_game
from alphazero_jax.config.network import NetworkConfig
from alphazero_jax.config.selfplay import SelfPlayConfig
from alphazero_jax.play.census import count_openings
from alphazero_jax.play.players import Decision, Player, RandomPlayer
from alphazero_jax.play.selfplay import SelfPlay, flattened
from alphazero_jax.recipes.configs import make_config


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


@dataclasses.dataclass(frozen=True)
class Certain(Player):
    """Sure of its moves, nearest to the centre first, and of owning the whole board."""

    def decide(self, params, key, states, *_):
        rows, columns = np.divmod(np.arange(states.legal_action_mask.shape[1]), 9)
        logits = jnp.where(states.legal_action_mask, -9 * np.hypot(rows - 4, columns - 4), -jnp.inf)
        owners = jnp.ones_like(logits[:, :-1])
        return Decision(logits.argmax(-1), jax.nn.softmax(logits), owners[:, 0], ownership=owners)


def test_by_default_a_sure_policy_still_varies_its_openings_and_shows_its_taste():
    game, config = make_game(), make_config().selfplay.updated({"moves": 2})
    self_play = SelfPlay(game, Certain(), NetworkConfig("pooled"), config, 7.5)
    lanes = jax.jit(lambda key: self_play.play(None, key, self_play.start(key, 1000))[0])
    moves = np.asarray(lanes(jax.random.key(0)).moves)[:, :2].tolist()
    ((_, count),) = collections.Counter(count_openings(game, moves, 2)).most_common(1)
    assert count < 300
    assert collections.Counter(first for first, _ in moves).most_common(1)[0][0] == 40


def test_a_policy_is_flattened_no_more_than_it_has_to_be():
    logits = np.random.default_rng(0).normal(size=(60, 30)) * np.geomspace(0.1, 20, 60)[:, None]
    policy = jax.nn.softmax(logits).at[:, 0].set(0)
    policy /= policy.sum(axis=1, keepdims=True)
    flat = jax.nn.softmax(flattened(policy, 0.15))
    np.testing.assert_allclose(flat.max(axis=1), np.minimum(policy.max(axis=1), 0.15), rtol=0.01)
    np.testing.assert_array_equal(flat.argmax(axis=1), policy.argmax(axis=1))
    assert not flat[:, 0].any()
    np.testing.assert_array_equal(jax.nn.softmax(flattened(jnp.eye(3), 0.15)), np.eye(3))
