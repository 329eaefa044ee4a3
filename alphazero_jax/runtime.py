"""Devices, their mesh and the compile cache."""

import contextlib
import os
import platform
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
import platformdirs
import psutil
from jax._src import compilation_cache
from jax.experimental.xla_metadata import set_xla_metadata
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from alphazero_jax.errors import UserError

_T = TypeVar("_T")

AXIS = "devices"
SHARDED = PartitionSpec(AXIS)
REPLICATED = PartitionSpec()


def start_runtime() -> None:
    """Gives each CPU core its own JAX device, and turns on the persistent compile cache.

    Call it before JAX computes anything; after that the devices stay as they are. What the user
    set through JAX's own options or environment variables is kept.
    """
    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", _default_cache())
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)

    compilation_cache.get_executable_and_time = _read_or_drop

    flags = os.environ.get("XLA_FLAGS", "")
    if jax.config.values["jax_num_cpu_devices"] < 0 and "host_platform_device_count" not in flags:
        with contextlib.suppress(RuntimeError):  # The backend has started already.
            jax.config.update("jax_num_cpu_devices", core_count())


def drop_default_cache() -> None:
    """Many hosts need one cache or none. JAX writes it from the first host only, which would then
    skip a compilation that the others cannot finish on GPUs without it.
    """
    if jax.config.values["jax_compilation_cache_dir"] == _default_cache():
        jax.config.update("jax_compilation_cache_dir", None)


def _default_cache() -> str:
    return str(platformdirs.user_cache_path("alphazero-jax") / "xla")


_read_cached = compilation_cache.get_executable_and_time


def _read_or_drop(cache_key: str, *arguments: Any, **options: Any) -> Any:
    """JAX never replaces an entry of its cache that a full disk or a kill has cut short."""
    try:
        return _read_cached(cache_key, *arguments, **options)
    except Exception:
        entry = Path(jax.config.values["jax_compilation_cache_dir"], f"{cache_key}-cache")
        if not entry.is_file():
            raise
        entry.unlink(missing_ok=True)
        return None, None


def core_count() -> int:
    """Returns the number of cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def default_scale() -> str:
    """Returns the scale that suits the devices found: `gpu` for any accelerator."""
    return "laptop" if jax.default_backend() == "cpu" else "gpu"


def half_dtypes() -> tuple[str, ...]:
    """Returns the 16-bit types that the devices multiply natively. Emulating one is slow."""
    device = jax.devices()[0]
    if device.platform == "gpu":
        generation = float(getattr(device, "compute_capability", 0))
        return ("bfloat16",) * (generation >= 8) + ("float16",) * (generation >= 7)
    return ("bfloat16",) * (device.platform == "tpu" or "avx512_bf16" in _cpu_info())


def _cpu_info() -> str:
    try:
        return Path("/proc/cpuinfo").read_text()
    except OSError:
        return ""


def describe_machine() -> str:
    """Returns the devices in words, to stand beside a measurement."""
    kind = jax.devices()[0].device_kind
    if jax.default_backend() == "cpu":
        kind = platform.processor() or platform.machine()
        with contextlib.suppress(IndexError):
            kind = re.findall(r"model name\s*: (.*)", _cpu_info())[0]
        kind += " core"
    return f"{jax.device_count()} {kind}{'s' * (jax.device_count() > 1)} (JAX {jax.__version__})"


def make_mesh(count: int | None = None) -> Mesh:
    """Returns a one-axis mesh of this host's first `count` devices, or of all of them."""
    # Not `jax.make_mesh`: its explicit axes break pgx.
    return Mesh(np.array(jax.local_devices()[:count]), (AXIS,))


def mesh_of_all_hosts() -> Mesh:
    return Mesh(np.array(jax.devices()), (AXIS,))


def on_each_device(
    function: Callable[..., _T], mesh: Mesh, in_specs: Any, out_specs: Any
) -> Callable[..., _T]:
    """Maps `function` over the mesh. mctx's loops do not pass `check_vma`."""
    specs = {"in_specs": in_specs, "out_specs": out_specs}
    return jax.shard_map(function, mesh=mesh, check_vma=False, **specs)


def as_one_kernel(function: Callable[..., _T]) -> Callable[..., _T]:
    """On a CPU, compiles `function` whole, for loops whose steps are too small to dispatch.

    XLA does this itself for loops under 1 kB. It must hold no scatter, sort or large reduction.
    """
    if jax.default_backend() != "cpu":
        return function
    marks = {"xla_cpu_small_call": "true", "inlineable": "false"}
    return lambda *arguments: set_xla_metadata(jax.jit(function)(*arguments), **marks)


def stored(array: _T) -> _T:
    """Keeps a CPU from fusing the work behind `array` into its users, which would each repeat it.

    XLA drops an `optimization_barrier` before it fuses, but not a call that it may not inline.
    """
    if jax.default_backend() != "cpu":
        return array
    kept: _T = set_xla_metadata(_barrier(array), inlineable="false")
    return kept


_barrier = jax.jit(jax.lax.optimization_barrier)


def in_groups(function: Callable[[Any], _T], rows: Any, on_a_cpu: int = 64) -> _T:
    """Applies a batched function to a few rows at a time, which keeps its work in the cache."""
    count = len(jax.tree.leaves(rows)[0])
    groups = -(-count // (on_a_cpu if jax.default_backend() == "cpu" else 1024))
    padded = round_up(count, groups)

    def split(field: jax.Array) -> jax.Array:
        whole = field if padded == count else field[np.arange(padded) % count]
        return whole.reshape(groups, padded // groups, *field.shape[1:])

    results = jax.lax.map(function, jax.tree.map(split, rows))
    joined: _T = jax.tree.map(lambda x: x.reshape(padded, *x.shape[2:])[:count], results)
    return joined


def device_key(key: jax.Array) -> jax.Array:
    """Returns a key that differs between devices; for use inside `on_each_device`."""
    return jax.random.fold_in(key, jax.lax.axis_index(AXIS))


def shardings(mesh: Mesh, specs: Any) -> Any:
    """Turns a tree of partition specs into shardings on `mesh`."""
    return jax.tree.map(lambda spec: NamedSharding(mesh, spec), specs)


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def tree_bytes(tree: Any) -> int:
    """Returns the size of a tree of arrays or of their shapes."""
    return sum(int(leaf.size) * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def device_memory(mesh: Mesh) -> int:
    """Returns the bytes that this process can have of each device of the mesh."""
    stats = mesh.local_devices[0].memory_stats()
    if stats and "bytes_limit" in stats:
        return int(stats["bytes_limit"])
    total = psutil.virtual_memory().available + psutil.Process().memory_info().rss
    for limit in ("memory.max", "memory/memory.limit_in_bytes"):  # A container may have less.
        with contextlib.suppress(OSError, ValueError):
            total = min(total, int(Path("/sys/fs/cgroup", limit).read_text()))
    return int(total // len(mesh.local_devices))


def require_memory(mesh: Mesh, needs: dict[str, int]) -> None:
    """Refuses work that cannot fit. `needs` maps what to lower to its bytes on each device."""
    needed, available = sum(needs.values()), device_memory(mesh)
    if needed > available:
        raise UserError(
            f"this needs about {needed / 2**30:,.1f} GiB of memory per device, and there are "
            f"{available / 2**30:,.1f}; lower {max(needs, key=needs.__getitem__)}"
        )
