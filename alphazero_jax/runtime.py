"""Devices, their mesh and the compile cache."""

import contextlib
import functools
import os
import platform
import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
import platformdirs
import psutil
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from alphazero_jax.errors import UserError

_T = TypeVar("_T")

AXIS = "devices"
SHARDED = PartitionSpec(AXIS)
REPLICATED = PartitionSpec()

# Colab has Flax 0.11 beside JAX 0.11, and no module of that Flax runs without this moved name.
if jax.__version_info__ >= (0, 11):
    vars(jax.core)["get_opaque_trace_state"] = vars(jax.extend.core)["get_opaque_trace_state"]


def start_runtime() -> None:
    """Gives each CPU core its own JAX device, and turns on the persistent compile cache.

    Call it before JAX computes anything; after that the devices stay as they are. What the user
    set through JAX's own options or environment variables is kept.
    """
    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", _default_cache())
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    with contextlib.suppress(OSError):  # The cache may be missing, or somebody else's.
        _drop_cut_entries(Path(jax.config.values["jax_compilation_cache_dir"]))

    flags = os.environ.get("XLA_FLAGS", "")
    if jax.config.values["jax_num_cpu_devices"] < 0 and "host_platform_device_count" not in flags:
        with contextlib.suppress(RuntimeError):  # The backend has started already.
            jax.config.update("jax_num_cpu_devices", core_count())


def drop_default_cache() -> None:
    """Turns off the compile cache, unless the user chose it.

    Many hosts need one cache or none. JAX writes it from the first host only, which would then skip
    a compilation that the others cannot finish on GPUs without it.
    """
    if jax.config.values["jax_compilation_cache_dir"] == _default_cache():
        jax.config.update("jax_compilation_cache_dir", None)


def _default_cache() -> str:
    return str(platformdirs.user_cache_path("alphazero-jax") / "xla")


def _drop_cut_entries(cache: Path) -> None:
    """Deletes the compile cache's damaged entries.

    JAX never replaces an entry of its cache that a full disk or a kill has cut short. Each entry is
    read once, at the first start after it was written.
    """
    stamp = cache / ".checked"
    last_check = stamp.stat().st_mtime if stamp.exists() else 0
    stamp.touch()
    for entry in cache.glob("*-cache"):
        if entry.stat().st_mtime >= last_check and _is_cut_short(entry.read_bytes()):
            entry.unlink(missing_ok=True)


def _is_cut_short(entry: bytes) -> bool:
    stream = zlib.decompressobj()
    try:
        stream.decompress(entry)
    except zlib.error:  # JAX compresses with Zstandard where it has that.
        return False
    return not stream.eof


def core_count() -> int:
    """Returns the number of cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def has_accelerator() -> bool:
    """Returns whether this process computes on an accelerator.

    That decides sizes, while `platforms` decides forms.
    """
    return bool(jax.default_backend() != "cpu")


def default_scale() -> str:
    """Returns the scale that suits the devices found: `gpu` for any accelerator."""
    return "gpu" if has_accelerator() else "laptop"


def half_dtypes() -> tuple[str, ...]:
    """Returns the 16-bit types that the devices multiply natively. Emulating one is slow."""
    device = jax.devices()[0]
    if device.platform == "gpu":
        return half_dtypes_of_gpu(str(getattr(device, "compute_capability", "")))
    return ("bfloat16",) if device.platform == "tpu" or "avx512_bf16" in _cpu_info() else ()


def half_dtypes_of_gpu(capability: str) -> tuple[str, ...]:
    """Returns the half precisions in which a card of this capability is fast.

    NVIDIA's cards give a number such as `8.6`, and AMD's a name such as `gfx90a`.
    """
    if re.match(r"gfx(908|90a|9[4-9]\w|1[1-9]\w\w)\b", capability):
        return "bfloat16", "float16"
    if capability.startswith("gfx"):
        return ("float16",)
    major = capability.partition(".")[0]
    generation = int(major) if major.isdecimal() else 0
    if generation >= 8:
        return "bfloat16", "float16"
    return ("float16",) if generation == 7 else ()


def _cpu_info() -> str:
    try:
        return Path("/proc/cpuinfo").read_text()
    except OSError:
        return ""


def describe_machine() -> str:
    """Returns the devices in words, to stand beside a measurement."""
    kind = jax.devices()[0].device_kind
    if not has_accelerator():
        kind = platform.processor() or platform.machine()
        with contextlib.suppress(IndexError):
            kind = re.findall(r"model name\s*: (.*)", _cpu_info())[0]
        kind += " core"
    plural = "s" if jax.device_count() > 1 else ""
    return f"{jax.device_count()} {kind}{plural} (JAX {jax.__version__})"


def make_mesh(count: int | None = None) -> Mesh:
    """Returns a one-axis mesh of this host's first `count` devices, or of all of them."""
    # Not `jax.make_mesh`: its explicit axes break pgx.
    return Mesh(np.array(jax.local_devices()[:count]), (AXIS,))


def mesh_of_all_hosts() -> Mesh:
    return Mesh(np.array(jax.devices()), (AXIS,))


def on_each_device(
    function: Callable[..., _T], mesh: Mesh, in_specs: Any, out_specs: Any
) -> Callable[..., _T]:
    """Maps `function` over the mesh. mctx's loops do not pass `check_vma`.

    An empty argument is made anew on each device, since passing one crashes JAX 0.11's compiler.
    """

    def empty_shard(spec: PartitionSpec, array: Any) -> jax.Array:
        return jnp.zeros(NamedSharding(mesh, spec).shard_shape(array.shape), array.dtype)

    @functools.wraps(function)
    def mapped(*arguments: Any) -> _T:
        arrays, structure = jax.tree.flatten(arguments)
        specs = jax.tree.leaves(jax.tree.broadcast(in_specs, arguments))

        def on_device(*passed: Any) -> _T:
            each = zip(passed, specs, arrays, strict=True)
            shards = [empty_shard(s, whole) if shard is None else shard for shard, s, whole in each]
            return function(*jax.tree.unflatten(structure, shards))

        layout = {"mesh": mesh, "in_specs": tuple(specs), "out_specs": out_specs}
        program = jax.shard_map(on_device, check_vma=False, **layout)
        return program(*(array if np.size(array) else None for array in arrays))

    return mapped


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
    needed = sum(needs.values())
    available = device_memory(mesh)
    if needed > available:
        raise UserError(
            f"this needs about {needed / 2**30:,.1f} GiB of memory per device, and there are "
            f"{available / 2**30:,.1f}; lower {max(needs, key=needs.__getitem__)}"
        )
