import base64
import re
import shutil

import pytest

import alphazero_jax as az
from alphazero_jax.training.progress import snapshot_ratings


def test_a_page_of_two_runs_is_self_contained_and_keeps_names_as_text(finished_run, run_copy):
    hostile = run_copy.rename(run_copy.with_name("<script>$x_{&"))
    page = az.report([hostile, finished_run]).read_text()
    assert "<script" not in page
    assert "&lt;script&gt;$x_{&amp;" in page
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)', page))

    curves, *figures = (
        base64.b64decode(svg).decode() for svg in re.findall('base64,([^"]*)', page)
    )
    for title in ("Elo", "Policy loss", "Positions per second", "Game length", "First player's"):
        assert title in curves
    assert "not measured" not in curves
    patterns, boards = figures[:-2], figures[-2:]
    assert len(patterns) == 4  # Each run's openings and corners.
    assert all("Policy" in board and "Ownership" in board for board in boards)


def test_snapshots_are_rated_along_their_chain():
    def line(iteration, opponent):
        match = {"opponent": opponent, "points": 7500, "games": 10_000}
        return {"iteration": iteration, "matches": [match]}

    ratings = snapshot_ratings([line(10, 0), {"iteration": 11}, line(20, 10)])
    assert {i: round(rating.elo) for i, rating in ratings.items()} == {0: 0, 10: 191, 20: 382}


def test_a_drawn_game_leaves_out_captured_stones():
    record = az.GameRecord(5, 0.5, (1, 0, 5, 25), "B+24.5", "black", "white")
    assert sorted(text.get_text() for text in az.plot_game(record).axes[0].texts) == ["1", "3"]
    assert len(az.plot_game(record, moves=2).axes[0].patches) == 2


def test_a_report_replaces_only_a_report(finished_run, tmp_path):
    (tmp_path / "index.html").write_text("<!doctype html>\nmine")
    with pytest.raises(az.UserError, match="exists and is not a report"):
        az.report(finished_run, tmp_path / "index.html")
    assert (tmp_path / "index.html").read_text().endswith("mine")
    earlier = shutil.copy(finished_run / "report.html", tmp_path)
    assert "Against fixed players" in az.report(finished_run, earlier).read_text()
