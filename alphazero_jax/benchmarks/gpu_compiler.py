"""Compiles programs for an H100 that is not there, and counts what they would do on it.

The counts are estimates. The compiler cannot time its kernels, so on a card it may pick others.
"""

import collections
import dataclasses
import math
import re
from typing import Any

import numpy as np
from jax.experimental import topologies
from jax.sharding import Mesh

from alphazero_jax.errors import UserError, first_line
from alphazero_jax.runtime import AXIS
from alphazero_jax.training.costs import compiled_bytes

_H100 = {
    **{"core_count": 132, "fpus_per_core": 128, "clock_rate_ghz": 1.98},
    **{"device_memory_size": 85_049_802_752, "memory_bandwidth": 3_352_320_000_000},
    **{"l2_cache_size": 50 * 2**20, "shared_memory_per_core": 228 * 2**10},
    **{"shared_memory_per_block": 48 * 2**10, "shared_memory_per_block_optin": 227 * 2**10},
    **{"threads_per_warp": 32, "threads_per_block_limit": 1024, "threads_per_core_limit": 2048},
    **{"registers_per_block_limit": 2**16, "registers_per_core_limit": 2**16},
    **{"block_dim_limit_x": 2**31 - 1, "block_dim_limit_y": 65_535, "block_dim_limit_z": 65_535},
}
_LAUNCH_NOTHING = {
    *("parameter", "constant", "bitcast", "tuple", "get-tuple-element", "opt-barrier"),
    *("partition-id", "after-all", "fusion-done", "async-done"),
}
_HEADING = re.compile(r"(ENTRY )?%(\S+) .*\{")
_INSTRUCTION = re.compile(
    r" +(?:ROOT )?%(?P<name>\S+) = (?P<type>.+?) (?P<kind>[a-z][a-z-]*)\((?P<operands>[^)]*)\)"
    r"(?P<attributes>.*)"
)
_ARRAY = re.compile(r"\b(?:pred|[a-z]+?(\d+)\w*)\[([\d,]*)\]")
_NAME = re.compile(r"%([\w.-]+)")


@dataclasses.dataclass(frozen=True)
class Footprint:
    """What one call of a program does. A loop of open length counts as one trip.

    Attributes:
        memory: the bytes that it needs, with its arguments.
        traffic: the bytes that its kernels read and write.
        kernels: those that it launches.
        open_loops: the loops whose every test waits for the host.
    """

    memory: int
    traffic: int
    kernels: int
    open_loops: int


def described_h100() -> Mesh:
    """Returns a mesh that can be compiled for, and that can run nothing."""
    facts = " ".join(f"{name}: {value}" for name, value in _H100.items())
    target = (
        f"gpu_device_info {{ {facts} cuda_compute_capability {{ major: 9 }} }} "
        'platform_name: "CUDA" device_description_str: "NVIDIA H100 80GB HBM3" '
        "runtime_version { major: 13 } dnn_version_info { major: 9 minor: 10 }"
    )
    try:
        card = topologies.get_topology_desc("", "cuda", target_config=target, topology="1x1x1")
    except (RuntimeError, NotImplementedError) as error:
        raise UserError(
            f"JAX has no compiler for GPUs ({first_line(error)}); install "
            "jax[cuda13-local] and nvidia-cuda-nvcc"
        ) from error
    return Mesh(np.array(card.devices), (AXIS,))


def footprint(compiled: Any) -> Footprint:
    counts = count(compiled.as_text())
    return Footprint(compiled_bytes(compiled), *(counts[name] for name in _COUNTED))


_COUNTED = "traffic", "kernels", "open_loops"
_Computations = dict[str, list[re.Match[str]]]


def count(program: str) -> collections.Counter[str]:
    """Returns the `traffic`, `kernels` and `open_loops` of an optimised HLO module's text."""
    computations: _Computations = {}
    for line in program.splitlines():
        if heading := _HEADING.fullmatch(line):
            current = computations["entry" if heading[1] else heading[2]] = []
        elif instruction := _INSTRUCTION.fullmatch(line):
            current.append(instruction)
    return _count(computations, "entry")


def _count(computations: _Computations, name: str) -> collections.Counter[str]:
    total: collections.Counter[str] = collections.Counter()
    sizes = {each["name"]: _bytes(each["type"]) for each in computations[name]}
    for each in computations[name]:
        if each["kind"] == "while":
            known = re.search(r'"known_trip_count":\{"n":"(\d+)"', each["attributes"])
            trips = int(known[1]) if known else 1
            (body,) = re.findall(r"body=%([\w.-]+)", each["attributes"])
            total.update({n: trips * value for n, value in _count(computations, body).items()})
            total["open_loops"] += not known
        elif each["kind"] in ("call", "conditional"):
            for inner in _called(computations, each):
                total.update(_count(computations, inner))
        elif each["kind"] not in _LAUNCH_NOTHING:
            operands = [sizes[operand] for operand in _NAME.findall(each["operands"])]
            total.update(kernels=1, traffic=_traffic(_fused(computations, each), operands))
    return total


def _called(computations: _Computations, instruction: re.Match[str]) -> list[str]:
    return [name for name in _NAME.findall(instruction["attributes"]) if name in computations]


def _fused(computations: _Computations, kernel: re.Match[str]) -> list[re.Match[str]]:
    """Returns all that is fused into a kernel. The last has the type of its result."""
    inner = (step for name in _called(computations, kernel) for step in computations[name])
    steps = [deeper for step in inner for deeper in _fused(computations, step)]
    return steps if kernel["kind"].endswith("-start") and steps else [*steps, kernel]


def _traffic(steps: list[re.Match[str]], operands: list[int]) -> int:
    """Returns the bytes that a kernel of such steps moves. One that indexes touches only a part."""
    written = _bytes(steps[-1]["type"])
    if any(step["kind"] in ("scatter", "dynamic-update-slice") for step in steps):
        updates = [size for size in operands if size < written]
        return 2 * sum(updates)
    slices = [step for step in steps if step["kind"] in ("gather", "dynamic-slice", "slice")]
    if not slices:
        return written + sum(operands)
    most = max(written, *(_bytes(step["type"]) for step in slices))
    return written + sum(min(size, most) for size in operands)


def _bytes(type: str) -> int:
    def of_array(bits: str, shape: str) -> int:
        return int(bits or 8) * math.prod(int(side) for side in shape.split(",") if side) // 8

    return sum(of_array(*array) for array in _ARRAY.findall(type))
