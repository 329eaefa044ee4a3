"""Files and archives in, a data set out, and positions drawn from it."""

import dataclasses
import gzip
import io
import json
import tarfile
import zipfile

import jax
import numpy as np
import pytest
from sgfmill import boards

import alphazero_jax as az
from alphazero_jax.cli.main import run
from alphazero_jax.games.go.coordinates import symmetries, to_row_column
from alphazero_jax.learning.replaying import replayer_of
from alphazero_jax.records.batches import draw_games
from alphazero_jax.records.datasets import DataSetWriter, open_data_set
from alphazero_jax.records.sgf import sources
from tests.helpers import FIXTURES, random_record, run_of

GAME = b"(;SZ[9];B[ee])"


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(files, compression=""):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode=f"w:{compression}") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def outcomes(folder, files):
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return {r.source.removeprefix(f"{folder}/"): r.skipped for r in az.read_records(folder)}


def collection(path, records):
    path.write_bytes(b"".join(record.to_sgf() for record in records))
    return path


def test_folders_and_archives_are_walked_and_nothing_is_unpacked(tmp_path):
    inner = {"../a.SGF": GAME, "__MACOSX/._a.sgf": b"x", "README": b"text", "b.txt": GAME}
    files = {f"t.tar.{kind}": tarred({"z.zip": zipped(inner)}, kind) for kind in ("xz", "bz2")}
    files |= {"c.sgf.gz": gzip.compress(GAME), "z.zip": zipped({"t.tgz": tarred(inner, "gz")})}
    (tmp_path / "loop").symlink_to(tmp_path)
    found = outcomes(tmp_path, files)
    archives = "t.tar.xz/z.zip", "t.tar.bz2/z.zip", "z.zip/t.tgz"
    members = [f"{archive}/{name}" for archive in archives for name in ("../a.SGF", "b.txt")]
    assert found == dict.fromkeys(["c.sgf.gz", *members])
    assert {path.name for path in tmp_path.iterdir()} == {*files, "loop"}


def test_a_damaged_archive_is_named_after_the_games_that_it_still_gives(tmp_path):
    whole = tarred(
        {f"{n}.sgf": GAME + np.random.default_rng(n).bytes(9000).hex().encode() for n in range(9)}
    )
    packed, header = gzip.compress(whole), whole.index(b"4.sgf")
    files = {"cut.tgz": packed[: len(packed) // 2], "cut.zip": zipped({"a.sgf": GAME})[:-9]}
    found = outcomes(
        tmp_path,
        files | {"bad.tar": whole[:header] + b"x" + whole[header + 1 :], "a.7z": b"7z\xbc\xaf"},
    )
    assert found["cut.tgz/0.sgf"] is found["bad.tar/3.sgf"] is None
    assert all("damaged" in found[name] for name in ("cut.tgz", "cut.zip", "bad.tar"))
    assert "7z archive" in found["a.7z"]


def test_the_limits_on_size_and_nesting(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MOST_FILE_BYTES", 2**16)
    bomb, nested = {"a.sgf": bytes(2**22)}, GAME
    for _ in range(9):
        nested = gzip.compress(nested)
    files = {
        "a.zip": zipped(bomb),
        "a.tgz": tarred(bomb, "gz"),
        "a.sgf": bytes(2**17),
        "n.gz": nested,
    }
    found = outcomes(
        tmp_path, files | {"many.tgz": tarred({f"{n}.x": bytes(2**15) for n in range(99)}, "gz")}
    )
    assert all("unpacks to over" in found[name] for name in ("a.zip", "a.tgz", "many.tgz"))
    assert "split it" in found["a.sgf"]
    assert "too many archives" in found["n.gz"]


def test_filters_and_duplicates_are_counted_and_no_game_is_on_both_sides(tmp_path):
    games = [
        dataclasses.replace(random_record(9, s, 30), black_rank="5d", white_rank="1p")
        for s in range(40)
    ]
    mirrored = [
        dataclasses.replace(g, moves=(*symmetries(9)[5, g.moves].tolist(), 81)) for g in games[:7]
    ]
    shorter = [dataclasses.replace(game, moves=game.moves[:20]) for game in games]
    others = [
        random_record(5, 0, 9),
        dataclasses.replace(games[0], white_rank="2k"),
        dataclasses.replace(games[0], moves=()),
    ]
    source = collection(tmp_path / "all.sgf", [*games, *mirrored, *shorter, *others])
    result = az.import_records(
        source, tmp_path / "set", {"size": 9, "min_rank": "3d", "held_out": 0.4}
    )
    assert dataclasses.astuple(result)[:6] == (0, 90, 1, 1, 1, 7)
    held_out = open_data_set(tmp_path / "set").games["held_out"]
    assert 16 < held_out.sum() == result.held_out < 48
    np.testing.assert_array_equal(held_out[:40], held_out[40:])
    assert az.import_records(source) == az.ImportResult(read=90)


def test_an_import_that_is_stopped_leaves_no_data_set(tmp_path):
    source, seen = collection(tmp_path / "a.sgf", [random_record(5, s, 9) for s in range(4)]), []

    def stop(reading):
        seen.append((tmp_path / "set").exists())
        if len(seen) == 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        az.import_records(source, tmp_path / "set", on_reading=stop)
    assert not any(seen)
    assert list(tmp_path.iterdir()) == [source]
    (left := tmp_path / ".set.partial" / "unfinished").mkdir(parents=True)  # As a kill leaves it.
    (left / "moves.bin").write_bytes(b"half")
    az.import_records(source, tmp_path / "set")
    assert len(open_data_set(tmp_path / "set").words) == 36
    assert {path.name for path in tmp_path.iterdir()} == {"a.sgf", "set"}


def test_the_command_prints_a_line_per_game_and_refuses_mistakes(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.sgf").write_bytes(b"(;SZ[9]KM[7]RE[W+R]AB[aa];W[ee];B[])")
    (tmp_path / "b.sgf").write_bytes(b"(;B[aa];W[aa])")
    assert run(["records", "a.sgf", "b.sgf", "--json"]) == 0
    good, bad = map(json.loads, capsys.readouterr().out.splitlines())
    expected = {"source": "a.sgf", "size": 9, "komi": 7, "setup": 1, "moves": 2, "first": "W"}
    assert good == expected | {"winner": "W", "skipped": None}
    assert (bad.keys(), bad["moves"]) == (good.keys(), None)
    mistakes = {
        "b.sgf --out=set": "no usable game: b.sgf is illegal: move 2",
        "a.sgf --out=set --size=19": "1 of another size",
        "a.sgf --out=.": "is not empty",
        "a.sgf --size=9": "add --out",
        "a.sgf --out=set --min_rank=strong": "is no rank",
        "a.sgf c.sgf": "there is no 'c.sgf'",
    }
    for arguments, message in mistakes.items():
        assert run(["records", *arguments.split()]) == 2
        assert message in capsys.readouterr().err
    assert len(list(tmp_path.iterdir())) == 2


def test_a_version_1_data_set_opens():
    data = open_data_set(FIXTURES / "dataset_v1")
    assert data.words.tolist() == [0, 2**15 + 12, 25, 6]
    assert data.games[["setup", "moves", "size", "komi", "outcome"]].tolist() == [
        (1, 3, 5, 0.5, -1)
    ]


def test_a_writer_goes_back_to_a_count_and_damage_is_found(tmp_path):
    az.import_records(
        collection(tmp_path / "a.sgf", [random_record(5, s, 9) for s in range(4)]), tmp_path / "set"
    )
    DataSetWriter(tmp_path / "set", kept=3)
    assert len(open_data_set(tmp_path / "set").words) == 27
    (tmp_path / "set" / "moves.bin").write_bytes(bytes(54))
    with pytest.raises(az.UserError, match="wrong checksum"):
        open_data_set(tmp_path / "set")


def test_drawn_positions_are_those_of_sgfmills_replay(tmp_path):
    odd = az.GameRecord(5, 0.5, (12, 25, 7, 8), "W+R", "", "", "", (0, 1), (24,), "WBWW")
    games = [odd, *(random_record(5, seed, 40) for seed in range(3))]
    az.import_records(collection(tmp_path / "a.sgf", games), tmp_path / "set")
    draw = draw_games(
        open_data_set(tmp_path / "set"),
        az.make_game("go_5x5"),
        np.array([0, 1, 2, 3, -1]),
        8,
        np.random.default_rng(0),
    )
    stage = run_of({"game": "go_5x5", "records": "x"}).stages["supervised"]
    picked = jax.device_get(jax.jit(lambda draw: replayer_of(stage.game, draw).picked())(draw))
    drawn = jax.device_get(stage.load(draw))
    stones_played = [sum(move < 25 for move in game.moves) for game in games]
    np.testing.assert_allclose(draw.weights.sum(axis=1), [*stones_played, 0])
    for row in np.flatnonzero(drawn.weights):
        game, number, board = games[row // 8], draw.picks.flat[row], boards.Board(5)
        board.apply_setup(
            *([to_row_column(p, 5) for p in s] for s in (game.black_stones, game.white_stones)), []
        )
        for color, move in zip(game.colors, game.moves[:number], strict=False):
            if move < 25:
                board.play(*to_row_column(move, 5), color.lower())
        expected = [{"b": 1, "w": -1, None: 0}[s] for line in board.board[::-1] for s in line]
        assert picked.position.stones[row].tolist() == expected
        assert "BW"[picked.position.color[row]] == game.colors[number]
        assert drawn.moves[row] == game.moves[number]
        assert (drawn.outcomes[row] > 0) == (game.result[0] == game.colors[number])


def test_drawn_owners_are_those_of_a_settled_end_for_the_mover(tmp_path):
    picture = "X.XO.XXXOO.XXO.XXXOOX.XO."  # Only true eyes are left, so no playout moves.
    black, white = ([point for point, s in enumerate(picture) if s == stone] for stone in "XO")
    moves = black.pop(), white.pop()
    game = az.GameRecord(5, 0.5, moves, "B+R", "", "", "", tuple(black), tuple(white), "BW")
    az.import_records(collection(tmp_path / "a.sgf", [game]), tmp_path / "set")
    draw = draw_games(
        open_data_set(tmp_path / "set"),
        az.make_game("go_5x5"),
        np.array([0]),
        2,
        np.random.default_rng(0),
    )
    stage = run_of({"game": "go_5x5", "records": "x"}).stages["supervised"]
    targets = stage.examples(stage.load(draw)).targets
    for owners, number in zip(targets["ownership"], draw.picks[0], strict=True):
        assert (owners * (-1) ** number).tolist() == [1, 1, 1, -1, -1] * 5
