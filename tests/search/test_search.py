"""The tree loop against stock mctx and minimax, and what it adds to them."""

import functools
import itertools

import jax
import jax.numpy as jnp
import mctx
import numpy as np
import pytest

from alphazero_jax import Search, load_network, make_game, make_player, runtime
from alphazero_jax.search.evaluators import EXCLUDED
from alphazero_jax.search.tree import NO_NODE, subtree
from tests.helpers import POOLED, batch_of, in_the_forms_of_a_gpu, search_of, stones
from tests.search import reference as plain
from tests.search.reference import KEY, TIC_TAC_TOE, ignorant, scrambled, states_after, step


def make(evaluator=scrambled, game=TIC_TAC_TOE, **settings):
    return search_of(game, evaluator, **settings)


def run(states, *arguments, **settings):
    decision = jax.jit(make(*arguments, **settings).decide)(KEY, states)
    return decision, decision.tree


def assert_consistent(tree, simulations):
    """Every simulation is counted once on each edge of its path, and no virtual loss is left."""
    tree = jax.device_get(tree)
    assert (tree.children_visits[:, 0].sum(axis=-1) == simulations).all()
    assert not (tree.children_visits * ~tree.embeddings.legal_action_mask).any()
    for row, size in enumerate(tree.extra_data.size):
        visits = tree.children_visits[row, :size]
        q = (tree.children_rewards + tree.children_discounts * tree.children_values)[row, :size]
        np.testing.assert_array_equal(tree.node_visits[row, :size], 1 + visits.sum(axis=-1))
        totals = tree.raw_values[row, :size] + (visits * q).sum(axis=-1)
        means = totals / tree.node_visits[row, :size]
        np.testing.assert_allclose(tree.node_values[row, :size], means, atol=1e-4)
        edges = tree.parents[row, 1:size], tree.action_from_parent[row, 1:size]
        np.testing.assert_array_equal(tree.children_index[row][edges], np.arange(1, size))


@pytest.mark.parametrize(
    "settings",
    [{"gumbel_scale": 1.0}, {"rule": "puct", "paper": "alphazero", "dirichlet_fraction": 0.25}],
)
def test_the_linear_loop_visits_as_mctxs_loop_does(settings):
    states = states_after([4, 0, 8], count=8)
    ours, stock = (run(states, loop=loop, **settings)[1] for loop in ("linear", "mctx"))
    assert len(np.unique(ours.children_visits[:, 0], axis=0)) > 1, "the noise did nothing"
    assert_consistent(ours, 64)

    def compare(row, node, twin):
        np.testing.assert_array_equal(
            ours.children_visits[row, node], stock.children_visits[row, twin]
        )
        for move in np.flatnonzero(ours.children_index[row, node] >= 0):
            compare(
                row, ours.children_index[row, node, move], stock.children_index[row, twin, move]
            )

    ours, stock = jax.device_get((ours, stock))
    for row in range(8):
        compare(row, 0, 0)


def stock_policy(policy, states, **options):
    def recurrent(_, key, moves, parents):
        children = jax.vmap(TIC_TAC_TOE.env.step)(parents, moves)
        evaluation = scrambled(None, key, children)
        return mctx.RecurrentFnOutput(
            reward=children.rewards[jnp.arange(len(moves)), parents.current_player],
            discount=jnp.where(children.terminated, 0.0, -1.0),
            prior_logits=jnp.where(children.legal_action_mask, evaluation.logits, -1e9),
            value=jnp.where(children.terminated, 0.0, evaluation.value),
        ), children

    first = scrambled(None, KEY, states)
    root = mctx.RootFnOutput(prior_logits=first.logits, value=first.value, embedding=states)
    return policy(None, KEY, root, recurrent, 48, ~states.legal_action_mask, **options)


@pytest.mark.parametrize(
    ("policy", "options", "settings"),
    [
        (
            mctx.gumbel_muzero_policy,
            {"gumbel_scale": 0.0},
            {"considered": 16, "value_scale": 0.1, "rescale_values": True},
        ),
        (mctx.muzero_policy, {"dirichlet_fraction": 0.0}, {"rule": "puct", "paper": "muzero"}),
    ],
)
def test_a_rule_equals_mctxs_stock_policy(policy, options, settings):
    states = step(states_after([4], count=8), jnp.array([0, 1, 2, 3, 5, 6, 7, 8]))
    stock = jax.jit(functools.partial(stock_policy, policy, **options))(states)
    decision, tree = run(states, simulations=48, **settings)
    np.testing.assert_array_equal(
        tree.children_visits[:, 0], stock.search_tree.children_visits[:, 0]
    )
    np.testing.assert_allclose(decision.policy, stock.action_weights, atol=1e-5)


@pytest.fixture(scope="module")
def puzzles():
    """Replies to a corner, an edge and the centre, many of which lose by force, and some forks."""
    lines = [(first, reply) for first in (0, 1, 4) for reply in range(9) if reply != first][::2]
    lines += [(0,), (1,), (4,), (0, 4, 8), (4, 0, 8), (1, 4, 3)]
    return lines, jax.tree.map(lambda *x: np.concatenate(x), *(states_after(n, 2) for n in lines))


@pytest.mark.parametrize(
    "settings",
    [
        {"rule": "uct", "exploration": 1.0},
        {"rule": "rave", "exploration": 0.5, "bias": 0.5},
        {"rule": "gumbel", "considered": 9, "value_scale": 0.1},
        *({"rule": "puct", "paper": name} for name in ("alphago", "alphazero")),
        {"rule": "puct", "paper": "muzero", "simulations": 12_000},
        {"rule": "puct", "leaves": 8},
    ],
    ids=str,
)
def test_with_random_playouts_every_tree_search_finds_minimaxs_result(settings, puzzles, request):
    if "simulations" in settings and not request.config.getoption("--thorough"):
        pytest.skip("slow; add --thorough")
    player = make(None, **{"simulations": 2000} | settings)
    lines, states = puzzles
    moves = jax.jit(player.decide)(KEY, states).move.reshape(-1, 2).tolist()
    for line, seatings in zip(lines, moves, strict=True):
        board = plain.board_after(line)
        results = [-plain.minimax(plain.play(board, move)) for move in seatings]
        assert results == [plain.minimax(board)] * 2, line


@pytest.mark.parametrize("leaves", [1, 4])
def test_a_gpus_longer_steps_build_the_same_tree(leaves):
    _, on_a_cpu = run(states_after([4]), rule="puct", leaves=leaves)
    with in_the_forms_of_a_gpu():
        _, on_a_gpu = run(states_after([4]), rule="puct", leaves=leaves)
    np.testing.assert_array_equal(on_a_gpu.children_visits, on_a_cpu.children_visits)
    assert_consistent(on_a_gpu, 64)


def test_terminal_values_are_exact_for_whoever_moves():
    _, tree = run(states_after([0, 3, 1, 4]), rule="puct")
    assert tree.summary().qvalues[:, 2].tolist() == [1] * 4
    assert tree.children_index[:, 0, 2].tolist() == [-1] * 4


def test_noise_changes_the_root_alone():
    _, tree = run(states_after([4]), ignorant, rule="puct", dirichlet_fraction=0.25, simulations=8)
    logits = np.asarray(tree.children_prior_logits)
    assert len(np.unique(logits[0, 0])) > 3
    assert set(np.unique(logits[:, 1:])) == {np.float32(EXCLUDED), 0}


@pytest.mark.parametrize("loop", ["linear", "mctx"])
def test_with_only_the_pass_legal_its_target_is_exactly_one(loop):
    game = make_game("go_5x5")
    white = -np.ones(25, np.int8) - stones(5, white="A1 E5")
    states = batch_of(jax.jit(game.env.with_stones)(game.env.init(KEY), white))
    decision, tree = run(
        states, ignorant, game, loop=loop, simulations=16, considered=16, gumbel_scale=1.0
    )
    assert decision.move[0] == 25
    assert decision.policy[0].tolist() == [0] * 25 + [1]
    assert np.isfinite(tree.node_values).all()


def test_temperature_varies_the_first_moves_only():
    search = make(rule="puct", simulations=16, temperature=2.0, temperature_moves=2)
    decide = jax.jit(functools.partial(search.decide, KEY))
    assert len(set(decide(states_after([4], count=32)).move.tolist())) > 1
    assert len(set(decide(states_after([4, 0], count=32)).move.tolist())) == 1


def test_a_full_tree_stops_growing_and_still_finds_the_move():
    decision, tree = run(
        states_after([0, 3, 1, 4]), rule="puct", simulations=100, nodes=3, leaves=2
    )
    assert tree.extra_data.size.tolist() == [3] * 4
    assert_consistent(tree, 100)
    assert decision.move.tolist() == [2] * 4


@pytest.mark.parametrize("rule", ["puct", "gumbel"])
def test_virtual_loss_spreads_a_batch_of_leaves_and_is_taken_back(rule):
    trees = [
        run(states_after([]), rule=rule, simulations=61, leaves=8, virtual_loss=loss)[1]
        for loss in (0, 3)
    ]
    for tree in trees:
        assert_consistent(tree, 61)
    without, spread = (int(tree.extra_data.size[0]) for tree in trees)
    assert without < 50 < spread


@pytest.mark.usefixtures("two_devices")
def test_two_devices_share_the_leaves_of_one_search_and_build_the_same_tree():
    states = states_after([4, 0], count=1)
    search, mesh = make(rule="puct", leaves=4), runtime.make_mesh(2)
    shared = jax.jit(functools.partial(search.on_mesh, Search.decide, mesh))
    _, alone = run(states, rule="puct", leaves=4)
    np.testing.assert_array_equal(shared(KEY, states).tree.children_visits, alone.children_visits)
    assert "all_gather" in shared.lower(KEY, states).as_text()


def test_a_budget_given_as_an_array_equals_the_players_own():
    timed = jax.jit(make(simulations=64).decide)(KEY, states_after([4]), None, jnp.int32(20)).tree
    fixed = run(states_after([4]), simulations=20)[1]
    np.testing.assert_array_equal(timed.children_visits[:, :21], fixed.children_visits)


def test_a_subtree_moved_in_blocks_equals_one_moved_whole():
    trees = run(states_after([4], count=1), rule="puct", simulations=64)[1]
    tree, cut = jax.tree.map(lambda field: field[0], trees), jax.jit(subtree, static_argnums=2)
    for top in (NO_NODE, 0, 1, 3):
        jax.tree.map(np.testing.assert_array_equal, cut(tree, top, 7), cut(tree, top, None))


def test_a_kept_subtree_goes_on_as_the_plain_search_does():
    player = make(rule="puct", simulations=40, reuse_tree=True)
    decide, states = jax.jit(player.decide), states_after([], count=2)
    searcher, memory = plain.Searcher(plain.alphago_zero(1.25)), player.init(states)
    node, totals = plain.Node(plain.EMPTY), []
    for turn in itertools.count():
        decision = decide(KEY, states, memory)
        memory, trees = decision.memory, decision.memory.trees
        assert trees.children_visits[:, 0].tolist() == [searcher.run(node, 40).visits] * 2
        totals.append(sum(node.visits))
        assert_consistent(trees, totals[-1])
        for _ in range(1 + turn % 2):  # As in self-play, and then as in a match.
            move = max(node.prior, key=node.visits.__getitem__)
            board = plain.play(node.board, move)
            if plain.result(board) is not None:
                assert min(totals[1:]) > 40
                assert player.observe(memory, jnp.full(2, move)).current.tolist() == [-1, -1]
                return
            node = node.children.get(move) or plain.Node(board)
            states, memory = (
                step(states, jnp.full(2, move)),
                player.observe(memory, jnp.full(2, move)),
            )


@pytest.mark.parametrize("board", ["bitset", "pgx"])
def test_a_search_for_the_score_values_the_end_of_a_game_by_its_margin(board):
    game, network = make_game("go_5x5", board=board, komi=0.5), load_network(POOLED)
    states = game.start(KEY, 2, 0.5)
    for moves in ([12, 12], [6, 25], [7, 7], [0, 0], [25, 25]):  # White has two stones, or one.
        states = jax.jit(game.step)(states, np.array(moves))
    search = make_player("gumbel:objective=score,simulations=26,considered=26", network)
    search = search.replace(game=game)
    trees = jax.jit(search.decide)(KEY, states).tree
    judged = jax.jit(search.own_evaluator())(network.params, KEY, states)

    np.testing.assert_allclose(trees.raw_values[:, 0], judged.score / 25, atol=1e-5)
    np.testing.assert_allclose(trees.summary().qvalues[:, 25], [0.5 / 25, -0.5 / 25], atol=1e-5)
