"""Fits the sizes of the `gpu` scale to the device: to its memory, and to its speed."""

import functools
import math
import time
from collections.abc import Collection
from typing import Any

import jax
import numpy as np

from alphazero_jax import hosts, runtime
from alphazero_jax.config.flags import Flags
from alphazero_jax.learning.system import System
from alphazero_jax.recipes.runs import make_run
from alphazero_jax.training.costs import FLOPS_OF_A_STEP, position_cost
from alphazero_jax.training.run import Run
from alphazero_jax.training.self_play import SelfPlayStage

_USED = 0.8  # Of the memory. Matches and the allocator's gaps need the rest.
_SURELY_FITS = 0.25  # The share of it below which the estimate is not checked.
_MOST_HALVINGS = 12
# A run needs both to learn, and two CPU cores give `fast` as many in ten minutes.
_LEAST_STEPS = 20_000
_LEAST_ITERATIONS = 500
_LEAST_BATCH, _LEAST_GAMES, _LEAST_MOVES = 32, 32, 4  # The first two are for each device.
_BUSY_GAMES = 256  # With fewer, an accelerator mostly waits between the moves of any search.
# What an accelerator takes to launch a round of a search, or a gradient step, of any size.
_LAUNCH_SECONDS = 1e-3
_LAUNCH_SHARE = 0.2  # The most of a run's time that either may take.
_TIMED_SECONDS = 0.5
_TIMED_ON_A_CPU = 256
_TIMED_ON_AN_ACCELERATOR = 8192


def make_sized_run(flags: Flags, *, times: bool = False, **more: Any) -> Run:
    """Returns the run of `make_run`, with those sizes fitted that the user did not give.

    `config.json` then holds them, so a resumed run is the same on any device. Unless it `times` the
    device or is told its speed, only an estimate of its memory counts.
    """
    if flags.get("scale") != "gpu" or flags.inherited:
        return make_run(flags, **more)
    free = float(hosts.from_each(runtime.device_memory(runtime.make_mesh()) / 2**30).min())
    memory = flags.get("device.memory", max(round(free, 1), 0.1))
    sizes: dict[str, Any] = {"device.memory": memory}

    def trial() -> Run:
        return make_run(Flags(flags.given), sizes=sizes, **more)

    run = trial()
    stage = run.stages.get(SelfPlayStage.name)
    speed = run.settings.get("device.speed")
    if isinstance(stage, SelfPlayStage) and "device.speed" in run.settings and (times or speed):
        speed = speed or float(f"{_teraflops(stage.system):.2g}")
        sizes |= {"device.speed": speed} | _for_speed(stage, run.settings["minutes"], speed)
        run = trial()

    usable = _USED * memory * 2**30
    for _ in range(_MOST_HALVINGS):
        needs = _needs(run, usable, asks_the_compiler=times)
        excess = sum(needs.values()) - usable
        if excess <= 0 or not (smaller := _lowered(run, flags.given, needs, excess)):
            break
        sizes |= smaller
        run = trial()
    return make_run(flags, sizes=sizes, **more)


def _needs(run: Run, usable: float, *, asks_the_compiler: bool) -> dict[str, int]:
    """Returns the bytes of the largest stage, by what would lower them.

    Self-play that the estimate puts near the limit is compiled, and the compiler's figure counts.
    The run then has those programs at hand.
    """
    stages = run.placed(on_all_devices=True, must_fit=False).stages
    estimates = {name: stages[name].cost().memory for name in run.wanted}
    largest = max(estimates, key=lambda name: sum(estimates[name].values()))
    stage = stages[largest]
    needs = estimates[largest]
    estimate = sum(needs.values())
    is_near = _SURELY_FITS * usable < estimate <= usable
    if not (asks_the_compiler and is_near and isinstance(stage, SelfPlayStage)):
        return needs
    ratio = float(hosts.from_each(np.float32(stage.compiled_bytes() / estimate)).max())
    return {names: round(size * ratio) for names, size in needs.items()}


def _for_speed(stage: SelfPlayStage, minutes: float, teraflops: float) -> dict[str, int]:
    """Returns the sizes that suit a run of these minutes.

    A short run gets shorter iterations, and fewer games only if those fill the device.
    """
    system = stage.system
    devices = jax.device_count()
    cost = stage.cost()
    selfplay = system.selfplay
    seconds = 60 * minutes
    evaluation_seconds = position_cost(system.model, system.game).flops / (teraflops * 1e12)
    evaluations = (cost.played + FLOPS_OF_A_STEP * cost.learned) / system.positions_per_iteration
    # These three are for one device.
    positions = seconds * (1 - 2 * _LAUNCH_SHARE) / (evaluations * evaluation_seconds)
    per_iteration = positions / _LEAST_ITERATIONS
    busy_round = _LAUNCH_SECONDS * (1 / _LAUNCH_SHARE - 1) / evaluation_seconds

    filling = max(busy_round / getattr(system.player.innermost, "leaves", 1), _BUSY_GAMES)
    wanted = max(2 ** math.ceil(math.log2(filling)), per_iteration / selfplay.moves)
    games = min(selfplay.games, devices * _power_of_two(wanted))
    moves = _power_of_two(max(per_iteration * devices / games, _LEAST_MOVES))
    if system.buffer.length(selfplay) == selfplay.moves or system.buffer.window == 0:
        moves = selfplay.moves  # A position that is dropped before its game ends has no result.
    steps = min(_LEAST_STEPS, seconds * _LAUNCH_SHARE / _LAUNCH_SECONDS)
    batch = devices * _power_of_two(max(positions * system.buffer.reuse / steps, _LEAST_BATCH))
    return {
        "selfplay.games": games,
        "selfplay.moves": min(selfplay.moves, moves),
        "optimizer.batch": min(system.learner.optimizer.batch, batch),
        "replay.capacity": min(system.buffer.capacity, int(positions * devices)),
    }


def _power_of_two(most: float) -> int:
    return int(2 ** math.floor(math.log2(most)))


def _lowered(
    run: Run, given: Collection[str], needs: dict[str, int], excess: float
) -> dict[str, int]:
    """Halves a size that decides the largest need, and twice if once would be far too little."""
    for names, size in sorted(needs.items(), key=lambda need: -need[1]):
        for name in (word.strip(",") for word in names.split()):
            value = run.settings.get(name) or 0
            is_free = name.endswith(("games", "batch", "capacity")) and name not in given
            if is_free and value >= 2 * _LEAST_GAMES * jax.device_count():
                halved = value // (4 if excess > 0.75 * size else 2)
                return {name: runtime.round_up(halved, _LEAST_GAMES * jax.device_count())}
    return {}


def _teraflops(system: System) -> float:
    """Times the network alone, on one device's share of a round, if that surely fits."""
    model = system.playing_model
    game = system.game
    leaves = (
        system.selfplay.games * getattr(system.player.innermost, "leaves", 1) // jax.device_count()
    )
    memory = _SURELY_FITS * runtime.device_memory(runtime.make_mesh())
    fitting = int(memory // max(position_cost(model, game).playing_bytes, 1))
    most = _TIMED_ON_AN_ACCELERATOR if runtime.has_accelerator() else _TIMED_ON_A_CPU
    count = max(min(leaves, fitting, most), 1)
    params = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), model.param_shapes(game))
    inputs = jax.tree.map(
        lambda x: np.zeros((count, *x.shape[1:]), x.dtype), model.input_shapes(game)
    )
    run = functools.partial(
        jax.jit(model.apply, static_argnums=0), game, *jax.device_put((params, inputs))
    )

    jax.block_until_ready(run())
    calls = 0
    started = time.perf_counter()
    while (seconds := time.perf_counter() - started) < _TIMED_SECONDS:
        calls += len(jax.block_until_ready([run() for _ in range(calls + 1)]))
    flops = calls * count * position_cost(model, game).flops
    return float(hosts.from_each(flops / seconds / 1e12).min())
