"""Darkforest's two rules, the moves that it admits, and the simulations that do not wait."""

import jax
import numpy as np
import pytest
from scipy import stats

import alphazero_jax as az
from alphazero_jax.config.network import NetworkConfig
from alphazero_jax.config.search import SearchConfig
from alphazero_jax.search import darkforest
from alphazero_jax.search.darkforest import BestFew, NoisyUct, SmoothedPuct, _noise
from alphazero_jax.search.rules.rule import Node
from alphazero_jax.search.search import Search
from tests.search.reference import KEY, TIC_TAC_TOE, scrambled, states_after


def random_nodes(count):
    random = np.random.default_rng(0)
    visits = random.integers(12, size=(count, 5)) * (random.random((count, 5)) < 0.9)
    q, logits = np.float32(random.uniform(-1, 1, (2, count, 5)))
    value, none = np.float32(random.uniform(-1, 1, count)), np.zeros(count, np.int32)
    return Node(logits, visits, q * (visits > 0), visits.sum(1) + 1, value, value, under_way=none)


def test_darkforests_rules_choose_by_the_published_scores():
    nodes = random_nodes(300)
    visits, total = nodes.visits, nodes.visits.sum(axis=1, keepdims=True)
    wins, priors = visits * (nodes.q + 1) / 2, np.exp(nodes.logits)
    priors /= priors.sum(axis=1, keepdims=True)
    later = (wins + 0.5) / (visits + 1) + 5 * priors * np.sqrt(total + 1) / (visits + 1)
    tried = np.maximum(visits, 1)
    first = np.where(visits, wins / tried + 0.4 * np.sqrt(np.log(total) / tried), 100 + priors)
    rules = SmoothedPuct(exploration=5, noise=0), NoisyUct(exploration=0.4, noise=0)
    for rule, scores in zip(rules, (later, first), strict=True):
        assert jax.jit(jax.vmap(rule.select))(nodes).tolist() == scores.argmax(axis=1).tolist()


def test_the_noise_is_uniform_and_differs_for_each_simulation_of_a_round():
    nodes, draw = random_nodes(1000), jax.jit(jax.vmap(lambda node: _noise(node, 0.05)))
    first, second = draw(nodes), draw(nodes.replace(under_way=nodes.under_way + 1))
    assert stats.kstest(np.ravel(first), "uniform", (0, 0.1)).pvalue > 0.01
    assert np.abs(np.corrcoef(np.hstack([first, second]).T) - np.eye(10)).max() < 0.12


@pytest.mark.parametrize(
    ("top", "cumulative", "admitted"),
    [(3, 1, [0, 1, 3]), (7, 1, [0, 1, 3, 4]), (7, 0.8, [0, 1, 3]), (7, 0.3, [1]), (2, 0.8, [1, 3])],
)
def test_a_node_admits_the_top_moves_until_their_probabilities_add_up(top, cumulative, admitted):
    logits = np.float32([[*np.log([0.15, 0.5]), -np.inf, *np.log([0.25, 0.1])]])
    kept = jax.jit(BestFew(None, top, cumulative)._admitted)(logits + 3)[0]
    assert np.flatnonzero(np.isfinite(kept)).tolist() == admitted


def test_hurried_simulations_roll_out_without_the_network(monkeypatch):
    batches, game = [], az.make_game("go_5x5")

    class Counting(az.NetworkEvaluator):
        def __call__(self, params, key, states):
            batches.append(len(states.rewards))
            return az.Evaluation(1.0 * states.legal_action_mask, None)

    monkeypatch.setattr(
        darkforest, "roll_out", lambda _, __, boards, ___: (boards.position.komi, 0)
    )
    evaluator = BestFew(Counting(NetworkConfig(), game), top=7, cumulative=1, hurried=0.05)
    states = jax.device_put(
        jax.tree.map(lambda f: np.zeros(f.shape, f.dtype), game.state_shapes(50))
    )
    found = jax.jit(jax.vmap(lambda key: evaluator({"rollout": 1}, key, states)))(
        jax.random.split(KEY, 400)
    )
    assert batches == [48]
    assert 1 - found.expands.mean() == pytest.approx(0.05, abs=0.002)
    assert (~found.expands).sum(axis=0).min() > 5
    assert (np.isfinite(found.logits).sum(axis=-1) == 7)[found.expands].all()


def test_a_simulation_that_may_not_expand_still_counts():
    def in_the_corner(params, key, states):
        corner = states.observation[:, 0, 0].any(axis=-1)
        return scrambled(params, key, states).replace(expands=~corner)

    rule, config = NoisyUct(exploration=1, noise=0.05), SearchConfig(simulations=60, leaves=3)
    search = Search(TIC_TAC_TOE, in_the_corner, rule, config, root_evaluator=scrambled)
    tree = jax.jit(search.run)(None, KEY, states_after([4]))
    visits, children = tree.children_visits[0, 0], tree.children_index[0, 0]
    assert visits.sum() == 60
    assert np.flatnonzero((visits > 0) & (children < 0)).tolist() == [0]
