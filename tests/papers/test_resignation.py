import jax
import jax.numpy as jnp
import numpy as np
from scipy import stats

import alphazero_jax as az
from alphazero_jax.learning.resignation import THRESHOLDS

KEY, RESIGNATION = jax.random.key(0), az.Resignation()


class Despairing(az.Player):
    """X wins on the fifth move, but thinks at the third that all is lost."""

    def decide(self, key, states, *_):
        move = jnp.array([0, 3, 1, 4, 2])[states._step_count]
        value = jnp.array([0, 0, -0.905, -0.955, 1])[states._step_count]
        return az.Decision(move, jax.nn.one_hot(move, 9), value)


def test_a_tenth_of_the_games_play_on_and_expose_false_resignations():
    game = az.make_game("tic_tac_toe")
    selfplay = az.SelfPlay(games=1000, moves=5, adjudicator=RESIGNATION)
    first = jax.jit(selfplay.start, static_argnums=0)(game, KEY)
    level = np.full(1000, np.abs(THRESHOLDS + 0.9).argmin(), np.int32)
    first = first.replace(adjudication=first.adjudication.replace(level=level))
    games, played = jax.device_get(jax.jit(selfplay.play)(Despairing(game=game), KEY, first))

    plays_on, finished = np.asarray(first.adjudication.plays_on), games.finished
    assert stats.binomtest(plays_on.sum(), 1000, 0.1).pvalue > 1e-4
    assert set(first.first_players.tolist()) == {0, 1}
    np.testing.assert_array_equal(finished.adjudicated, ~plays_on)
    np.testing.assert_array_equal(finished.length, np.where(plays_on, 5, 2))
    np.testing.assert_array_equal(finished.outcome, np.where(plays_on, 1, -1))
    assert (played.reward[~plays_on, 2] == -1).all()
    # Between the two values only O would resign, and rightly.
    watch = games.adjudication
    np.testing.assert_array_equal(watch.resigned, np.outer(plays_on, THRESHOLDS > -0.955))
    np.testing.assert_array_equal(watch.false, np.outer(plays_on, THRESHOLDS > -0.905))


@jax.jit
def after_100_games(watch, resigned, false):
    watch = watch.replace(
        games=watch.games + 100,
        resigned=watch.resigned + resigned,
        false=watch.false + false,
        tested=watch.tested + resigned[watch.level],
        failed=watch.failed + false[watch.level],
    )
    return RESIGNATION.update(watch, lambda rows: jax.tree.map(lambda row: row[0], rows))


def test_the_threshold_rises_as_far_as_false_resignations_stay_rare():
    """With honest values, a player at a threshold t recovers in (1 + t) / 2 of the games."""
    random, watch = np.random.default_rng(0), RESIGNATION.init(KEY, 1)
    resigned = 10 * (THRESHOLDS > -1)
    assert after_100_games(watch, resigned, 0 * resigned)[0].level == 0
    for _ in range(400):
        recovers = random.random((10, 1)) < (1 + THRESHOLDS) / 2
        watch, metrics = after_100_games(watch, resigned, recovers.sum(axis=0))
    assert -0.97 < metrics["resign_threshold"] < -0.87
    assert metrics["resignations_tested"] > 3800
    assert 0.02 < metrics["false_resignations"] / metrics["resignations_tested"] < 0.05
