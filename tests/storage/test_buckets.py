"""Work directories in an emulator of Google Cloud Storage, which listens on loopback."""

import errno
import os
import pathlib

import fsspec
import gcsfs
import pytest

import alphazero_jax as az
from alphazero_jax.cli.main import run
from alphazero_jax.storage import checkpoints
from alphazero_jax.storage.workdir import WHOLE, Workdir
from tests.helpers import TINY, assert_trees_close, newest_header


def files_in(url):
    store, root = fsspec.url_to_fs(url)
    store.invalidate_cache()
    return {name.removeprefix(f"{root}/"): store.cat_file(name) for name in store.find(root)}


def saved_in(url):
    return sorted(name.split("/")[1] for name in files_in(url) if name.endswith(checkpoints.MARKER))


def stop_at(iteration):
    def stop(line):
        if line["iteration"] == iteration:
            raise InterruptedError

    return stop


def assert_ends_as(url, finished_run):
    copy = Workdir.at(url, WHOLE)
    assert newest_header(copy.path)["checksums"] == newest_header(finished_run)["checksums"]
    assert checkpoints.load_arrays(copy.checkpoints / "000008", "state")
    assert [line["iteration"] for line in az.read_metrics(url)] == list(range(1, 9))
    assert {name.split("/")[1] for name in files_in(url) if name.startswith("checkpoints/")} == {
        *("000006", "000007", "000008")
    }


def test_a_run_in_a_bucket_resumes_plays_and_leaves_nothing_here(
    bucket, finished_run, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    url, store = f"{bucket}/runs/one", fsspec.filesystem("gs")
    store.pipe({f"{url}/notes.txt": b"mine", f"{url}-other/config.json": b"another's"})
    with pytest.raises(InterruptedError):
        az.train(url, TINY, on_iteration=stop_at(5))
    assert az.train(pathlib.Path(url)) == f"{url}/report.html"  # That path has lost a slash.

    assert_ends_as(url, finished_run)
    assert (files_in(url)["notes.txt"], len(files_in(f"{url}-other"))) == (b"mine", 1)
    last = az.load_network(finished_run).params
    for source in ("", "/", "/checkpoints/000008", "/snapshots/000008.safetensors"):
        assert_trees_close(az.load_network(url + source).params, last)
    assert run(["report", url]) == 0
    assert f"Report: {url}/report.html" in capsys.readouterr().out
    assert b"Training report" in files_in(url)["report.html"]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("cause", ["the line is down", "did not arrive whole"])
def test_a_failed_upload_leaves_the_last_checkpoints_whole(bucket, finished_run, cause):
    url, real = f"{bucket}/run", gcsfs.GCSFileSystem._put_file

    async def put_file(self, local, remote, **options):
        if "000005/state/" not in remote:
            await real(self, local, remote, **options)
        elif cause == "the line is down":
            raise ConnectionResetError(cause)
        else:
            await self._pipe_file(remote, pathlib.Path(local).read_bytes()[:-1])

    gcsfs.GCSFileSystem.clear_instance_cache()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gcsfs.GCSFileSystem, "_put_file", put_file)
        with pytest.raises(az.RunError, match=f"cannot write {url} .*{cause}"):
            az.train(url, TINY)
    gcsfs.GCSFileSystem.clear_instance_cache()
    assert saved_in(url) == ["000002", "000003", "000004"]
    assert any("000005/network" in name for name in files_in(url))

    az.train(url)
    assert_ends_as(url, finished_run)


def test_a_later_trainer_takes_over_and_the_earlier_one_stops(bucket, finished_run):
    url = f"{bucket}/run"

    def start_another(line):
        if line["iteration"] == 2:
            with pytest.raises(az.UserError, match="conflicts"):
                az.train(url, {"network.blocks": 3})  # A mistaken command takes nothing over.
        if line["iteration"] == 3:
            az.train(url)

    with pytest.raises(az.RunError, match="another trainer has taken"):
        az.train(url, TINY, on_iteration=start_another)
    assert_ends_as(url, finished_run)


@pytest.mark.parametrize("url", ["gs://missing/run", "nothing://bucket/run"])
def test_a_bucket_that_cannot_be_used_is_named_before_training(bucket, url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(az.UserError, match=f"cannot (read|write) {url} "):
        az.train(url, TINY, on_iteration=pytest.fail)
    assert list(tmp_path.iterdir()) == []


def test_a_bucket_with_other_work_in_it_is_refused(bucket):
    fsspec.filesystem("gs").pipe_file(f"{bucket}/run/games/mine.sgf", b"(;)")
    with pytest.raises(az.UserError, match=f"{bucket}/run has games but no config"):
        az.train(f"{bucket}/run", TINY)
    assert files_in(f"{bucket}/run") == {"games/mine.sgf": b"(;)"}


@pytest.mark.parametrize(
    "command",
    [
        "export go9 gs://bucket/net",
        "match random random --pairs=1 --game=tic_tac_toe --out=gs://bucket/games",
        "records game.sgf --out=s3://bucket/data",
        "study study.toml --workdir=gs://bucket/study",
    ],
)
def test_no_command_makes_a_local_folder_of_a_url(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "game.sgf").write_text("(;SZ[9];B[ee])")
    players = '[{ name = "a", player = "random" }, { name = "b", player = "uct" }]'
    (tmp_path / "study.toml").write_text(f"variant = {players}")
    assert run(command.split()) == 2
    assert "name a local path in place of" in capsys.readouterr().err
    assert len(list(tmp_path.iterdir())) == 2


def test_a_mount_that_cannot_rename_directories_holds_a_run(finished_run, tmp_path, monkeypatch):
    real = os.rename

    def rename(old, new, **options):
        if os.path.isdir(old) and str(old).startswith(str(tmp_path)):
            raise OSError(errno.EMFILE, "Too many open files")  # As gcsfuse has it.
        real(old, new, **options)

    monkeypatch.setattr(os, "rename", rename)
    with pytest.raises(InterruptedError):
        az.train(tmp_path / "run", TINY, on_iteration=stop_at(5))
    az.train(tmp_path / "run")
    assert newest_header(tmp_path / "run")["checksums"] == newest_header(finished_run)["checksums"]
    assert len(checkpoints.list_checkpoints(tmp_path / "run" / "checkpoints")) == 3
