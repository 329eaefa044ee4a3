"""A match that is stopped keeps its table, and the same command goes on."""

import errno
import signal

import pytest

import alphazero_jax as az
from alphazero_jax.cli.main import run
from tests.helpers import fake_engine, start_command

PLAYERS = ["uct:simulations=4", "random", "random:"]
SETTINGS = {"game": "connect_four", "pairs": 6}


@pytest.mark.parametrize("stop", [KeyboardInterrupt, SystemExit])
def test_a_stopped_match_keeps_its_games_and_goes_on_with_those_under_way(stop, tmp_path, caplog):
    ended, whole = [], az.match(PLAYERS, SETTINGS)

    def on_game(game):
        ended.append(game)
        if len(ended) == 18:
            raise stop

    with pytest.raises(stop) as raised:
        az.match(PLAYERS, SETTINGS, out=tmp_path, on_game=on_game)
    assert len(raised.value.result.games) == 18
    az.match(PLAYERS[:2], SETTINGS | {"pairs": 1}, out=tmp_path / "other")
    result = az.match(PLAYERS, SETTINGS, out=tmp_path, on_game=ended.append)

    assert "resuming the match" in caplog.text
    assert len(ended) == len(result.games) == 36
    assert all(game in result.games for game in ended)
    written = sorted(path.read_bytes() for path in tmp_path.iterdir() if path.is_file())
    assert written == sorted(game.record.to_bytes() for game in result.games)
    played = len(ended[17].record.moves) - 2  # Every game of that pairing had come so far.
    for resumed, unbroken in zip(result.games[12:24], whole.games[12:24], strict=True):
        assert resumed.record.moves[:played] == unbroken.record.moves[:played]


def test_other_players_do_not_take_up_a_stopped_match(tmp_path):
    def stop(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        az.match(PLAYERS[:2], SETTINGS, out=tmp_path, on_game=stop)
    az.match(PLAYERS[1:], SETTINGS, out=tmp_path)
    assert len(list(tmp_path.glob("*.pgn"))) == 1 + 12


def test_a_full_disk_prints_the_table(tmp_path, monkeypatch, capsys):
    def fsync(_):
        if len(list(tmp_path.glob("*.pgn"))) > 3:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", fsync)
    command = ["match", *PLAYERS[1:], "--game=connect_four", "--pairs=6", f"--out={tmp_path}"]
    assert run(command) == 1
    printed = capsys.readouterr()
    assert ("games of 4" in printed.out, "No space left" in printed.err) == (True, True)
    monkeypatch.undo()
    assert run(command) == 0
    assert [path.stat().st_size > 0 for path in tmp_path.iterdir()] == [True] * 12


def test_sigterm_prints_the_table(tmp_path):
    flags = "--game=tic_tac_toe", "--pairs=100000", f"--out={tmp_path}"
    process = start_command("match", "random", "random:", *flags)
    while not any(tmp_path.glob("*.jsonl")):
        assert process.poll() is None
    process.terminate()
    stdout, stderr = process.communicate(timeout=120)
    assert (process.returncode, "distinct games of" in stdout) == (128 + signal.SIGTERM, True)
    assert "the same command goes on" in stderr


def test_an_engine_that_crashes_is_started_again_in_the_same_game(caplog):
    settings = {"game": "go_5x5", "pairs": 2, "engines": 1, "opening_moves": 2}
    steady = az.match(["random", fake_engine("pass")], settings)
    crashing = az.match(["random", fake_engine("die", 1)], settings)
    assert caplog.text.count("starting it again") == 3
    assert [game.record.moves for game in crashing.games] == [g.record.moves for g in steady.games]
