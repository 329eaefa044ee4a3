"""Outside engines of chess and shogi as players, and games from given positions."""

import io
import shlex
import sys

import chess
import chess.pgn
import pytest
import shogi

import alphazero_jax as az
from alphazero_jax.arena.books import read_book
from alphazero_jax.arena.engines import find_program

MATE_IN_ONE = "r3k3/8/8/8/8/8/5PPP/6K1 b q - 3 40"
FAKE = """
import os, sys, time
games = 3 * os.path.exists(sys.argv[2] + "-crashed")
for line in sys.stdin:
    print(line, end="", file=open(sys.argv[2], "a"))
    games += line.startswith("ucinewgame") and sys.argv[1] != "none"
    if line.startswith("uci\\n"):
        print("option name Skill Level type spin default 1 min 0 max 20", "uciok", sep="\\n")
    elif line.startswith("isready"):
        print("readyok")
    elif line.startswith("go") and (games < 3 or sys.argv[1] == "illegal"):
        print("info depth 1", "bestmove " + ("a8a1 ponder -" if games < 3 else "a8h8"), sep="\\n")
    elif line.startswith("go"):
        if sys.argv[1] == "hang":
            time.sleep(60)
        open(sys.argv[2] + "-crashed", "w").close()
        sys.exit("out of cheese")
    sys.stdout.flush()
"""


def needs(program):
    return pytest.mark.skipif(not find_program(program), reason=f"{program} is not installed")


@pytest.fixture
def fake(tmp_path):
    (tmp_path / "fake.py").write_text(FAKE)
    command = shlex.join([sys.executable, str(tmp_path / "fake.py")])
    return lambda fault: f"uci:{command} {fault} '{tmp_path / 'a,log'}'"


@needs("stockfish")
def test_stockfish_beats_random_from_the_positions_of_an_epd_file(tmp_path):
    book = tmp_path / "book.EPD"
    book.write_bytes(
        b'\xef\xbb\xbfr3k3/8/8/8/8/8/5PPP/1R4K1 b q - bm Ra1#; id "a: b"; hmvc 3; fmvn 40;\r\n'
        b"\r\n4k2r/1P6/8/3pP3/8/8/6p1/R3K3 w Qk d6\r\n"
    )
    players = ["random", "stockfish:depth=6,option.hash=1"]
    result = az.match(players, {"openings": str(book), "engines": 1})
    assert result.players[1].wins == 4
    assert result.openings[0].opening == "a: b"
    for played in result.games:
        read = chess.pgn.read_game(io.StringIO(played.record.to_pgn().decode()))
        assert not read.errors
        assert read.end().board().result() == played.record.result
    assert b"\n40... " in result.games[0].record.to_pgn()


@needs("stockfish")
def test_stockfish_is_held_to_an_elo_within_its_own_range():
    with pytest.raises(az.MatchError, match=r"from \d+ to \d+ for UCI_Elo"):
        az.match(["random", "stockfish:elo=100"], {"pairs": 1, "engines": 1})
    player = "stockfish:elo=1350,seconds=0.005"
    assert az.match(["random", player], {"pairs": 1, "engines": 1}).players[1].games == 2


@needs("fairy-stockfish")
def test_fairy_stockfish_beats_random_at_shogi():
    start = "lnsgkgsnl/9/ppppppppp/9/9/9/PPPPPPPPP/1B5R1/LNSGKGSNL w - 1"
    players = ["random", "usi:fairy-stockfish,nodes=2000,option.Skill_Level=20"]
    result = az.match(players, {"position": f"{start} moves 5a4b", "engines": 1})
    assert result.players[1].wins == 2
    for played in result.games:
        board = shogi.Board(start)
        for name in played.record.names:
            board.push_usi(name)
        assert board.is_checkmate()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("hang", "did not answer 'go nodes 7'"),
        ("crash", "exited without answering.*out of cheese"),
        ("illegal", "illegal move a8h8 at move 1"),
    ],
)
def test_an_engine_that_fails_loses_no_finished_game(fault, message, fake, tmp_path):
    player = fake(fault) + ",nodes=7, option.skill_level=3"
    settings = {"position": MATE_IN_ONE, "pairs": 2, "engines": 1, "engine_timeout": 1}
    with pytest.raises(az.MatchError, match=message) as raised:
        az.match([player, player.replace("=3", "=4")], settings, out=tmp_path / "games")
    assert [game.record.names for game in raised.value.result.games] == [("Ra1#",)] * 2
    assert len(list((tmp_path / "games").glob("*.pgn"))) == 2
    heard = (tmp_path / "a,log").read_text().splitlines()
    assert {"setoption name Skill Level value 3", f"position fen {MATE_IN_ONE}"} <= set(heard)


def test_an_engine_that_hangs_on_its_clock_loses_on_time(fake):
    settings = {"position": MATE_IN_ONE, "pairs": 2, "engines": 1, "engine_clock": 1}
    result = az.match([fake("hang"), fake("hang") + ",depth=1"], settings)
    assert [player.losses_on_time for player in result.players] == [1, 1]
    assert b'[Termination "time forfeit"]' in result.games[-1].record.to_pgn()


def test_wrong_keys_options_and_games_are_refused_by_name(fake):
    with pytest.raises(az.UserError, match="unknown key 'node'"):
        az.make_player(fake("hang") + ",node=5")
    with pytest.raises(az.UserError, match="speaks UCI, which is for chess, not shogi"):
        az.match(["random", fake("hang")], {"game": "shogi"})
    with pytest.raises(az.MatchError, match="no option 'Skil Level'; try Skill Level"):
        az.match(["random", fake("hang") + ",option.Skil Level=1"], {"pairs": 1, "engines": 1})


def test_a_pgn_file_gives_the_main_lines_that_python_chess_reads(tmp_path, caplog):
    text = (
        '[Event "a \\"b\\" [c]"]\n[Opening "Italian"]\n[Variation "Quiet"]\n\n'
        "1.e4 {best (by test} e5 $1 2. Nf3!? (2. f4 exf4 (2... d5) 3. Nf3) 2... Nc6 ; 3. d4\n"
        "3. Bc4 Bc5 4. O-O 1/2-1/2\n\n%escaped d4\n"
        f'[SetUp "1"]\n[FEN "{MATE_IN_ONE}"]\n\n40... O-O-O 41. h3 *\n\n'
        '[Event "no result"]\n\n1. d4 d5\n\n[Event "last"]\n\n1. c4'
    )
    (path := tmp_path / "book.pgn").write_text(text, newline="\r\n")
    game, stream, entries = az.make_game("chess"), io.StringIO(text), read_book(str(path))
    assert [entry.name for entry in entries][::2] == ["Italian, Quiet", "d4 d5"]
    assert len(entries) == 4
    for entry in entries:
        with az.sit_down("random", {"game": "chess", "position": entry.text}) as sitting:
            ours = chess.pgn.read_game(io.StringIO(sitting.record.to_pgn().decode()))
        assert ours.end().board() == chess.pgn.read_game(stream).end().board()
    path.write_text(text.replace("d5\n", "d4\n"))
    result = az.match(["random", "random"], {"game": game.name, "openings": str(path)})
    assert "book.pgn, game 3: move 2: 'd4' is not a legal move" in caplog.text
    assert (len(result.games), result.start) == (6, "3 from book.pgn")


@pytest.mark.parametrize(
    ("text", "plies"),
    [
        ("1. d4 e6 2. c4 Bb4+ 3. Nc3 c5 4. e3 Nf6 5. Nge2 d5 *", 10),
        ("1. e4 e5 2. Nf3 Nc6 3. Bb5 a6 += *", 6),
        ('[Event "The "Spring" Open"] [Variant "Standard"]\n1.e2-e4 e7e5 2.Ng1-f3 ... ♞c6!? ±', 4),
        ("1. e4 a6 2. e5 d5 3. exd6 e.p. cd6 4. nf3 b5 5. bxb5 axb5 6. 0-0+ N", 11),
    ],
)
def test_pgn_is_read_as_people_write_it(text, plies, tmp_path):
    (path := tmp_path / "book.pgn").write_text(text)
    (entry,) = read_book(str(path))
    assert len(az.make_game("chess").read_line(entry.text)[0].moves) == plies


def test_a_chess_move_that_could_be_two_is_refused_with_both():
    game = az.make_game("chess")
    with pytest.raises(az.UserError, match=r"could be N.d2 or N.d2"):
        game.after("d4 d5 Nf3 Nf6 Nd2")
    state = game.after("4k3/8/8/8/2n5/1P6/4B3/4K3 w - -")
    names = [game.move_name(state, game.parse_move(state, text)) for text in ("bxc4", "Bxc4")]
    assert names == ["bxc4", "Bxc4"]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("book.pgn", '[Variant "Atomic"]\n1. e4 *', "it is Atomic, not chess"),
        ("book.pgn", '[Variant "Chess960"]\n1. e4 *', "it is Chess960, not chess"),
        ("book.kif", "1 ７六歩(77)", "is KIF"),
        ("book.tsv", "eco\tname\tpgn", "is TSV"),
        ("book.zip", "e4", "not a zip file"),
    ],
)
def test_a_book_of_another_kind_is_refused_by_its_name(name, text, cause, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(az.UserError, match=cause):
        az.match(["random", "random"], {"game": "chess", "openings": str(tmp_path / name)})


def test_an_engine_may_declare_a_win_only_where_the_rules_allow(tmp_path):
    script = (
        "import sys\nfor line in sys.stdin:\n print('usiok\\nreadyok\\nbestmove win', flush=True)"
    )
    (tmp_path / "declares.py").write_text(script)
    player = f"usi:{shlex.join([sys.executable, str(tmp_path / 'declares.py')])}"
    for position, result in (
        ("1+R+B1K1+B+R1/GGGG1SSSS/9/9/9/9/9/9/4k4 b - 1", "1-0"),
        ("7g7f", "1-0"),
    ):
        games = az.match([player, f"{player},depth=1"], {"position": position, "engines": 1}).games
        assert [game.record.result for game in games] == [result] * 2


def test_the_same_moves_from_other_positions_are_distinct_games(tmp_path, fake):
    book, players = tmp_path / "book.txt", [fake("none"), fake("none") + ",depth=1"]
    book.write_text(f"{MATE_IN_ONE}\nother: {MATE_IN_ONE.replace('k3/8', 'k3/7p')}")
    result = az.match(players, {"openings": str(book), "engines": 1})
    assert result.distinct_games == 2
