import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sgfmill import sgf

from alphazero_jax import GameRecord, make_game
from alphazero_jax.config.network import NetworkConfig
from alphazero_jax.config.selfplay import ReplayConfig, SelfPlayConfig
from alphazero_jax.games.go.coordinates import from_vertex
from alphazero_jax.games.go.position import ownership
from alphazero_jax.networks.network import input_shapes
from alphazero_jax.networks.signature import Inputs
from alphazero_jax.play.players import Decision, Player
from alphazero_jax.play.selfplay import SelfPlay
from alphazero_jax.records import replay
from alphazero_jax.records.examples import Example, Targets, transform
from tests.helpers import assert_trees_close, play

KEY = jax.random.key(0)
GAME, POOLED = make_game("go_5x5"), NetworkConfig("pooled")
SCRIPT, VALUES = np.array([12, 25, 6, 25, 25]), np.array([0.1, -0.2, 0.99, -0.4, 0.5])


class Scripted(Player):
    """Black plays two stones and White passes: a game of five moves that Black wins by 24.5."""

    def decide(self, params, key, states, *_):
        move = jnp.asarray(SCRIPT)[states._step_count]
        return Decision(move, jax.nn.one_hot(move, 26), jnp.asarray(VALUES)[states._step_count])


@functools.cache
def scripted_ring(iterations, length=12, game=GAME, decided_share=1.0):
    """Plays iterations of three moves, so that every game spans two or more."""
    self_play = SelfPlay(game, Scripted(), POOLED, SelfPlayConfig(moves=3), komi=0.5)
    config = ReplayConfig(td_lambda=0.5, decided_share=decided_share)

    @jax.jit
    def iterate(lanes, ring, key, played):
        lanes, steps, tally = self_play.play(None, key, lanes)
        return lanes, replay.append(config, key, ring, played, steps, max_moves=5), tally

    lanes = self_play.start(KEY, 8)
    ring, games = self_play.blank_steps(lanes, length), 0
    for iteration in range(iterations):
        lanes, ring, tally = iterate(lanes, ring, jax.random.key(iteration), 3 * iteration)
        games += tally.games
    return jax.device_get((lanes, ring, games))


@pytest.mark.parametrize("board", ["bitset", "pgx"])
def test_results_reach_back_across_iterations_with_each_movers_sign(board):
    lanes, ring, games = scripted_ring(3, game=make_game("go_5x5", board=board, komi=0.5))
    signs = np.array([1, -1, 1, -1, 1])
    assert set(lanes.states.current_player) == {0, 1}
    assert games.tolist() == [1] * 8
    assert (ring.result.known == [True] * 5 + [False] * 7).all()
    assert (ring.result.outcome[:, :5] == signs).all()
    assert (ring.result.score[:, :5] == 24.5 * signs).all()
    assert (ring.result.ownership[:, :5] == signs[:, None]).all()

    expected, later = [], 1.0
    for value in VALUES[::-1]:
        expected.insert(0, 0.5 * value + 0.5 * later)
        later = -expected[0]
    np.testing.assert_allclose(ring.later_value[0, :5], expected, atol=1e-6)


def test_after_two_passes_the_lane_restarts_live_and_the_old_game_keeps_its_result():
    lanes, ring, games = scripted_ring(5)
    assert games.tolist() == [3] * 8
    assert not lanes.states.terminated.any()
    assert not lanes.states.rewards.any()
    assert not lanes.states._board.position.stones.any()
    assert (lanes.previous.moves[:, :5] == SCRIPT).all()
    assert (lanes.previous.score == 24.5).all()
    # Fifteen moves have wrapped around a ring of twelve.
    assert ring.result.known.all()
    assert ring.result.outcome[0].tolist() == [1, -1, 1, -1, 1, 1, -1, 1, -1, 1, 1, -1]


class Sure(Player):
    """Plays the first legal point, and is sure that Black owns the board."""

    def decide(self, params, key, states, *_):
        move, signs = states.legal_action_mask.argmax(axis=1), 1 - 2.0 * (states._step_count % 2)
        owners = jnp.repeat(signs[:, None], 25, axis=1)
        return Decision(move, jax.nn.one_hot(move, 26), signs, ownership=owners)


def test_settled_games_stop_half_way_at_the_soonest_and_some_play_on():
    self_play = SelfPlay(GAME, Sure(), POOLED, SelfPlayConfig(moves=14, settled=0.1), komi=0.5)
    lanes, steps, tally = jax.jit(self_play.play)(None, KEY, self_play.start(KEY, 6))
    assert tally.games.tolist() == tally.first_wins.tolist() == [0, 1, 1, 1, 1, 0]
    assert lanes.previous.length.tolist() == [0, 13, 13, 13, 13, 0]
    assert (steps.result.outcome[1, -1], steps.result.score[1, -1]) == (-1, -24.5)


def test_examples_unpack_and_unfinished_games_teach_only_the_policy():
    _, ring, _ = scripted_ring(3)
    config, like = ReplayConfig(bootstrap=0.25), input_shapes(POOLED, GAME)
    examples = replay.examples_at(config, GAME, like, ring, jnp.array([12 + 3, 7]))
    np.testing.assert_array_equal(
        examples.inputs.planes[0], play(GAME.env, "C3 pass B4").observation
    )
    assert examples.targets.value[0] == pytest.approx(-0.75 + 0.25 * ring.later_value[1, 3])
    assert examples.targets.policy.argmax(axis=1).tolist() == [25, 6]
    assert examples.weights.policy.tolist() == [1, 1]
    assert examples.weights.value.tolist() == examples.weights.ownership.tolist() == [1, 0]


def test_ownership_and_score_follow_later_guesses_even_in_unfinished_games():
    _, ring, _ = scripted_ring(3)
    guesses = np.int8(np.random.default_rng(0).integers(-127, 128, (8, 12, 25)))
    ring = ring.replace(owners=guesses, later_owners=guesses, scalars=np.full((8, 12, 1), 0.08))
    config = ReplayConfig(td_lambda=0.5, ownership_lambda=0.75, bootstrap=0.25)
    steps = jax.tree.map(lambda field: field[:, :9], ring)
    ring = jax.jit(lambda ring: replay.append(config, KEY, ring, 0, steps, 5, True))(ring)
    like = input_shapes(POOLED, GAME)
    examples = replay.examples_at(config, GAME, like, ring, jnp.array([3, 7]), for_score=True)

    owners = [-(0.25 * guesses[0, 4] / 127 + 0.75), -guesses[0, 8] / 127]
    leads = 25 * np.array([VALUES[3] - (VALUES[4] + 24.5 / 25) / 2, VALUES[2] - VALUES[3]]) / 2
    np.testing.assert_allclose(examples.targets.ownership, owners, atol=0.005)
    counts = examples.targets.ownership.sum(axis=1) + 0.5
    np.testing.assert_allclose(examples.targets.score, 0.75 * counts + 0.25 * leads, atol=1e-3)
    assert examples.targets.value[0] == -1
    assert (examples.weights.value.tolist(), examples.weights.score.tolist()) == ([1, 0], [1, 1])


def test_a_draw_of_part_of_the_window_is_even_and_has_no_repeats():
    eligible = np.arange(20) % 2 == 1
    draw = jax.vmap(lambda key: replay.shuffled_slots(key, eligible, 7))
    slots = np.asarray(jax.jit(draw)(jax.random.split(KEY, 2000)))
    assert {len(set(row)) for row in slots.tolist()} == {7}
    np.testing.assert_allclose(np.bincount(slots.ravel()) / 2000, 0.7 * eligible, atol=0.04)


def test_one_pass_draws_each_position_of_the_window_once():
    _, ring, _ = scripted_ring(5)
    window = replay.window(ReplayConfig(window=32), ring, played=15, games=8, moves=3)
    slots = replay.shuffled_slots(KEY, window, count=32).tolist()
    assert sorted(slots) == [12 * lane + column for lane in range(8) for column in (0, 1, 2, 11)]
    assert slots != sorted(slots)


def test_decided_positions_can_be_dropped():
    _, ring, _ = scripted_ring(2, decided_share=0.0)
    slots = replay.shuffled_slots(KEY, replay.window(ReplayConfig(), ring, 6, 8, moves=6), 200)
    assert set((slots % 12).tolist()) == {0, 1, 3, 4, 5}


def test_the_window_grows_with_the_run():
    _, ring, _ = scripted_ring(5)
    config = ReplayConfig(window=16, window_growth=0.25)
    lengths = [replay.window(config, ring, t, 8, moves=3)[0].sum() for t in (3, 16, 32, 1000)]
    assert lengths == [3, 6, 10, 12]
    assert replay.window(ReplayConfig(), ring, 1000, 8, moves=3)[0].sum() == 3


def test_a_window_of_games_holds_the_latest_finished_ones_whole():
    _, ring, _ = scripted_ring(6)  # Moves 10 to 14 are the third game, and 15 to 17 go on.
    config = ReplayConfig(games=8, finished_only=True)
    assert np.flatnonzero(replay.window(config, ring, 18, 8, 3)[0]).tolist() == [0, 1, 2, 10, 11]
    assert replay.window(ReplayConfig(games=8), ring, 18, 8, 3)[0].sum() == 5 + 3


def test_komi_varies_in_its_share_of_the_games():
    config = SelfPlayConfig(komi_share=0.25)
    lanes = SelfPlay(GAME, Scripted(), NetworkConfig(), config, komi=7.5).start(KEY, 1000)
    komi = lanes.states._board.position.komi
    assert 0.2 < (komi != 7.5).mean() < 0.3
    assert (komi % 0.5 == 0).all()


def test_a_mirrored_example_is_the_example_of_the_mirrored_game():
    def example(moves, best):
        state = play(GAME.env, moves)
        policy = np.eye(26)[from_vertex(best, 5)] * 0.7 + np.eye(26)[25] * 0.3
        targets = Targets(policy, 1.0, ownership(state._board.position.stones), 3.0)
        return Example(Inputs(state.observation, None), targets, Targets(1, 1, 1, 1))

    (mirror,) = (row for row in GAME.symmetries if row[:2].tolist() == [4, 3])
    mirrored = transform(example("A2 C3 B1 D5", best="B4"), mirror)
    assert_trees_close(mirrored, example("E2 C3 D1 B5", best="D4"))
    assert len(np.unique(GAME.symmetries, axis=0)) == 8


def test_sgf_keeps_names_as_text_and_writes_passes_empty():
    name = "net[v2\\]);B[aa] 黑"
    text = GameRecord(9, 7.5, (0, 81, 79), "B+R", name, "white").to_sgf()
    game = sgf.Sgf_game.from_bytes(text)
    moves = [node.get_move() for node in game.get_main_sequence()[1:]]
    assert moves == [("b", (8, 0)), ("w", None), ("b", (0, 7))]
    assert (game.get_player_name("b"), game.get_komi(), game.get_winner()) == (name, 7.5, "b")
    assert b";B[aa];W[];B[hi]" in text
