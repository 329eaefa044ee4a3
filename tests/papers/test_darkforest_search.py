"""Darkforest's two rules, the moves that it admits, and the simulations that do not wait."""

import jax
import numpy as np
import pytest

import alphazero_jax as az
from alphazero_jax.papers.darkforest import BestFew, Darkforest, NoisyUct, SmoothedPuct
from tests.search.reference import KEY, TIC_TAC_TOE, scrambled, states_after


def random_nodes(count):
    random = np.random.default_rng(0)
    visits = random.integers(12, size=(count, 5)) * (random.random((count, 5)) < 0.9)
    q, logits = np.float32(random.uniform(-1, 1, (2, count, 5)))
    value = np.float32(random.uniform(-1, 1, count))
    return az.Node(logits, visits, q * (visits > 0), visits.sum(1) + 1, value, value)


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


@pytest.mark.parametrize("gap", [0.0, 0.03, 0.08, 0.11])
def test_the_noise_is_uniform_and_differs_for_each_simulation_of_a_round(gap):
    """Of two uniform draws on [0, 0.1], one beats the other by `gap` with this chance."""

    def choice(number):
        visits, q = np.array([9999, 9999]), np.array([2 * gap, 0])
        node = az.Node(np.zeros(2), visits, q, 0, 0, 0, seeds=(KEY, number))
        return SmoothedPuct(exploration=0, noise=0.05).select(node)

    chosen = jax.jit(jax.vmap(choice))(np.arange(20_000))
    assert chosen.mean() == pytest.approx(max(1 - gap / 0.1, 0) ** 2 / 2, abs=0.01)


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

    monkeypatch.setattr(az, "rollout_results", lambda *given: given[-1].rewards[:, 0])
    evaluator = BestFew(Counting(Darkforest(), game), top=7, cumulative=1, hurried=0.05)
    states = jax.device_put(
        jax.tree.map(lambda f: np.zeros(f.shape, f.dtype), game.state_shapes(50))
    )
    found = jax.jit(jax.vmap(lambda key: evaluator({"rollout": {}}, key, states)))(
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

    rule = NoisyUct(exploration=1, noise=0.05)
    search = az.Search(rule, 60, leaves=3, game=TIC_TAC_TOE, evaluator=in_the_corner)
    tree = jax.jit(search.decide)(KEY, states_after([4])).tree
    visits, children = tree.children_visits[0, 0], tree.children_index[0, 0]
    assert visits.sum() == 60
    assert np.flatnonzero((visits > 0) & (children < 0)).tolist() == [0]
