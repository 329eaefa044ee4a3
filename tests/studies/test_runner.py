import csv
import json
import re
import shutil
import time

import pytest

import alphazero_jax as az
from alphazero_jax.cli.main import run
from alphazero_jax.studies import provenance, runner
from alphazero_jax.studies.cells import StudyDir
from alphazero_jax.studies.plots import plot_compute, plot_grids, plot_measures
from alphazero_jax.studies.results import VariantResult
from alphazero_jax.studies.variants import read_variants
from tests.helpers import (
    FIXTURES,
    POOLED,
    SMALLEST,
    TINY,
    fake_engine,
    files_of,
    random_record,
    start_command,
)

STUDY = """
match = { game = "go_5x5", komi = 0.5, pairs = 8 }
[[variant]]
name = "random"
player = "random"
[[variant]]
name = "=<b>$twin|"
player = "random:"
[[variant]]
name = "net"
player = "policy:net=go9"
keys.temperature = [0, 0.1]
against = "random"
"""
BROKEN_RULE = """
import alphazero_jax as az
class Broken(az.Rule):
    def select(self, node):
        return node.no_such_field
"""


def study(folder, text=STUDY, **options):
    """Returns the result, and the names of the cells that were worked on."""
    (folder / "study.toml").write_text(text)
    labels = []
    result = az.study(
        folder / "study.toml",
        folder / "work",
        on_progress=lambda _, status: labels.append(status.partition(": ")[2]),
        **options,
    )
    return result, list(dict.fromkeys(labels))


def test_variants_learn_from_one_runs_games_in_another_game(tmp_path):
    sizes = "\n".join(
        f"{name} = {value}" for name, value in SMALLEST.items() if "selfplay" not in name
    )
    text = f"""
        seeds = [0]
        match = {{ game = "tic_tac_toe", pairs = 2, openings = "book" }}
        player = "policy"
        [[variant]]
        name = "learner"
        train.optimizer.learning_rate = 0.01
        [[variant]]
        name = "random"
        player = "random"
        [games]
        selfplay = {{ games = 4, moves = 20 }}
        {sizes}
        [train]
        {sizes.replace("replay.capacity = 0", "")}
    """
    (tmp_path / "book").write_text("a1\nb2")
    result, worked = study(tmp_path, text)
    assert (result.failures, worked[0]) == ({}, "training the games to learn from")
    assert 0 <= result.variants[0].move_accuracy <= 1
    assert "Move accuracy" in result.as_text()
    (games,) = (tmp_path / "work" / "games").glob("*.pgn")
    assert games.read_text().count("\n1. a1 ") == 2
    (tmp_path / "book").write_text("a1\nb1")
    assert study(tmp_path, text)[1] == ["random against learner, seed 0"]


def test_a_study_rates_its_variants_and_says_what_it_cannot_tell_apart(tmp_path):
    result, worked = study(tmp_path)
    anchor, _, net, _ = result.variants
    assert (len(worked), anchor.elo, anchor.games, net.games) == (3, 0, 48, 16)
    assert (0 < net.elo_low < net.elo < 1000, net.elo_high) == (True, None)
    twins, winner, *_ = result.comparisons
    assert (twins.verdict, winner.verdict) == ("cannot be told apart", "stronger")
    assert (winner.score, winner.score_high, len(result.comparisons)) == (1, 1, 6)
    assert "cannot be told apart" in result.as_text()

    work = tmp_path / "work"
    assert json.loads((work / "results.json").read_text())["variants"][2]["elo"] == net.elo
    rows = list(csv.DictReader((work / "variants.csv").read_text().splitlines()))
    assert [row["name"] for row in rows[:2]] == ["random", "'=<b>$twin|"]
    page = (work / "report.html").read_text()
    assert ("<b>" in page, "=&lt;b&gt;$twin|" in page, page.count("<img")) == (False, True, 2)
    assert r"=\<b\>$twin\|" in (work / "results.md").read_text()

    before = files_of(work)
    assert study(tmp_path) == (result, [])
    assert files_of(work) == before


def test_a_changed_study_names_its_stale_cells_and_never_uses_them(tmp_path, caplog):
    first, _ = study(tmp_path)
    changed = STUDY.replace("[0, 0.1]", "[0, 9]").replace('name = "net"', 'name = "go9"')
    second, worked = study(tmp_path, changed)
    assert worked == ["go9 temperature=9 against random, seed 0"]
    assert second.stale == ("net temperature=0.1 against random, seed 0",)
    assert second.stale[0] in caplog.text
    (tmp_path / "fresh").mkdir()
    assert second.comparisons == study(tmp_path / "fresh", changed)[0].comparisons
    assert study(tmp_path)[0].variants == first.variants
    assert len(study(tmp_path, STUDY.replace("0.5", "1.5"))[1]) == 3


def test_a_variant_that_fails_is_reported_and_the_others_finish(tmp_path, capsys):
    (tmp_path / "rule.py").write_text(BROKEN_RULE)
    broken = '[[variant]]\nname = "broken"\nplayer = "search:rule=rule.py:Broken"\n'
    (tmp_path / "study.toml").write_text(STUDY.replace("[[variant]]", broken + "[[variant]]", 1))
    command = ["study", f"{tmp_path}/study.toml", f"--workdir={tmp_path}/work"]
    assert run([*command, f"--opponent={fake_engine('die')}"]) == 1
    assert "Failed: broken: AttributeError" in capsys.readouterr().out
    results = json.loads((tmp_path / "work" / "results.json").read_text())
    assert [each["elo"] is None for each in results["variants"]] == [1, 0, 0, 0, 0, 1]
    assert results["variants"][1]["elo"] == 0
    assert sum("exited" in message for message in results["failures"].values()) == 4


@pytest.mark.thorough
def test_a_killed_study_resumes_to_the_same_result(tmp_path):
    text = f"seeds = {list(range(3))}\n{STUDY}"
    (tmp_path / "study.toml").write_text(text)
    process = start_command("study", tmp_path / "study.toml", f"--workdir={tmp_path}/work")
    while not list((tmp_path / "work" / "cells").glob("match*")) and process.poll() is None:
        time.sleep(0.005)
    process.kill()
    process.communicate()
    resumed, worked = study(tmp_path, text)
    assert 0 < len(worked) < 9
    (tmp_path / "fresh").mkdir()
    assert resumed.comparisons == study(tmp_path / "fresh", text)[0].comparisons


def test_trained_variants_get_a_run_per_seed_and_one_that_diverges_is_left_out(tmp_path):
    settings = "\n".join(f'"{name}" = {json.dumps(v)}' for name, v in TINY.items() if "." in name)
    text = f"""
        seeds = [1, 2]
        player = "policy"
        match = {{ game = "go_5x5", komi = 0.5, pairs = 4 }}
        budget.train.positions = 200
        [train]
        {settings}
        [[variant]]
        name = "random"
        player = "random"
        [[variant]]
        name = "trained"
        [[variant]]
        name = "wild"
        train.optimizer.learning_rate = 1e9
        train.optimizer.weight_decay = 1e9
    """
    games = b"".join(random_record(5, seed, 14).to_sgf() for seed in range(60))
    (tmp_path / "games.sgf").write_bytes(games)
    result, worked = study(tmp_path, text, records=tmp_path / "games.sgf")
    assert [each.move_accuracy is None for each in result.variants] == [True, False, True]
    assert worked[:3] == [
        "training trained, seed 1",
        "training wild, seed 1",
        "training trained, seed 2",
    ]
    assert re.search("not finite|diverged", result.failures["wild"])
    assert [(each.games, each.elo is None) for each in result.variants] == [
        (16, 0),
        (16, 0),
        (0, 1),
    ]
    assert "spread between training seeds" in result.method
    runs = sorted((tmp_path / "work" / "runs").iterdir())
    assert sorted(len(az.read_metrics(path)) for path in runs) == [0, 2, 2]
    most = az.dry_run(TINY | {"growth.simulations": 1, "growth.boards": ""}).flops_per_iteration
    assert most < result.variants[1].training_flops < 2 * most  # Its simulations were still rising.

    # As if a run had been trained again to other weights.
    cell = next((tmp_path / "work" / "cells").glob("run-*"))
    stored = json.loads(cell.read_text())
    stored["cell"]["networks"] = ["other"]
    cell.write_text(json.dumps(stored))
    again, worked = study(tmp_path, text)
    assert len(again.stale) == 1
    assert worked == ["training wild, seed 1", *again.stale]


def test_the_measures_of_runs_are_drawn_along_a_grid_of_training():
    variants = read_variants([{"name": "a", "train": {"minutes": [1, 4]}}], {})
    rated = [
        VariantResult(each.name, 2, 0, 0, 0, 1, 1, "", move_accuracy=accuracy)
        for each, accuracy in zip(variants, (0.2, 0.3), strict=True)
    ]
    (axes,) = plot_measures(variants, az.StudyResult("", "", tuple(rated), (), {}, ())).axes
    assert axes.lines[0].get_xydata().tolist() == [[1, 0.2], [4, 0.3]]


def test_a_grid_of_totals_is_drawn_against_flops_and_minutes():
    variants = read_variants([{"name": "a", "train": {"iterations": [4, 1]}}], {})
    rated = [
        VariantResult(each.name, 2, elo, 0, 99, 1, 6 * elo, "", training_flops=1e9 * elo)
        for each, elo in zip(variants, (50, 10), strict=True)
    ]
    panels = plot_compute(variants, az.StudyResult("", "", tuple(rated), (), {}, ())).axes
    drawn = [axes.lines[0].get_xydata().tolist() for axes in panels]
    assert drawn == [[[1e10, 10], [5e10, 50]], [[1, 10], [5, 50]]]


def test_each_grid_of_several_lines_is_drawn_beside_the_first_line():
    tables = {"a": {}, "{depth}": {"depth": ["b", "c"]}, "d": {}}
    tables = [{"name": name, "train": each} for name, each in tables.items()]
    variants = read_variants(tables, {"train": {"minutes": [1, 2]}})
    rated = [VariantResult(each.name, 2, 0, 0, 9, 1, 6, "", training_flops=1) for each in variants]
    panels = plot_compute(variants, az.StudyResult("", "", tuple(rated), (), {}, ())).axes
    names = [[text.get_text() for text in axes.get_legend().texts] for axes in panels[1::2]]
    assert names == [["a", "b", "c"], ["a", "d"]]


@pytest.mark.parametrize(("depth", "drawn"), [([3, 4], "depth"), (3, "minutes")])
def test_totals_are_not_drawn_again_beside_another_grid(depth, drawn):
    variants = read_variants([{"name": "a", "train": {"minutes": [1, 2], "depth": depth}}], {})
    rated = [VariantResult(each.name, 2, 0, 0, 9, 1, 6, "", training_flops=1) for each in variants]
    panels = plot_grids(variants, az.StudyResult("", "", tuple(rated), (), {}, ())).axes
    assert [axes.get_xlabel() for axes in panels] == [drawn]


def test_a_timed_run_does_not_pay_for_compiling(tmp_path, monkeypatch):
    totals, train_run = [], runner.train_run

    def watched(workdir, make, **how):
        totals.append(make().total)
        return train_run(workdir, make, **how)

    monkeypatch.setattr(runner, "train_run", watched)
    settings = (f"train.{n} = {json.dumps(v)}" for n, v in TINY.items() if "." in n)
    text = """
        seeds = [1, 2]
        match = { game = "go_5x5", komi = 0.5, pairs = 4 }
        budget.train.seconds = 0.1
        [[variant]]
        name = "random"
        player = "random"
        [[variant]]
        name = "trained"
        player = "policy"
    """
    assert not study(tmp_path, text + "\n".join(settings))[0].failures
    assert [total.iterations for total in totals] == [4, None, None]


def test_a_damaged_cell_is_played_again_and_a_newer_one_is_refused(tmp_path):
    first, _ = study(tmp_path)
    cell = next((tmp_path / "work" / "cells").iterdir())
    cell.write_text("{")
    again, worked = study(tmp_path)
    assert (again.comparisons, len(worked)) == (first.comparisons, 1)
    cell.write_text('{"format_version": 3}')
    with pytest.raises(az.UserError, match="upgrade"):
        study(tmp_path)


@pytest.mark.parametrize("name", ["report.html", "compute.svg"])
def test_a_directory_that_holds_other_work_is_refused(tmp_path, name):
    (tmp_path / "work").mkdir()
    (tmp_path / "work" / name).write_text("mine")
    with pytest.raises(az.UserError, match="holds no study"):
        study(tmp_path)


def test_a_version_1_study_is_reused_whole(tmp_path):
    shutil.copytree(FIXTURES / "study_v1", tmp_path / "work")
    result, worked = study(tmp_path, (FIXTURES / "study_v1.toml").read_text())
    stored = json.loads((FIXTURES / "study_v1" / "results.json").read_text())
    assert (worked, result.stale) == ([], ())
    assert [each.elo for each in result.variants] == pytest.approx(
        [each["elo"] for each in stored["variants"]], abs=0.01
    )


def test_a_version_2_cell_opens(tmp_path):
    shutil.copytree(FIXTURES / "study_v2", tmp_path / "work")
    (path,) = (tmp_path / "work" / "cells").iterdir()
    cell = StudyDir(tmp_path / "work").read(path.stem)
    assert (len(cell.games), cell.points) == (4, [[1, 1], [1, 1]])


def test_a_cell_is_stale_once_the_code_that_decides_it_changes(tmp_path, monkeypatch):
    package = shutil.copytree(provenance.PACKAGE, tmp_path / "package")
    digest, rule = provenance.library_digest.__wrapped__, package / "search/rules/gumbel.py"
    rule.write_text(rule.read_text().replace("Sequential halving", "Halving") + "# A remark.\n")
    (package / "reports" / "curves.py").write_text("changed = True")
    assert digest(package) == provenance.library_digest()
    rule.write_text(rule.read_text().replace("1e-30", "1e-20"))

    _, worked = study(tmp_path)
    monkeypatch.setattr("alphazero_jax.studies.plan.library_digest", lambda: digest(package))
    again, redone = study(tmp_path)
    assert (redone, sorted(again.stale)) == (worked, sorted(worked))


def test_a_study_counts_a_game_once_however_many_seeds_repeat_it(tmp_path):
    text = f"""
        match = {{ game = "go_5x5", komi = 0.5, pairs = 8, opening_moves = 0 }}
        variant = [{{ name = "a", player = "policy", keys.net = ["go9", "{POOLED}"] }}]
    """
    (comparison,) = study(tmp_path, f"seeds = [1, 2, 3]{text}")[0].comparisons
    assert (comparison.games, comparison.verdict) == (48, "cannot be told apart")
    assert comparison.score_high - comparison.score_low > 0.7
