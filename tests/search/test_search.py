import dataclasses
import functools
import math

import jax
import jax.numpy as jnp
import mctx
import numpy as np
import pgx
import pytest

from alphazero_jax import Evaluation, Game, make_game
from alphazero_jax.config import SearchConfig
from alphazero_jax.play.players import SearchPlayer
from alphazero_jax.search.evaluators import EXCLUDED, mask_logits
from alphazero_jax.search.loops import _new_tree
from alphazero_jax.search.rules import Puct
from alphazero_jax.search.search import make_search
from tests.helpers import batch_of, stones

TIC_TAC_TOE = Game(pgx.make("tic_tac_toe"))
KEY = jax.random.key(0)


def scrambled(params, key, states):
    """A fake network: arbitrary, but a function of the position."""
    flat = states.observation.reshape(len(states.observation), -1).astype(jnp.float32)
    mixed = flat @ np.random.default_rng(0).normal(size=(flat.shape[1], 10)).astype(np.float32)
    return Evaluation(logits=jnp.sin(mixed[:, :9]), value=0.8 * jnp.sin(mixed[:, 9]))


def ignorant(params, key, states):
    return Evaluation(jnp.zeros(states.legal_action_mask.shape), jnp.zeros(len(states.rewards)))


def after(moves, count=8):
    """The same line of tic-tac-toe in both seatings."""
    states = TIC_TAC_TOE.start(KEY, count)
    assert set(states.current_player.tolist()) == {0, 1}
    for move in moves:
        states = jax.jit(TIC_TAC_TOE.step)(states, jnp.full(count, move))
    return states


def run(states, evaluator=scrambled, game=TIC_TAC_TOE, **settings):
    search = make_search(SearchConfig(**settings))
    return search, jax.jit(functools.partial(search.run, game, evaluator, None))(KEY, states)


@pytest.mark.parametrize(
    "settings", [{"gumbel_scale": 1.0}, {"rule": "puct", "dirichlet_fraction": 0.25}]
)
def test_the_linear_loop_builds_the_tree_that_mctx_builds(settings):
    ours, stock = (run(after([4, 0, 8]), loop=loop, **settings)[1] for loop in ("linear", "mctx"))
    assert len(np.unique(ours.children_visits[:, 0], axis=0)) > 1, "the noise did nothing"
    for name in ("children_visits", "children_index", "node_visits", "parents"):
        np.testing.assert_array_equal(getattr(ours, name), getattr(stock, name))
    np.testing.assert_allclose(ours.children_values, stock.children_values, atol=1e-6)


def test_gumbel_equals_the_stock_policy():
    states, env = TIC_TAC_TOE.step(after([4]), jnp.array([0, 1, 2, 3, 5, 6, 7, 8])), TIC_TAC_TOE.env

    def recurrent(_, key, moves, parents):
        children = jax.vmap(env.step)(parents, moves)
        evaluation = scrambled(None, key, children)
        return mctx.RecurrentFnOutput(
            reward=children.rewards[jnp.arange(8), parents.current_player],
            discount=jnp.where(children.terminated, 0.0, -1.0),
            prior_logits=jnp.where(children.legal_action_mask, evaluation.logits, -1e9),
            value=jnp.where(children.terminated, 0.0, evaluation.value),
        ), children

    first = scrambled(None, KEY, states)
    root = mctx.RootFnOutput(prior_logits=first.logits, value=first.value, embedding=states)
    stock = mctx.gumbel_muzero_policy(
        None, KEY, root, recurrent, 32, ~states.legal_action_mask, gumbel_scale=0.0
    )
    search, tree = run(states, simulations=32, considered=16, value_scale=0.1, rescale_values=True)
    moves, policies = jax.vmap(search.rule.conclude)(tree)
    np.testing.assert_array_equal(tree.children_visits, stock.search_tree.children_visits)
    np.testing.assert_array_equal(moves, stock.action)
    np.testing.assert_allclose(policies, stock.action_weights, atol=1e-5)


@pytest.mark.parametrize("rule", ["gumbel", "puct"])
def test_search_wins_blocks_and_never_tries_an_illegal_move(rule):
    player = SearchPlayer(TIC_TAC_TOE, ignorant, make_search(SearchConfig(rule, simulations=200)))
    decide = jax.jit(functools.partial(player.decide, None, KEY))
    win, block = decide(after([0, 3, 1, 4])), decide(after([4, 0, 6]))
    assert win.move.tolist() == block.move.tolist() == [2] * 8
    assert (win.value > 0.9).all()

    _, tree = run(after([4, 0, 6]), rule=rule, simulations=200)
    assert not (tree.children_visits * ~tree.embeddings.legal_action_mask).any()


def test_puct_visits_like_a_plain_reference():
    step, states = jax.jit(TIC_TAC_TOE.step), jax.tree.map(lambda x: x[:1], after([4, 0, 8, 2]))

    @dataclasses.dataclass
    class Node:
        state: pgx.State
        edges: dict = dataclasses.field(default_factory=dict)  # move: [child, visits, total]

    def simulate(node):
        logits = np.array(scrambled(None, None, node.state).logits[0], float)
        weights = {m: math.exp(logits[m]) for m in np.flatnonzero(node.state.legal_action_mask[0])}
        visited = sum(edge[1] for edge in node.edges.values())

        def score(move):
            _, visits, total = node.edges.get(move, (None, 0, 0.0))
            prior = weights[move] / sum(weights.values())
            return total / max(visits, 1) + 1.25 * prior * visited**0.5 / (1 + visits), prior

        move = max(weights, key=score)
        edge = node.edges.setdefault(move, [Node(step(node.state, np.array([move]))), 0, 0.0])
        child = edge[0].state
        if child.terminated[0]:
            value = float(child.rewards[0, node.state.current_player[0]])
        else:
            value = -(
                simulate(edge[0]) if edge[1] else float(scrambled(None, None, child).value[0])
            )
        edge[1:] = edge[1] + 1, edge[2] + value
        return value

    root = Node(states)
    for _ in range(60):
        simulate(root)
    expected = [root.edges.get(move, (None, 0))[1] for move in range(9)]
    assert run(states, rule="puct", simulations=60)[1].children_visits[0, 0].tolist() == expected


def test_priors_are_renormalised_over_legal_moves_and_so_is_the_noise():
    logits = mask_logits(jnp.log(jnp.array([0.1, 0.1, 0.8])), jnp.array([True, True, False]))
    np.testing.assert_allclose(jax.nn.softmax(logits), [0.5, 0.5, 0])

    rule = Puct(exploration=1.0, dirichlet_fraction=0.25, dirichlet_alpha=0.03)
    noisy = jnp.exp(jax.vmap(rule.prepare, (0, None))(jax.random.split(KEY, 200), logits)[0])
    np.testing.assert_allclose(noisy.sum(axis=1), 1, atol=1e-6)
    assert not noisy[:, 2].any()
    # So sharp a noise gives nearly all of its 25% to one of the two legal moves.
    assert np.median(noisy.max(axis=1)) == pytest.approx(0.625, abs=0.005)


def test_noise_changes_the_root_alone():
    _, tree = run(after([4]), ignorant, rule="puct", dirichlet_fraction=0.25, simulations=8)
    logits = np.asarray(tree.children_prior_logits)
    assert len(np.unique(logits[0, 0])) > 3
    assert set(np.unique(logits[:, 1:])) == {np.float32(EXCLUDED), 0}


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
def test_a_huge_illegal_logit_leaves_the_others_intact(dtype):
    logits = mask_logits(jnp.array([1000, 0, 0], dtype), jnp.array([False, True, True]))
    assert jax.nn.softmax(logits).tolist() == [0, 0.5, 0.5]


def test_an_unvisited_move_has_q_zero_and_the_bonus_of_alphago_zero():
    root = mctx.RootFnOutput(prior_logits=jnp.zeros((1, 2)), value=jnp.array([-0.8]), embedding=())
    tree = jax.tree.map(lambda field: field[0], _new_tree(root, None, nodes=1))
    tree = tree.replace(children_visits=jnp.array([[0, 4]]), node_visits=jnp.array([5]))
    assert Puct(exploration=1.0, dirichlet_fraction=0, dirichlet_alpha=1).scores(tree, 0)[0] == 1.0


@pytest.mark.parametrize("loop", ["linear", "mctx"])
def test_with_only_the_pass_legal_its_target_is_exactly_one(loop):
    game = make_game("go_5x5")
    white = -np.ones(25, np.int8) - stones(5, white="A1 E5")
    states = batch_of(jax.jit(game.env.with_stones)(game.env.init(KEY), white))
    search, tree = run(
        states, ignorant, game, loop=loop, simulations=16, considered=16, gumbel_scale=1.0
    )
    move, policy = jax.vmap(search.rule.conclude)(tree)
    assert move[0] == 25
    assert policy[0].tolist() == [0] * 25 + [1]
    assert np.isfinite(tree.node_values).all()


def test_temperature_varies_the_first_moves_only():
    search = make_search(SearchConfig("puct", simulations=16))
    player = SearchPlayer(TIC_TAC_TOE, scrambled, search, temperature=2.0, temperature_moves=2)
    decide = jax.jit(functools.partial(player.decide, None, KEY))
    assert len(set(decide(after([4], count=32)).move.tolist())) > 1
    assert len(set(decide(after([4, 0], count=32)).move.tolist())) == 1
