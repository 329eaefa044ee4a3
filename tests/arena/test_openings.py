import json
import zipfile

import numpy as np
import pytest

import alphazero_jax as az
from alphazero_jax.arena.books import numbered_lines
from alphazero_jax.arena.census import count_corners, count_openings
from alphazero_jax.cli.main import run
from alphazero_jax.games.go.coordinates import from_vertex

BOOK = "# Après le début, X has a fork.\r\nfork: 1. a1 b1 2. b2 c3 3. a3 # also: c1\r\n\r\n  B2\r\n"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_given_openings_are_tabulated_by_opening_and_colour(encoding, tmp_path, capsys):
    (tmp_path / "book").write_bytes(BOOK.encode(encoding))
    flags = ["--game=tic_tac_toe", f"--openings={tmp_path}/book", f"--out={tmp_path}", "--json"]
    assert run(["match", "uct:simulations=200", "random", *flags]) == 0
    result = json.loads(capsys.readouterr().out)
    rows = [tuple(row.values()) for row in result["openings"]]
    assert [row[:3] for row in rows[:2]] == [
        ("fork", "uct:simulations=200", color) for color in ("first", "second")
    ]
    assert (rows[0][3:], rows[3][3:]) == ((1, 0, 0), (0, 0, 1))
    assert [(row[0], sum(row[3:])) for row in rows[4:]] == [("B2", 1)] * 4
    assert "1. a1 b1 2. b2 c3 3. a3 " in (tmp_path / "00001.pgn").read_text()


def test_random_moves_can_follow_a_given_opening(tmp_path):
    (tmp_path / "book").write_text("b2")
    settings = {"game": "tic_tac_toe", "openings": str(tmp_path / "book"), "opening_moves": 2}
    result = az.match(["random", "random:"], settings | {"pairs": 8})
    starts = [game.record.names[:3] for game in result.games]
    assert starts[::2] == starts[1::2]
    assert {start[0] for start in starts} == {"b2"}
    assert len(set(starts)) > 4
    assert "moving" in result.as_text()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\nb2 b2", "line 2: move 2: 'b2' is not a legal move"),
        ("a1 b1 a2 b2 a3", "move 5 ends the game"),
        ("# nothing", "has 0 openings"),
        ("b2\n" * 1_000_001, "1 to 1000000"),
    ],
    ids=["illegal", "finished", "empty", "long"],
)
def test_a_bad_file_is_refused_before_any_game(text, message, tmp_path):
    (tmp_path / "book").write_text(text)
    settings = {"game": "tic_tac_toe", "openings": str(tmp_path / "book")}
    with pytest.raises(az.UserError, match=message):
        az.match(["random", "random"], settings, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def starts_of(result, moves):
    return [game.record.names[:moves] for game in result.games[::2]]


@pytest.mark.parametrize(("game", "moves"), [("tic_tac_toe", 2), ("connect_four", 4)])
def test_more_pairs_add_openings_of_the_same_length(game, moves):
    few, many = (az.match(["random"] * 2, {"game": game, "pairs": n}) for n in (10, 300))
    assert few.start == many.start == f"{moves} random moves"
    assert f"openings: {moves} random moves" in few.as_text()
    assert starts_of(few, moves) == starts_of(many, moves)[:10]


def test_the_seed_picks_the_lines_of_a_large_book(tmp_path):
    squares = [file + rank for file in "abc" for rank in "123"]
    lines = [f"{one} {other}" for one in squares for other in squares if one != other]
    with zipfile.ZipFile(tmp_path / "book.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("books/book.txt", "\n".join(lines * 3334))
    settings = {"game": "tic_tac_toe", "openings": str(tmp_path / "book.zip"), "pairs": 6}
    one, other = (az.match(["random"] * 2, settings | {"seed": seed}) for seed in (0, 1))
    assert starts_of(one, 2) != starts_of(other, 2)


def test_a_mate_in_a_solved_position_is_no_comment(tmp_path):
    text = "a1; win; b1=Q# b1=R# # Both.\nb1=Q#; loss #c"
    assert list(numbered_lines(text).values()) == ["a1; win; b1=Q# b1=R#", "b1=Q#; loss"]


def test_the_census_merges_symmetries_and_colours():
    game = az.make_game("go_9x9")
    moves = [from_vertex(vertex, 9) for vertex in ["C4", "G6", "D3", "E5", "pass", "H8", "G2"]]
    games = [np.argsort(symmetry)[moves].tolist() for symmetry in game.symmetries]
    assert count_openings(game, games, 2) == {"C4 G6": 8}
    assert count_corners(game, games, 2) == {"B:C4 B:D3": 8, "B:C4 B:B2": 8}
    assert count_openings(az.make_game("connect_four"), [[3, 2, 1], [3, 2, 0]], 2) == {"4 3": 2}
