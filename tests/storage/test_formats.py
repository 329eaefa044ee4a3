"""Files written in each format version keep opening."""

import json
import shutil

import jax
import numpy as np
import pytest

import alphazero_jax as az
from alphazero_jax.games.go.patterns import features
from alphazero_jax.models.linear import linear_logits
from alphazero_jax.recipes.training import plan
from alphazero_jax.storage import checkpoints
from alphazero_jax.storage.files import write_atomically
from alphazero_jax.storage.workdir import Workdir
from alphazero_jax.training.stage import Counters
from tests.helpers import FIXTURES, assert_trees_close, batch_of, files_of, play


@pytest.mark.parametrize(
    ("name", "judged"),
    [
        ("network_v1.safetensors", "evaluation_v1.json"),
        ("workdir_v1", "evaluation_v1.json"),
        ("growing_v1", "isotropic_v1.json"),
    ],
)
def test_a_version_1_network_judges_as_it_did(name, judged):
    network, game = az.load_network(FIXTURES / name), az.make_game("go_5x5")
    evaluator = jax.jit(az.NetworkEvaluator(network.config, game))
    evaluation = evaluator(network.params, None, batch_of(play(game.env, "C3 C2 D2 B2 B3")))
    expected = json.loads((FIXTURES / judged).read_text())
    np.testing.assert_allclose(jax.nn.softmax(evaluation.logits[0]), expected["policy"], atol=1e-5)
    assert evaluation.value[0] == pytest.approx(expected["value"], abs=1e-5)


@pytest.mark.parametrize("name", ["workdir_v1", "gated_v1", "workdir_v2"])
def test_a_stored_work_directory_resumes(name, tmp_path):
    workdir = shutil.copytree(FIXTURES / name, tmp_path / "run")
    before = az.read_metrics(workdir)
    az.train(workdir, {"iterations": len(before) + 1})
    *kept, new = az.read_metrics(workdir)
    assert (kept, new.keys() >= before[-1].keys() & {"promotions", "resign_threshold"}) == (
        before,
        True,
    )
    assert new["positions"] == before[0]["positions"] + before[-1]["positions"]


@pytest.mark.parametrize("name", ["workdir_v1", "gated_v1"])
def test_a_version_1_checkpoint_keeps_its_weights_games_and_results(name):
    (path,) = checkpoints.list_checkpoints(FIXTURES / name / "checkpoints")[-1:]
    old, run = checkpoints.load_arrays(path, "state"), plan(Workdir(FIXTURES / name), {})
    stage = run.placed(on_all_devices=False).stages["selfplay"]
    state = jax.device_get(stage.upgraded(path, Counters(), seed=0))

    steps, known = state.replay.steps, old["ring-result-known"]
    assert known.any()
    np.testing.assert_array_equal(steps.finished & steps.kept, known & old["ring-kept"])
    outcomes = np.float32(old["ring-result-outcome"])
    share, head = run.settings["replay.bootstrap"], steps.returns["value"]
    expected = outcomes + share * (old["ring-later_value"] - outcomes)
    np.testing.assert_allclose(head[known], expected[known], atol=1e-3)
    np.testing.assert_array_equal(steps.inputs["planes"], old["ring-planes"])
    np.testing.assert_array_equal(state.games.moves, old["lanes-moves"])
    assert_trees_close(state.params, az.load_network(path).params)
    trained = [old[name] for name in sorted(old) if name.startswith("weights-trained")]
    assert sum(map(np.sum, trained)) == pytest.approx(
        sum(map(np.sum, jax.tree.leaves(state.weights.trained))), abs=1e-3
    )


def test_version_1_games_of_chess_go_on_from_where_they_stood_on_pgxs_board():
    (path,) = checkpoints.list_checkpoints(FIXTURES / "chess_v1" / "checkpoints")
    old, run = checkpoints.load_arrays(path, "state"), plan(Workdir(FIXTURES / "chess_v1"), {})
    stage = run.placed(on_all_devices=False).stages["selfplay"]
    games = stage.upgraded(path, Counters(), seed=0).games
    np.testing.assert_array_equal(games.states._boards, old["lanes-states-_x-board_history"])
    for name in ("observation", "legal_action_mask"):
        np.testing.assert_allclose(getattr(games.states, name), old[f"lanes-states-{name}"], 1e-6)
    assert (games.states.current_player != games.first_players).all()  # After 13 moves.


def test_a_version_2_export_holds_its_runs_network():
    export = az.load_network(FIXTURES / "network_v2.safetensors")
    assert_trees_close(export, az.load_network(FIXTURES / "workdir_v2"), rtol=0)


def test_a_version_1_run_on_a_small_board_goes_on_to_its_own(tmp_path):
    workdir = shutil.copytree(FIXTURES / "growing_v1", tmp_path / "run")
    az.train(workdir)
    assert [line["board"] for line in az.read_metrics(workdir)] == [5, 5, 6, 6]
    kept, original = (
        files_of(each) for each in (workdir / "set_aside/version_1", FIXTURES / "growing_v1")
    )
    assert sorted(kept.values()) == sorted(original.values())


def judgements(name):
    """The policy network's probabilities, and the rollout policy's logits."""
    network, game = az.load_network(FIXTURES / name), az.make_game("go_5x5")
    state = play(game.env, "C3 C2 D2 B2 B3")

    def judge(params):
        evaluation = az.NetworkEvaluator(network.config, game)(params, None, batch_of(state))
        tables = network.config.rollout_tables(params)
        rollout = linear_logits(tables, features(game.env.board(state)))
        return jax.nn.softmax(evaluation.logits[0, :-1]), rollout

    return np.array(jax.jit(judge)(network.params))


@pytest.mark.parametrize("name", ["stages_v1", "darkforest_v1.safetensors"])
def test_version_1_parts_judge_as_they_did(name):
    expected = json.loads((FIXTURES / "parts_v1.json").read_text())[name]
    np.testing.assert_allclose(judgements(name), expected, atol=1e-3)


def test_a_version_1_run_with_stages_is_restored(tmp_path, caplog):
    az.train(shutil.copytree(FIXTURES / "stages_v1", tmp_path / "run"))
    copied, ended = caplog.messages
    assert copied.endswith("set_aside/version_1")
    assert ended == "this run has reached its total; raise --minutes or --iterations"


@pytest.mark.parametrize(
    ("text", "message"),
    [('{"format_version": 3}', "upgrade"), ("", "not a run's"), ("[]", "not a run's")],
)
def test_a_newer_or_foreign_config_is_refused(text, message, tmp_path):
    (tmp_path / "config.json").write_text(text)
    with pytest.raises(az.UserError, match=message):
        az.train(tmp_path)
    assert (tmp_path / "config.json").read_text() == text


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    write_atomically(tmp_path / "file", "old")
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(az.RunError, match="No space left"):
        write_atomically(tmp_path / "file", "new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
