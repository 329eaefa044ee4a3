import re

import jax
import numpy as np
import psutil
import pytest
from sgfmill import boards, common, sgf

import alphazero_jax as az
from alphazero_jax.arena.engines import find_program
from alphazero_jax.arena.openings import random_openings
from alphazero_jax.games.go.coordinates import line_numbers
from tests.helpers import POOLED, fake_engine

SMALL = {"game": "go_7x7", "pairs": 2}
NET = f"policy:net={POOLED.with_name('small_9x9.safetensors')}"
needs_gnugo = pytest.mark.skipif(find_program("gnugo") is None, reason="GNU Go is not installed")


def counted_result(path):
    """Replays a file with sgfmill, and returns its result and the count without its dead stones."""
    game = sgf.Sgf_game.from_bytes(path.read_bytes())
    board = boards.Board(game.get_size())
    for node in game.get_main_sequence()[1:]:
        color, point = node.get_move()
        if point:
            board.play(*point, color)
    comment = game.get_root().get("GC") if game.get_root().has_property("GC") else ""
    dead = [common.move_from_vertex(each, board.side) for each in re.findall(r"[A-T]\d+", comment)]
    board.apply_setup([], [], dead)
    lead = board.area_score() - game.get_komi()
    return game.get_root().get("RE"), f"{'B' if lead > 0 else 'W'}+{abs(lead):g}"


def test_deterministic_players_get_varied_paired_seeded_games(tmp_path):
    players, shares = [NET, NET + ",temperature=0", "random"], []
    result = az.match(players, {"pairs": 10}, out=tmp_path, on_progress=shares.append)
    assert shares == sorted(shares)
    assert (shares[0] < 0.05, shares[-1]) == (True, 1)
    first, second, random = result.players
    assert [player.games for player in result.players] == [40, 40, 40]
    assert (first.elo, first.wins, random.wins) == (0, 30, 0)
    assert second.elo == pytest.approx(0, abs=0.1)
    assert random.elo < random.elo_high < -200
    assert result.distinct_games == 50  # The twins play each of their ten games twice.

    for one, other in zip(result.games[::2], result.games[1::2], strict=True):
        assert one.record.moves[:2] == other.record.moves[:2]
        assert (one.black, one.white) == (other.white, other.black)
    files = sorted(tmp_path.iterdir())
    assert len(files) == 60
    for path in files:
        recorded, counted = counted_result(path)
        assert recorded == counted

    again, other_seed = (az.match([NET, "random"], {"pairs": 10, "seed": seed}) for seed in (0, 1))
    assert again.games == az.match([NET, "random"], {"pairs": 10}, out=tmp_path).games
    assert again.games != other_seed.games
    assert len(list(tmp_path.iterdir())) == 80, "earlier games were overwritten"


@pytest.mark.parametrize("kind", ["gumbel", "puct"])
def test_search_players_beat_random(kind):
    winner, _ = az.match([f"{kind}:net=go9,simulations=4", "random"], SMALL).players
    assert winner.wins == 4
    assert winner.seconds_per_move > 0


def test_openings_are_distinct_and_off_the_first_two_lines():
    openings = random_openings(az.make_game(), jax.random.key(0), count=200, moves=2)
    assert len(np.unique(openings, axis=0)) == 200
    assert line_numbers(9)[openings].min() == 3


@pytest.mark.parametrize(("game", "pairs"), [("tic_tac_toe", 50), ("connect_four", 300)])
def test_default_openings_differ_in_a_small_game(game, pairs):
    games = az.match(["random", "random"], {"game": game, "pairs": pairs}).games
    length = {"tic_tac_toe": 2, "connect_four": 4}[game]
    assert len({each.record.moves[:length] for each in games}) == pairs


def test_default_openings_of_go_are_not_mirror_images_or_transpositions():
    game = az.make_game("go_7x7")
    forms = game.symmetries[:, random_openings(game, jax.random.key(0), 50)].swapaxes(0, 1).tolist()
    assert len({min((*sorted(f[::2]), *sorted(f[1::2])) for f in each) for each in forms}) == 50


def test_repeating_the_games_of_a_match_never_narrows_an_interval():
    players, fixed = [NET, f"policy:net={POOLED}"], {"game": "go_7x7", "opening_moves": 0}
    once, often = (az.match(players, fixed | {"pairs": pairs}) for pairs in (1, 50))
    assert [player.distinct_games for player in often.players] == [2, 2]

    def score_and_elo(result):
        return re.findall(r"([\d.]+% \(.*\))", result.as_text())

    assert score_and_elo(often) == score_and_elo(once)
    assert len(score_and_elo(once)) == 2


def test_two_matches_in_one_folder_keep_each_others_games(tmp_path):
    inner = []

    def meanwhile(_):
        if not inner:
            inner.extend(az.match(["random", "random:"], SMALL | {"seed": 1}, out=tmp_path).games)

    outer = az.match([NET, "random"], SMALL, out=tmp_path, on_game=meanwhile).games
    written = sorted(path.read_bytes() for path in tmp_path.iterdir())
    assert written == sorted(game.record.to_sgf() for game in (*outer, *inner))


def test_a_tie_is_a_draw():
    passer = fake_engine("pass")
    result = az.match([passer, passer], SMALL | {"komi": 0, "opening_moves": 2})
    assert [(player.draws, player.elo) for player in result.players] == [(4, 0), (4, 0)]


def test_our_judge_settles_a_claim_that_changes_the_winner():
    for habit, disputed in (("claims_all", 4), ("claims_one", 0)):
        result = az.match([NET, fake_engine(habit)], SMALL | {"komi": 0})
        ours, engine = result.players
        assert (ours.wins, engine.losses, ours.disputed, engine.disputed) == (4, 4, *[disputed] * 2)
        assert engine.elo == pytest.approx(-400 * np.log10(4.5 / 0.5))
        assert sum("Judged dead" in game.record.comment for game in result.games) == disputed


def test_an_engine_may_resign():
    result = az.match(["random", fake_engine("resign")], SMALL)
    assert [game.record.result for game in result.games] == ["B+R", "W+R"] * 2


def test_an_engine_that_overruns_its_clock_loses_on_time():
    settings = SMALL | {"pairs": 1, "engine_clock": 1, "engines": 1, "komi": 0}
    result = az.match([NET, fake_engine("dawdle", 1)], settings)
    assert [game.record.result.endswith("+T") for game in result.games] == [False, True]
    assert [(each.losses, each.losses_on_time) for each in result.players] == [(0, 0), (2, 1)]
    assert "lost 1 on time" in result.as_text()


def test_a_move_may_take_the_whole_clock_and_a_hang_loses_on_time():
    settings = SMALL | {"engines": 1, "engine_timeout": 2}
    slow = az.match(["random", fake_engine("ponder")], settings | {"engine_clock": 600})
    assert (slow.players[1].games, slow.players[1].losses_on_time) == (4, 0)
    hung = az.match(["random", fake_engine("hang")], settings | {"engine_clock": 1, "pairs": 1})
    assert hung.players[1].losses_on_time == 2


def test_a_failing_engine_ends_only_its_own_pairings_and_is_quoted():
    with pytest.raises(az.MatchError, match="stderr ends with 'out of memory'") as caught:
        az.match([fake_engine("die"), "random", NET], SMALL)
    assert [player.games for player in caught.value.result.players] == [0, 4, 4]


@pytest.mark.parametrize(
    ("habit", "message"),
    [
        ("hang", "did not answer 'genmove w' within 3 seconds"),
        ("break", "exited without answering"),
        ("illegal", "played the illegal move"),
        ("babble", "illegal move 'Z99'"),
        ("refuse", "refused 'genmove w'"),
    ],
)
def test_a_failing_engine_is_named_and_finished_games_are_kept(habit, message, tmp_path):
    settings = SMALL | {"engines": 1, "engine_timeout": 3}
    with pytest.raises(az.MatchError, match=f"fake_engine.py {habit} 2 .*{message}") as caught:
        az.match(["random", fake_engine(habit, 2, tmp_path / "broken")], settings, out=tmp_path)
    assert [player.games for player in caught.value.result.players] == [2, 2]
    assert len(list(tmp_path.glob("*.sgf"))) == 2
    assert not [child for child in psutil.Process().children() if habit in child.cmdline()]


@needs_gnugo
def test_gnugo_beats_random_by_the_count_and_repeats_with_the_seed(tmp_path):
    result = az.match(["gnugo:level=1", "random"], SMALL, out=tmp_path)
    assert result.players[0].wins == 4
    assert all(len(set(counted_result(path))) == 1 for path in tmp_path.iterdir())
    assert az.match(["gnugo:level=1", "random"], SMALL | {"engines": 1}).games == result.games


@needs_gnugo
def test_an_engine_that_passes_over_dead_stones_captures_them_and_wins(tmp_path):
    # Without --capture-all-dead. The long opening leaves the passing side with doomed stones.
    engine = "gtp:gnugo --mode gtp --chinese-rules --never-resign --level 1"
    result = az.match([engine, fake_engine("pass")], SMALL | {"opening_moves": 6}, out=tmp_path)
    assert result.players[0].wins == 4
    assert all(len(set(counted_result(path))) == 1 for path in tmp_path.iterdir())

    def first_two_passes(moves):
        return next(n + 2 for n in range(len(moves)) if moves[n : n + 2] == (49, 49))

    records = [game.record for game in result.games]
    assert any(first_two_passes(record.moves) < len(record.moves) for record in records)
