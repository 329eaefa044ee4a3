import numpy as np
import pytest

import alphazero_jax as az
from alphazero_jax.learning.material import MaterialValueHead

LEADS = np.float32([0.75, -0.75, 0.75])  # Each is worth 0.6 of the largest.
RECORDS = {"reward": np.float32([0, 0, 1]), "estimate": np.zeros(3, np.float32), "lead": LEADS}
DISCOUNTS = np.float32([-1, -1, 0])


def test_material_decides_with_the_same_chance_after_each_move():
    returns = MaterialValueHead(horizon=4).returns(RECORDS, DISCOUNTS)
    second = 0.25 * -0.51 - 0.75
    np.testing.assert_allclose(returns, [0.25 * 0.51 - 0.75 * second, second, 1], rtol=1e-5)


def test_a_margin_counts_the_last_material_alone():
    returns = MaterialValueHead(margin=0.5).returns(RECORDS, DISCOUNTS)
    np.testing.assert_allclose(returns, [0.8, -0.8, 0.8], rtol=1e-5)


def test_a_policy_learns_nothing_about_illegal_moves():
    target, head = np.float32([[0.5, 0.5, 0]]), az.PolicyHead(legal_only=True)
    assert head.loss(None, np.float32([[1, 1, 9]]), target) == pytest.approx(np.log(2))


def test_only_fast_counts_material_and_only_where_there_is_some():
    def value_head(**settings):
        return type(az.make_system(settings).heads[1])

    assert value_head(game="othello") is MaterialValueHead
    assert value_head(game="othello", recipe="alphazero") is az.ValueHead
    with pytest.raises(az.UserError, match="needs material to count"):
        az.make_system({"game": "hex", "replay.horizon": 10})
    with pytest.raises(az.UserError, match="hex has no tactical planes"):
        az.dry_run({"game": "hex", "network.planes": "tactical"})
