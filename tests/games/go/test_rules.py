import jax
import numpy as np
import pgx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from alphazero_jax import UserError, make_game
from alphazero_jax.games.go import coordinates
from alphazero_jax.games.go.coordinates import from_vertex
from alphazero_jax.games.go.position import BLACK, WHITE, area_score, ownership
from tests.helpers import play, step, stones

SIMPLE = make_game("go_5x5").env
SUPERKO = make_game("go_5x5", ko="superko").env
SEND_TWO_RETURN_ONE = "A2 C2 B2 D1 E5 A1 C1 B1 C1"


def is_legal(state, vertex):
    return bool(state.legal_action_mask[from_vertex(vertex, 5)])


def set_up(env, black="", white="", komi=0.5, seed=0):
    start = env.with_komi(env.init(jax.random.key(seed)), komi)
    return jax.jit(env.with_stones)(start, stones(env.size, black, white))


@pytest.mark.parametrize("env", [SIMPLE, SUPERKO])
def test_retaking_two_stones_at_once_is_legal(env):
    state = play(env, SEND_TWO_RETURN_ONE)
    expected = stones(5, black="A2 B2 E5 C1", white="C2 D1")
    np.testing.assert_array_equal(state._board.position.stones, expected)


def test_superko_masks_the_repetition_and_the_game_goes_on():
    state = play(SUPERKO, SEND_TWO_RETURN_ONE)
    assert not is_legal(state, "A1")
    assert not play(SUPERKO, "E1", state).terminated
    assert not play(SIMPLE, f"{SEND_TWO_RETURN_ONE} A1").terminated


def test_pgx_allows_the_repetition_and_then_loses_for_it():
    env = make_game("go_5x5", board="pgx").env
    before = play(env, SEND_TWO_RETURN_ONE)
    assert play(env, "A1", before).rewards[before.current_player] == -1


@pytest.mark.parametrize("env", [SIMPLE, SUPERKO])
def test_a_ko_may_be_retaken_only_after_a_threat(env):
    taken = play(env, "C3", set_up(env, black="B4 A3 B2", white="B3 C4 D3 C2"))
    assert not is_legal(taken, "B3")
    assert is_legal(play(env, "E5 E1", taken), "B3")
    assert is_legal(env.with_turn(taken, BLACK), "B3")  # The capturer may fill it.


def test_a_dead_stone_counts_until_it_is_captured():
    walls = {"black": "C1 C2 C3 C4 C5", "white": "D1 D2 D3 D4 D5"}
    with_dead_stone = stones(5, walls["black"], walls["white"] + " A3")
    assert area_score(with_dead_stone, 0.5) == -6.5
    assert area_score(stones(5, **walls), 0.5) == 4.5
    assert ownership(with_dead_stone).reshape(5, 5)[2].tolist() == [-1, 0, 1, -1, -1]
    assert ownership(stones(5, **walls)).reshape(5, 5)[2].tolist() == [1, 1, 1, -1, -1]


@pytest.mark.parametrize("seed", range(4))
def test_handicap_stones_and_two_passes_in_either_seating(seed):
    env = make_game("go_9x9").env
    start = env.with_turn(set_up(env, black="C3 G7", seed=seed), WHITE)
    end = play(env, "pass pass", start)
    assert area_score(end._board.position.stones, end._board.position.komi) == 80.5
    assert end.terminated
    assert end.rewards[start.current_player] == -1


def test_suicide_of_two_stones_is_masked():
    state = SIMPLE.with_turn(set_up(SIMPLE, black="A2 B2 C1", white="A1"), WHITE)
    assert not is_legal(state, "B1")
    assert is_legal(SIMPLE.with_turn(state, BLACK), "B1")


def test_one_colour_may_move_twice_and_play_goes_on_after_two_passes():
    state = SUPERKO.init(jax.random.key(0))
    for vertex in ("C3", "D3"):
        state = play(SUPERKO, vertex, SUPERKO.with_turn(state, WHITE))
    np.testing.assert_array_equal(state._board.position.stones, stones(5, white="C3 D3"))
    ended = play(SUPERKO, "pass pass", state)
    assert ended.terminated
    resumed = SUPERKO.with_turn(ended, BLACK)
    assert not is_legal(resumed, "C3")
    assert not play(SUPERKO, "pass", resumed).terminated


def test_set_up_gives_exact_liberties_and_removes_chains_without_any():
    position = set_up(SIMPLE, black="A2 B2 B1 D4", white="A1 C2")._board.position
    np.testing.assert_array_equal(position.stones, stones(5, "A2 B2 B1 D4", "C2"))
    liberties = [position.liberties[from_vertex(v, 5)] for v in ("A2", "B1", "C2", "D4", "A1")]
    assert liberties == [4, 4, 3, 4, 0]


def test_set_up_equals_playing_the_same_stones():
    played = play(SIMPLE, SEND_TWO_RETURN_ONE)._board
    built = set_up(SIMPLE, black="A2 B2 E5 C1", white="C2 D1")._board
    np.testing.assert_array_equal(built.adjacent, played.adjacent)


def test_a_tie_scores_zero_and_komi_compiles_nothing():
    traces = []

    @jax.jit
    def result(komi):
        traces.append(komi)
        state = SIMPLE.with_komi(SIMPLE.init(jax.random.key(0)), komi)
        return SIMPLE.step(SIMPLE.step(state, 25), 25).rewards[state.current_player]

    assert [result(komi) for komi in (-1.0, 0.0, 0.5)] == [1, 0, -1]
    assert len(traces) == 1


@pytest.mark.parametrize("moves", [[12, 12, 0], [12, 25, 25, 0, 25]], ids=["illegal", "finished"])
@pytest.mark.parametrize("seed", range(4))
def test_an_illegal_move_and_a_finished_game_behave_as_in_pgx(moves, seed):
    envs = SIMPLE, make_game("go_5x5", board="pgx").env
    states = [env.init(jax.random.key(seed)) for env in envs]
    for move in moves:
        ours, stock = states = [step(env, s, move) for env, s in zip(envs, states, strict=True)]
        for name in ("current_player", "rewards", "terminated", "legal_action_mask"):
            np.testing.assert_array_equal(getattr(ours, name), getattr(stock, name))
    assert ours.terminated


def test_the_bitset_board_passes_the_conformance_test_of_pgx(monkeypatch):
    def act_randomly(key, legal):  # pgx's own samples along axis 1, which one state lacks.
        return jax.random.categorical(key, np.where(legal, 0.0, -np.inf))

    monkeypatch.setitem(pgx.api_test.__globals__, "act_randomly", act_randomly)
    pgx.api_test(make_game(ko="superko").env, num=1, use_key=False)


def test_games_are_equal_by_value():
    for board in ("bitset", "pgx"):
        assert len({make_game("go_7x7", board=board) for _ in range(2)}) == 1
    assert make_game(board="pgx", komi=5.5) != make_game(board="pgx")
    with pytest.raises(UserError, match="superko"):
        make_game(board="pgx", ko="superko")


@pytest.mark.parametrize("size", range(5, 20))
def test_every_size_has_the_shapes_of_pgx(size):
    state = make_game(f"go_{size}x{size}", ko="superko").state_shapes()
    assert state.observation.shape == (1, size, size, 17)
    assert state.legal_action_mask.shape == (1, size * size + 1)


@given(st.integers(5, 19), st.data())
def test_vertices_round_trip(size, data):
    move = data.draw(st.integers(0, size * size))
    assert from_vertex(coordinates.to_vertex(move, size).lower(), size) == move


def test_vertices_skip_the_letter_i_and_count_rows_from_the_bottom():
    assert [from_vertex(vertex, 9) for vertex in ("A9", "J9", "A1")] == [0, 8, 72]
    for vertex in ("I1", "K1", "A0", "A10", "", "A"):
        with pytest.raises(ValueError, match="not a point"):
            from_vertex(vertex, 9)
