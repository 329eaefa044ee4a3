import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

import alphazero_jax as az
from alphazero_jax.models.mixer import Mixer

KEY, GAME = jax.random.key(0), az.make_game("tic_tac_toe")


class Opinionated(az.Player):
    """Its value is the budget that it is given, times the share of the board that is filled."""

    def decide(self, key, states, memory=None, simulations=None):
        logits = jnp.where(states.legal_action_mask, 0.0, -jnp.inf)
        budget = 0 if simulations is None else simulations
        value = budget * states.observation.sum(axis=(1, 2, 3)) / 9
        return az.Decision(jax.random.categorical(key, logits), jax.nn.softmax(logits), value)


def test_stored_moves_get_new_targets_at_that_share_and_keep_their_games():
    heads = az.PolicyHead(), az.ValueHead(bootstrap=1, td_lambda=0)
    plain = az.System(
        GAME,
        Mixer(blocks=1, channels=2),
        Opinionated(),
        heads,
        buffer=az.ReplayBuffer(capacity=8 * 36, reuse=8),
        selfplay=az.SelfPlay(games=8, moves=12),
    )
    system = dataclasses.replace(plain, buffer=dataclasses.replace(plain.buffer, reanalysis=0.25))
    assert (plain.steps_per_iteration, system.steps_per_iteration) == (3, 4)
    state, play = jax.jit(system.init)(KEY), jax.jit(system.play)
    for number in range(2):
        state, _ = play(state, jax.random.key(number), 0.0)
    old = jax.device_get(state.replay.steps)
    new = jax.device_get(play(state, KEY, 1.0)[0].replay.steps)

    values, filled = new.records["value"]["estimate"][:, :24], old.played.state._step_count[:, :24]
    renewed = values != 0
    assert 14 <= renewed.sum() <= 24  # Of 32 searches, two thirds are of older moves.
    np.testing.assert_allclose(values[renewed], filled[renewed] / 9, rtol=1e-6)
    np.testing.assert_allclose(new.returns["value"][:, :24], values, atol=1e-6)
    for field in (lambda s: s.records["value"]["reward"], lambda s: s.records["policy"]["shares"]):
        np.testing.assert_array_equal(field(new)[:, :24], field(old)[:, :24])
