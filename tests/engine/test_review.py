"""The review of a game, and both kinds of page in a real browser."""

import contextlib
import dataclasses
import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from sgfmill import sgf

import alphazero_jax as az
from alphazero_jax.cli.main import run
from tests.engine.talking import PLAYER
from tests.helpers import POOLED

NAME = "</script><img src=x onerror=alert(1)>"
# Black throws the game away with its second move, in the corner.
GAME = f"(;SZ[5]KM[0.5]PB[{NAME}]GC[{NAME}];B[cc];W[cb];B[ae];W[dc];B[ee];W[cd];B[];W[bc])"


@pytest.fixture(scope="module")
def review(tmp_path_factory):
    path = tmp_path_factory.mktemp("review") / "game.sgf"
    path.write_text(GAME)
    return az.analyze(path, PLAYER)


@contextlib.contextmanager
def browser():
    """Yields a tab, and then checks that it had no error and asked for nothing but files."""
    program, faults = shutil.which("chromium") or shutil.which("google-chrome"), []
    if not program:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=program).new_page()
        tab.on("console", faults.append)
        tab.on("pageerror", faults.append)
        tab.on("dialog", faults.append)
        tab.on("request", lambda r: r.url.endswith(".html") or faults.append(r.url))
        yield tab
    assert faults == []


def test_the_mistakes_are_marked_and_have_variations(review):
    assert review.positions[1].black_win_rate > 0.5 > review.positions[-1].black_win_rate
    assert review.record.colors[review.mistakes[0]] == "B"
    nodes = sgf.Sgf_game.from_bytes(review.sgf.read_bytes()).get_main_sequence()
    marked = [number for number, node in enumerate(nodes[1:]) if node.has_property("BM")]
    assert marked == sorted(review.mistakes)
    for index in marked:
        played, better = (child.get_move() for child in nodes[index])
        assert played[0] == better[0]
        assert played[1] != better[1]
    (reading,) = az.read_records(review.sgf)
    assert reading.record == review.record


def with_leads(review, leads, own_choices=()):
    """Black and White take turns, and the player would have made the moves in `own_choices`."""
    record = az.GameRecord(5, 0.5, (0,) * (len(leads) - 1), "", "", "")
    positions = [
        az.ReviewedPosition(
            "BW"[n % 2], None, None, (az.Candidate((int(n not in own_choices),), 1, 0.5, 1),), lead
        )
        for n, lead in enumerate(leads)
    ]
    return dataclasses.replace(review, record=record, positions=tuple(positions))


def test_a_loss_is_a_mistake_only_beyond_the_players_own_errors(review):
    assert with_leads(review, [0, -5, -5, -5.5, -5.5]).mistakes == [0]
    assert with_leads(review, [0, -5, -5, -2, -2]).mistakes == []  # Black cannot have gained 3.
    assert with_leads(review, [0, -5, -2, -2, -2]).mistakes == [0, 1]
    assert with_leads(review, [0, -5, -2, -2, -2], own_choices=[1]).mistakes == []
    random = np.random.default_rng(0)
    flagged = [len(with_leads(review, random.normal(0, 3, 250)).mistakes) for _ in range(20)]
    assert np.mean(flagged) < 0.5


def test_the_files_komi_rules_and_handicap_are_used(tmp_path):
    def first_lead(root):
        (tmp_path / "a.sgf").write_text(f"(;SZ[5]AB[bb][dd]HA[2]{root};W[cc])")
        return az.analyze(tmp_path / "a.sgf", f"policy:net={POOLED}").positions[0].black_lead

    free = first_lead("RU[NZ]KM[0.5]")
    assert first_lead("RU[Chinese]KM[-1.5]") == first_lead("RU[Japanese]KM[-1]") == free
    assert first_lead("RU[Chinese]KM[0.5]") < free


def test_an_interrupted_review_keeps_what_it_has(review, tmp_path):
    def interrupt(_):
        raise KeyboardInterrupt

    (tmp_path / "a.sgf").write_text(GAME)
    with pytest.raises(KeyboardInterrupt):
        az.analyze(tmp_path / "a.sgf", "uct:leaves=8,seconds=0.001", on_progress=interrupt)
    assert "only up to move 3 of 8" in (tmp_path / "a.review.html").read_text()
    assert (tmp_path / "a.review.sgf").read_text().count("Black's lead") == 4
    az.analyze(tmp_path / "a.sgf", PLAYER)
    assert (tmp_path / "a.review.sgf").read_bytes() == review.sgf.read_bytes()


def test_a_review_replaces_only_a_review_of_the_same_game(review, tmp_path):
    folder = shutil.copytree(review.sgf.parent, tmp_path / "copy")
    az.analyze(folder / "game.sgf", PLAYER)
    edited = review.sgf.read_text().replace("(;", "(;AP[Sabaki]", 1)
    for name, text in (("sgf", edited), ("sgf", "(;SZ[5];B[aa])"), ("html", "<h1>Mine</h1>")):
        (folder / f"game.review.{name}").write_text(text)
        with pytest.raises(az.UserError, match=f"review.{name} exists"):
            az.analyze(folder / "game.sgf", PLAYER)
        assert (folder / f"game.review.{name}").read_text() == text


def test_the_default_review_sees_that_nine_star_points_beat_the_first_line(tmp_path):
    turns = zip(["dd", "pp", "dp", "pd", "jj", "dj", "pj", "jd", "jp"], "abcdefghi", strict=True)
    moves = "".join(f";B[{star}];W[{column}a]" for star, column in turns)
    (tmp_path / "a.sgf").write_text(f"(;SZ[19]KM[7.5]{moves})")
    review = az.analyze(tmp_path / "a.sgf")
    assert review.positions[-1].black_win_rate > review.positions[0].black_win_rate + 0.2
    assert review.record.colors[review.mistakes[0]] == "W"


def test_the_pages_work_in_a_browser(review, finished_run):
    with browser() as tab:
        tab.goto(review.page.as_uri())
        assert NAME in tab.inner_text("h1")
        assert NAME in tab.inner_text(".note")
        for key, stones in (("ArrowRight", 1), ("End", 6), ("ArrowLeft", 6), ("Home", 0)):
            tab.keyboard.press(key)
            assert tab.locator(".stone").count() == stones
        tab.click("#forward")
        assert tab.inner_text("#status").startswith("Move 1: Black C3")
        tab.click("#graph")
        assert tab.inner_text("#status").startswith("Move 4")
        tab.click("#mistakes tr")
        assert tab.locator(".stone").count() == review.mistakes[0]
        tab.hover("#candidates tr")
        assert tab.locator(".variation").count() > 0
        tab.click("#ownership")
        assert tab.locator(".owner").count() == 25

        tab.goto((finished_run / "report.html").as_uri())
        widths = tab.evaluate("[...document.images].map((image) => image.naturalWidth)")
        assert len(widths) > 1
        assert all(widths)


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        (None, [], "there is no file"),
        ("", [], "name another file"),
        ("(;SZ[25];B[aa])", [], "5x5 to 19x19"),
        (GAME, ["random"], "no win rates"),
        (GAME, [PLAYER, "--out=game.sgf/under"], "cannot write"),
    ],
)
def test_a_mistake_gets_one_line(tmp_path, monkeypatch, capsys, content, arguments, message):
    monkeypatch.chdir(tmp_path)
    if content is not None:
        (tmp_path / "game.sgf").write_text(content)
    assert run(["analyze", "game.sgf", *arguments]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(tmp_path.glob("*review*"))
