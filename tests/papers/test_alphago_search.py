"""AlphaGo's two sets of statistics and its queue for priors, on tic-tac-toe."""

import math

import jax
import numpy as np

import alphazero_jax as az
from alphazero_jax.papers.alphago.search import MixedPuct, Mixture
from alphazero_jax.search.tree import subtree
from tests.search import reference as plain
from tests.search.reference import KEY, TIC_TAC_TOE, scrambled, states_after


def with_two_values(params, key, states):
    """Level priors, as a tree policy's stand in for the network's."""
    evaluation = scrambled(params, key, states)
    return evaluation.replace(logits=0 * evaluation.logits, estimate=evaluation.value**2 - 0.3)


class WithoutGo(Mixture):
    def evaluator(self, search, evaluator):
        return with_two_values


def tree_of(moves, mixing=0.5, answers=1, **settings):
    parts = {
        "game": TIC_TAC_TOE,
        "evaluator": scrambled,
        "extensions": [WithoutGo(answers=answers)],
    }
    search = az.Search(MixedPuct(paper="alphago", mixing=mixing), **parts, **settings)
    return jax.jit(search.decide)(KEY, states_after(moves)).tree


def simulate(node, mixing, threshold):
    """The paper's search. Returns the rollout's result, and the value network's if it was asked."""
    node.values = getattr(node, "values", [[] for _ in range(9)])
    weights = {move: prior ** (1 / 0.67) for move, prior in node.prior.items()}

    def score(move):
        by_value = np.mean(node.values[move] or 0)
        bonus = 5 * weights[move] / sum(weights.values()) * math.sqrt(sum(node.visits))
        q = (1 - mixing) * by_value + mixing * node.q(move)
        return q + bonus / (1 + node.visits[move]), weights[move]

    move = max(weights, key=score)
    board = plain.play(node.board, move)
    if move in node.children:
        result, value = simulate(node.children[move], mixing, threshold)
    elif plain.result(board) is not None:
        result = value = plain.result(board)
    else:
        leaf = plain.Node(board)
        result, value = leaf.raw, None if node.visits[move] else leaf.raw**2 - 0.3
        if node.visits[move] + 1 > threshold:
            node.children[move] = leaf
    node.visits[move] += 1
    node.sums[move] -= result
    node.values[move] += [] if value is None else [-value]
    return -result, None if value is None else -value


def test_the_mixed_search_visits_like_the_papers():
    mixing, threshold = 0.3, 2
    tree = tree_of([4, 0], mixing=mixing, simulations=150, threshold=threshold)
    root = plain.Node(plain.board_after([4, 0]))
    for _ in range(150):
        simulate(root, mixing, threshold)
    counts, sums = (field[0, 0] for field in tree.extra_data.estimates)
    assert tree.children_visits[0, 0].tolist() == root.visits
    assert counts.tolist() == [len(values) for values in root.values] != root.visits
    np.testing.assert_allclose(sums, [sum(values) for values in root.values], atol=1e-4)


def test_nodes_keep_the_tree_policys_priors_until_the_queue_reaches_them():
    trees = tree_of([4], simulations=48, leaves=8, virtual_loss=3)
    tree = jax.tree.map(lambda field: field[0], trees)
    assert tree.extra_data.answered == 6 < tree.extra_data.size

    def has_the_networks_priors(tree):
        logits = np.ma.masked_less(tree.children_prior_logits[: tree.extra_data.size], -1e9)
        return (logits.min(axis=1) < 0).tolist()

    kept = jax.jit(subtree)(tree, 1)
    for each in (tree, kept):
        assert has_the_networks_priors(each) == [
            n < each.extra_data.answered for n in range(each.extra_data.size)
        ]
    np.testing.assert_array_equal(kept.extra_data.estimates[1][0], tree.extra_data.estimates[1][1])
