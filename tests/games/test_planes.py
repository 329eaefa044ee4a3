"""The tactical planes, the material and the layout of moves, against independent boards."""

import chess
import jax
import numpy as np
import pytest
import shogi

import alphazero_jax as az
from tests.games.test_chess_board import HARD, action_of, within
from tests.helpers import arena_after, random_games


def seen(game, state):
    inputs, lead = jax.jit(game.tactics)(state), jax.jit(game.material)(state)
    return np.asarray(inputs["planes"]), np.asarray(inputs["scalars"]), float(lead)


def test_chess_shows_the_attacks_of_python_chess():
    game, worth = az.make_game("chess"), [0, 1, 3, 3, 5, 9, 0]
    for board in [each for fen in HARD[:4] for each in within(chess.Board(fen), 1)][::5]:
        state = jax.tree.map(lambda field: field[0], game.starting_at(board.fen()))
        planes, _, lead = seen(game, state)

        def place(square, board=board):
            return chess.square_mirror(square) if board.turn else square

        expected, pawns = np.zeros((64, 32), bool), 0
        for square, piece in board.piece_map().items():
            side, kind = int(piece.color != board.turn), piece.piece_type - 1
            expected[place(square), 6 * side + kind] = True
            expected[[place(each) for each in board.attacks(square)], 12 + 10 * side + kind] = True
            pawns += worth[piece.piece_type] * (1 - 2 * side)
        for side, color in enumerate((board.turn, not board.turn)):
            for square in chess.SQUARES:
                expected[place(square), 18 + 10 * side] = len(board.attackers(color, square)) > 1
            for plane, kind in enumerate((chess.KNIGHT, chess.BISHOP, chess.ROOK), 19 + 10 * side):
                other, king = board.copy(), board.king(color)
                other.set_piece_at(king, chess.Piece(kind, color))
                expected[[place(each) for each in other.attacks(king)], plane] = True
        np.testing.assert_array_equal(planes.reshape(64, 32), expected, board.fen())
        assert 12 * lead == pytest.approx(pawns, abs=1e-4)

        for move in board.legal_moves:
            action = action_of(move, board)
            squares = [place(move.from_square), place(move.to_square)]
            assert game.layout.squares[action].tolist() == squares
            kinds = {chess.ROOK: 0, chess.BISHOP: 1, chess.KNIGHT: 2}
            assert game.layout.kinds[action] == kinds.get(move.promotion, 3)


def test_shogi_shows_the_attacks_of_python_shogi():
    game, board = az.make_game("shogi"), shogi.Board()
    for arena in random_games(game):
        if not arena.live[0] or len(arena.moves[0]) > 150:
            break
        if len(arena.moves[0]) % 15:
            continue
        for name in arena.names[0][len(board.move_stack) :]:
            board.push_usi(name)
        state, turn = arena.state(0), 1 - 2 * board.turn
        planes = seen(game, state)[0].reshape(81, 42)
        np.testing.assert_array_equal(planes[:, :28], state.observation.reshape(81, -1)[:, :28])
        counts = np.zeros((2, 81), int)
        for square in shogi.SQUARES:
            if piece := board.piece_at(square):
                reached = board.attacks_from(piece.piece_type, square, board.occupied, piece.color)
                counts[int(piece.color != board.turn), list(shogi.SquareSet(reached))] += 1
        for side, first in enumerate((28, 35)):
            expected = counts[side, ::turn, None] > np.arange(3)
            np.testing.assert_array_equal(planes[:, first : first + 3], expected)
        for action in np.flatnonzero(state.legal_action_mask).tolist():
            move = shogi.Move.from_usi(game.notation.name(state, action))
            start = move.to_square if move.drop_piece_type else move.from_square
            squares = np.arange(81)[::turn][game.layout.squares[action]]
            assert squares.tolist() == [start, move.to_square]
    assert len(board.move_stack) >= 60


def test_a_piece_that_is_taken_in_shogi_counts_for_both_sides():
    game = az.make_game("shogi")
    _, scalars, lead = seen(game, arena_after(game, "7g7f 3c3d 8h2b+").state(0))
    assert 60 * lead == pytest.approx(-(8 + 8 + 2))  # White has lost a bishop to a horse.
    assert np.flatnonzero(scalars).tolist() == [7 + 4, 14 + 7 + 4]


def test_a_threat_in_connect_four_is_a_square_that_wins_in_pgx():
    game, found = az.make_game("connect_four"), 0
    step, tactics = jax.jit(jax.vmap(game.env.step, (None, 0))), jax.jit(game.tactics)
    for arena in random_games(game):
        for state in map(arena.state, np.flatnonzero(arena.live)):
            planes, after = np.asarray(tactics(state)["planes"]), step(state, np.arange(7))
            wins = np.asarray(after.rewards)[:, state.current_player] == 1
            np.testing.assert_array_equal((planes[..., 2] & planes[..., 4]).any(axis=0), wins)
            np.testing.assert_array_equal(planes[..., 4].sum(axis=0), state.legal_action_mask)
            found += wins.sum()
    assert found


def test_othello_counts_a_last_disc_as_a_danger_and_a_wipeout_as_the_whole_board():
    game = az.make_game("othello")
    planes, _, lead = seen(game, arena_after(game, "d3").state(0))
    assert lead == pytest.approx(6 / 4**2 - 6)
    wiped_out = arena_after(game, "e6 f4 e3 f6 g5 d6 e7 f5 c5").state(0)
    assert 24 * seen(game, wiped_out)[2] == pytest.approx(-64)
    assert np.argwhere(planes[..., 2]).tolist() == [[2, 2], [2, 4], [4, 2]]  # c3, e3 and c5.
