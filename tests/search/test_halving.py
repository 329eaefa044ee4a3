"""Gumbel's root choices for a whole round, against the same rule asked for one at a time."""

import dataclasses

import jax
import numpy as np
import pytest

import alphazero_jax as az
from tests.helpers import search_of
from tests.search.reference import KEY, TIC_TAC_TOE, scrambled, states_after
from tests.search.test_search import assert_consistent


@dataclasses.dataclass(frozen=True, kw_only=True)
class InTurn(az.Gumbel):
    def select_at_root(self, node, root):
        return super().select_at_root(node, root)


def searched(states, rule, simulations, budget=None, **keys):
    search = az.Search(rule, simulations, game=TIC_TAC_TOE, evaluator=scrambled, **keys)
    return jax.jit(search.decide)(KEY, states, None, budget)


def root_visits(decision):
    return np.asarray(decision.tree.children_visits[:, 0])


@pytest.mark.parametrize(("leaves", "moves"), [(3, []), (7, [4, 0]), (16, [4, 0, 8, 2])])
def test_a_round_is_chosen_together_as_it_would_be_in_turn(leaves, moves):
    """Without a weight on Q, a virtual loss changes no choice."""
    states, keys = states_after(moves, count=8), {"gumbel_scale": 1.0, "value_scale": 0.0}
    together, in_turn = (
        searched(states, cls(**keys), 45, leaves=leaves) for cls in (az.Gumbel, InTurn)
    )
    assert len(np.unique(root_visits(together), axis=0)) > 1
    np.testing.assert_array_equal(root_visits(together), root_visits(in_turn))
    assert_consistent(together.tree, 45)


def test_each_phase_is_one_call_of_the_evaluator_and_halves_by_its_values():
    batches = []

    def counting(params, key, states):
        jax.debug.callback(lambda rows: batches.append(len(rows)), states.terminated)
        return scrambled(params, key, states)

    search = search_of(TIC_TAC_TOE, counting, phases=True, simulations=24, gumbel_scale=1.0)
    states = states_after([4], count=4)
    decide = jax.jit(search.decide)
    first, whole = (jax.device_get(decide(KEY, states, None, budget)) for budget in (8, 24))
    assert batches == [4, 32, 4, 32, 32, 32]  # Each search starts with its roots.
    assert np.sort(root_visits(whole)).tolist() == [[0, 1, 1, 1, 1, 3, 3, 7, 7]] * 4
    assert_consistent(whole.tree, 24)

    tree = first.tree
    q = (tree.children_rewards + tree.children_discounts * tree.children_values)[:, 0]
    scores = tree.extra_data.root.noise + tree.children_prior_logits[:, 0] + 51 * (q + 1) / 2
    best = np.argsort(np.where(root_visits(first) > 0, scores, -np.inf))[:, -4:]
    assert (np.take_along_axis(root_visits(whole), best, axis=1) >= 3).all()
    assert (root_visits(whole)[np.arange(4), whole.move] == 7).all()


@pytest.mark.parametrize(
    ("moves", "visits"),
    [([4, 0, 8, 2], [1, 1, 1, 9, 9]), ([4, 0, 8, 2, 1, 7], [2, 10, 10])],
)
def test_with_few_legal_moves_no_move_drops_out_before_it_is_evaluated(moves, visits):
    decision = searched(states_after(moves), az.Gumbel(phases=True), 24)
    assert np.sort(root_visits(decision))[:, -len(visits) :].tolist() == [visits] * 4
    assert_consistent(decision.tree, sum(visits))


@pytest.mark.parametrize("keys", [{}, {"solver": True}, {"leaves": 16, "graph": True}])
def test_phases_block_a_threat(keys):
    decision = searched(states_after([0, 4, 1]), az.Gumbel(phases=True), 512, **keys)
    assert decision.move.tolist() == [2] * 4


@pytest.mark.parametrize(
    ("keys", "cause"), [("leaves=4", "at least 8"), ("loop=mctx", "mctx's loop has no phases")]
)
def test_what_cannot_hold_a_phase_is_refused(keys, cause):
    with pytest.raises(az.UserError, match=cause):
        az.make_player(f"gumbel:net=go9,phases=true,{keys}")
