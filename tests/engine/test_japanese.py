"""Territory scoring: the count, and when the engine passes."""

import numpy as np
import pytest

import alphazero_jax as az
from alphazero_jax.arena.judging import judge_of, judgement_of
from alphazero_jax.engine.goban import Goban
from alphazero_jax.engine.scoring import RULES, rules_of
from alphazero_jax.games.go.coordinates import to_vertex
from tests.engine.talking import engine
from tests.engine.test_games import COLUMN_C, COLUMN_D, in_turn
from tests.helpers import stones

JAPANESE = RULES["japanese"]
OPEN_SEKI = ".XXX.O.X.", "OOOOOO.X.", "XXXXXXXX.", "." * 9, "X" * 9, "O" * 9, *["." * 9] * 3


def board_of(*rows):
    """The rows are from the top, and are filled up with empty points to 9x9."""
    points = "".join(row.ljust(9, ".") for row in rows).ljust(81, ".")
    return np.array([{"X": 1, "O": -1, ".": 0}[point] for point in points], np.int8)


def final_score(board):
    """Without prisoners, and with a komi of 0.5."""
    black, white = (
        " ".join(to_vertex(int(p), 9) for p in np.flatnonzero(board == s)) for s in (1, -1)
    )
    with engine(rules="japanese") as client:
        client.run("boardsize 9 / komi 0.5")
        client.set_up(black=black, white=white)
        return client.run("final_score")


def counted(black, white, size=9):
    board = stones(size, black=black, white=white)
    territories = judgement_of(board, owners=np.float32(board)).territories
    return {to_vertex(point, size) for point in np.flatnonzero(territories > 0)}


def test_prisoners_and_dead_stones_count_and_stones_do_not():
    with engine(rules="japanese") as client:
        client.run("komi 0.5")
        client.run(in_turn("C1 D1 C2 D2 C3 D3 C4 D4 C5 D5"))
        assert client.run("final_score") == "B+4.5"  # Ten points against five.
        assert client.run("play w A1 / final_score") == "B+5.5"
        assert client.run("play b A2 / play b B1 / final_score") == "B+3.5"
        assert client.run("kgs-rules chinese / final_score") == "B+4.5"


def test_the_eyes_of_a_seki_are_no_territory():
    black, white = "B1 A2 B2 C2", "D2 D1 E2 F2 F1"  # Each has an eye, and they share C1.
    around = {"black": "D3 E3 F3 G3 G2 G1 D4 D5 D6 D7 D8 D9", "white": "A3 B3 C3 C4 C5 C6 C7 C8 C9"}
    found = counted(f"{black} {around['black']}", f"{white} {around['white']}")
    assert "A1" not in found
    assert len(found) == 6 * 5 + 3 * 2


@pytest.mark.parametrize("doubted", ["B9 C9 D9", "F9 A8 B8 C8 D8 E8 F8"])
def test_a_seki_lives_while_its_outside_liberties_are_open(doubted):
    board = board_of(*OPEN_SEKI)
    judged = judgement_of(board, owners=np.where(stones(9, black=doubted), -board, board))
    assert not judged.dead.any()
    assert judged.territories.sum() == 12 - 27


def test_the_engine_counts_that_seki():
    assert final_score(board_of(*OPEN_SEKI)) == "W+15.5"


@pytest.mark.parametrize(
    ("rows", "lives"),
    [
        (("....OX", "OOOOOX", "XXXXXX"), True),  # A straight four.
        (("..OX", "..OX", "OOOX", "XXXX"), False),  # A square four.
        ((".X.OX", "OOOOX", "XXXXX"), False),  # Three, with the vital point taken.
        ((".O.OX", "OOOOX", "XXXXX"), True),
    ],
)
def test_reading_overrules_a_wrong_opinion_of_a_small_group(rows, lives):
    board = board_of(*rows)
    opinion = np.where(board < 0, 0.9 if lives else -0.3, 0.9)
    assert judgement_of(board, opinion).dead[board < 0].tolist() == [not lives] * (board < 0).sum()


def test_a_group_whose_fate_rests_on_the_next_move_is_left_to_opinion():
    board = board_of("...OX", "OOOOX", "XXXXX")
    for opinion in (0.3, -0.3):
        dead = judgement_of(board, np.where(board < 0, opinion, 0.9)).dead
        assert dead.any() == (opinion > 0)


def test_pass_alive_areas_are_beyond_opinion():
    board = board_of(".X.XO.X", "XXXXXXX")
    judged = judge_of(9)(board, komi=7.5)
    assert (judged.owners[:7].tolist(), judged.dead[4]) == ([1] * 7, True)


def test_a_gap_in_a_wall_does_not_cost_the_territory_behind_it():
    board = board_of(*["...XO"] * 8, "....O")
    sides = np.where(np.arange(81) % 9 < 4, 0.9, -0.9)
    assert (judgement_of(board, sides).territories > 0).sum() == 27


def test_a_connection_that_filling_the_dame_would_force_costs_a_point():
    wall, opposite = "C2 C3 C4 C5 C6 C7 C8 C9 B1", "D2 D3 D4 D5 D6 D7 D8 D9 E2 F1 F2"
    assert "C1" in counted(f"{wall} B2 D1 D2", opposite.removeprefix("D2"))
    assert "C1" not in counted(f"{wall} B2 D1", opposite)


@pytest.mark.parametrize("color", "bw")
def test_both_sides_pass_at_the_end_whoever_leads(color):
    with engine(rules="japanese", resign=0) as client:
        client.run("komi 0.5")
        client.set_up(black=f"{COLUMN_C} B2 A2 B4 A4", white=f"{COLUMN_D} E3 pass")
        client.run(f"play {'w' if color == 'b' else 'b'} pass")
        assert client.run(f"genmove {color}") == "pass"


def test_the_search_gets_the_komi_that_makes_area_agree():
    even, handicap = (Goban.set_up(9, 6.5, s, superko=False) for s in ((), (20, 60, 24)))
    komis = [
        JAPANESE.with_compensation(g, g.to_move).komi for g in (even, even.after(0, 40), handicap)
    ]
    assert komis == [7, 7, 9]


@pytest.mark.parametrize(
    ("root", "name", "is_named"),
    [
        ("RU[Japanese]KM[7.5]", "Japanese", True),
        ("RU[korean]", "Japanese", True),
        ("RU[中国]KM[0]", "Chinese", True),
        ("RU[AGA]KM[0.5]", "AGA", True),
        ("KM[6.5]", "Japanese", False),
        ("RU[house]KM[7.5]", "Chinese", False),
    ],
)
def test_a_files_rules_are_its_own_or_go_by_its_komi(root, name, is_named, tmp_path):
    (tmp_path / "a.sgf").write_text(f"(;SZ[9]{root};B[ee])")
    (reading,) = az.read_records(tmp_path / "a.sgf")
    rules, named = rules_of(reading.record)
    assert (rules.name, named) == (name, is_named)


def test_a_loaded_game_is_counted_by_its_files_rules(tmp_path):
    walls = "AB[ca:ce][aa]AW[da:de]"
    with engine() as client:
        for rules, result in (("RU[Japanese]", "B+3.5"), ("", "B+3.5"), ("RU[Chinese]", "B+4.5")):
            (tmp_path / "game.sgf").write_text(f"(;SZ[5]KM[0.5]{rules}{walls})")
            client.run(f"loadsgf {tmp_path}/game.sgf")
            assert client.run("final_score") == result
