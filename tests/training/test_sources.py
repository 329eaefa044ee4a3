"""Records, a teacher and another run's games feed the same heads as self-play, in any game."""

import dataclasses

import chess
import jax
import numpy as np
import pytest

import alphazero_jax as az
from alphazero_jax.records.batches import draw_games
from alphazero_jax.training.data import open_records
from tests.helpers import SMALLEST, random_record, run_of

HEAD = """
import dataclasses
import jax.numpy as jnp
import alphazero_jax as az

@dataclasses.dataclass(frozen=True)
class MovesLeft(az.Head):
    name = "left"

    def record(self, game, transitions):
        return jnp.ones_like(transitions.value)

    def returns(self, records, discounts):
        return az.lambda_return(records, jnp.abs(discounts))
"""
SIZE = {"network.blocks": 1, "network.channels": 4}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "head.py").write_text(HEAD)
    return tmp_path


def examples_of(game, records, folder):
    """Returns the examples of a few positions of every game, and which game and move each is."""
    stage = run_of(SIZE | {"game": game, "records": records, "heads": "head.py:MovesLeft"})
    stage = stage.stages["supervised"]
    data = open_records(records, folder / "set", stage.game).data
    games = draw_games(data, stage.game, np.arange(len(data.games)), 3, np.random.default_rng(0))
    places = [(row, move) for row, picks in enumerate(games.picks) for move in picks]
    return jax.device_get(stage.examples(stage.load(games))), places


@pytest.mark.parametrize("game", ["go_5x5", "connect_four"])
def test_every_head_gets_the_targets_that_the_records_give(game, folder):
    if game == "go_5x5":
        records = [random_record(5, seed, 6 + seed) for seed in range(4)]
    else:
        played = az.match(["random", "random"], {"game": game, "pairs": 2}).games
        records = [each.record for each in played]
    file = folder / f"games{records[0].suffix}"
    file.write_bytes(b"".join(record.to_bytes() for record in records))
    examples, places = examples_of(game, str(file), folder)
    assert len(places) == 12
    for row, (number, move) in enumerate(places):
        record = records[number]
        assert examples.targets["left"][row] == len(record.moves) - move
        assert examples.targets["value"][row] == (2 * record.points - 1) * (-1) ** move
        assert examples.targets["policy"][row, record.moves[move]] == 1


def test_games_of_chess_are_read_as_python_chess_plays_them_and_bad_ones_are_named(folder, caplog):
    games = [
        '[Result "1-0"]\n\n1. e4 {a comment} e5 (1... c5) 2. Qh5 Nc6 3. Bc4 Nf6?? 4. Qxf7# 1-0',
        "1. e4 e5 2. Ke3 0-1",
        '[Variant "Atomic"]\n\n1. d4 1-0',
        "1. d4 d5 2. Nf3 *",
    ]
    (folder / "games.pgn").write_text("\n\n".join(games))
    game = az.make_game("chess")
    data = open_records("games.pgn", folder / "set", game).data
    assert data.games["moves"].tolist() == [7, 3]
    assert data.games["outcome"][0] == 1
    assert "2 games are skipped" in caplog.text
    board, line = chess.Board(), ""
    for action in data.words[:7]:
        name = game.move_name(game.after(line), int(action))
        board.push_san(name)
        line += f" {name}"
    assert board.is_checkmate()


def test_records_of_another_game_are_refused_before_anything_is_written(folder):
    (folder / "games.pgn").write_text("1. e4 e5 1-0")
    with pytest.raises(az.UserError, match=r"no usable game: .*game 1, where 'e4' is not a legal"):
        az.train("run", {"game": "connect_four", "records": "games.pgn"})
    assert not (folder / "run").exists()


def test_a_teacher_plays_the_games_that_its_pupil_learns_from():
    teacher = az.load_network("connect_four")
    system = az.make_system(SMALLEST | {"game": "connect_four", "teacher": "connect_four"})
    system = dataclasses.replace(system, player=az.PolicyPlayer())
    key = jax.random.key(0)
    state = jax.jit(system.init)(key, None, teacher.params)
    _, played = jax.jit(system.play)(state, key)
    first = jax.tree.map(lambda field: field[:, 0], played)
    expected = az.PolicyPlayer(game=system.game, network=teacher).decide(key, first.state)
    np.testing.assert_allclose(first.policy, expected.policy, atol=1e-5)
    assert system.network(state).config.channels == 4


def test_a_users_head_learns_from_a_teachers_games_and_then_from_that_runs(folder):
    own = {"heads": "head.py:MovesLeft", "monitor.pairs": 0}
    settings = SMALLEST | own | {"game": "connect_four", "selfplay.games": 4, "selfplay.moves": 48}
    az.train("taught", settings | {"teacher": "connect_four"})
    az.train("taught", own | {"iterations": 2})
    with pytest.raises(az.UserError, match="--teacher=othello conflicts"):
        az.train("taught", own | {"teacher": "othello"})
    az.train("copy", SIZE | own | {"games_from": "taught", "iterations": 1, "optimizer.batch": 8})
    assert all(az.read_metrics(run)[-1]["left_loss"] > 1 for run in ("taught", "copy"))
    with pytest.raises(az.UserError, match="those games hold no q"):
        az.train("other", {"recipe": "klent", "games_from": "taught"})


def test_a_teacher_of_another_game_is_refused():
    with pytest.raises(az.UserError, match="the teacher is a network for othello"):
        run_of({"game": "connect_four", "teacher": "othello"})
