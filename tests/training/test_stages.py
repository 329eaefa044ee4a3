"""AlphaGo's pipeline, from SGF files to a player. One run serves most of the tests."""

import shutil

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import alphazero_jax as az
from alphazero_jax.games.go.coordinates import symmetries
from alphazero_jax.networks.alphago import part_shapes, policy_logits, position_values
from alphazero_jax.recipes.configs import make_config
from alphazero_jax.recipes.players import parse_player
from alphazero_jax.records.datasets import open_data_set
from alphazero_jax.training.stages.catalogue import make_stages
from alphazero_jax.training.stages.episodes import draw_turned, record_turn
from alphazero_jax.training.stages.imitation import unpacked
from tests.helpers import assert_trees_close, files_of, newest_header, random_record

STAGES = ["rollout", "supervised", "reinforce", "value_games", "value"]
TINY = {
    **{"recipe": "alphago", "game": "go_5x5", "komi": 0.5, "monitor.checkpoint_seconds": 1000},
    **{"network.blocks": 1, "network.channels": 8, "network.square_slots": 512},
    **{f"{stage}.iterations": 3 for stage in STAGES},
    **{f"{stage}.games": 32 for stage in STAGES},
    **{f"{stage}.optimizer.batch": 16 for stage in ("rollout", "supervised", "value")},
    **{"network.diamond_slots": 512, "rollout.positions": 8, "reinforce.games": 4},
    **{"reinforce.snapshot_every": 1, "reinforce.pool": 2, "value_games.together": 4},
    "value.rollouts": 2,
}


def write_games(path):
    records = [random_record(5, seed, 14) for seed in range(120)] + [random_record(7, 0, 9)]
    path.write_bytes(b"".join(record.to_sgf() for record in records) + b"(;B[aa];W[aa])")
    return str(path)


def test_the_stages_learn_resume_run_alone_and_make_a_player(tmp_path, caplog):
    """One test, so that one worker compiles the stages."""
    records = write_games(tmp_path / "games.sgf")
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    az.train(whole, TINY | {"records": records})
    assert "Skipped: 1. Left out: 1 of another size" in caplog.text
    assert "Value error by move number" in az.report(whole).read_text()
    lines = az.read_metrics(whole)
    assert [line["stage"] for line in lines] == np.repeat(STAGES, 3).tolist()
    for last, loss in ((2, "rollout_loss"), (2, "tree_loss"), (5, "policy_loss")):
        assert lines[last][loss] < lines[last - 2][loss]
    assert 0.2 < lines[2]["rollout_accuracy"] <= lines[2]["tree_accuracy"] < 1
    assert (
        lines[5]["tested_positions"] == 8 * open_data_set(whole / "records").games["held_out"].sum()
    )
    assert [line["opponents"] for line in lines[6:9]] == [1, 2, 2]
    assert {"moves", "train", "test", "rollouts"} == lines[-1]["errors_by_move"].keys()

    # Stages alone and out of order, from the first run's data set; then a kill between saves.
    def kill(line):
        if line["stage"] == "value_games" and line["iteration"] == 12:
            raise RuntimeError("killed")

    az.train(broken, TINY | {"records": str(whole / "records"), "stage": "supervised"})
    for player, part in (("alphago", "tree policy"), ("puct", "value network")):
        with pytest.raises(az.UserError, match=f"has no {part}; train --stage="):
            az.match([f"{player}:net={broken}", "random"])
    before = files_of(broken)
    with pytest.raises(az.UserError, match="needs the REINFORCE policy; run --stage=reinforce"):
        az.train(broken, {"stage": "value"})
    assert files_of(broken) == before
    az.train(broken, {"stage": "rollout"})
    with pytest.raises(RuntimeError, match="killed"):
        az.train(broken, on_iteration=kill)
    az.train(broken)
    assert newest_header(broken)["checksums"] == newest_header(whole)["checksums"]
    assert (
        open_data_set(broken / "value_games").checksum
        == open_data_set(whole / "value_games").checksum
    )

    check_the_value_games(whole)
    check_the_player(whole, tmp_path)
    shutil.rmtree(whole / "records")  # Its stages are over.
    az.train(whole, {"stage": "reinforce", "iterations": 4})
    assert [line["stage"] for line in az.read_metrics(whole)[15:]] == ["reinforce"]


def check_the_value_games(run):
    data = open_data_set(run / "value_games")
    assert (data.games["mark"] < data.games["moves"]).all()
    assert 1 <= data.games["mark"].min() < data.games["mark"].max() <= 20
    assert data.games["held_out"].sum() == len(data.games) // 10
    assert [reading.skipped for reading in az.read_records(run / "games")] == [None, None]


def check_the_player(run, folder):
    az.save_network(az.load_network(run), folder / "all.safetensors")
    player = f"alphago:net={folder}/all.safetensors,simulations=40,prior=reinforced"
    result = az.match([player, "random"], {"pairs": 4, "komi": 0.5})
    assert result.players[0].wins >= 7
    hopeless = az.match([player, "random"], {"pairs": 4, "komi": 30})
    assert {game.record.result for game in hopeless.games if game.black == 0} == {"W+R"}


def test_each_part_of_the_player_can_be_switched_off():
    config = make_config(TINY).network
    parts = {name: name for name in ("rollout", "tree", "supervised", "reinforced", "value")}
    network = az.Network(config, "go_5x5", {"params": parts})
    uses = {
        "": "supervised tree rollout value",
        "prior=reinforced,mixing=1": "reinforced tree rollout",
        "rollouts=false": "supervised tree value",
        "policy=false": "tree rollout value",
        "policy=false,value=false": "tree rollout",
        "value=false,rollouts=false": "supervised",
    }
    for keys, used in uses.items():
        taken = parse_player(f"alphago:net=x,{keys}").take_from(network).params["params"]
        assert list(taken.values()) == used.split()
    with pytest.raises(az.UserError, match="go9 has no tree policy; train --recipe=alphago"):
        az.match(["alphago:net=go9", "random"])


def test_reinforce_ascends_the_result_less_the_baseline_times_the_log_probability():
    stage, random = (
        make_stages(make_config(TINY | {"reinforce.draws": 0}), is_new=True)["reinforce"],
        np.random.default_rng(0),
    )
    shapes = part_shapes(stage.network, 5)
    parts = jax.tree.map(lambda s: 0.1 * random.standard_normal(s.shape, np.float32), shapes)
    planes = random.integers(256, size=(8, 2, 5, 5, 7), dtype=np.uint8) | np.uint8([0] * 5 + [2, 0])
    seen, moves = unpacked(planes.reshape(16, 5, 5, 7)), random.integers(25, size=16)
    is_live, results = (np.arange(8)[:, None] < [7, 3]).ravel(), np.float32([[1, -1], [-1, 0]])

    def objective(weights):
        chosen = jax.nn.log_softmax(policy_logits(stage.network, weights, seen))[
            np.arange(16), moves
        ]
        baseline = position_values(stage.network, parts["value"], seen)
        return jnp.sum((results[np.arange(8) % 2].ravel() - baseline) * chosen * is_live) / 4

    def ours(weights):
        logits = policy_logits(stage.network, weights, seen)
        turns = record_turn(seen, logits, moves, is_live, np.zeros(16))
        episodes = jax.tree.map(lambda field: field.reshape(8, 2, *field.shape[1:]), turns)
        return stage.gradients(weights, parts, episodes, 7, results, None)

    expected = jax.jit(jax.grad(lambda weights: -objective(weights)))(parts["supervised"])
    assert_trees_close(jax.jit(ours)(parts["supervised"]), expected, atol=1e-5)


def test_drawn_moves_pull_as_all_moves_do_under_all_symmetries():
    random, turns = np.random.default_rng(0), symmetries(5)
    planes = random.standard_normal((6, 5, 5, 1), np.float32)
    pulls = random.standard_normal((6, 26), np.float32) * np.float32(
        [[0], [3], [1], [0], [0.2], [0]]
    )

    def pull_on_weights(planes, pulls):
        return planes.reshape(-1, 25).T @ pulls

    each = [pull_on_weights(planes.reshape(6, 25)[:, t[:-1]], pulls[:, t]) for t in turns]
    drawn = jax.jit(draw_turned, static_argnums=4)(jax.random.key(0), planes, pulls, turns, 40_000)
    np.testing.assert_allclose(pull_on_weights(*drawn), np.mean(each, axis=0), atol=0.02)


def test_a_total_is_the_runs_or_with_a_stage_that_stages():
    def totals(**settings):
        config = make_config({"recipe": "alphago", "scale": "paper", **settings})
        return config.minutes, [
            getattr(config, s).minutes or getattr(config, s).iterations for s in STAGES
        ]

    assert totals(minutes=5) == (5, [None] * 5)
    assert totals(minutes=5, stage="rollout") == (None, [5, 680_000, 10_000, 29_297, 400_000])
    assert totals(iterations=50, stage="value")[1][2:] == [10_000, 40, 10]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "add --records=PATH"),
        ({"records": "missing"}, "there is no"),
        ({"records": "games.sgf", "game": "go_9x9"}, "no usable game: there are 1 of another size"),
        ({"records": "set", "game": "go_9x9"}, "none of the 1 games"),
        ({"stage": "reinforce"}, "needs the supervised policy"),
        ({"stage": "policy"}, "unknown stage"),
        ({"game": "chess"}, "is for Go"),
        ({"board": "pgx"}, "needs board=bitset"),
        ({"search.simulations": 3}, "no use for --search.simulations"),
        ({"recipe": "fast", "stage": "value"}, "fast has no value stage"),
        ({"initial_network": "go9"}, "only work together"),
        ({"supervised.games": 2**20, "supervised.positions": 1000}, "GiB of memory"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(settings, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "games.sgf").write_bytes(random_record(5, 0, 9).to_sgf())
    az.import_records("games.sgf", "set", {"held_out": 0})
    with pytest.raises(az.UserError, match=message):
        az.train("run", {"recipe": "alphago", "game": "go_5x5"} | settings)
    assert not (tmp_path / "run").exists()
