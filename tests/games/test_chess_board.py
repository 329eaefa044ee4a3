"""Our chess board against pgx's and python-chess's, in random games and in hard positions."""

import chess
import jax
import numpy as np
import pgx
import pytest

import alphazero_jax as az
from alphazero_jax.games.chess import moves as chess_moves

GAME = az.make_game("chess")
HARD = [
    "r3k2r/p1ppqpb1/bn2pnp1/3PN3/1p2P3/2N2Q1p/PPPBBPPP/R3K2R w KQkq - 0 1",
    "8/2p5/3p4/KP5r/1R3p1k/8/4P1P1/8 w - - 0 1",
    "r3k2r/Pppp1ppp/1b3nbN/nP6/BBP1P3/q4N2/Pp1P2PP/R2Q1RK1 w kq - 0 1",
    "rnbq1k1r/pp1Pbppp/2p5/8/2B5/8/PPP1NnPP/RNBQK2R w KQ - 1 8",
    "8/8/8/2k5/2pP4/8/B7/4K3 b - d3 0 3",  # Taking in passing answers a check.
    "8/8/3k4/8/2pPp3/8/7B/4K3 b - d3 0 3",  # Here it does not.
    "8/8/8/8/k1pPp2R/8/8/4K3 b - d3 0 3",  # The other pawn still closes the rank.
    "R6R/3Q4/1Q4Q1/4Q3/2Q4Q/Q4Q2/pp1Q4/kBNN1KB1 w - - 0 1",  # 218 moves.
]


def square_of(square, board):
    rank = chess.square_rank(square)
    return 8 * chess.square_file(square) + (rank if board.turn else 7 - rank)


def action_of(move, board):
    start, end = square_of(move.from_square, board), square_of(move.to_square, board)
    first = {chess.ROOK: 0, chess.BISHOP: 3, chess.KNIGHT: 6}.get(move.promotion, 9)
    return 73 * start + chess_moves.steps(8).index(
        (end // 8 - start // 8, end % 8 - start % 8), first
    )


def position_of(board):
    pieces = np.zeros(64, np.int8)
    for square, piece in board.piece_map().items():
        pieces[square_of(square, board)] = piece.piece_type * (
            1 if piece.color == board.turn else -1
        )
    sides = board.has_queenside_castling_rights, board.has_kingside_castling_rights
    passed = -1 if board.ep_square is None else square_of(board.ep_square, board)
    return pieces, np.array([side(board.turn) for side in sides]), passed


def within(board, depth):
    yield board.copy(stack=False)
    for move in board.legal_moves if depth else ():
        board.push(move)
        yield from within(board, depth - 1)
        board.pop()


def test_legal_moves_two_moves_into_hard_positions_are_those_of_python_chess():
    boards = [each for fen in HARD for each in within(chess.Board(fen), 2)]
    positions = map(np.stack, zip(*map(position_of, boards), strict=True))
    moves, checks, can_take = jax.jit(jax.vmap(chess_moves.legal_moves))(*positions)
    for board, mask in zip(boards, np.asarray(jax.vmap(chess_moves.as_mask)(moves)), strict=True):
        expected = sorted(action_of(move, board) for move in board.legal_moves)
        assert np.flatnonzero(mask).tolist() == expected, board.fen()
    assert checks.tolist() == [board.is_check() for board in boards]
    assert can_take.tolist() == [board.has_legal_en_passant() for board in boards]


def test_random_games_end_when_and_as_they_do_in_python_chess():
    boards, random, endings = [chess.Board() for _ in range(24)], np.random.default_rng(0), set()
    states, step = GAME.start(jax.random.key(0), len(boards)), jax.jit(GAME.step)
    whites = np.asarray(states.current_player)
    while not (was_over := np.asarray(states.terminated)).all():
        actions = np.zeros(len(boards), int)
        for row in np.flatnonzero(~was_over):
            legal = {action_of(move, boards[row]): move for move in boards[row].legal_moves}
            assert np.flatnonzero(states.legal_action_mask[row]).tolist() == sorted(legal)
            actions[row] = random.choice(list(legal))
            boards[row].push(legal[actions[row]])
        states = jax.device_get(step(states, actions))
        for row in np.flatnonzero(~was_over):
            board, outcome = boards[row], boards[row].outcome()
            ending = outcome.termination.name if outcome else board.halfmove_clock >= 100
            assert states.terminated[row] == bool(
                ending or board.is_repetition() or board.ply() == 512
            )
            result = {"1-0": 1, "0-1": -1}.get(board.result(), 0)
            assert (
                states.rewards[row, whites[row]] == result == -states.rewards[row, 1 - whites[row]]
            )
            endings.add(ending)
    assert endings >= {"CHECKMATE", "INSUFFICIENT_MATERIAL", True}


@pytest.mark.filterwarnings("ignore:.*player_id.*")
def test_its_states_are_those_of_pgx():
    def side(env):
        def step(states, moves):
            after = jax.vmap(env.step)(states, moves)
            return after, jax.vmap(env.observe)(after, 1 - after.current_player)

        return jax.jit(step), jax.vmap(env.init)(jax.random.split(jax.random.key(0), 8))

    (step, ours), (stock_step, stock) = side(GAME.env), side(pgx.make("chess"))
    random = np.random.default_rng(0)
    for _ in range(149):
        for name in ("current_player", "legal_action_mask", "observation", "rewards", "terminated"):
            np.testing.assert_allclose(getattr(ours, name), getattr(stock, name), rtol=1e-6)
        moves = (random.random((8, 4672)) * np.asarray(ours.legal_action_mask)).argmax(axis=1)
        (ours, seen), (stock, stock_seen) = step(ours, moves), stock_step(stock, moves)
        np.testing.assert_allclose(seen, stock_seen, rtol=1e-6)
    first, stock_first = jax.tree.map(lambda field: field[0], (ours, stock))
    assert first.to_svg() == stock_first.to_svg()
