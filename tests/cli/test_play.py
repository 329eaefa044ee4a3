import io

import chess.pgn
import pytest
from sgfmill import sgf

import alphazero_jax as az
from alphazero_jax.arena.engines import find_program
from alphazero_jax.cli.main import run
from tests.helpers import fake_engine


@pytest.fixture
def typing(tmp_path, monkeypatch, capsys):
    def play(arguments, lines):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr("sys.stdin", io.StringIO("\n".join(lines) + "\n"))
        assert run(["play", *arguments.split()]) == 0
        return capsys.readouterr().out

    return play


def test_a_typing_mistake_asks_again_and_the_game_is_saved(typing, tmp_path):
    (tmp_path / "game-1.pgn").write_text("mine")
    squares = [column + row for column in "abc" for row in "123"]
    lines = ["undo", "z9", "", "b2", "undo", "B1", "hint", *squares]
    printed = typing("uct:simulations=200 --game=tic_tac_toe", lines)
    for part in ("nothing to undo", "'z9' is not a legal move", "Hint: ", "Game: game-2.pgn"):
        assert part in printed
    assert "You lose: 0-1" in printed or "A draw: 1/2-1/2" in printed
    assert "\n1. b1 " in (tmp_path / "game-2.pgn").read_text()
    assert (tmp_path / "game-1.pgn").read_text() == "mine"


def test_a_player_that_keeps_its_tree_follows_undo_and_hints():
    with az.sit_down("uct:simulations=200,reuse_tree=true", {"game": "connect_four"}) as sitting:
        for text in ("4", "1"):
            sitting.move(text)
            sitting.reply()
        sitting.undo()
        assert (sitting.board.count("X"), sitting.board.count("O")) == (1, 1)
        with pytest.raises(az.UserError, match="person's turn"):
            sitting.reply()
        while not sitting.is_over:
            sitting.move(sitting.hint()) if sitting.is_persons_turn else sitting.reply()
        assert len(sitting.record.moves) > 7


def test_chess_is_typed_either_way_and_saved_as_pgn(typing, tmp_path):
    printed = typing("random --game=chess --color=black --out=a.pgn", ["nf6", "h8g8", "resign"])
    assert " 8 r n b k q b n r\n   h g f e d c b a" in printed
    assert "You lose: 1-0" in printed
    read = chess.pgn.read_game(io.StringIO((tmp_path / "a.pgn").read_text()))
    assert [move.uci() for move in read.mainline_moves()][1::2] == ["g8f6", "h8g8"]
    assert read.headers["Black"] == "person"


@pytest.mark.skipif(not find_program("gnugo"), reason="GNU Go is not installed")
def test_an_outside_engine_follows_hints_and_undo_until_the_input_ends(typing, tmp_path):
    typing("gnugo:level=1 --game=go_9x9", ["hint", "e5", "undo", "a1", "hint", "a9"])
    game = sgf.Sgf_game.from_bytes((tmp_path / "game-1.sgf").read_bytes())
    moves = [node.get_move() for node in game.get_main_sequence()[1:]]
    assert (moves[::2], len(moves)) == ([("b", (0, 0)), ("b", (8, 0))], 4)


def test_a_game_of_go_is_counted_without_its_dead_stones():
    with az.sit_down(
        fake_engine("script", 0, "D1 D2 D3 D4 D5 A3"), {"game": "go_5x5", "komi": 0.5}
    ) as sitting:
        for text in ("C1", "C2", "C3", "C4", "C5", "pass"):
            sitting.move(text)
            sitting.reply()
        sitting.move("pass")
        sitting.reply()
        assert (sitting.record.result, sitting.record.comment) == ("B+4.5", "Judged dead: A3.")


def test_a_terminal_gets_colours_and_sees_what_has_changed(typing, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("COLORTERM", "truecolor")
    monkeypatch.setenv("TERM", "xterm")
    first, second = typing("random --game=othello", ["d3"]).split("X> ")[:2]
    changed = "48;2;159;174;79"
    assert (first.count("●"), first.count("·"), first.count(changed)) == (4, 4, 0)
    assert (second.count("●"), second.count(changed)) == (6, 2)
    assert "X has 3 discs, and O has 3" in second


def test_the_default_opponent_is_ours_although_a_run_has_its_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert az.load_network("connect_four").game == "connect_four"
    az.save_network(az.load_network("go9"), "connect_four")
    assert az.load_network("connect_four").game == "go_9x9"
    with az.sit_down(settings={"game": "connect_four", "position": "4 4 3 3 2"}) as sitting:
        assert sitting.reply() in ("1", "5")
        assert "bundled/connect_four.safetensors," in sitting.record.to_bytes().decode()
