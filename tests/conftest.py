import atexit
import email.parser
import gc
import importlib.metadata
import os
import pathlib
import shutil
import tempfile

import pytest
from hypothesis import settings

# Before JAX is imported. Child processes and xdist workers inherit all of it.
os.environ.setdefault("JAX_PLATFORMS", "cpu")
os.environ["JAX_NUM_CPU_DEVICES"] = "2"
# The tests' programs are tiny, so their time goes to compiling.
xla_flags = [
    "--xla_backend_optimization_level=0",
    "--xla_llvm_disable_expensive_passes",
    "--xla_cpu_parallel_codegen_split_count=1",
    "--xla_gpu_deterministic_ops",
]
if importlib.metadata.version("jaxlib").startswith("0.10."):  # An unknown flag ends the process.
    xla_flags.append("--xla_cpu_use_fusion_emitters=false")
os.environ.setdefault("XLA_FLAGS", " ".join(xla_flags))
# With JAX_PLATFORMS=cuda, many processes share a GPU, whose products are by default less exact.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("JAX_DEFAULT_MATMUL_PRECISION", "highest")
os.environ.setdefault("JAX_TRACEBACK_IN_LOCATIONS_LIMIT", "0")
# Buckets are on loopback and anonymous. Nothing may look for credentials or a metadata server.
os.environ.update(FSSPEC_GS_TOKEN="anon", FSSPEC_GCS_TOKEN="anon", NO_GCE_CHECK="true")
os.environ.update(GCSFS_NO_TELEMETRY="1", GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT="false")
os.environ["STORAGE_EMULATOR_HOST"] = "http://127.0.0.1:1"  # Until a test starts its store.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Idle ones spin on the other worker's core.
gc.set_threshold(200_000, 20, 100)  # Tracing makes many objects, and JAX's caches keep them.
if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
    os.environ["JAX_COMPILATION_CACHE_DIR"] = cache = tempfile.mkdtemp(prefix="alphazero-jax-")
    atexit.register(shutil.rmtree, cache, ignore_errors=True)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--positions", type=int, default=3000, help="Go positions to cross-check.")
    parser.addoption("--records", help="Check AlphaGo's planes on games from these SGF files.")
    parser.addoption("--thorough", action="store_true", help="Add the slow cases of some tests.")


def pytest_runtest_setup(item):
    is_wanted = item.config.getoption("--thorough") or item.nodeid in item.config.args
    if item.get_closest_marker("thorough") and not is_wanted:
        pytest.skip("slow; add --thorough")


@pytest.fixture(scope="session", autouse=True)
def _runtime():
    import alphazero_jax

    alphazero_jax.start_runtime()


@pytest.fixture(scope="module", autouse=True)
def _room_for_programs():
    """Each compiled kernel maps memory, and Linux allows a process 65,530 maps."""
    import jax

    maps = pathlib.Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 35_000:
        jax.clear_caches()
        gc.collect()


@pytest.fixture
def two_devices():
    import jax

    if jax.default_backend() != "cpu":
        pytest.skip("it needs the two virtual CPU devices")


@pytest.fixture(autouse=True)
def _no_reports(monkeypatch):
    """A run's report takes seconds to draw. Wider fixtures and child processes still draw one."""
    monkeypatch.setattr("alphazero_jax.recipes.training.report_on_run", lambda *_: None)


@pytest.fixture(scope="session")
def finished_run(tmp_path_factory):
    """An undisturbed tiny run. Tests that change it take `run_copy`."""
    import alphazero_jax
    from tests.helpers import TINY

    workdir = tmp_path_factory.mktemp("runs") / "finished"
    alphazero_jax.train(workdir, TINY)
    return workdir


@pytest.fixture
def forms_of_a_gpu():
    from tests.helpers import in_the_forms_of_a_gpu

    with in_the_forms_of_a_gpu():
        yield


class _ExactParser(email.parser.BytesParser):
    """gcsfs ends a file with LF alone, so the emulator would take a last CR for part of that."""

    def parsebytes(self, text):
        body, _, boundary = text.rpartition(b"\n--")
        return super().parsebytes(body + b"\r\n--" + boundary)


@pytest.fixture
def bucket(monkeypatch):
    """The URL of an empty bucket in an emulator of Google Cloud Storage."""
    from gcp_storage_emulator.server import create_server

    from tests.helpers import free_port

    port = free_port()
    monkeypatch.setattr("http.server.HTTPServer.request_queue_size", 128)  # Uploads come at once.
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{port}")
    monkeypatch.setattr("gcp_storage_emulator.server.BytesParser", _ExactParser)
    with create_server("127.0.0.1", port, in_memory=True, default_bucket="bucket"):
        yield "gs://bucket"


@pytest.fixture
def run_copy(finished_run, tmp_path):
    return shutil.copytree(finished_run, tmp_path / "copy")
