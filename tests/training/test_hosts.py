"""Two real processes on 127.0.0.1, with one device each."""

import shutil
import time

import fsspec
import numpy as np
import pytest

import alphazero_jax as az
from alphazero_jax.storage import checkpoints
from alphazero_jax.storage.workdir import WHOLE, Workdir
from tests.helpers import TINY, as_flags, assert_trees_close, free_port, start_command

pytestmark = pytest.mark.usefixtures("two_devices")


def start_hosts(request, workdir):
    flags = [f"--workdir={workdir}", f"--coordinator=127.0.0.1:{free_port()}", "--hosts=2"]
    flags += ["--host_timeout=30", *as_flags(TINY | {"monitor.checkpoint_seconds": 3600})]
    processes = [start_command("train", *flags, f"--host={host}", devices=1) for host in (0, 1)]
    for process in processes:
        request.addfinalizer(process.kill)
    return processes


def wait_for_a_checkpoint(lead, workdir):
    store, root = fsspec.url_to_fs(str(workdir), use_listings_cache=False)
    while not store.isfile(f"{root}/checkpoints/000001/{checkpoints.MARKER}"):
        assert lead.poll() is None, lead.stderr.read()
        time.sleep(0.05)


def resume_and_compare(request, workdir, finished_run):
    assert len(az.read_metrics(workdir)) < TINY["iterations"]
    for process in start_hosts(request, workdir):
        _, stderr = process.communicate(timeout=400)
        assert process.returncode == 0, stderr
    assert [line["iteration"] for line in az.read_metrics(workdir)] == list(range(1, 9))

    # Had either host's weights drifted, its games would differ from those of the one process.
    run = Workdir.at(workdir, WHOLE)
    ours, reference = (
        checkpoints.load_arrays(path / "checkpoints" / "000008", "state")
        for path in (run.path, finished_run)
    )
    assert ours.keys() == reference.keys()
    for name, array in ours.items():  # A tiny difference may round to the next float16.
        last_digit = 2**-10 if array.dtype == np.float16 else 1e-7
        assert_trees_close(array, reference[name], atol=1e-5, rtol=last_digit)
    assert len(np.unique(ours["selfplay-games-moves"], axis=0)) == TINY["selfplay.games"]


@pytest.mark.thorough  # CI names it among its tests of the newest JAX.
def test_two_hosts_train_into_a_bucket_are_killed_and_resume_with_no_local_files(
    bucket, finished_run, tmp_path, request, monkeypatch
):
    url, disk = f"{bucket}/run", tmp_path / "disk"
    disk.mkdir()
    monkeypatch.setenv("TMPDIR", str(disk))
    hosts = start_hosts(request, url)
    wait_for_a_checkpoint(hosts[0], url)
    for host in hosts:
        host.kill()
        host.communicate()
    assert len(list(disk.glob("alphazero-jax-*/run"))) == 2  # They shared no folder.
    shutil.rmtree(disk)
    disk.mkdir()

    resume_and_compare(request, url, finished_run)
    az.train(url, {"iterations": 9})  # On one host.
    assert az.read_metrics(url)[-1]["iteration"] == 9


@pytest.mark.thorough
def test_two_hosts_train_survive_a_kill_and_match_two_devices(finished_run, tmp_path, request):
    workdir = tmp_path / "run"
    lead, other = start_hosts(request, workdir)
    wait_for_a_checkpoint(lead, workdir)
    other.kill()
    lead.communicate(timeout=2 * 30)  # The stated limit: twice `--host_timeout`.
    assert lead.returncode != 0

    resume_and_compare(request, workdir, finished_run)
    az.train(workdir, {"iterations": 9})
    assert az.read_metrics(workdir)[-1]["iteration"] == 9
