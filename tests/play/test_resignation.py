import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

import alphazero_jax as az
from alphazero_jax.config.network import NetworkConfig
from alphazero_jax.config.selfplay import ResignConfig, SelfPlayConfig
from alphazero_jax.play.players import Decision, Player
from alphazero_jax.play.resignation import THRESHOLDS, Calibration, Verdicts
from alphazero_jax.play.selfplay import SelfPlay

CONFIG = ResignConfig(enabled=True)


@dataclasses.dataclass(frozen=True)
class Despairing(Player):
    """X wins on the fifth move, but thinks at the third that all is lost."""

    def decide(self, params, key, states, *_):
        move = jnp.array([0, 3, 1, 4, 2])[states._step_count]
        value = jnp.array([0, 0, -0.905, -0.955, 1])[states._step_count]
        return Decision(move, jax.nn.one_hot(move, 9), value)


def test_a_tenth_of_the_games_play_on_and_expose_false_resignations():
    game, config = az.make_game("tic_tac_toe"), SelfPlayConfig(moves=5)
    self_play = SelfPlay(game, Despairing(), NetworkConfig(), config, 0, CONFIG)
    first = jax.jit(self_play.start, static_argnums=1)(jax.random.key(0), 1000)
    lanes, steps, tally = jax.device_get(
        jax.jit(self_play.play)(None, jax.random.key(1), first, -0.9)
    )
    plays_on, games = np.asarray(first.watch.plays_on), lanes.previous
    assert 70 < plays_on.sum() < 130
    assert set(first.first_players.tolist()) == {0, 1}
    np.testing.assert_array_equal(games.resigned, ~plays_on)
    np.testing.assert_array_equal(games.length, np.where(plays_on, 5, 2))
    np.testing.assert_array_equal(games.outcome, np.where(plays_on, 1, -1))
    assert (steps.result.outcome[~plays_on, 2] == -1).all()
    # Between the two values only O would resign, and rightly.
    np.testing.assert_array_equal(tally.verdicts.resigned, np.outer(plays_on, THRESHOLDS > -0.955))
    np.testing.assert_array_equal(tally.verdicts.false, np.outer(plays_on, THRESHOLDS > -0.905))


def test_the_threshold_rises_as_far_as_false_resignations_stay_rare():
    """With honest values, a player at a threshold t recovers in (1 + t) / 2 of the games."""
    random, calibration = np.random.default_rng(0), Calibration()
    assert calibration.after(CONFIG, 100, Verdicts(THRESHOLDS * 0 + 10, THRESHOLDS * 0)).level == 0
    for _ in range(400):
        recovers = random.random((10, 1)) < (1 + THRESHOLDS) / 2
        resigned = 10 * (THRESHOLDS > -1)
        calibration = calibration.after(CONFIG, 100, Verdicts(resigned, recovers.sum(axis=0)))
    assert -0.97 < calibration.threshold < -0.87
    assert calibration.tested > 3800
    assert 0.02 < calibration.failed / calibration.tested < 0.05
