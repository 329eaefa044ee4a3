"""AlphaGo's pipeline, from SGF files to a player. One run serves most of the tests."""

import shutil

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import alphazero_jax as az
from alphazero_jax.games.go.coordinates import symmetries
from alphazero_jax.papers.alphago.reinforce import Episodes
from alphazero_jax.records.datasets import open_data_set
from tests.helpers import assert_trees_close, files_of, newest_header, random_record, run_of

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
    assert lines[2]["tree_loss"] < lines[2]["rollout_loss"]  # It has more features.
    assert all(0.2 < lines[2][f"{name}_accuracy"] < 1 for name in ("rollout", "tree"))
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
    with pytest.raises(az.UserError, match="needs the REINFORCE policy; train --stage=reinforce"):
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
    network = az.Network(run_of(TINY).model, "go_5x5", None)
    uses = {
        "": "policy tree rollout value",
        "mixing=1": "policy tree rollout",
        "rollouts=false": "policy tree value",
        "policy=false": "tree rollout value",
        "policy=false,value=false": "tree rollout",
        "value=false,rollouts=false": "policy",
    }
    for keys, used in uses.items():
        assert az.make_player(f"alphago:{keys}", network).needs == tuple(used.split())
    parts = {"params": {"supervised": {"w": 1}, "reinforced": {"w": 2}}}
    player = az.make_player("policy:prior=reinforced", network.replace(params=parts))
    assert player.params["params"]["supervised"] == {"w": 2}
    with pytest.raises(az.UserError, match="go9 has no tree policy"):
        az.match(["alphago:net=go9", "random"])


def gradients_of_reinforce(draws, turns):
    """Ours, and those of the paper's objective as a mean over the symmetries in `turns`."""
    stage = run_of(TINY | {"reinforce.draws": draws}).stages["reinforce"]
    game, model, random = stage.game, stage.model, np.random.default_rng(0)
    shapes = model.param_shapes(game)["params"]
    parts = jax.tree.map(lambda s: 0.1 * random.standard_normal(s.shape, np.float32), shapes)
    planes = (random.random((16, 5, 5, 49)) < 0.5) | (np.arange(49) == 46)  # All are sensible.
    moves, is_live = random.integers(25, size=16), (np.arange(8)[:, None] < [7, 3]).ravel()
    results, weights = np.float32([[1, -1], [-1, 0]]), {"params": parts["supervised"]}

    def surprises(weights, turn=turns[0]):
        turned = planes.reshape(16, 25, 49)[:, turn[:-1]].reshape(planes.shape)
        logits = model.policy_network.apply(game, weights, {"planes": turned}).logits
        return -jax.nn.log_softmax(logits)[np.arange(16), np.argsort(turn)[moves]] * is_live

    def loss(weights):
        baseline = model.value_network.apply(game, {"params": parts["value"]}, {"planes": planes})
        advantages = results[np.arange(8) % 2].ravel() - baseline.value
        return jnp.mean(jnp.array([advantages @ surprises(weights, turn) / 4 for turn in turns]))

    def ours(weights):
        packed = {"planes": np.packbits(planes, axis=-1)}
        flat = Episodes(packed, moves, surprises(weights), is_live, np.zeros(16))
        episodes = jax.tree.map(lambda x: jnp.asarray(x).reshape(8, 2, *x.shape[1:]), flat)
        baseline, key = {"value": parts["value"]}, jax.random.key(0)
        return stage.gradients(weights, baseline, episodes, 7, results, key)

    return jax.jit(ours)(weights), jax.jit(jax.grad(loss))(weights)["params"]


def test_reinforce_ascends_the_result_less_the_baseline_times_the_log_probability():
    assert_trees_close(*gradients_of_reinforce(0, symmetries(5)[:1]), atol=1e-5)


def test_drawn_moves_pull_as_all_moves_do_under_all_symmetries():
    drawn, expected = gradients_of_reinforce(1000, symmetries(5))
    largest = max(np.abs(leaf).max() for leaf in jax.tree.leaves(expected))
    assert_trees_close(drawn, expected, atol=0.03 * largest)


def test_a_total_is_the_runs_or_with_a_stage_that_stages():
    def totals(**settings):
        run = run_of({"recipe": "alphago", "scale": "paper", **settings})
        return run.total.minutes, [each.minutes or each.iterations for each in run.totals.values()]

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
        ({"stage": "policy"}, "alphago has no policy stage"),
        ({"game": "chess"}, "is for Go"),
        ({"board": "pgx"}, "needs board=bitset"),
        ({"search.simulations": 3}, "search.simulations=3 is for self-play"),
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
