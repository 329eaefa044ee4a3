"""Backups, KataGo's switches and the later rules, each against a plain search."""

import dataclasses
import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import alphazero_jax as az
from alphazero_jax.search.rules.confidence import lower_bounds
from alphazero_jax.search.rules.regularized import regularized_policy
from alphazero_jax.search.tree import node_at
from tests.helpers import POOLED, SMALLEST, run_of, search_of
from tests.search import plain_variants as plain
from tests.search.reference import KEY, TIC_TAC_TOE, board_after, scrambled, states_after, step
from tests.search.test_rules import node_of

LINES = [], [4], [0, 4, 8]
SWITCHES = ("solver", "graph", "uncertainty", "value_bias")


@dataclasses.dataclass(frozen=True)
class Greedy(az.Backup):
    def value(self, node):
        return node.q.max(where=node.visits > 0, initial=node.raw_value)


def greedy(node, raw, edges):
    return max([raw, *(edge.q for edge in edges.values() if edge.weight)])


def make(simulations=90, rule="puct", **keys):
    return search_of(TIC_TAC_TOE, scrambled, rule, simulations=simulations, **keys)


def searched(search, lines=LINES):
    states = jax.tree.map(lambda *x: np.concatenate(x), *(states_after(n, 2) for n in lines))
    return jax.device_get(jax.jit(search.decide)(KEY, states))


PLAIN = {
    "a backup of one's own": (make().replace(backup=Greedy()), plain.puct, greedy),
    "pruned": (make().replace(backup=az.PrunedMean()), plain.puct, plain.pruned_mean),
    **{name: (make(**{name: True}), plain.puct) for name in SWITCHES},
    "all four": (make(**dict.fromkeys(SWITCHES, True), lcb=True), plain.puct),
    "dynamic exploration": (make(dynamic_exploration=True, lcb=True), plain.dynamic_puct),
    "variance-aware": (make(rule="puct_v"), plain.puct_v),
    "thompson's means": (make(rule="thompson", deviation=0, prior_scale=0.3), plain.thompson_means),
}


@pytest.mark.parametrize("name", PLAIN)
def test_a_variant_searches_like_the_plain_one(name):
    search, *parts = PLAIN[name]
    found = searched(search)
    for row, line in zip((0, 3, 4), LINES, strict=True):  # In both seatings.
        searcher = plain.Searcher(*parts, **{each: getattr(search, each) for each in SWITCHES})
        root = searcher.run(board_after(line), 90)
        assert found.tree.children_visits[row, 0].tolist() == root.visits
        assert found.tree.extra_data.size[row] == len(searcher.nodes)
        values = found.tree.node_values[row, : len(searcher.nodes)]
        np.testing.assert_allclose(values, [node.mean for node in searcher.nodes], atol=1e-4)
        if getattr(search.rule, "lcb", False) and not search.solver:
            edges = {
                m: root.edge(m) for m in root.prior if root.visits[m] >= 0.15 * max(root.visits)
            }
            assert found.move[row] == max(edges, key=lambda move: plain.lower_bound(edges[move]))


def test_the_lower_bound_prefers_a_steady_move_to_a_more_visited_one():
    edges = [plain.Edge(0.3, 40, 40, 0.5, -1, 1), plain.Edge(0.2, 12, 20, 0.01, -1, 1)]
    edges.append(plain.Edge(0.9, 5, 5, 0, -1, 1))  # It has too few visits.
    q, weights, squares, variances, *_ = map(jnp.float32, zip(*edges, strict=True))
    spread = az.Spread(weights, squares, variances, 1.0, 0.0)
    node = node_of([0.5, 0.3, 0.2], [40, 12, 5], q).replace(spread=spread)
    bounds = lower_bounds(node, 5)
    np.testing.assert_allclose(bounds, list(map(plain.lower_bound, edges)), atol=1e-5)
    assert [az.Puct(lcb=lcb).conclude(node, None)[0] for lcb in (False, True)] == [0, 1]


def test_recomputing_with_unit_weights_is_the_running_mean():
    running, recomputed = (
        searched(make().replace(backup=b)).tree for b in (None, az.WeightedMean())
    )
    np.testing.assert_array_equal(running.children_visits, recomputed.children_visits)
    np.testing.assert_allclose(running.node_values, recomputed.node_values, atol=1e-5)


@pytest.mark.parametrize(
    ("rule", "leaves", "backup"), [("ments", 1, plain.soft_value), ("rmcts", 5, plain.rmcts_value)]
)
def test_a_random_rule_values_its_tree_like_the_plain_one(rule, leaves, backup):
    """The second search goes on in the first one's tree."""
    search = make(60, rule, leaves=leaves, reuse_tree=True)
    decide, states = jax.jit(search.decide), states_after([4], count=2)
    first = decide(KEY, states, search.init(states))
    second = decide(KEY, step(states, first.move), search.observe(first.memory, first.move))
    for row, move in enumerate(first.move.tolist()):
        kept = first.tree.children_visits[row, 0, move] - 1
        for found, line, visits in ((first, [4], 60), (second, [4, move], 60 + kept)):
            root = plain.revalued(jax.device_get(found.tree), row, board_after(line), backup)
            assert sum(root.visits) == visits
            assert found.tree.node_values[row, 0] == pytest.approx(root.mean, abs=1e-4)


def test_rmcts_gives_every_node_its_share_of_the_prior():
    tree = searched(make(200, "rmcts", leaves=3), [[]]).tree
    for node in range(tree.extra_data.size[0]):
        budget, visits = tree.node_visits[0, node] - 1, tree.children_visits[0, node]
        shares = budget * np.asarray(jax.nn.softmax(tree.children_prior_logits[0, node]))
        assert (visits.sum(), np.abs(visits - shares).max() < 1) == (budget, True)
        children = tree.children_index[0, node]
        np.testing.assert_array_equal(
            tree.node_visits[0, children[children >= 0]], visits[children >= 0]
        )
    assert tree.extra_data.size[0] > 150


_regularized = jax.jit(regularized_policy)


@given(
    st.lists(st.tuples(st.floats(-18, 0), st.floats(-1, 1)), min_size=6, max_size=6),
    st.floats(-6, 1),
)
def test_the_regularised_policy_is_the_root_of_its_equation(moves, weight):
    logits, q = np.float32(moves).T
    prior, among = np.exp(logits) / np.exp(logits).sum(), np.arange(6) != 2
    both = ({m: float(each[m]) for m in np.flatnonzero(among)} for each in (prior, q))
    expected = plain.regularized(*both, math.exp(weight))
    found = _regularized(prior, q, among, math.exp(weight))
    np.testing.assert_allclose(found, [expected.get(move, 0) for move in range(6)], atol=2e-3)


def test_the_random_rules_draw_their_moves_as_their_formulas_say():
    prior, q = [0.5, 0.3, 0.2], [0.1, 0.3, 0]
    node = node_of(prior, [6, 3, 0], q, value=0.15)
    soft = np.exp([1, 3, 1.5]) * [1, 1, 0.2]
    share = 0.5 / math.log(math.e + 9)
    means = (0.15 + 0.3 * np.log(np.divide(prior, 0.5)) + [0.6, 0.9, 0]) / [7, 4, 1]
    beliefs = np.random.default_rng(0).normal(means, 0.3 / np.sqrt([7, 4, 1]), (10**6, 3))
    regularized = plain.regularized(dict(enumerate(prior)), [0.1, 0.3, -0.05], 1.25 * 3 / 12)
    for rule, expected in {
        az.Regularized(): list(regularized.values()),
        az.Ments(exploration=0.5): (1 - share) * soft / soft.sum() + share / 3,
        az.Thompson(deviation=0.3, prior_scale=0.3): np.bincount(beliefs.argmax(axis=1)) / 10**6,
        az.Rmcts(): prior,
    }.items():
        draw = jax.jit(jax.vmap(lambda n, rule=rule: rule.select(node.replace(seeds=(KEY, n)))))
        counts = np.bincount(draw(np.arange(4000)))
        assert stats.chisquare(counts, 4000 * np.array(expected)).pvalue > 0.001, rule


def test_the_regularised_policy_selects_acts_and_teaches_each_by_its_switch():
    node = node_of([0.5, 0.3, 0.2], [6, 3, 0], [0.1, 0.6, 0], value=0.15)
    policy, visits = az.Regularized().policy(node).tolist(), pytest.approx([2 / 3, 1 / 3, 0])
    for keys, expected in (({"to_act": False}, (0, policy)), ({"to_learn": False}, (1, visits))):
        move, target = az.Regularized(**keys).conclude(node, None)
        assert (move, target.tolist()) == expected
    assert az.Regularized(to_select=False).select(node) == az.Puct(unvisited="parent").select(node)


def test_score_utility_is_katagos_and_the_reported_value_is_the_result_alone():
    game, network = az.make_game("go_5x5", komi=0.5), az.load_network(POOLED)
    search = az.make_player("gumbel:score_utility=true,simulations=24,considered=26", network)
    search, states = search.replace(game=game), game.after("C3 B4 C4 A5 pass")
    found = jax.device_get(jax.jit(search.decide)(KEY, states))
    tree = jax.tree.map(lambda field: field[0], found.tree)
    judged = jax.jit(search.own_evaluator())(network.params, KEY, tree.embeddings)
    lead, size = float(judged.score[0]), tree.extra_data.size
    centre = np.clip(0.8 * lead, lead - 3.75, lead + 3.75)

    def bonus(leads, signs):
        return (
            (0.1 * np.arctan(leads / 10) + 0.3 * np.arctan((leads - signs * centre) / 3.75))
            * 2
            / np.pi
        )

    expected = judged.value + bonus(judged.score, np.where(tree.embeddings._step_count % 2, 1, -1))
    np.testing.assert_allclose(tree.raw_values[:size], expected[:size], atol=1e-4)
    assert tree.children_rewards[0, 25] == pytest.approx(1 + bonus(0.5, 1))  # White passes too.
    results = -np.asarray(judged.value)[tree.children_index[0]]
    results[25], once = 1, tree.children_visits[0] == 1
    reported = search.move_values(node_at(jax.tree.map(jnp.asarray, tree), 0))
    np.testing.assert_allclose(reported[once], results[once], atol=1e-4)


def test_surroundings_are_the_stones_within_two_points_of_a_move():
    game = az.make_game("go_9x9")
    near = functools.partial(jax.jit(game.surroundings), moves=np.array([40]))
    first, far, close = (near(game.after(f"E4 {reply}")) for reply in ("A1", "H5", "G7"))
    assert first == far != close


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("uct:graph=true,backup=mean", "backup=mean cannot serve graph"),
        ("puct_v:backup=mean", "cannot serve the rule PuctV"),
        ("uct:solver=true,loop=mctx", "mctx's loop has no solver"),
        ("rmcts:graph=true", "graph cannot go with rmcts"),
        ("rmcts:leaves=4,virtual_loss=2", "virtual_loss=2 has no use"),
        ("uct:uncertainty=true", "uncertainty=true needs a network"),
        ("uct:bias_share=0.3", "needs value_bias"),
        ("uct:backup=median", "unknown backup"),
        ("gumbel:net=go9,objective=score,solver=true", "solver proves results"),
        ("gumbel:net=go9,objective=score,score_utility=true", "needs objective=result"),
        ("regularized:to_select=0,to_act=0,to_learn=0", "all off"),
    ],
)
def test_a_combination_that_makes_no_sense_is_refused_by_name(text, cause):
    with pytest.raises(az.UserError, match=cause):
        az.make_player(text)


FLAGS = [{"rule": rule} for rule in ("regularized", "puct_v", "thompson", "ments")]
FLAGS += [{"rule": "rmcts", "solver": True}, {"solver": True, "graph": True}]
FLAGS += [
    {
        "rule": "puct",
        "lcb": True,
        "dynamic_exploration": True,
        "uncertainty": True,
        "value_bias": True,
        "graph": True,
    }
]


@pytest.mark.parametrize("flags", FLAGS, ids=str)
def test_a_variant_drives_self_play_with_batched_leaves_and_kept_trees(flags):
    keys = flags | {"simulations": 12, "leaves": 3, "reuse_tree": True}
    settings = SMALLEST | {"game": "tic_tac_toe"} | {f"search.{n}": v for n, v in keys.items()}
    player = run_of(settings).stages["selfplay"].system.player.for_self_play()
    player, selfplay = player.replace(game=TIC_TAC_TOE, evaluator=scrambled), az.SelfPlay(games=8)
    _, played = jax.jit(lambda: selfplay.play(player, KEY, selfplay.start(TIC_TAC_TOE, KEY)))()
    legal = np.asarray(played.state.legal_action_mask)
    assert np.take_along_axis(legal, np.asarray(played.move)[..., None], -1).all()
    np.testing.assert_allclose((played.policy * legal).sum(axis=-1), 1, atol=1e-5)
    assert np.isfinite(played.value).all()
    assert len(np.unique(played.move, axis=0)) > 4
