"""Whatever stops a run, it goes on from its last checkpoint as if nothing had happened."""

import resource
import shutil
import signal
import struct
import time
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from tensorboardX.proto.event_pb2 import Event

import alphazero_jax as az
from alphazero_jax.storage import checkpoints
from alphazero_jax.storage.workdir import Workdir
from tests.helpers import (
    TINY,
    as_flags,
    assert_trees_close,
    files_of,
    iterations_saved,
    newest_header,
    start_command,
)

TIMINGS = {"seconds", "selfplay_seconds", "positions_per_second", "rating_seconds"}


def tensorboard_steps(workdir):
    steps = []
    for path in (workdir / "tensorboard").iterdir():
        data = path.read_bytes()
        while data:
            (length,) = struct.unpack("<Q", data[:8])
            event, data = Event.FromString(data[12 : 12 + length]), data[16 + length :]
            steps += [event.step for value in event.summary.value if value.tag == "policy_loss"]
    return steps


def assert_same_run(workdir, reference):
    def untimed(run):
        return [{k: line[k] for k in line.keys() - TIMINGS} for line in az.read_metrics(run)]

    def kept(run):
        paths = (*run.glob("snapshots/*.safetensors"), *run.glob("games/*.sgf"))
        return {path.name: path.read_bytes() for path in paths}

    assert newest_header(workdir)["checksums"] == newest_header(reference)["checksums"]
    assert untimed(workdir) == untimed(reference)
    assert kept(workdir) == kept(reference)
    assert tensorboard_steps(workdir) == list(range(1, 9))


def wait_for(process, folder, pattern):
    while not any(folder.glob(pattern)):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.001)


def test_kill_9_during_a_checkpoint_write_resumes_bit_for_bit(finished_run, tmp_path):
    process = start_command("train", f"--workdir={tmp_path}", *as_flags(TINY))
    wait_for(process, tmp_path / "checkpoints", "00000[4-7]*orbax*tmp*")
    process.send_signal(signal.SIGSTOP)
    with pytest.raises(az.UserError, match="another trainer"):
        az.train(tmp_path)
    process.kill()
    process.communicate()
    with (tmp_path / "metrics.jsonl").open("a") as file:
        file.write('{"iteration": 9, "seco')

    az.train(tmp_path)
    assert_same_run(tmp_path, finished_run)
    assert not list((tmp_path / "checkpoints").glob("*tmp*"))


def test_a_run_goes_on_with_one_device_saves_on_sigterm_and_returns_to_two(finished_run, run_copy):
    endless = {"iterations": 10**6, "monitor.checkpoint_seconds": 3600, "monitor.pairs": 0}
    process = start_command("train", f"--workdir={run_copy}", *as_flags(endless), devices=1)
    wait_for(process, run_copy / "snapshots", "000012*")
    process.terminate()
    _, stderr = process.communicate(timeout=120)
    assert (process.returncode, "Traceback" in stderr) == (128 + signal.SIGTERM, False)
    saved = iterations_saved(run_copy)
    assert saved == len(az.read_metrics(run_copy)) >= 12

    def stop(line):
        raise RuntimeError(f"iteration {line['iteration']}")

    with pytest.raises(RuntimeError, match=f"iteration {saved + 1}"):
        az.train(run_copy, on_iteration=stop)
    assert az.read_metrics(run_copy)[:8] == az.read_metrics(finished_run)


def test_ctrl_c_saves_first(finished_run, tmp_path, request):
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))

    def interrupt(line):
        if line["iteration"] == 3:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        az.train(tmp_path, TINY | {"monitor.checkpoint_seconds": 3600}, on_iteration=interrupt)
    assert iterations_saved(tmp_path) == 3
    az.train(tmp_path)
    assert_same_run(tmp_path, finished_run)


def flip_a_byte(checkpoint):
    files = (path for path in (checkpoint / "state").rglob("*") if path.parent.name == "d")
    for path in files:
        content = bytearray(path.read_bytes())
        content[len(content) // 2] ^= 0xFF
        path.write_bytes(content)


def empty_every_file(checkpoint):
    for path in files_of(checkpoint):
        path.write_bytes(b"")


@pytest.mark.parametrize("damage", [flip_a_byte, empty_every_file])
def test_a_damaged_newest_checkpoint_falls_back(damage, finished_run, run_copy, caplog):
    damage(run_copy / "checkpoints" / "000008")
    lines = []
    az.train(run_copy, on_iteration=lines.append)
    assert "000008 is damaged" in caplog.text
    assert [line["iteration"] for line in lines] == [8]
    assert (run_copy / "set_aside" / "1" / "checkpoints" / "000008").is_dir()
    assert_same_run(run_copy, finished_run)


def test_a_lost_checkpoint_costs_no_later_file_and_is_never_silent(finished_run, run_copy, caplog):
    shutil.rmtree(run_copy / "checkpoints" / "000008")
    assert_trees_close(az.load_network(run_copy), az.load_network(finished_run), rtol=0)
    assert "000008.safetensors is newer than the run's last checkpoint" in caplog.text

    later = [
        "metrics.jsonl",
        "openings.jsonl",
        "snapshots/000008.safetensors",
        "games/000008-1.sgf",
    ]
    az.train(run_copy)
    assert (
        f"from iteration 7; what it wrote after that is now in {run_copy}/set_aside/1"
        in caplog.text
    )
    for name in later:
        assert (run_copy / "set_aside/1" / name).read_bytes() == (finished_run / name).read_bytes()

    shutil.rmtree(run_copy / "checkpoints" / "000008")
    (run_copy / later[2]).unlink()
    az.load_network(run_copy)
    assert "reached iteration 8, but its newest saved network is from iteration 7" in caplog.text
    az.train(run_copy)
    assert sorted(path.name for path in (run_copy / "set_aside").iterdir()) == ["1", "2"]


def test_without_a_good_checkpoint_there_is_never_a_fresh_network(run_copy):
    for checkpoint in (run_copy / "checkpoints").iterdir():
        empty_every_file(checkpoint)
    for problem in ("damaged", "gone|no checkpoint"):
        before = files_of(run_copy)
        for use in (az.train, az.load_network):
            with pytest.raises(az.UserError, match=problem):
                use(run_copy)
        assert files_of(run_copy) == before
        shutil.rmtree(run_copy / "checkpoints", ignore_errors=True)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_full_disk_leaves_the_last_checkpoint_intact(finished_run, tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill_disk(line):
        if line["iteration"] == 2:  # Room for the logs, but not for a checkpoint.
            resource.setrlimit(resource.RLIMIT_FSIZE, (8000, limits[1]))

    try:
        with pytest.raises(az.RunError, match=r"cannot save .*000003.*free some space"):
            az.train(tmp_path, TINY, on_iteration=fill_disk)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert iterations_saved(tmp_path) == 2
    az.train(tmp_path)
    assert_same_run(tmp_path, finished_run)


def test_a_checkpoint_that_cannot_fit_is_not_begun(run_copy, monkeypatch):
    before = files_of(run_copy / "checkpoints")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(az.RunError, match="no space"):
        az.train(run_copy, {"iterations": 9})
    assert files_of(run_copy / "checkpoints") == before


@pytest.mark.parametrize(
    ("factor", "message"), [(1e30, "is not finite"), (30, "has diverged to .*")]
)
def test_a_loss_that_diverges_stops_the_run_unsaved(factor, message, run_copy, monkeypatch):
    load_tree = checkpoints.load_tree

    def poisoned(*arguments):
        state = load_tree(*arguments)["selfplay"]
        trained = jax.tree.map(lambda leaf: leaf * np.float32(factor), state.weights.trained)
        return {"selfplay": state.replace(weights=state.weights.replace(trained=trained))}

    before = files_of(run_copy / "checkpoints")
    monkeypatch.setattr(checkpoints, "load_tree", poisoned)
    with pytest.raises(az.RunError, match=f"{message} in iteration 9"):
        az.train(run_copy, {"iterations": 12})
    assert files_of(run_copy / "checkpoints") == before
    assert len(az.read_metrics(run_copy)) == 8


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"search.simulations": 5, "iterations": 20}, "--search.simulations=5 conflicts.*has 4"),
        ({"recipe": "gumbel"}, "--recipe=gumbel conflicts"),
        ({"iterations": 7}, "--iterations=7 is below"),
    ],
)
def test_a_conflicting_setting_is_refused_and_nothing_changes(settings, message, run_copy):
    before = files_of(run_copy)
    with pytest.raises(az.UserError, match=message):
        az.train(run_copy, settings)
    assert files_of(run_copy) == before


def test_a_lost_snapshot_does_not_stop_the_run(run_copy, caplog):
    (run_copy / "snapshots" / "000008.safetensors").write_bytes(b"")
    az.train(run_copy, {"iterations": 9})
    assert [match["opponent"] for match in az.read_metrics(run_copy)[-1]["matches"]] == [0]
    assert "snapshot 8 is missing or damaged" in caplog.text


def test_repeating_the_command_of_a_finished_run_trains_no_more(finished_run, run_copy):
    az.train(run_copy, TINY)
    assert_same_run(run_copy, finished_run)
    assert len(checkpoints.list_checkpoints(Workdir(run_copy).checkpoints)) == 3


def test_a_directory_with_someone_elses_files_is_left_alone(tmp_path):
    (tmp_path / "metrics.jsonl").write_text("mine")
    with pytest.raises(az.UserError, match=r"metrics\.jsonl but no config\.json"):
        az.train(tmp_path, TINY)
    assert files_of(tmp_path) == {tmp_path / "metrics.jsonl": b"mine"}
