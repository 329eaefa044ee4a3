"""Verdicts among many, precision, sequential tests, solved positions and costs."""

import numpy as np
import pytest
from scipy import stats

import alphazero_jax as az
from alphazero_jax.arena.ratings import Encounter, expected_score, fit
from alphazero_jax.cli.main import run
from alphazero_jax.studies.results import UNDECIDED
from alphazero_jax.studies.verdicts import WHEN_SEEDS_ARE_ADDED, verdicts
from tests.helpers import ROOT, SMALLEST
from tests.studies.test_runner import study

PLAYERS = """
[[variant]]
name = "random"
player = "random"
[[variant]]
name = "twin"
player = "random:"
against = "random"
[[variant]]
name = "uct"
player = "uct:simulations=30"
against = "random"
"""


def test_among_ten_equal_variants_a_false_verdict_is_rare_and_a_true_one_is_found():
    random, leads, false, true = np.random.default_rng(0), [0] * 10 + [250], [], []
    pairs = [(number, 0) for number in range(1, 12)]
    for _ in range(150):
        points = random.binomial(2, list(map(expected_score, leads)), (40, 11)).T
        games = [
            Encounter(*pair, each, 2)
            for pair, own in zip(pairs, points, strict=True)
            for each in own
        ]
        *equal, better = map(verdicts([fit(12, games)], pairs, []).get, pairs)
        false.append(set(equal) != {UNDECIDED})
        true.append(better == "stronger")
    assert 0 < np.mean(false) < 0.08  # Each at 5% would give 40%.
    assert np.mean(true) > 0.95


def test_adding_seeds_to_reach_a_precision_keeps_false_verdicts_under_5_percent():
    """Equal variants whose runs differ, for the spreads at which a study stops soonest by luck."""
    random, seeds = np.random.default_rng(0), np.arange(3, 21)

    def false_verdicts(error_rate, spread):
        leads = random.normal(0, spread, (20_000, 20))
        means = np.stack([leads[:, :count].mean(axis=1) for count in seeds], axis=1)
        errors = np.stack([stats.sem(leads[:, :count], axis=1) for count in seeds], axis=1)
        margins = stats.t.ppf(1 - error_rate / 2, seeds - 1) * errors
        last = np.argmax((margins <= 50) | (seeds == 20), axis=1)
        return (np.abs(means) > margins)[np.arange(len(leads)), last].mean()

    spreads = 20, 35, 50, 70, 100, 140
    assert max(false_verdicts(0.05, spread) for spread in spreads) > 0.08
    assert max(false_verdicts(WHEN_SEEDS_ARE_ADDED, spread) for spread in spreads) < 0.05


def test_a_precision_adds_seeds_where_the_interval_is_widest_and_resumes(tmp_path):
    text = 'precision = 90\nsolved = "bundled"\nmatch = { game = "tic_tac_toe", pairs = 8 }'
    text += PLAYERS
    result, worked = study(tmp_path, text)
    met = result.comparisons[:2]
    assert all(each.elo_high - each.elo_low <= 180 < 12 * each.games for each in met)
    assert met[0].games != met[1].games
    assert len(worked) == 2 + sum(each.games for each in met) // 16  # Twins share an exam.
    assert result.variants[0].solved_accuracy < 0.6 < 0.8 < result.variants[2].solved_accuracy
    assert study(tmp_path, text) == (result, [])

    capped, worked = study(tmp_path, f"most_seeds = 2\n{text}")
    assert ([each.games for each in capped.comparisons], worked) == ([32, 32, 0], [])


def test_further_seeds_give_players_without_chance_new_games(tmp_path):
    """Two moves make 49 openings, which cannot give this precision however often they recur."""
    text = f"""
        precision = 35
        match = {{ game = "connect_four", pairs = 40 }}
        keys.net = "{ROOT}/experiments/networks/connect_four.safetensors"
        variant = [{{ name = "a", player = "policy" }}, {{ name = "b", keys.simulations = 4 }}]
    """
    (lead,) = study(tmp_path, text)[0].comparisons
    assert lead.elo_high - lead.elo_low <= 70
    assert lead.games <= 800


def test_a_sequential_test_is_of_the_challengers_lead(tmp_path):
    result, _ = study(
        tmp_path, f'match = {{ game = "tic_tac_toe", sprt = "0,100", pairs = 300 }}{PLAYERS}'
    )
    assert [each.sprt for each in result.comparisons] == ["low", "high", None]
    assert result.variants[2].games < 600
    assert "the higher lead" in result.as_text()


TRAINED = """
match = { game = "tic_tac_toe", pairs = 4 }
player = "policy"
variant = [{ name = "random", player = "random" }, { name = "trained" }]
[train]
""" + "\n".join(f"{name} = {value}" for name, value in SMALLEST.items())


def test_a_study_says_what_it_will_cost_and_its_seeds_compile_once(tmp_path, capsys, monkeypatch):
    text = f"precision = 1\nmost_seeds = 4\n{TRAINED}"
    (file := tmp_path / "study.toml").write_text(text)
    assert run(["study", str(file), f"--workdir={tmp_path}/work", "--dry_run"]) == 0
    printed = capsys.readouterr().out
    assert ("Runs: 4, " in printed, "Matches: 4, of 32 games" in printed) == (True, True)
    assert not (tmp_path / "work").exists()

    from jax._src import compiler

    labels, compiled, real = [""], set(), compiler.compile_or_get_cached
    monkeypatch.setattr(
        compiler,
        "compile_or_get_cached",
        lambda *a, **k: (compiled.add(labels[-1]), real(*a, **k))[1],
    )
    result = az.study(file, tmp_path / "work", on_progress=lambda _, label: labels.append(label))
    assert result.comparisons[0].games == 32
    assert {label[-6:] for label in compiled if "training" in label} <= {"seed 0"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TRAINED.replace("pairs = 4", 'sprt = "0,50"'), "sprt tests fixed players"),
        (f"precision = 50\nseeds = [1]\n{TRAINED}", "three seeds or more"),
        (f"most_seeds = 5{PLAYERS}", "needs precision"),
        (f"precision = 'high'{PLAYERS}", "must be a number"),
        (f"solved = 'bundled'{PLAYERS}", "for go_9x9, name a file"),
    ],
)
def test_a_way_to_stop_that_is_unsound_is_refused(text, cause, tmp_path):
    with pytest.raises(az.UserError, match=cause):
        study(tmp_path, text)
