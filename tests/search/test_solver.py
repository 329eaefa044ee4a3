"""Proofs against minimax, and graphs against the rules of repetition."""

import itertools

import jax
import numpy as np
import pytest

import alphazero_jax as az
from alphazero_jax.arena.arena import Arena
from alphazero_jax.search.node_stats import proving_children
from tests.helpers import search_of
from tests.search import reference as plain
from tests.search.reference import KEY, TIC_TAC_TOE, ignorant, scrambled, states_after, step


def after_each(game, lines):
    return Arena(game, lines, 64).states


@pytest.mark.parametrize(
    "keys",
    [
        {"rule": "uct"},
        pytest.param({"rule": "gumbel", "graph": True, "leaves": 4}, marks=pytest.mark.thorough),
    ],
    ids=str,
)
def test_2000_simulations_prove_every_position_of_tic_tac_toe_after_three_moves(keys, request):
    boards = {plain.board_after(line): line for line in itertools.permutations(range(9), 3)}
    lines = list(boards.values())[:: 1 if request.config.getoption("--thorough") else 4]
    search = search_of(TIC_TAC_TOE, scrambled, simulations=2000, nodes=500, solver=True, **keys)
    found = jax.jit(search.decide)(KEY, after_each(TIC_TAC_TOE, lines))
    results = [plain.minimax(plain.board_after(line)) for line in lines]
    assert (len(boards), found.bounds.tolist()) == (252, [[result] * 2 for result in results])
    assert found.value.tolist() == results
    played = (
        plain.board_after([*line, move])
        for line, move in zip(lines, found.move.tolist(), strict=True)
    )
    assert [-plain.minimax(board) for board in played] == results


def test_it_plays_the_quickest_win_and_resists_for_longest():
    search = search_of(TIC_TAC_TOE, ignorant, "uct", simulations=400, solver=True)
    found = jax.jit(search.decide)(KEY, after_each(TIC_TAC_TOE, [(4, 1, 0, 5), (4, 1, 0)]))
    assert (found.move.tolist(), found.bounds.tolist()) == ([8, 8], [[1, 1], [-1, -1]])


@pytest.mark.parametrize("rule", ["gumbel", "puct"])
def test_one_simulation_finds_a_win_in_one_that_the_prior_all_but_rules_out(rule):
    def averse(params, key, states):
        logits = np.tile(-50.0 * (np.arange(9) == 8), (len(states.rewards), 1))
        return ignorant(params, key, states).replace(logits=logits)

    search = search_of(TIC_TAC_TOE, averse, rule, simulations=1, solver=True)
    found = jax.jit(search.decide)(KEY, after_each(TIC_TAC_TOE, [(4, 1, 0, 5), (4, 1)]))
    assert (found.move[0], found.bounds.tolist()) == (8, [[1, 1], [-1, 1]])


def test_a_move_that_the_evaluator_rules_out_is_not_taken_for_a_loss():
    def blind(params, key, states):  # To the only move that saves the game.
        logits = np.tile(np.where(np.arange(9) == 2, -np.inf, 0), (len(states.rewards), 1))
        return ignorant(params, key, states).replace(logits=logits)

    search = search_of(TIC_TAC_TOE, blind, "uct", simulations=500, solver=True)
    board = plain.board_after([0, 4, 1])
    (low, high), *_ = jax.jit(search.decide)(KEY, states_after([0, 4, 1])).bounds.tolist()
    assert low <= plain.minimax(board) == 0 < high


def test_no_proof_in_a_full_or_a_kept_graph_is_false():
    keys = {"solver": True, "graph": True, "leaves": 3, "reuse_tree": True, "nodes": 60}
    search = search_of(TIC_TAC_TOE, scrambled, "puct", simulations=150, **keys)
    decide, states = jax.jit(search.decide), after_each(TIC_TAC_TOE, [(n,) for n in range(9)])
    memory, proofs = search.init(states), 0
    for turn in range(4):
        found = decide(KEY, states, memory)
        tree, notes = jax.device_get((found.tree, found.tree.extra_data.stats))
        assert turn or tree.extra_data.size.tolist() == [60] * 9
        boards = (tree.embeddings.observation * [1, 2]).sum(axis=-1).reshape(9, 60, 9).tolist()
        for row, node in np.argwhere(tree.node_visits > 0):
            low, high = notes.bounds.low[row, node], notes.bounds.high[row, node]
            assert low <= plain.minimax(tuple(boards[row][node])) <= high
            proofs += low == high
            for move in np.flatnonzero(tree.children_index[row, node] >= 0):
                child = boards[row][tree.children_index[row, node, move]]
                assert tuple(child) == plain.play(boards[row][node], move)
        states, memory = step(states, found.move), search.observe(found.memory, found.move)
    assert proofs > 100


def keys_after(game, *lines):
    return [tuple(game.position_keys(game.after(line))[0].tolist()) for line in lines]


def test_chess_positions_share_a_key_only_if_they_can_repeat_alike():
    game = az.make_game("chess")
    assert len(set(keys_after(game, "Nf3 Nf6 Nc3 e5", "Nc3 Nf6 Nf3 e5"))) == 1
    assert len(set(keys_after(game, "Nf3 Nf6 Ng1 Ng8 Nf3", "Nc3 Nf6 Nb1 Ng8 Nf3"))) == 2


def test_go_positions_share_a_key_unless_superko_will_tell_them_apart():
    """Black gives two stones, and retaking one brings back the board from before A1."""
    game, start = az.make_game("go_5x5", ko="superko"), "B1 A2 C2 B2 D1 E5"
    lines = f"{start} A1 D5 D3", f"{start} D3 D5 A1"
    assert [game.after(f"{line} C1").legal_action_mask[0, 21] for line in lines] == [True, False]
    assert len(set(keys_after(game, *lines))) == 2
    assert len(set(keys_after(game, "C3 B2 D4", "D4 B2 C3"))) == 1


def test_under_superko_a_graph_plays_legally_and_shares_no_proof():
    game = az.make_game("go_5x5", ko="superko", komi=0.5, moves_per_point=4)
    keys = {"graph": True, "reuse_tree": True, "leaves": 2}
    search = search_of(game, ignorant, "uct", simulations=100, **keys)
    search, selfplay = search.replace(temperature=1.0), az.SelfPlay(games=4, moves=80)
    _, played = jax.jit(lambda: selfplay.play(search, KEY, selfplay.start(game, KEY)))()
    legal = np.asarray(played.state.legal_action_mask)
    assert np.take_along_axis(legal, np.asarray(played.move)[..., None], -1).all()
    assert not (played.policy * ~legal).any()

    tree = jax.eval_shape(search.replace(solver=True).empty_trees, game.state_shapes())
    tree = jax.tree.map(lambda field: np.zeros(field.shape[1:], field.dtype), tree)
    tree.children_index[1, :2], tree.parents[2:4] = (2, 3), (1, 0)
    assert proving_children(tree, 1)[:2].tolist() == [2, -1]
