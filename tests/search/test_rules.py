"""Each rule against its formula: on single nodes, and against a plain search."""

import dataclasses
import math

import jax
import jax.numpy as jnp
import mctx
import numpy as np
import pytest
from scipy import stats

from alphazero_jax import Node, Root, Rule, Search
from alphazero_jax.search.evaluators import EXCLUDED, mask_logits
from alphazero_jax.search.rules.gumbel import halving_turn
from tests.helpers import search_of
from tests.search import reference as plain
from tests.search.reference import KEY, TIC_TAC_TOE, scrambled, states_after

PLAIN = {
    "uct": ({"rule": "uct", "exploration": 1.0}, plain.uct(1.0)),
    "uct with a threshold": ({"rule": "uct", "exploration": 0.5, "threshold": 3}, plain.uct(0.5)),
    "rave by equivalence": (
        {"rule": "rave", "schedule": "equivalence", "equivalence": 20},
        plain.rave(lambda total, visits, first: math.sqrt(20 / (3 * total + 20))),
    ),
    "rave by minimum error": (
        {"rule": "rave", "bias": 0.3},
        plain.rave(lambda total, n, first: first / (n + first + 4 * n * first * 0.3**2)),
    ),
    "alphago": ({"paper": "alphago"}, plain.alphago_zero(5)),
    "alphago_zero": ({}, plain.alphago_zero(1.25)),
    "alphazero": ({"paper": "alphazero"}, plain.alphazero()),
    "a fast-growing constant": ({"paper": "alphazero", "exploration_base": 5}, plain.alphazero(5)),
    "muzero": ({"paper": "muzero"}, plain.muzero),
    "parent": ({"unvisited": "parent"}, plain.alphago_zero(1.25, lambda node: node.value - 0.2)),
    "katago": ({"unvisited": "katago"}, plain.alphago_zero(1.25, plain.katago_unvisited)),
    "forced playouts": ({"forced_playouts": 2}, plain.alphago_zero(1.25)),
}


def rule_of(**settings):
    return search_of(None, None, **{"rule": "puct"} | settings).rule


def node_of(priors, visits, q=None, value=0.0):
    visits = jnp.array(visits)
    q = jnp.zeros(len(visits)) if q is None else jnp.array(q)
    return Node(jnp.log(jnp.array(priors)), visits, q, visits.sum() + 1, value, value)


@pytest.mark.parametrize("name", PLAIN)
def test_a_rule_visits_like_the_plain_search(name):
    settings, score = PLAIN[name]
    search = search_of(TIC_TAC_TOE, scrambled, **{"rule": "puct", "simulations": 90} | settings)
    decide = jax.jit(search.decide)
    for moves in ([], [4], [0, 4, 8]):
        searcher = plain.Searcher(score, search.threshold, settings.get("forced_playouts", 0))
        root = searcher.run(plain.Node(plain.board_after(moves)), 90)
        tree = decide(KEY, states_after(moves, count=2)).tree
        assert tree.children_visits[:, 0].tolist() == [root.visits] * 2
        np.testing.assert_allclose(tree.node_values[:, 0], root.value, atol=1e-5)


def test_the_bonus_is_1_by_alphago_zero_and_1_118_with_the_parents_count():
    node = node_of([0.5, 0.5], [0, 4])
    assert rule_of(exploration=1).bonuses(node)[0] == 1.0
    with_own_visit = rule_of(exploration=1, parent_count="node").bonuses(node)[0]
    assert with_own_visit == pytest.approx(1.118, abs=1e-3)


@pytest.mark.parametrize(("unvisited", "q"), [("draw", 0), ("parent", -1), ("win", 1)])
def test_an_unvisited_move_below_a_parent_of_minus_0_8(unvisited, q):
    node = node_of([0.5, 0.5], [0, 4], value=-0.8)
    assert rule_of(unvisited=unvisited).values(node)[0] == pytest.approx(q)


def test_pruning_takes_back_forced_visits_that_the_rule_would_not_make():
    priors, visits, q = [0.5, 0.3, 0.19, 0.01], [70, 20, 9, 1], [0.5, 0.45, -0.5, -0.9]

    def score(move, count):
        return q[move] + 1.25 * priors[move] * 10 / (1 + count)

    kept = list(visits)
    for move in (1, 2, 3):
        for _ in range(int(math.sqrt(2 * priors[move] * 100))):
            kept[move] -= score(move, kept[move] - 1) < score(0, 70)
        kept[move] *= kept[move] > 1
    assert kept == [70, 20, 3, 0]
    node = node_of(priors, visits, q)
    for prunes, expected in ((True, kept), (False, visits)):
        _, target = rule_of(forced_playouts=2, prune_target=prunes).conclude(node, None)
        np.testing.assert_allclose(target, np.divide(expected, sum(expected)), rtol=1e-6)


def test_priors_are_renormalised_over_legal_moves_and_so_is_the_noise():
    logits = mask_logits(jnp.log(jnp.array([0.1, 0.1, 0.8])), jnp.array([True, True, False]))
    np.testing.assert_allclose(jax.nn.softmax(logits), [0.5, 0.5, 0])

    rule = rule_of(dirichlet_fraction=0.25, dirichlet_alpha=0.03)
    noisy = jnp.exp(jax.vmap(rule.prepare, (0, None))(jax.random.split(KEY, 200), logits)[0])
    np.testing.assert_allclose(noisy.sum(axis=1), 1, atol=1e-6)
    assert not noisy[:, 2].any()
    # So sharp a noise gives nearly all of its 25% to one of the two legal moves.
    assert np.median(noisy.max(axis=1)) == pytest.approx(0.625, abs=0.005)


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
def test_a_huge_illegal_logit_leaves_the_others_intact(dtype):
    logits = mask_logits(jnp.array([1000, 0, 0], dtype), jnp.array([False, True, True]))
    assert jax.nn.softmax(logits).tolist() == [0, 0.5, 0.5]


@pytest.mark.parametrize("score", [jnp.nan, -jnp.inf, 1.0])
def test_the_best_move_is_allowed_whatever_the_scores_and_ties_go_to_the_prior(score):
    node = node_of([1, 1, 1], [0, 0, 0]).replace(logits=jnp.array([EXCLUDED, -1, 0]))
    assert node.best(jnp.array([9, score, score])) == 2


def test_gumbel_without_rescaling_weighs_q_on_0_to_1_as_its_paper_does():
    node, rule = (
        node_of([0.2, 0.3, 0.5], [3, 1, 0], [0.5, -1, 0], value=0.2),
        rule_of(rule="gumbel"),
    )
    mixed = (0.2 + 4 * (0.2 * 0.5 - 0.3) / 0.5) / 5
    for stand_in, each in ((mixed, rule), (0.2, dataclasses.replace(rule, mixed_value=False))):
        expected = (50 + 3) * (np.array([0.5, -1, stand_in]) + 1) / 2
        np.testing.assert_allclose(each.sigma(node), expected, atol=1e-4)


def test_gumbel_can_use_a_puct_below_the_root():
    node = node_of([0.9, 0.1], [1, 1], [0.0, 0.2])
    assert [rule_of(rule="gumbel", interior=n).select(node) for n in ("gumbel", "alphago")] == [
        1,
        0,
    ]


def test_flat_monte_carlo_spreads_its_playouts_and_plays_the_best_mean():
    rule, node = rule_of(rule="flat_mc"), node_of([0.6, 0.3, 0.1], [3, 2, 3], [0.1, -0.2, 0.4])
    assert rule.select_at_root(node, Root(None, node.visits, 9)) == 1
    assert rule.conclude(node, None)[0] == 2


@pytest.mark.parametrize("budget", [1, 2, 7, 16, 50, 200])
def test_sequential_halving_follows_mctxs_table(budget):
    table = mctx._src.seq_halving.get_table_of_considered_visits(16, budget)
    due = halving_turn(np.arange(budget), budget, np.arange(1, 17)[:, None], most=16).visits
    np.testing.assert_array_equal(due, table[1:])


class Dice(Rule):
    def select(self, node):
        return node.best(jax.random.uniform(node.key, node.q.shape))


@pytest.mark.parametrize("keys", [{}, {"leaves": 8}, {"loop": "mctx"}], ids=str)
def test_every_choice_of_a_rule_has_its_own_random_key(keys):
    """A key shared by simulations, levels or games would show as a lump in these counts."""
    search = Search(Dice(), 640, game=TIC_TAC_TOE, evaluator=scrambled, **keys)
    tree = jax.device_get(jax.jit(search.decide)(KEY, states_after([4])).tree)
    free = [0, 1, 2, 3, 5, 6, 7, 8]
    replies = tree.children_visits[np.arange(4)[:, None], tree.children_index[:, 0, free]]
    pairs = replies[..., free][:, ~np.eye(8, dtype=bool)]
    assert stats.chisquare(pairs.ravel()).pvalue > 0.001
    assert np.abs(np.corrcoef(pairs) - np.eye(4)).max() < 0.5


def test_a_temperature_is_a_flatter_prior():
    priors, visits = np.array([0.9, 0.09, 0.01]), [3, 0, 0]
    assert rule_of().select(node_of(priors, visits)) == 0
    assert rule_of(prior_temperature=4).select(node_of(priors, visits)) == 1


def test_a_sweep_reaches_root_moves_whatever_their_prior():
    def narrow(params, key, states):
        logits = np.tile(-40.0 * (np.arange(9) > 0), (len(states.rewards), 1))
        return plain.ignorant(params, key, states).replace(logits=logits)

    def tried(**keys):
        search = search_of(TIC_TAC_TOE, narrow, "puct", unvisited="loss", **keys)
        return np.count_nonzero(
            jax.jit(search.decide)(KEY, states_after([])).tree.children_visits[0, 0]
        )

    assert (tried(simulations=40), tried(simulations=40, sweep=0.1)) == (1, 4)
    assert tried(simulations=90, sweep=0.1) == 9
