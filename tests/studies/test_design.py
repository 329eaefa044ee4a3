"""Study files: what they mean, and what is refused before any work."""

import dataclasses
import re

import pytest

import alphazero_jax as az
from alphazero_jax.recipes.runs import make_run
from alphazero_jax.studies.design import read_design
from alphazero_jax.studies.plan import make_plan
from tests.helpers import ROOT

TWO = '[[variant]]\nname = "a"\nplayer = "random"\n[[variant]]\nname = "b"\nplayer = "uct"\n'
MISTAKES = {
    "": "two or more variants",
    "seeds = [": "not TOML",
    "#" * 2**20 + "\n": "over 1 MiB",
    f"titel = 'x'\n{TWO}": "unknown field 'titel'",
    f"title = 3\n{TWO}": "title must be text",
    "variant = [1, 2]": "not a table",
    f"{TWO}plaier = 'uct'": "variant 2: unknown field 'plaier'",
    f"{TWO}{TWO}": "'a' is used twice",
    f"{TWO}keys.simulations = [4, 4]": "'b simulations=4' is used twice",
    f"{TWO}keys.simulations = []": "grid of simulations is empty",
    f"{TWO}keys.simulations = {list(range(1, 999))}": "at most 200 variants",
    f"{TWO}keys.simulation = 4": "variant 'b': unknown key 'simulation'",
    f"{TWO}keys.simulations = 0": "at least 1",
    f"{TWO}keys.net = 'absent'": "no network at 'absent'",
    f"{TWO}against = 'c'": "unknown variant 'c'",
    f"{TWO}against = 'b'": "no chain of matches links 'b'",
    f"{TWO}against = '{{depth}}'": "unknown axis 'depth'",
    f"{TWO}[[variant]]\nplayer = 'uct'": "has no name",
    f"{TWO}train.serch.simulations = 2": "unknown setting 'serch.simulations'",
    f"{TWO}train.seed = 2": "seed is set by the study",
    f"{TWO}train.replay.capacity = 2000000000": "GiB",
    f"seeds = []\n{TWO}": "seeds must list",
    f"seeds = [1, 1]\n{TWO}": "different numbers",
    f"match.pears = 2\n{TWO}": r"\[match\]: unknown setting 'pears'",
    f"budget.move = {{simulations = 2, seconds = 1}}\n{TWO}": "keep one",
    f"budget.simulations = 2\n{TWO}": "move.simulations",
    f"scale.huge.seeds = [1]\n{TWO}": "unknown scale 'huge'",
    f"scale.gpu.sedes = [1]\n{TWO}": "unknown field 'sedes'",
}


def plan_of(tmp_path, text, scale="laptop", encoding="utf-8"):
    (tmp_path / "study.toml").write_text(text, encoding=encoding)
    return make_plan(read_design(tmp_path / "study.toml", scale))


@pytest.mark.parametrize(("text", "message"), MISTAKES.items(), ids=MISTAKES.values())
def test_a_mistake_is_refused_before_any_work(text, message, tmp_path):
    (tmp_path / "study.toml").write_text(text)
    with pytest.raises(az.UserError, match=message):
        az.study(tmp_path / "study.toml", tmp_path / "work")
    assert not (tmp_path / "work").exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_read(encoding, tmp_path):
    assert len(plan_of(tmp_path, TWO.replace("\n", "\r\n"), encoding=encoding).matches) == 1


def test_grids_spread_and_rivals_follow_them(tmp_path):
    text = """
        seeds = [4, 5]
        budget.move.simulations = 7
        [[variant]]
        name = "uct {exploration}"
        player = "uct"
        keys.exploration = [1, 2]
        [[variant]]
        name = "rave"
        player = "rave:simulations=9"
        keys = { exploration = [1, 2], reuse_tree = [true] }
        against = "uct {exploration}"
    """
    plan = plan_of(tmp_path, text)
    assert [match.label for match in plan.matches[:4]] == [
        "uct 2 against uct 1, seed 4",
        "rave exploration=1 reuse_tree=true against uct 1, seed 4",
        "rave exploration=2 reuse_tree=true against uct 2, seed 4",
        "uct 2 against uct 1, seed 5",
    ]
    assert [side.player.simulations for side in plan.matches[1].sides] == [9, 7]
    assert len({match.id for match in plan.matches}) == 6


@pytest.mark.parametrize(("top", "rivals"), [("", ["a", "b"]), ('gauntlet = ["b"]\n', ["b"])])
def test_an_opponent_may_have_a_name_and_plays_the_gauntlet(top, rivals, tmp_path):
    (tmp_path / "study.toml").write_text(top + TWO)
    opponents = ["The guest = rave:simulations=3", "uct:simulations=5"]
    plan = make_plan(read_design(tmp_path / "study.toml", "laptop", opponents))
    assert [[side.name for side in match.sides] for match in plan.matches[1:]] == [
        [guest, rival] for guest in ("The guest", "uct:simulations=5") for rival in rivals
    ]
    assert plan.matches[1].sides[0].player.simulations == 3


@pytest.mark.parametrize(
    ("budget", "totals"),
    [
        ("positions = 5000", [(5, None), (5, None)]),
        ("simulations = 16384", [(8, None), (3, None)]),  # The 8 rise from 4, and average 5.5.
        ("seconds = 90", [(None, 1.5), (None, 1.5)]),
    ],
)
def test_a_budget_sets_each_runs_total_and_equal_runs_are_shared(budget, totals, tmp_path):
    text = f"""
        budget.train.{budget}
        [[variant]]
        name = "a"
        train.search.simulations = [2, 8]
        keys.considered = [2, 4]
    """
    plan = plan_of(tmp_path, text)
    assert [(c.run.total.iterations, c.run.total.minutes) for c in plan.runs] == totals * 3
    assert ({cell.run.seed for cell in plan.runs}, len(plan.matches)) == ({0, 1, 2}, 6 * 3)


@pytest.mark.parametrize(
    "path", sorted((ROOT / "experiments").glob("*.toml")), ids=lambda p: p.stem
)
def test_each_bundled_study_plans_at_every_scale(path, monkeypatch):
    def unsized(flags, times=False, **more):
        return make_run(flags, **more)

    # Placing a run traces it, and so does sizing.
    monkeypatch.setattr("alphazero_jax.training.run.Run.placed", lambda *_, **__: None)
    for module in ("studies.plan", "recipes.training"):
        monkeypatch.setattr(f"alphazero_jax.{module}.make_sized_run", unsized)
    for scale in ("smoke", "laptop", "gpu"):
        design = dataclasses.replace(read_design(path, scale), records="games.zip")
        assert make_plan(design).matches


@pytest.mark.parametrize("path", sorted(ROOT.glob("experiments/*.toml")), ids=lambda p: p.stem)
def test_a_committed_result_has_every_variant_of_its_study(path):
    results = (path.parent / "results" / path.stem / "results.md").read_text()
    rated = re.findall(r"^\| (.+?) +\| \d+ +\|", results, re.MULTILINE)
    assert {variant.name for variant in read_design(path, "laptop").variants} <= set(rated)
