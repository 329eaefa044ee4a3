"""A user's recipe and player, as `docs/paper.md` has them."""

import json
import re
import shutil

import jax
import numpy as np
import pytest

import alphazero_jax as az
from alphazero_jax.cli.main import run
from alphazero_jax.storage.workdir import Workdir
from alphazero_jax.studies.design import read_design
from alphazero_jax.studies.plan import make_plan
from alphazero_jax.studies.provenance import library_digest
from tests.helpers import ROOT, SMALLEST, commands_of, random_record, run_of

RECIPES = """
import dataclasses
import alphazero_jax as az

def plain(game, simulations: int = 2):
    fast = az.make_system({"game": game, "scale": "smoke"})
    return dataclasses.replace(fast, player=az.Search(simulations=simulations))

@dataclasses.dataclass(frozen=True)
class Counting(az.Callback):
    step: int = 1

    def after(self, system, state, context):
        context.note(counted=context.counters.notes.get("counted", 0) + self.step)
        return state, {}

def staged(game):
    system = plain(game)
    people = az.Supervised(game, system.model, games=8, positions=2, share=1.0)
    return az.Method(system, stages=[people], callbacks=[Counting()])

def number(game): return 3
def needy(game, width: int): return plain(game)
def seeded(game, seed=1): return plain(game)
def stubborn(game): return plain(az.make_game("connect_four"))

@dataclasses.dataclass(frozen=True)
class Nth(az.Player):
    last: bool = False

    def decide(self, key, states, memory=None, simulations=None):
        legal = states.legal_action_mask
        move = 8 - legal[:, ::-1].argmax(axis=1) if self.last else legal.argmax(axis=1)
        return az.Decision(move, legal / legal.sum(axis=1, keepdims=True), 0.0 * move)
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "experiments").mkdir()
    for file in ROOT.glob("experiments/inner_nodes.*"):
        shutil.copy(file, tmp_path / "experiments")
    (tmp_path / "mine.py").write_text(RECIPES)
    return tmp_path


def test_a_recipe_trains_resumes_and_exports_and_never_runs_unasked(folder, capsys):
    train, match, *_ = commands_of("paper.md")
    train.append("--monitor.pairs=0")
    assert run([*train, "--iterations=3"]) == run([*train, "--iterations=5"]) == run(match) == 0
    losses = [line["inner_loss"] for line in az.read_metrics("runs/inner")]
    assert len(losses) == 5
    assert losses[0] == 0 < losses[-1]  # The first searches are too short to revisit a node.
    stored = json.loads((folder / "runs/inner/config.json").read_text())
    assert (stored["config"]["nodes"], stored["config"]["player.nodes"]) == (3, 3)
    assert stored["libraries"]["alphazero-jax"] == az.__version__
    assert run([*train, "--iterations=5", "--help"]) == 0
    assert "--weight=0.5" in capsys.readouterr().out

    file = folder / "experiments/inner_nodes.py"
    file.write_text(file.read_text().replace("weight=weight", "weight=2 * weight"))
    assert run([*train, "--iterations=6"]) == 2
    assert "system.loss.inner=1.0 conflicts" in capsys.readouterr().err
    file.write_text("raise SystemExit('the file ran')")
    assert run(["export", "runs/inner", "inner.safetensors"]) == 0
    assert run(["train", "--workdir=runs/inner"]) == 2
    assert "add --recipe=experiments/inner_nodes.py:recipe" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "flags", "cause"),
    [
        ("number", {}, "must return an az.System or an az.Method, not int"),
        ("absent", {}, "no function 'absent'; it has plain, staged"),
        ("needy", {}, "needs width; add --width"),
        ("seeded", {}, "seed, which is a flag of ours"),
        ("stubborn", {}, "returned a System for connect_four"),
        ("plain", {"simulation": 3}, "unknown setting 'simulation'"),
        ("plain", {"simulations": "many"}, "simulations must be a whole number"),
        ("plain", {"search.exploration": 3}, "is for puct"),
    ],
)
def test_a_wrong_recipe_or_flag_is_refused(name, flags, cause, folder):
    with pytest.raises(az.UserError, match=cause):
        az.train("run", {"recipe": f"mine.py:{name}", "game": "tic_tac_toe", **flags})
    assert not (folder / "run").exists()


def test_every_flag_is_a_path_in_a_users_recipe_too(folder):
    flags = {"search.rule": "puct", "optimizer.batch": 8, "loss.value": 2, "network.blocks": 1}
    settings = {"recipe": "experiments/inner_nodes.py:recipe", "game": "connect_four", **flags}
    system = az.make_system(settings)
    assert isinstance(system.player.inner.rule, az.Puct)
    assert (system.optimizer.batch, system.heads[1].weight, system.model.blocks) == (8, 2, 1)


def test_a_recipe_may_learn_from_records_then_play_and_have_a_callback(folder):
    az.match(["random", "random"], {"game": "tic_tac_toe", "pairs": 20}, out="games")
    settings = SMALLEST | {"recipe": "mine.py:staged", "game": "tic_tac_toe", "records": "games"}
    settings |= {"iterations": 4, "counting.step": 5, "monitor.pairs": 2, "monitor.simulations": 0}
    az.train("run", settings)
    az.train("run", settings | {"iterations": 6})
    lines = az.read_metrics("run")
    assert [line.get("stage") for line in lines] == ["supervised"] * 2 + [None] * 3
    assert (lines[-1]["counted"], "elo" in lines[-1]) == (15, True)
    assert {path.stem for path in folder.glob("run/snapshots/*")} >= {"000002", "000005"}


@pytest.mark.parametrize(
    "flag", ["search.rule", "optimizer.name", "selfplay.adjudicator", "search.extensions", "heads"]
)
def test_a_stored_run_of_a_users_recipe_runs_no_other_code(flag, folder):
    settings = {"recipe": "mine.py:plain", "game": "tic_tac_toe"}
    (folder / "other.py").write_text("raise SystemExit('the file ran')")
    Workdir(folder / "run").write_config(run_of(settings).settings | {flag: "other.py:Other"})
    with pytest.raises(az.UserError, match=f"never run code; add --{flag}=other.py:Other"):
        az.train("run", settings)


def copied(paper, folder):
    """Copies one of our papers, after checking that it could have been written there."""
    code = (ROOT / "alphazero_jax" / "papers" / f"{paper}.py").read_text()
    assert re.findall(r".*alphazero_jax.*", code) == ["import alphazero_jax as az"]
    assert set(re.findall(r"\baz\.(\w+)", code)) <= set(az.__all__)
    (folder / "copy.py").write_text(code)


@pytest.mark.parametrize(
    ("paper", "model", "player"), [("muzero", "MuZero", "gumbel"), ("klent", "Klent", "policy")]
)
def test_a_copy_of_a_paper_outside_the_package_trains_and_plays(paper, model, player, folder):
    copied(paper, folder)
    settings = SMALLEST | {"game": "tic_tac_toe", "iterations": 2}
    if paper == "klent":
        del settings["search.simulations"]
    ours, theirs = (run_of(settings | {"recipe": each}) for each in (paper, "copy.py:recipe"))
    differing = {name for name, value in ours.settings.items() if theirs.settings[name] != value}
    assert differing == {"recipe", "network.architecture"}

    az.train("run", settings | {"recipe": "copy.py:recipe"})
    own = az.make_player(f"{player}:net=run,architecture=copy.py:{model}")
    assert getattr(own, "plays_the_game", False) is False
    assert az.match([own, "random"], {"pairs": 1}).players[0].games == 2


def test_a_copy_of_darkforest_outside_the_package_trains_and_plays(folder):
    copied("darkforest", folder)
    (folder / "games.sgf").write_bytes(b"".join(random_record(5, n, 9).to_sgf() for n in range(8)))
    settings = {"recipe": "copy.py:darkfores2", "game": "go_5x5", "records": "games.sgf"}
    settings |= {"network.blocks": 1, "network.channels": 4, "network.square_slots": 64}
    az.train("run", settings | {"iterations": 2, "supervised.games": 4, "rollout.games": 4})
    stages = [line["stage"] for line in az.read_metrics("run")]
    assert stages == ["rollout", "supervised", "supervised", "fine_tune"]
    keys = "net=run,architecture=copy.py:Darkforest,search=uct,simulations=16,top=2"
    found = az.search_position(f"copy.py:player:{keys}", "C3")
    assert (found.visits.sum(), np.count_nonzero(found.visits)) == (16, 2)


def test_the_search_of_fast_is_made_of_public_parts():
    rule = az.Gumbel(considered=4, value_scale=4.0)
    search = az.Search(rule, 9, reuse_tree=True, extensions=[az.ScoreObjective()])
    assert search.for_self_play() == az.make_system().player


def test_the_loss_on_other_positions_is_the_networks_error_there(folder):
    settings = {"recipe": "experiments/inner_nodes.py:recipe", "scale": "smoke", "nodes": 3}
    system = az.make_system(settings | {"game": "connect_four"})
    learner, game, model = system.learner, system.game, system.model
    params = learner.random_weights(jax.random.key(0))
    states = [game.after(moves) for moves in ("1", "1 2", "4 4 4")]
    inputs = jax.tree.map(lambda *x: np.concatenate(x), *(model.encode(game, s) for s in states))
    wanted = np.float32([0.5, -0.25, 1])
    target = {"inputs": inputs, "values": wanted, "is_searched": np.array([True, True, False])}
    batch = az.Examples(
        model.encode(game, states[0]),
        {"inner": jax.tree.map(lambda field: field[None], target)},
        {"inner": np.ones(1)},
    )
    inner = type(learner)(game, model, system.heads[-1:], learner.optimizer)
    _, _, sums = jax.jit(inner.gradients)(params, jax.random.key(0), batch)
    errors = (jax.jit(model.apply, static_argnums=0)(game, params, inputs).value - wanted) ** 2
    assert float(sums["inner"][0]) == pytest.approx(float(errors[:2].sum()) / 3, rel=1e-4)
    assert system.passes == 4


def test_a_recipe_gets_the_rules_of_go_that_were_asked_for(folder):
    system = az.make_system({"recipe": "mine.py:plain", "game": "go_5x5", "komi": 3})
    assert (system.game.size, system.game.komi) == (5, 3)


def test_a_player_is_text_for_a_match_and_a_study(folder):
    players = ["mine.py:Nth", "mine.py:Nth:last=true"]
    result = az.match(players, {"game": "tic_tac_toe", "pairs": 1, "opening_moves": 0})
    assert sorted(game.record.moves for game in result.games) == [(0, 8, 1, 7, 2), (8, 0, 7, 1, 6)]

    def cells():
        plan = make_plan(read_design(folder / "experiments/study.toml", "smoke"))
        return {cell.id for cell in (*plan.runs, *plan.matches)}

    (folder / "experiments/study.toml").write_text(
        'match.game = "tic_tac_toe"\n'
        '[[variant]]\nname = "mine"\nplayer = "../mine.py:Nth"\nkeys.last = [true, false]\n'
        '[[variant]]\nname = "trained"\ntrain.recipe = "../mine.py:plain"\n'
    )
    before = cells()
    (folder / "mine.py").write_text(RECIPES.replace("0.0 * move", "0.5 * move"))
    assert cells().isdisjoint(before)


@pytest.mark.thorough
def test_the_study_of_a_recipe_runs(folder):
    assert run(commands_of("paper.md")[2]) == 0
    results = json.loads((folder / "runs/inner_nodes/results.json").read_text())
    assert (len(results["comparisons"]), results["failures"]) == (1, {})


def test_rewording_a_message_makes_no_cell_stale(tmp_path):
    code = "def f(x=setting(1, 'Help.')):\n    _log.warning('So.')\n    raise UserError('No.')\n"

    def digest(name, text):
        (tmp_path / name / "search").mkdir(parents=True)
        (tmp_path / name / "search/a.py").write_text(text)
        return library_digest(tmp_path / name)

    assert digest("first", code) == digest("reworded", code.replace(".'", ", indeed.'"))
    assert digest("again", code) != digest("changed", code.replace("1,", "2,"))


def test_the_citation_has_the_packages_version():
    assert f"version: {az.__version__}\n" in (ROOT / "CITATION.cff").read_text()
