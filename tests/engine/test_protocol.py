"""What the engine reads and writes, whatever it plays."""

import io
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sgfmill import boards, common, sgf

import alphazero_jax as az
from alphazero_jax.protocols.gtp_server import parse, serve
from alphazero_jax.protocols.inbox import LONGEST_LINE, Inbox
from tests.engine.talking import PLAYER, TIMED, engine

MODULES = Path(sys.prefix) / "node_modules"
REQUIRED = """protocol_version name version known_command list_commands quit boardsize clear_board
komi play genmove undo showboard loadsgf printsgf final_score final_status_list fixed_handicap
place_free_handicap set_free_handicap time_settings time_left lz-analyze lz-genmove_analyze
kgs-genmove_cleanup kgs-time_settings kgs-rules kgs-game_over gogui-analyze_commands"""
INFO = r"(info move \w+ visits \d+ winrate \d+ prior \d+ lcb \d+ order \d+ pv( [A-E]\d| pass)+ ?)+"
MALFORMED = [
    *("play", "play b", "play b C3 D4", "play x C3", "play b I3", "play b F1", "play b C0"),
    *("play b C" + "1" * 5000, "genmove", "genmove 1", "undo 2", "quit now", "clear_board all"),
    *("boardsize 4", "boardsize 20", "boardsize -5", "boardsize 9.0", "boardsize " + "9" * 5000),
    *(
        "komi nan",
        "komi inf",
        "komi 1e999",
        "lz-analyze allow b C3",
        "time_settings 1 2",
        "time_left b x 0",
    ),
    *("time_settings -1 0 0", "kgs-time_settings fischer 1 1", "kgs-time_settings", "kgs-rules x"),
    *("fixed_handicap 2", "place_free_handicap 2", "set_free_handicap A1 B1", "lz-analyze b x"),
    *("loadsgf", "loadsgf nowhere.sgf", "loadsgf . 3", "final_status_list", "final_status_list x"),
    *("engine", "_start 9", "__init__", "PLAY b D4", "play b D4" + " " * LONGEST_LINE + "x"),
]


@pytest.fixture(scope="module")
def shared():
    with engine() as client:
        yield client


def answers(text):
    sink = io.BytesIO()
    serve(
        {"echo": lambda *words: "\n\n".join(words)},
        Inbox(io.BytesIO(text), parse),
        sink,
        lambda: None,
    )
    return sink.getvalue()


def test_ids_comments_and_control_characters():
    text = b"# hello\n\n 12\techo a b # c\r\n\x00ec\x07ho\n7\nnothing\n3 quit\necho late"
    replies = b"=12 a\nb\n\n= \n\n?7 unknown command\n\n? unknown command\n\n=3 \n\n"
    assert answers(text) == replies
    assert answers(b"echo a #" + b"x" * 3 * LONGEST_LINE + b"\necho b") == b"= a\n\n= b\n\n"


@given(
    st.lists(st.binary(max_size=12) | st.sampled_from([b"echo ", b"\n", b"5 ", b"\xe2\x80\xa8"]))
)
def test_any_bytes_get_one_framed_reply_per_command(pieces):
    text = b"".join(pieces)
    *replies, rest = answers(text).split(b"\n\n")
    commands = list(filter(None, map(parse, text.split(b"\n"))))
    ends = [n for n, each in enumerate(commands, 1) if (each.name, each.arguments) == ("quit", ())]
    commands = commands[: min(ends, default=None)]
    assert (len(replies), rest) == (len(commands), b"")
    for command, reply in zip(commands, replies, strict=True):
        assert re.match(rb"[=?]%s " % command.id.encode(), reply)


@settings(max_examples=200)
@given(st.sampled_from(["play", "komi", "boardsize", "undo", "loadsgf", ""]), st.binary(max_size=9))
def test_no_stray_bytes_change_the_board(shared, command, junk):
    before = shared.run("clear_board / play b C3 / printsgf")
    shared.send(command.encode() + b" \xff" + junk.replace(b"\n", b""))
    assert shared.reply().startswith("? ")
    assert shared.run("printsgf") == before


def test_a_malformed_command_is_refused_and_changes_nothing(shared):
    before = shared.run("clear_board / play b C3 / printsgf")
    assert [line[:40] for line in MALFORMED if shared.ask(line)[0][0] != "?"] == []
    assert shared.ask("5 genmove / 6 play b / 7 name") == [
        *("?5 syntax error", "?6 syntax error", "=7 alphazero-jax")
    ]
    assert shared.run("printsgf") == before


def test_every_listed_command_is_known_and_handled(shared, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # printsgf takes its arguments as a file's name.
    listed = shared.run("list_commands").split()
    assert set(listed) >= set(REQUIRED.split())
    assert {shared.run(f"known_command {name}") for name in listed} == {"true"}
    assert shared.run("known_command engine") == "false"
    assert all(shared.ask(f"{name} x x x x x")[0] != "? unknown command" for name in listed)
    for entry in shared.run("gogui-analyze_commands").splitlines():
        shared.run(entry.split("/")[2])


def test_analysis_streams_until_any_input_which_is_then_handled():
    with engine(TIMED) as client:
        client.run("play b C3")
        client.send("4 lz-analyze 1")
        assert client.line() == "=4"
        lines = [client.line() for _ in range(3)]
        client.send("5 protocol_version")
        assert all(re.fullmatch(INFO, line) for line in [*lines, *client.reply().splitlines()])
        assert client.reply() == "=5 2"
        visits = [sum(map(int, re.findall(r"visits (\d+)", line))) for line in lines]
        assert visits[0] < visits[1] < visits[2]
        assert "C3" not in re.findall(r"move (\w+)", lines[0])

        client.send("lz-analyze 1\n")  # An empty line is input too, and has no reply of its own.
        assert client.reply().splitlines()[0] == "="
        assert client.run("protocol_version") == "2"

        client.send("lz-analyze b interval 1")
        assert client.line() == "="  # The input ends here, in the middle of a search.


def test_a_move_with_analysis_does_not_wait_for_the_interval(shared):
    shared.run("clear_board / komi 0.5")
    start, info, last = shared.ask("lz-genmove_analyze b 100000")[0].splitlines()
    assert (start, last) == ("=", f"play {info.split()[2]}")
    assert sum(map(int, re.findall(r"visits (\d+)", info))) >= 32
    assert int(info.split()[6]) > 5000  # For the side to move, which has the better of this komi.
    assert shared.ask(f"play w {last[5:]}") == ["? illegal move"]


def test_a_move_with_analysis_is_not_cut_short_by_the_next_command():
    with engine(f"{TIMED},simulations=400") as client:
        client.send("lz-genmove_analyze b 50\nname")
        info = client.reply().splitlines()[-2]
        assert sum(map(int, re.findall(r"visits (\d+)", info))) >= 400
        assert client.reply() == "= alphazero-jax"


def test_analysis_keeps_to_leela_zeros_options(shared):
    def lines(options):
        info = shared.ask(f"clear_board / lz-genmove_analyze {options}")[1].splitlines()[-2]
        return [entry.split(" pv ")[1].split() for entry in info.split("info ")[1:]]

    assert [line[:2] for line in lines("W interval 20 allow W E5 1 allow b A1 2")] == [["E5", "A1"]]
    assert {line[0] for line in lines("avoid b A1:E4,A5,pass,resign 1 b 20")} <= {
        "B5",
        "C5",
        "D5",
        "E5",
    }
    assert not {move for line in lines("b avoid w B2:D4 99") for move in line[1::2]} & {
        "C2",
        "B3",
        "D3",
        "C4",
    }
    assert len(lines("minmoves 25 b")) == 25
    assert lines("b")[0][0] == "C3"


def test_any_komi_is_accepted(shared):
    assert shared.run("clear_board / komi 375 / play b C3 / final_score") == "W+350"
    assert shared.run("komi -1e30 / genmove w / final_score") == "B+1e+30"
    shared.run("komi 7.5")


def test_a_file_says_who_is_to_move(shared, tmp_path):
    (tmp_path / "a.sgf").write_text("(;SZ[5]KM[7]AB[bb][dd]AW[bd]PL[W])")
    assert shared.run(f"loadsgf {tmp_path / 'a.sgf'}") == "white"
    assert shared.run("play w C3 / undo / showboard").startswith("White to move")
    assert "PL[W]" in shared.run("printsgf")
    assert [each.color for each in az.analyze(tmp_path / "a.sgf", PLAYER).positions] == ["W"]


def test_printsgf_replaces_only_its_own_record(shared, tmp_path):
    (tmp_path / "theirs.sgf").write_text("(;SZ[5]C[mine];B[aa])")
    assert "exists" in shared.ask(f"printsgf {tmp_path / 'theirs.sgf'}")[0]
    assert "mine" in (tmp_path / "theirs.sgf").read_text()
    save = f"printsgf {tmp_path / 'ours.sgf'}"
    shared.run(f"clear_board / play b A1 / {save} / undo / play b C3 / {save}")
    assert ";B[cc]" in (tmp_path / "ours.sgf").read_text()


def test_the_end_of_input_ends_a_long_search():
    with engine(TIMED) as client:
        client.run("time_settings 0 100000 1")
        client.send("genmove b")
        client.commands.close()
        assert re.fullmatch(r"= [A-E]\d", client.reply())


def test_a_game_is_loaded_and_printed(shared, tmp_path):
    path = tmp_path / "my game.sgf"
    path.write_text("(;SZ[5]KM[2]PB[a\n\nb]AB[aa][bb];W[cc];W[dd];B[])")
    assert shared.run(f"loadsgf {path} 2") == "white"
    assert shared.run("showboard").count("O") == 1
    assert shared.run(f"loadsgf {path}") == "white"
    shared.run(f"printsgf {tmp_path / 'copy.sgf'}")
    (copy,), (original,) = az.read_records(tmp_path / "copy.sgf"), az.read_records(path)
    assert copy.record == original.record
    path.write_text("(;SZ[25];B[aa])")
    assert shared.ask(f"loadsgf {path}")[0].startswith("? cannot load file")


@pytest.mark.parametrize(
    ("player", "settings", "message"),
    [("puct:net=nowhere", {}, "no network"), ("random", {"resign": 2}, "at most")],
)
def test_a_wrong_player_or_setting_is_an_error(player, settings, message):
    with pytest.raises(az.UserError, match=message):
        az.serve_gtp(io.BytesIO(b"name\n"), io.BytesIO(), player, settings)


@pytest.mark.skipif(not (MODULES / "@sabaki").exists(), reason="@sabaki/gtp is not installed")
def test_sabakis_client_plays_a_game_through_the_command(tmp_path):
    flags = [f"--log={tmp_path / 'log'}", "--gtp_version=0.17", "--ponder", "--resign=0"]
    command = [sys.executable, "-m", "alphazero_jax", "gtp", PLAYER, *flags]
    client = ["node", Path(__file__).with_name("sabaki_game.js"), *command]
    environment = os.environ | {"NODE_PATH": str(MODULES)}
    seen = json.loads(subprocess.check_output(client, env=environment, timeout=300))
    assert (seen["status"], seen["stderr"], seen["version"]) == (0, [], "0.17")
    assert sgf.Sgf_game.from_string(seen["sgf"]).get_size() == 9
    assert re.search(INFO, seen["analysis"])
    assert "final_score" in (tmp_path / "log").read_text()

    board = boards.Board(5)
    for number, vertex in enumerate(seen["moves"]):
        if point := common.move_from_vertex(vertex, 5):
            board.play(*point, "bw"[number % 2])
    assert board.area_score() > 0
    assert seen["score"].startswith("B+")
