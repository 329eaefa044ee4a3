"""The engine's rules, its endings and its clocks."""

import re
import threading
import types

import numpy as np
import pytest

import alphazero_jax as az
from alphazero_jax.arena.engines import find_program, gnugo
from alphazero_jax.arena.gtp_player import start_engine
from alphazero_jax.arena.judging import judgement_of
from alphazero_jax.engine.analysis import Analysis
from alphazero_jax.engine.clocks import GameClock, pace_in_go
from alphazero_jax.games.go.coordinates import free_handicap, to_vertex
from alphazero_jax.recipes.default_players import default_player
from alphazero_jax.recipes.matches import match_config
from tests.engine.talking import PLAYER, TIMED, engine
from tests.helpers import POOLED, fake_engine, stones

COLUMN_C, COLUMN_D = ("".join(f"{column}{row} " for row in range(1, 6)) for column in "CD")
needs_gnugo = pytest.mark.skipif(not find_program("gnugo"), reason="GNU Go is not installed")


def in_turn(vertices):
    return " / ".join(f"play {'bw'[n % 2]} {vertex}" for n, vertex in enumerate(vertices.split()))


def visits(line):
    return sum(map(int, re.findall(r"visits (\d+)", line)))


@pytest.mark.parametrize(("ko", "reply"), [("superko", "? illegal move"), ("simple", "=")])
def test_superko_and_suicide_are_refused_and_the_game_goes_on(ko, reply):
    with engine(size=None, ko=ko) as client:
        client.run("boardsize 5" if ko == "superko" else "clear_board")
        client.run(in_turn("A2 C2 B2 D1 E5 A1 C1 B1 C1"))
        assert client.ask("play w A1 / play w E4") == [reply, "="]
        client.run("clear_board")
        client.set_up(black="A2 B2 C1", white="A1")
        assert client.ask("play w B1 / play w C3") == ["? illegal move", "="]


def test_either_colour_moves_at_any_time_and_play_goes_on_after_two_passes():
    with engine() as client:
        client.run("komi 0 / boardsize 5 / play w C3 / play w D3 / play b pass / play w pass")
        assert client.run("genmove b") not in ("C3", "D3")
        assert "KM[0]" in client.run("undo / play w C4 / printsgf")
        assert client.run("showboard").count("O") == 3


def test_a_resignation_is_no_move():
    with engine() as client:
        client.run("komi 30")
        client.set_up(black=COLUMN_C, white=COLUMN_D)
        before = client.run("printsgf")
        assert client.run("play w A1 / genmove b") == "resign"
        assert client.run("play b resign / undo / printsgf") == before


@pytest.mark.parametrize("player", [PLAYER, f"policy:net={POOLED}"], ids=["search", "policy"])
def test_it_captures_a_dead_stone_that_would_cost_the_game_and_then_passes(player):
    with engine(player) as client:
        client.run("komi 0.5")
        client.set_up(black=COLUMN_C, white=f"{COLUMN_D} A3")
        assert client.ask("final_status_list dead / final_score") == ["= A3", "= B+4.5"]
        moves = [client.run("play w pass / genmove b")]
        while moves[-1] != "pass":
            moves.append(client.run("play w pass / genmove b"))
        assert client.run("showboard").splitlines()[3].split()[1] != "O"
        assert client.run("final_score").startswith("B+")


def test_dead_stones_stay_where_the_rules_agree_on_them_until_clean_up_is_asked_for():
    with engine() as client:
        client.run("komi 0.5 / kgs-rules chinese")
        client.set_up(black=f"{COLUMN_C} A2 B2 B3 B4", white=f"{COLUMN_D} A3 pass")
        assert client.run("genmove b") == "pass"
        while client.run("play w pass / kgs-genmove_cleanup b") != "pass":
            pass
        assert client.run("final_status_list dead") == ""
        assert client.run("showboard").count("O") <= 5


def test_the_rule_decides_whether_handicap_stones_are_paid_for_and_is_named():
    with engine() as client:
        client.run("komi 0.5 / set_free_handicap B2 D4 / play w pass / play b pass")
        assert client.run("final_score") == "B+24.5"
        assert "Tromp-Taylor" in client.run("showboard")
        assert client.run("kgs-rules chinese / final_score") == "B+22.5"
        assert {"RU[Chinese]", "HA[2]"} <= set(re.findall(r"\w+\[\w+]", client.run("printsgf")))
        assert len(set(client.run("clear_board / place_free_handicap 24").split())) == 24


@pytest.mark.parametrize(("rules", "score"), [("chinese", "B+22.5"), ("aga", "B+23.5")])
def test_a_handicap_may_come_as_moves(rules, score):
    with engine(rules=rules) as client:
        ending = "play w A1 / play b A2 / play w pass / play b B1 / final_score"
        assert client.run(f"komi 0.5 / set_free_handicap B2 D4 / {ending}") == score
        assert client.run(f"clear_board / play b B2 / play b D4 / {ending}") == score
        assert client.run(f"clear_board / play b B2 / play w pass / play b D4 / {ending}") == score


def test_a_client_may_play_what_its_rules_allow():
    with engine() as client:
        client.run(in_turn("A2 C2 B2 D1 E5 A1 C1 B1 C1"))
        assert client.ask("kgs-rules chinese / play w A1")[1] == "? illegal move"
        assert client.run("kgs-rules japanese / play w A1 / genmove b")
        client.run("clear_board / kgs-rules new_zealand")
        client.set_up(black="A2 B2 C1", white="A1 B1")
        assert "O" not in client.run("showboard")
        assert "move B1" in client.ask("lz-genmove_analyze b allow b B1 1")[0]


@pytest.mark.parametrize(("size", "name"), [(13, "go9"), (19, "go19")])
def test_the_default_network_goes_by_the_board(size, name):
    with az.sit_down(settings={"game": f"go_{size}x{size}"}) as sitting:
        assert f"net={name}," in sitting.record.white
    assert default_player("engine", f"go_{size}x{size}") == f"auto:net={name}"


def test_a_seki_lives_but_a_killing_shape_does_not_make_one():
    outside = "A3 B3 C3 D3 E3 F3 G3 G2 G1"
    seki = stones(9, black="A2 B2 C2 D2 E2 F2 F1", white=f"B1 C1 D1 {outside}")
    judged = judgement_of(seki, owners=-np.ones(81))  # Even if White is thought to own it all.
    assert not judged.dead.any()
    assert {to_vertex(p, 9) for p in np.flatnonzero(judged.seki & (seki < 0))} == {"B1", "C1", "D1"}
    assert judged.areas.sum() == 7 - 72

    killed = stones(9, black="A2 B2 C2 D2 E2 E1", white="B1 C1 A3 B3 C3 D3 E3 F3 F2 F1")
    judged = judgement_of(killed, owners=-np.ones(81))
    assert (judged.dead == (killed > 0)).all()
    assert judged.is_settled
    assert not judged.seki.any()


@needs_gnugo
def test_the_fixed_handicaps_are_those_of_gnu_go():
    oracle = start_engine(gnugo("gnugo", 1), match_config({}))
    for size, count in [(7, 4), (8, 3), *((size, n) for size in (9, 13, 19) for n in range(2, 10))]:
        oracle.ask(f"boardsize {size}")
        ours = {to_vertex(point, size) for point in free_handicap(count, size)}
        assert ours == set(oracle.ask(f"fixed_handicap {count}").split())
    oracle.close()


@needs_gnugo
def test_an_outside_engine_can_think_for_it():
    with engine("gnugo:level=1") as client:
        client.set_up(black="C2 B3 C4 A5", white="C3 B2")
        assert re.fullmatch(r"[A-E]\d|pass", client.run("genmove b"))
        assert client.run("printsgf").count(";B[") == 5


def test_a_handicap_match_starts_from_the_stones_with_white(tmp_path):
    settings = {"game": "go_5x5", "handicap": "B2 D4", "pairs": 1}
    result = az.match(["random", fake_engine("pass")], settings, out=tmp_path)
    for game, reading in zip(result.games, az.read_records(tmp_path), strict=True):
        assert (reading.record.handicap, reading.record.komi) == (2, 0.5)
        assert reading.record.colors[:2] == "WB"
        assert game.record.points == (game.black == 0)
    assert [row.color for row in result.openings] == ["first", "second"] * 2
    with az.sit_down("random", settings) as sitting:
        assert (sitting.board.count("X"), sitting.is_persons_turn) == (2, False)
    for wrong in (1, 13, "C3", "C3 C3", "C3 pass", "C3 Z9"):
        with pytest.raises(az.UserError, match="handicap must be 2 to 12"):
            az.match(["random", "random"], settings | {"handicap": wrong})


def test_it_ponders_and_keeps_that_tree():
    with engine(ponder=True) as client:
        client.run("komi 24 / genmove b")
        client.send("lz-analyze 0")
        client.line()
        while visits(line := client.line()) < 32:
            pass
        client.send("name")
        client.reply(), client.reply()
        best = line.split()[2]
        assert visits(client.ask(f"play w {best} / lz-genmove_analyze b 9999")[1]) > 32


@pytest.mark.parametrize(
    ("script", "low", "high"),
    [
        ("kgs-time_settings byoyomi 0 10 3 / time_left b 10 3", 9, 10),
        ("time_settings 0 10 3 / time_left b 10 3", 2.5, 3.34),
        ("time_settings 60 0 0 / time_left b 30 0", 1, 3),
        ("time_settings 0 1 0", 1, 1.5),
    ],
)
def test_a_move_takes_its_share_of_a_simulated_clock(monkeypatch, script, low, high):
    readings = []
    clock = types.SimpleNamespace(monotonic=lambda: readings.append(0) or len(readings) / 16)
    monkeypatch.setattr("alphazero_jax.engine.engine.time", clock)
    monkeypatch.setattr("alphazero_jax.engine.tree_session._STEP_SECONDS", 0)
    with engine(TIMED) as client:
        client.run(f"{script} / genmove b")
    assert low < (len(readings) - 1) / 16 < high


def test_a_clock_that_runs_during_compiling_gets_a_move_in_time(monkeypatch):
    answered = threading.Event()
    monkeypatch.setattr(Analysis, "compiled", lambda *_: answered.wait() / 0)
    with engine() as client:
        assert client.run("time_left b 1 0 / genmove b") == "C3"
        answered.set()


def test_sudden_death_favours_the_middle_game_and_outlasts_a_long_one():
    clock, spent = GameClock(30), []
    for move in range(120):
        spent.append(clock.allowance(pace_in_go(81, max(81 - 2 * move, 15)), lag=0.3))
        clock = clock.after(spent[-1] + 0.03)
    assert spent[12] > 1.5 * max(spent[0], spent[30])
    assert 0 < clock.left < 5


@pytest.mark.parametrize(("stones", "due"), [(0, [1, 1, 1, 1]), (3, [2, 1, 3, 2])])
def test_overtime_follows_the_main_time_and_is_renewed(stones, due):
    clock = GameClock(5, period=9, stones=stones).after(4)
    for expected in due:
        clock = clock.after(2)
        assert clock.stones_due == expected
        assert 0 < clock.allowance(pace_in_go(81, 40), lag=0.3) * clock.stones_due < clock.left <= 9
