import json
import sys
import time

import jax
import numpy as np
import pytest

import alphazero_jax as az
from alphazero_jax.storage import checkpoints
from tests.helpers import TINY, as_flags, assert_trees_close, batch_of, play, run_command

KEY = jax.random.key(0)


def test_a_work_directory_holds_what_the_manual_lists(finished_run):
    config = json.loads((finished_run / "config.json").read_text())
    assert config["config"]["search.simulations"] == 4
    assert (config["format_version"], config["libraries"]["jax"]) == (2, jax.__version__)
    lines = az.read_metrics(finished_run)
    assert [line["positions"] for line in lines] == [128 * n for n in range(1, 9)]
    assert all({"seconds", "games", "policy_loss", "value_loss"} <= line.keys() for line in lines)
    assert [line["iteration"] for line in lines if "elo" in line] == [4, 8]
    assert lines[-1]["games"] > 8
    assert len(list(finished_run.glob("games/*.sgf"))) == 4
    assert (finished_run / "report.html").exists()


def test_self_play_learns(run_copy, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["kernel", "-f", "k.json"])  # As in a notebook.
    monitor = {"monitor.checkpoint_seconds": 600, "monitor.snapshot_every": 1000}
    az.train(run_copy, {"iterations": 150} | monitor)
    players = [
        f"policy:net={net},temperature=1"
        for net in (run_copy, run_copy / "snapshots/000000.safetensors")
    ]
    trained, _ = az.match(players, {"komi": 0.5, "ko": "simple", "pairs": 50}).players
    assert trained.wins >= 80


def test_minutes_count_from_the_start_and_replace_the_iterations(run_copy):
    def start_long_ago(minutes):
        return time.time() - 60 * minutes

    az.train(run_copy, {"minutes": 100}, started=start_long_ago(100), profile=True)
    last = az.read_metrics(run_copy)[-1]
    assert (last["iteration"], last["progress"]) == (9, 1)
    assert last["seconds"] > 6000
    assert json.loads((run_copy / "config.json").read_text())["config"]["iterations"] is None
    assert list((run_copy / "profile").rglob("*.xplane.pb"))


@pytest.mark.usefixtures("two_devices")
def test_a_run_on_two_devices_exports_on_one(finished_run, tmp_path):
    run_command("export", finished_run, tmp_path / "on_one", devices=1)
    assert_trees_close(az.load_network(tmp_path / "on_one"), az.load_network(finished_run), rtol=0)


@pytest.mark.usefixtures("two_devices")
def test_devices_play_different_games_and_exchange_nothing():
    system = az.make_system(TINY).sharded()
    state = jax.jit(system.init)(KEY)
    compiled = jax.jit(system.play).lower(state, KEY).compile()
    for collective in ("all-reduce", "all-gather", "all-to-all", "collective-permute"):
        assert collective not in compiled.as_text()

    state, _ = compiled(state, KEY)
    assert len(np.unique(state.games.moves, axis=0)) == 8
    assert not state.replay.steps.kept.sharding.is_fully_replicated


@pytest.mark.thorough
def test_the_gpu_scale_trains_on_eight_devices_from_9x9_weights_on_another_size(tmp_path):
    smaller = {
        "scale": "gpu",
        "game": "go_6x6",
        "initial_network": "go9",
        "iterations": 2,
        "search.simulations": 2,
        "selfplay.games": 8,
        "selfplay.moves": 4,
        "replay.capacity": 64,
        "optimizer.batch": 16,
        "monitor.pairs": 4,
    }
    run_command("train", f"--workdir={tmp_path}", *as_flags(smaller), devices=8)
    assert "elo" in az.read_metrics(tmp_path)[-1]
    initial = az.load_network(tmp_path / "snapshots" / "000000.safetensors")
    assert_trees_close(initial.params, az.load_network("go9").params, rtol=0)
    assert az.load_network(tmp_path).game == "go_6x6"


def test_gumbel_trains_on_pgx_and_its_network_plays_only_its_own_size(tmp_path):
    smaller = {name: TINY[name] for name in TINY if not name.startswith(("replay", "monitor"))}
    az.train(tmp_path, smaller | {"recipe": "gumbel", "iterations": 6, "monitor.pairs": 0})
    lines = az.read_metrics(tmp_path)
    assert lines[-1]["policy_loss"] < lines[0]["policy_loss"]
    assert "ownership_loss" not in lines[-1]
    assert az.match([f"policy:net={tmp_path}", "random"], {"pairs": 2}).games[0].record.size == 5
    with pytest.raises(az.UserError, match="a network for go_5x5, not go_9x9"):
        az.match([f"policy:net={tmp_path}", "random"], {"game": "go_9x9"})


@pytest.mark.parametrize(
    "search",
    [
        {"rule": "puct", "dirichlet_fraction": 0.25, "forced_playouts": 2, "reuse_tree": True},
        {"rule": "rave", "leaves": 2, "temperature": 1},
    ],
    ids=lambda search: search["rule"],
)
def test_other_rules_drive_self_play_with_their_own_targets(search):
    settings = {name: value for name, value in TINY.items() if name != "search.considered"}
    system = az.make_system(settings | {f"search.{name}": value for name, value in search.items()})
    _, played = jax.jit(system.play)(jax.jit(system.init)(KEY), KEY)
    np.testing.assert_allclose(played.policy.sum(axis=-1), 1, atol=0.01)
    # Gumbel's target gives every legal move some weight, and visits reach only a few.
    assert (played.policy[:, 0] > 0).sum(axis=-1).max() <= system.player.simulations


@pytest.mark.usefixtures("two_devices")
def test_every_fifth_game_plays_on_however_many_devices_share_them(finished_run, tmp_path):
    start = {"initial_network": str(finished_run), "iterations": 1, "monitor.pairs": 0}
    az.train(tmp_path, TINY | start | {"selfplay.settled": 1})  # Any late position is settled.
    state = checkpoints.load_arrays(tmp_path / "checkpoints" / "000001", "state")
    assert np.flatnonzero(~state["selfplay-games-finished-adjudicated"]).tolist() == [0, 5]
    for reading in az.read_records(tmp_path / "games"):
        assert (reading.record.result[1:], "settled" in reading.record.comment) == ("+", True)


@pytest.mark.thorough
def test_a_continuation_keeps_the_policy_that_it_was_given(tmp_path):
    sizes = {"selfplay.games": 8, "selfplay.moves": 8, "search.simulations": 4, "monitor.pairs": 0}
    az.train(tmp_path, {"initial_network": "go9", "game": "go_5x5", "iterations": 12, **sizes})
    game, given = az.make_game("go_5x5"), az.load_network("go9")
    states = batch_of(*(play(game.env, moves) for moves in ("", "C3", "C3 C2", "B2 C3 C2 D2")))
    judge = jax.jit(az.NetworkEvaluator(given.config, game))
    before, after = (judge(n.params, None, states) for n in (given, az.load_network(tmp_path)))
    moved = np.abs(jax.nn.softmax(before.logits) - jax.nn.softmax(after.logits)).sum(axis=1) / 2
    assert 0 < moved.max() < 0.02
