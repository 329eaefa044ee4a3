"""Chess against python-chess, and against the tables of the AlphaZero paper."""

import collections
import io

import chess
import chess.pgn
import numpy as np
import pytest

import alphazero_jax as az
from alphazero_jax.arena.arena import Arena
from alphazero_jax.models.model import logits_by_square
from tests.helpers import arena_after, random_games

# Both castlings, en passant, an underpromotion, and rooks and knights that need telling apart.
SPECIAL = (
    "e4 Nc6 e5 d5 exd6 Be6 Nf3 Qd7 Be2 O-O-O O-O Nf6 dxe7 Kb8 exf8=N Rhxf8 d3 a6 Nbd2 Rfe8 "
    "Nb3 Ka8 Nfd4 Nxd4 Nxd4 Qxd4 Re1 Qxf2+"
)


@pytest.fixture(scope="module")
def game():
    return az.make_game("chess")


def test_legal_moves_and_their_names_are_those_of_python_chess(game):
    board, notation = chess.Board(), game.notation
    for arena in random_games(game):
        if arena.live[0] and len(arena.moves[0]) < 120:
            for name in arena.names[0][len(board.move_stack) :]:
                board.push_san(name)
            state = arena.state(0)
            legal = np.flatnonzero(state.legal_action_mask).tolist()
            ours = {(notation.name(state, m), notation.coordinates(state, m)) for m in legal}
            assert ours == {(board.san(m).rstrip("+#"), m.uci()) for m in board.legal_moves}

    for row in range(len(arena.moves)):
        record = arena.record(row, 'a "quoted" \\ name]\n[Result "1-0"', "黑")
        read = chess.pgn.read_game(io.StringIO(record.to_pgn().decode()))
        assert not read.errors
        assert [node.san() for node in read.mainline()] == list(record.names)
        assert read.headers["Black"] == "黑"
        if len(record.moves) < 512:
            assert read.headers["Result"] == read.end().board().result(claim_draw=True)


@pytest.mark.parametrize(("moves", "result"), [(SPECIAL, "*"), ("f3 e5 g4 Qh4#", "0-1")])
def test_special_moves_are_written_as_python_chess_writes_them(game, moves, result):
    record = arena_after(game, moves).record(0, "a", "b")
    read = chess.pgn.read_game(io.StringIO(record.to_pgn().decode()))
    assert [node.san() for node in read.mainline()] == list(record.names) == moves.split()
    assert read.headers["Result"] == result


def test_the_119_planes_are_the_papers(game):
    moves = ["e4", "e5", "Ke2", "Nf6", "Nf3", "Ng8", "Ng1"]
    planes, board = arena_after(game, " ".join(moves)).state(0).observation, chess.Board()
    assert planes.shape == (8, 8, 8 * (6 + 6 + 2) + 1 + 1 + 4 + 1)
    for move in moves:
        board.push_san(move)
    assert planes[0, 0, 112:] == pytest.approx([1, 7 / 512, 1, 1, 0, 0, board.halfmove_clock / 100])
    assert planes[..., 13].all()  # The position is the one after Ke2 again.
    for age in range(8):
        expected = np.zeros((8, 8, 12))
        for square, piece in board.piece_map().items():  # Black moves, so rank 8 is at the bottom.
            place = chess.square_rank(square), chess.square_file(square)
            expected[*place, piece.piece_type - 1 + 6 * (piece.color == chess.WHITE)] = 1
        np.testing.assert_array_equal(planes[..., 14 * age : 14 * age + 12], expected)
        if board.move_stack:
            board.pop()


def test_the_4672_moves_are_73_kinds_on_the_square_that_the_piece_leaves(game):
    assert game.num_actions == 8 * 8 * (56 + 8 + 9)
    places = logits_by_square(np.arange(4672).reshape(1, 8, 8, 73), game.board_turns)[0]
    kinds = {}
    for before, move, row, column in [
        ("", "e4", 6, 4),
        ("e4", "c5", 6, 2),
        ("", "Nf3", 7, 6),
        ("e4", "Nc6", 7, 1),
        (SPECIAL.partition(" exf8")[0], "exf8=N", 1, 4),
    ]:
        action = game.notation.parse(arena_after(game, before).state(0), move)
        *square, kinds[move] = np.unravel_index(places[action], (8, 8, 73))
        assert square == [row, column]
    assert kinds["e4"] == kinds["c5"] in range(9, 9 + 56)
    assert min(kinds["Nf3"], kinds["Nc6"]) >= 9 + 56 > 9 > kinds["exf8=N"]


def test_gardner_games_name_their_start():
    arena = arena_after(az.make_game("gardner_chess"), "b3 cxb3")
    assert b'[FEN "rnbqk/ppppp/5/PPPPP/RNBQK w - - 0 1"]\n\n1. b3 cxb3 *' in (
        arena.record(0, "a", "b").to_pgn()
    )


@pytest.mark.parametrize(
    ("opening", "cycle", "length"),
    [
        ("", "Nf3 Nf6 Ng1 Ng8", 8),
        ("e4", "Nf6 Nf3 Ng8 Ng1", 9),
        ("e4 a6 e5 d5", "Nf3 Nf6 Ng1 Ng8", 13),  # At first, the pawn can be taken in passing.
        ("e4 e5 f4 exf4 e5 Qe7 a3 d5", "Nf3 Nh6 Ng1 Ng8", 16),  # Here the taker is pinned.
        ("e4 e5", "Ke2 Ke7 Ke1 Ke8", 12),  # At first, both sides can castle.
    ],
)
def test_repetition_is_that_of_python_chess(game, opening, cycle, length):
    board, moves = chess.Board(), f"{opening} {f'{cycle} ' * 4}".split()
    for move in moves[:length]:
        assert not board.is_repetition(3)
        board.push_san(move)
    assert board.is_repetition(3)
    assert arena_after(game, " ".join(moves[:length])).record(0, "a", "b").result == "1/2-1/2"


@pytest.mark.parametrize("name", ["gardner_chess", "animal_shogi"])
def test_the_small_games_end_at_the_third_occurrence_of_a_position(name):
    """Players with a fixed order of preference among the moves repeat themselves often."""
    game, random, draws = az.make_game(name), np.random.default_rng(0), 0
    arena = Arena(game, [()] * 64, 64)
    seen, taste = (
        [collections.Counter() for _ in arena.moves],
        random.random((64, game.num_actions)),
    )
    rows = np.arange(64)
    while len(rows):
        for row in rows:
            side = arena.colors[row]
            position = side, str(game.notation.draw(arena.state(row), side))
            seen[row][position] += 1
            assert seen[row][position] < 3 or not arena.live[row]
            draws += seen[row][position] == 3
        rows = np.flatnonzero(arena.live)
        arena.play(rows, (arena.states.legal_action_mask * taste)[rows].argmax(axis=1))
    assert draws > 5
