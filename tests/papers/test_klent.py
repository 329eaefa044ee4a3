import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, special

import alphazero_jax as az
from alphazero_jax.papers.klent import KlentPlayer
from tests.helpers import run_of

KEY, GAME = jax.random.key(0), az.make_game("tic_tac_toe")
LOGITS, Q = np.random.default_rng(0).normal(size=(2, 9)) * [[1], [0.1]]


def fixed(params, key, states):
    return az.Evaluation(jnp.array([LOGITS]), jnp.zeros(1), {"q": jnp.array([Q])})


def test_its_policy_is_the_best_trade_of_value_against_entropy_and_divergence():
    states = GAME.after("b2 a1")
    legal = np.asarray(states.legal_action_mask[0])
    decision = jax.jit(KlentPlayer(game=GAME, evaluator=fixed).decide)(KEY, states)

    def loss(logits):
        policy, prior = special.softmax(logits), special.softmax(LOGITS[legal])
        gain = policy @ Q[legal] + 0.03 * special.entr(policy).sum()
        return 100 * (0.1 * special.rel_entr(policy, prior).sum() - gain)

    best = special.softmax(optimize.minimize(loss, np.zeros(7)).x)
    np.testing.assert_allclose(decision.policy[0, legal], best, atol=1e-3)
    assert decision.value[0] == pytest.approx(best @ Q[legal], abs=1e-3)


def test_it_has_no_search_to_set():
    with pytest.raises(az.UserError, match="KlentPlayer has none"):
        run_of({"recipe": "klent", "search.simulations": 8})


@pytest.mark.thorough
@pytest.mark.parametrize("recipe", ["klent", "muzero"])
def test_a_smoke_run_learns_connect_four(recipe, tmp_path):
    settings = {"recipe": recipe, "game": "connect_four", "scale": "smoke", "monitor.pairs": 0}
    az.train(tmp_path / "run", settings)
    ours = az.match([f"policy:net={tmp_path / 'run'}", "random"], {"pairs": 100}).players[0]
    assert ours.points / ours.games > 0.8
