import collections
import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pgx
import pytest

import alphazero_jax as az
from alphazero_jax.arena.census import count_openings
from alphazero_jax.learning.selfplay import flattened
from alphazero_jax.learning.territory import Settled

KEY = jax.random.key(0)


def new_games(game, **settings):
    return jax.device_get(jax.jit(az.SelfPlay(**settings).start, static_argnums=0)(game, KEY))


@pytest.mark.parametrize(("name", "most"), [("go_9x9", 3), ("tic_tac_toe", 9)])
def test_games_start_live_after_the_random_moves_that_they_record(name, most):
    games, env = new_games(az.make_game(name), opening_moves=most), pgx.make(name)
    lengths, step = games.states._step_count, jax.jit(env.step)
    assert set(range(4)) <= set(lengths) <= set(range(most + 1))
    assert not games.states.terminated.any()

    start, lines = env.init(jax.random.key(0)), set()
    for moves, length, seen in zip(games.moves, lengths, games.states.observation, strict=True):
        state = start
        for move in moves[:length]:
            state = step(state, np.int32(move))
        np.testing.assert_array_equal(seen, state.observation)
        lines.add(tuple(moves[:length]))
    assert len(lines) > 32


class Certain(az.Player):
    """Sure of its moves, nearest to the centre first, and of owning the whole board."""

    def decide(self, key, states, *_):
        rows, columns = np.divmod(np.arange(states.legal_action_mask.shape[1]), 9)
        logits = jnp.where(states.legal_action_mask, -9 * np.hypot(rows - 4, columns - 4), -jnp.inf)
        owners = jnp.ones_like(logits[:, :-1])
        return az.Decision(
            logits.argmax(-1), jax.nn.softmax(logits), owners[:, 0], outputs={"ownership": owners}
        )


def test_by_default_a_sure_policy_still_varies_its_openings_and_shows_its_taste():
    game, selfplay = (
        az.make_game(),
        dataclasses.replace(az.make_system().selfplay, games=1000, moves=2),
    )
    games, _ = jax.jit(selfplay.play)(
        Certain(game=game), KEY, jax.jit(selfplay.start, static_argnums=0)(game, KEY)
    )
    moves = np.asarray(games.moves)[:, :2].tolist()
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


class Sure(az.Player):
    """Plays the first legal point, and is sure that Black owns the board."""

    def decide(self, key, states, *_):
        move, signs = states.legal_action_mask.argmax(axis=1), 1 - 2.0 * (states._step_count % 2)
        outputs = {"ownership": jnp.repeat(signs[:, None], 25, axis=1)}
        return az.Decision(move, jax.nn.one_hot(move, 26), signs, outputs=outputs)


def test_settled_games_stop_half_way_at_the_soonest_and_some_play_on():
    game, settings = az.make_game("go_5x5", komi=0.5), {"games": 6, "adjudicator": Settled(0.1)}
    play = jax.jit(az.SelfPlay(moves=14, **settings).play)
    games, played = play(Sure(game=game), KEY, new_games(game, **settings))
    assert games.finished.outcome.tolist() == [0, 1, 1, 1, 1, 0]
    assert games.finished.length.tolist() == [0, 13, 13, 13, 13, 0]
    last = jax.tree.map(lambda field: field[:, -1], played)
    assert (last.reward[1], az.ScoreHead().record(game, last)["final"][1]) == (-1, -24.5)


def test_komi_varies_in_its_share_of_the_games():
    game = dataclasses.replace(az.make_game("go_5x5"), komi_share=0.25)
    komi = game.positions(new_games(game, games=1000).states).komi
    assert 0.2 < (komi != 7.5).mean() < 0.3
    assert (komi % 0.5 == 0).all()
