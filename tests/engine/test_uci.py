"""The engines of chess and shogi, through the clients of python-chess and cshogi."""

import io
import random
import shlex
import sys
import threading

import chess
import chess.engine
import pytest

import alphazero_jax as az
from alphazero_jax.engine import uci
from alphazero_jax.engine.uci import seconds_for
from alphazero_jax.engine.uci_game import UciGame
from alphazero_jax.protocols.uci_server import Go
from tests.helpers import ROOT

MATE_IN_ONE = "r3k3/8/8/8/8/8/5PPP/6K1 b q - 3 40"
UNLIKELY_MATES = (
    "rnb1qknr/1p2pp1p/2p3p1/p7/2p3PP/1PQ2P2/PB1KP2N/RN3B1R w - - 1 17",
    "4Bb1k/6p1/1n6/pP6/7p/7P/2P2PPK/3r1q2 b - - 1 45",
)
COMMAND = [sys.executable, "-m", "alphazero_jax"]


@pytest.fixture(scope="module")
def engine():
    command = [*COMMAND, "uci", f"puct:net={ROOT}/tests/fixtures/chess_v1,unvisited=win,nodes=512"]
    with chess.engine.SimpleEngine.popen_uci(command, timeout=120) as engine:
        yield engine
        engine.quit()


def replies(serve, *lines, player="random"):
    sink = io.BytesIO()
    serve(io.BytesIO("\r\n".join(lines).encode()), sink, player)
    return sink.getvalue().decode().splitlines()


def mates_in_one(count, seed):
    """The last positions of random games that ended in mate."""
    found, draw = [], random.Random(seed)
    while len(found) < count:
        board = chess.Board()
        while not board.is_game_over():
            board.push(draw.choice(list(board.legal_moves)))
        if board.is_checkmate():
            board.pop()
            found.append(board)
    return found


def test_python_chess_plays_ponders_and_analyses(engine):
    board, clock = chess.Board(), chess.engine.Limit(white_clock=1, black_clock=1, white_inc=0.01)
    for _ in range(6):
        found = engine.play(board, clock, ponder=True, info=chess.engine.INFO_ALL)
        assert found.info["pv"][0] == found.move
        board.push(found.move)
        board.push(found.ponder or next(iter(board.legal_moves)))

    mate = chess.Board(MATE_IN_ONE)
    best, *others = engine.analyse(mate, chess.engine.Limit(nodes=200), multipv=3)
    assert (best["pv"], best["nodes"], len(others)) == ([chess.Move.from_uci("a8a1")], 200, 2)
    assert best["score"].black() == chess.engine.Mate(1) > others[0]["score"].black()
    only = [chess.Move.from_uci("e8c8")]
    assert engine.play(mate, chess.engine.Limit(nodes=20), root_moves=only).move == only[0]
    assert engine.play(mate, chess.engine.Limit(nodes=200)).move.uci() == "a8a1"

    with engine.analysis(board) as analysis:
        first, second = analysis.get(), analysis.get()
        assert second["nodes"] > first["nodes"]
        analysis.stop()
        assert analysis.wait().move in board.legal_moves


def test_a_bad_position_is_refused_with_its_cause_and_the_engine_goes_on():
    said = replies(
        az.serve_uci,
        *("position startpos moves e2e4 e7e6 e4e6", "go", "position fen 8/8 w - -", "go", ""),
        *("position fen 7k/5Q2/6K1/8/8/8/8/8 b - - 0 1", "go", "position " + "x" * 70_000, "go"),
        *("nonsense", "setoption name MultiPV value 0", "position startpos"),
        *("position fen 7k/8/5K2/8/8/8/8/6R1 b - - 0 1", "isready", "go infinite"),
    )
    causes = ["move 3: 'e4e6' is not", "refused", "2 ranks", "refused", "no legal move", "bytes"]
    causes += ["refused", "unknown command", "MultiPV"]
    errors = [line for line in said if line.startswith("info string error")]
    assert all(cause in error for cause, error in zip(causes, errors, strict=True))
    assert [line[9:] for line in said if line.startswith("best")] == ["0000"] * 4 + ["h8h7"]
    assert "readyok" in said


def test_it_plays_on_past_a_draw_that_nobody_claimed_and_past_its_limit_on_moves():
    shuffling, board = "g1f3 g8f6 f3g1 f6g8 ", chess.Board()
    lines = (f"position startpos moves {shuffling * times}\ngo" for times in (2, 140))
    moves = [line.split()[1] for line in replies(az.serve_uci, *lines) if line.startswith("best")]
    assert [chess.Move.from_uci(move) in board.legal_moves for move in moves] == [True] * 2


@pytest.mark.parametrize(
    ("words", "seconds"),
    [
        ("nodes 5", None),
        ("movetime 250 wtime 60000", 0.25),
        ("movetime 0.8 btime 50000 wtime 50000 nodes many", 0.0008),
        ("wtime 1500", 0),
        ("wtime 60000 btime 1 winc 1000", 3),
        ("wtime 10000 movestogo 1", 9.9),
        ("wtime 300 winc 5000", 0.2),
        ("wtime -20 winc 5000", 0),
        ("btime 0 wtime 0 byoyomi 5000", 4.9),
    ],
)
def test_a_move_never_takes_more_than_the_clock_has(words, seconds):
    assert seconds_for(Go.of(words.split()), "w", lag=0.1) == pytest.approx(seconds)


def test_in_usi_the_increment_may_be_spent_at_once():
    go = Go.of("btime 0 wtime 0 binc 3000 winc 3000".split())  # noqa: SIM905
    assert seconds_for(go, "b", lag=0.1, is_usi=True) == pytest.approx(2.9)


def test_the_options_of_lichess_bot_are_offered(engine):
    engine.configure({"Move Overhead": 100, "Threads": 2, "Hash": 512, "UCI_ShowWDL": True})
    engine.ping()


def test_pondering_on_a_finished_game_waits_to_be_stopped():
    mated = "position fen 7k/5Q2/6K1/8/8/8/8/8 b - - 0 1"
    said = replies(az.serve_uci, mated, "go ponder", "isready", "stop", "isready")
    assert said[1:] == ["readyok", "bestmove 0000", "readyok"]


def test_cshogi_plays_a_game_and_hears_a_declaration(tmp_path):
    usi, cshogi = pytest.importorskip("cshogi.usi"), pytest.importorskip("cshogi")
    script = tmp_path / "engine"  # Its client passes no arguments, like many others.
    script.write_text(f"#!/bin/sh\nexec {shlex.join([*COMMAND, 'usi', 'random'])}\n")
    script.chmod(0o700)
    engine, board, moves = usi.Engine(str(script)), cshogi.Board(), []
    try:
        engine.setoption("USI_Hash", 16)
        engine.isready()
        engine.usinewgame()
        while len(moves) < 40 and not board.is_game_over():
            listener = usi.InfoListener()
            engine.position(moves)
            move, _ = engine.go(btime=0, wtime=0, byoyomi=50, listener=listener.listen())
            assert board.is_legal(board.move_from_usi(move))
            assert listener.pv == [move]
            board.push_usi(move)
            moves.append(move)
        engine.position(["9i9h"], "sfen 4K4/+R+BGGSS+N+N1/+P+P7/9/9/9/9/9/k8 w 10P 2")
        assert engine.go(byoyomi=50)[0] == "win"
        engine.gameover("win")
    finally:
        engine.quit()


def test_the_default_chess_engine_finds_every_mate_in_one_at_any_budget():
    boards = [chess.Board(fen) for fen in UNLIKELY_MATES] + mates_in_one(count=12, seed=0)
    lines = [f"position fen {board.fen()}\ngo nodes 1" for board in boards]
    said = replies(az.serve_uci, *lines, player=None)
    for board, info, best in zip(boards, said[::2], said[1::2], strict=True):
        board.push_uci(best.split()[1])
        assert board.is_checkmate()
        assert " score mate 1 " in info


@pytest.mark.thorough
def test_the_default_shogi_engine_mates_in_one():
    position = "position sfen 4k4/9/4P4/9/9/9/9/9/4K4 b G 1"
    info, best = replies(az.serve_usi, position, "go nodes 1", player=None)
    assert (best, " score mate 1 " in info) == ("bestmove G*5b", True)


def test_a_longer_mate_is_announced_to_both_sides_with_its_line():
    ladder = "position fen 7k/8/8/8/8/8/R7/1R5K w - - 0 1"
    lines = ladder, "go nodes 3000", f"{ladder} moves a2a7", "go nodes 200"
    said = replies(az.serve_uci, *lines, player=None)
    winning, losing = (said[n - 1] for n, line in enumerate(said) if line.startswith("best"))
    board = chess.Board(ladder.removeprefix("position fen "))
    for move in winning.partition(" pv ")[2].split():
        board.push_uci(move)
    assert (board.is_checkmate(), len(board.move_stack)) == (True, 3)
    assert (" score mate 2 " in winning, " score mate -1 " in losing) == (True, True)


def test_only_moves_that_were_searched_get_a_score_and_in_time_all_are():
    lines = "setoption name MultiPV value 64", "go nodes 3", "ucinewgame", "go nodes 600"
    said = replies(az.serve_uci, *lines, player=None)
    few, all_moves = (said[n - 1] for n, line in enumerate(said) if line.startswith("best"))
    assert int(few.split()[4]) <= 3
    assert all_moves.split()[3:5] == ["multipv", "20"]


def test_a_clock_gets_its_moves_while_the_search_is_still_compiling(monkeypatch):
    class Sink(io.BytesIO):
        def flush(self):
            if self.getvalue().count(b"bestmove") == 2:
                has_moved.set()

    has_moved, sink = threading.Event(), Sink()
    monkeypatch.setattr(UciGame, "compile", lambda _: has_moved.wait(120))
    monkeypatch.setitem(uci._START_SECONDS, "uci", 0)
    lines = "isready", "go wtime 1000", f"position fen {UNLIKELY_MATES[0]}", "go movetime 10"
    az.serve_uci(io.BytesIO("\n".join(lines).encode()), sink)
    ready, _, first, _, second = sink.getvalue().decode().splitlines()
    assert (ready, second) == ("readyok", "bestmove c3g7")
    assert chess.Move.from_uci(first.split()[1]) in chess.Board().legal_moves


def test_a_player_that_cannot_play_ends_the_engine():
    with pytest.raises(az.UserError, match="chess"):
        replies(az.serve_uci, "uci", "isready", player="policy:net=go9")
