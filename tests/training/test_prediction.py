"""Whole networks that learn from records: Darkforest's, and those of the self-play recipes."""

import dataclasses

import jax
import numpy as np
import pytest

import alphazero_jax as az
from alphazero_jax.learning.replaying import replayer_of
from alphazero_jax.papers.darkforest import LaterMovesHead
from alphazero_jax.records.batches import as_alternating, draw_games
from alphazero_jax.training.data import open_records
from alphazero_jax.training.supervised import measure_on_records
from tests.helpers import FIXTURES, TINY, assert_trees_close, random_record, run_of

GO = az.make_game("go_5x5")
STAGE = {"supervised.games": 32, "supervised.optimizer.batch": 16, "supervised.positions": 8}
DARKFOREST = STAGE | {
    **{"recipe": "darkfores2", "game": "go_5x5", "iterations": 20, "rollout.positions": 8},
    **{"network.blocks": 1, "network.channels": 8, "network.square_slots": 512},
}


@pytest.fixture
def records(tmp_path):
    """Black wins every game that has a result, and a third of the games have ranks."""
    games = [
        dataclasses.replace(
            random_record(5, seed, 14),
            result="" if seed % 4 == 0 else "B+R",
            **dict.fromkeys(("black_rank", "white_rank"), "5d" * (seed % 3 == 0)),
        )
        for seed in range(120)
    ]
    (tmp_path / "games.sgf").write_bytes(b"".join(game.to_sgf() for game in games))
    az.import_records(tmp_path / "games.sgf", tmp_path / "set", {"held_out": 0.2})
    return str(tmp_path / "set")


def test_darkforest_learns_is_fine_tuned_and_plays(records, tmp_path, caplog):
    run = tmp_path / "run"
    az.train(run, DARKFOREST | {"records": records, "stage": "rollout", "iterations": 2})
    split = open_records(records, None, GO)
    kept = split.data.games[split.training]
    gaps = len(kept), (kept["outcome"] != 1).sum(), (kept["ranks"][:, 0] != 5).sum()
    assert "of {} training games, {} have no result and {} lack a rank".format(*gaps) in caplog.text
    with pytest.raises(az.UserError, match="has no supervised policy; train --stage=supervised"):
        az.match([f"darkforest:net={run}", "random"])
    with pytest.raises(az.UserError, match="fine_tune stage needs the supervised policy"):
        az.train(run, {"stage": "fine_tune"})

    az.train(run, {"iterations": 20})
    lines = az.read_metrics(run)
    assert [line["stage"] for line in lines] == ["rollout"] * 2 + ["supervised"] * 16 + [
        "fine_tune"
    ] * 3
    for loss in ("policy_loss", "later_loss"):
        assert max(lines[17][loss], lines[18][loss]) < 0.95 * lines[2][loss]
    assert lines[-1]["move_accuracy"] > 0.15
    assert "value_loss" not in lines[-1]

    az.save_network(az.load_network(run), file := tmp_path / "all.safetensors")
    with pytest.raises(az.UserError, match="has no value head; play it as darkforest or policy"):
        az.match([f"gumbel:net={file}", "random"])
    found = az.search_position(f"darkforest:net={file},simulations=200,top=4", "C3", {"komi": 0.5})
    assert found.visits.sum() == 200
    assert (found.tree.children_visits > 0).sum(axis=1).max() == 4
    assert found.tree.node_values[0] < 0  # White is lost.


@pytest.mark.thorough
def test_a_self_play_recipe_learns_from_records_and_then_plays_itself(records, tmp_path):
    size = {name: TINY[name] for name in ("game", "network.blocks", "network.channels")}
    az.train(tmp_path / "people", size | STAGE | {"records": records, "iterations": 24})
    first, *_, last = az.read_metrics(tmp_path / "people")
    assert last["policy_loss"] < 0.95 * first["policy_loss"]
    assert last["value_error"] < 0.01  # A missing result that counted as a draw would give 0.06.
    network = az.load_network(tmp_path / "people")
    measured = measure_on_records(network, open_records(records, None, GO), GO)
    assert measured["move_accuracy"] == last["move_accuracy"] > 0.15

    start = {"initial_network": str(tmp_path / "people"), "network.pass_after": 0.62}
    az.train(tmp_path / "self", TINY | start | {"iterations": 1})
    started = az.load_network(tmp_path / "self" / "snapshots" / "000000.safetensors")
    assert_trees_close(started.params, network.params)
    with pytest.raises(az.UserError, match=r"--records=.* conflicts"):
        az.train(tmp_path / "self", {"records": records})


def test_ownership_is_learned_from_records_that_settle_it(tmp_path):
    """Black leaves only eyes while White passes, so any playout gives Black the board."""
    points = [x + y for x in "abcde" for y in "abcde" if x + y not in ("aa", "ac", "cc", "ee")]
    orders = (np.random.default_rng(seed).permutation(points) for seed in range(120))
    games = ("".join(f";B[{point}];W[]" for point in order) for order in orders)
    (tmp_path / "games.sgf").write_text("".join(f"(;SZ[5]RE[B+R]{game})" for game in games))
    size = {name: TINY[name] for name in ("game", "network.blocks", "network.channels")}
    settings = {"records": str(tmp_path / "games.sgf"), "iterations": 12}
    az.train(tmp_path / "run", size | STAGE | settings)
    first, *_, last = az.read_metrics(tmp_path / "run")
    assert last["ownership_loss"] < 0.5 * first["ownership_loss"]


def test_the_kth_move_weighs_one_kth_and_nothing_past_the_end():
    logits = np.random.default_rng(0).standard_normal((3, 2, 26), np.float32)
    later = np.array([[4, 5], [6, 25], [25, 25]])
    losses = LaterMovesHead().loss(az.make_game("go_5x5"), logits, later)

    surprise = np.log(np.exp(logits).sum(axis=-1, keepdims=True)) - logits
    expected = [surprise[0, 0, 4] / 2 + surprise[0, 1, 5] / 3, surprise[1, 0, 6] / 2, 0]
    assert_trees_close(losses, np.array(expected), atol=1e-5)


@pytest.mark.parametrize("recipe", ["alphago_zero", "alphazero", "gumbel"])
def test_each_self_play_recipe_takes_records_at_each_scale(recipe):
    settings = {"recipe": recipe, "records": "games.sgf"}
    for scale in ("laptop", "gpu", "paper"):
        run = run_of(settings | {"scale": scale})
        assert (run.wanted, run.model.pass_after) == (("supervised",), 2)
    batch = run_of({"recipe": recipe, "scale": "paper"}).settings["optimizer.batch"]
    stage = run.stages["supervised"]
    assert (stage.heads[1].weight, stage.optimizer.batch) == (0.01, batch)
    if recipe == "alphago_zero":  # The others have its kind of network, with batch norm.
        assert az.dry_run(settings | {"scale": "smoke"}).selfplay_flops == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"recipe": "darkforest"}, "add --records=PATH"),
        ({"recipe": "darkforest", "stage": "fine_tune"}, "has no fine_tune stage"),
        ({"recipe": "darkfores1", "fine_tune.games": 8}, "unknown setting 'fine_tune.games'"),
        ({"recipe": "darkfores3", "game": "chess"}, "is for Go"),
        ({"recipe": "darkforest", "initial_network": "go9"}, "only work together"),
        ({"records": "x", "game": "hex"}, "records of hex are .pgn files"),
        ({"records": "x", "optimizer.batch": 8}, "as --supervised.optimizer.batch"),
        ({"records": "x", "games_from": str(FIXTURES / "workdir_v2")}, "leave out games_from"),
        ({"supervised.games": 8}, "needs --records"),
        ({"network.steps": 3}, "network.steps=3 is for darkforest"),
    ],
)
def test_a_mistake_about_records_is_refused(settings, message, tmp_path):
    with pytest.raises(az.UserError, match=message):
        az.train(tmp_path / "run", settings)
    assert not (tmp_path / "run").exists()


def test_an_unknown_komi_is_the_usual_one_and_teaches_no_value(tmp_path):
    games = "(;SZ[5]RE[B+R];B[cc])(;SZ[5]KM[0]RE[B+R];B[bc])(;SZ[5]RE[B+R]AB[bb][dd];W[cc])"
    (tmp_path / "games.sgf").write_text(games)
    az.import_records(tmp_path / "games.sgf", tmp_path / "set", {"held_out": 0})
    run = run_of({"game": "go_5x5", "komi": 6.5, "records": str(tmp_path / "set")})
    data = open_records(run.settings["records"], None, GO).data
    draw = draw_games(data, GO, np.array([0, 1, 2, 2]), 1, np.random.default_rng(0))
    stage = run.stages["supervised"]
    examples = stage.examples(stage.load(draw))
    np.testing.assert_allclose(examples.inputs["scalars"][:3, 0] * 25 / 4, [-6.5, 0, 0.5], 1e-6)
    assert (examples.weights["value"][:3] > 0).tolist() == [False, True, False]


def test_a_varied_komi_keeps_a_favoured_winner_and_doubts_any_other(records):
    stage = run_of({"game": "go_5x5", "records": records, "supervised.komi_spread": 2}).stages
    split, random = open_records(records, None, GO), np.random.default_rng(0)
    draw = draw_games(split.data, GO, split.training, 1, random)
    varied = stage["supervised"].source.varied(GO, draw, random)
    is_won = draw.outcomes == 1
    changes, outcomes = (varied.komi - draw.komi)[is_won], varied.outcomes[is_won]
    assert 1 < np.abs(changes).mean() < 3
    assert (outcomes[changes <= 0] == 1).all()
    assert (np.diff(outcomes[np.argsort(changes)]) <= 0).all()
    assert outcomes[changes.argmax()] < -0.9
    assert np.isnan(varied.outcomes[~is_won]).all()


def test_a_record_becomes_a_start_with_passes_where_its_colours_do_not_alternate(tmp_path):
    game = az.GameRecord(5, 0.5, (0, 1, 2), "B+R", "a", "b", black_stones=(6, 18), colors="WBB")
    (tmp_path / "game.sgf").write_bytes(game.to_sgf())
    az.import_records(tmp_path / "game.sgf", tmp_path / "set", {"held_out": 0})
    line = as_alternating(open_records(str(tmp_path / "set"), None, GO).data, GO, 0).tolist()
    assert (sorted(line[:3:2]), line[1], line[3:]) == ([6, 18], 25, [0, 1, 25, 2])


@pytest.mark.thorough
def test_self_play_can_learn_from_records_too_and_start_its_games_from_them(records, tmp_path):
    settings = TINY | {"records": records, "mix.games": 16, "starts.share": 1, "monitor.pairs": 0}
    az.train(tmp_path / "run", settings | {"iterations": 4})
    az.train(tmp_path / "run", {"iterations": 12})
    lines = az.read_metrics(tmp_path / "run")
    assert lines[-1]["records_policy_loss"] < 0.95 * lines[0]["records_policy_loss"]
    assert lines[-1]["move_accuracy"] > 0.1  # Guessing finds about 0.055.
    known = {random_record(5, seed, 14).moves[:4] for seed in range(120)}
    played = [each.record.moves[:4] for each in az.read_records(tmp_path / "run" / "games")]
    assert sum(moves in known for moves in played) >= 3


def test_each_record_is_judged_where_it_ends_and_with_the_right_side_to_move(tmp_path):
    games = [random_record(5, 0, moves) for moves in (3, 4, 9)]
    (tmp_path / "games.sgf").write_bytes(b"".join(game.to_sgf() for game in games))
    az.import_records(tmp_path / "games.sgf", tmp_path / "set", {"held_out": 0})
    data = open_records(str(tmp_path / "set"), None, GO).data
    draw = draw_games(data, GO, np.arange(3), 1, np.random.default_rng(0))
    ends = jax.jit(lambda draw: replayer_of(GO, draw).ends())(draw).position
    assert (ends.move_number.tolist(), ends.sign.tolist()) == ([3, 4, 9], [-1, 1, -1])
    assert not ends.passes.any()
