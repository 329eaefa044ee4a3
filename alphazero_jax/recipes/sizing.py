"""Fits the sizes of the `gpu` scale to the device: to its memory, and to its speed."""

import functools
import math
import time
from collections.abc import Collection
from typing import Any

import jax
import numpy as np

from alphazero_jax import hosts, runtime
from alphazero_jax.learning.system import System
from alphazero_jax.options import Options
from alphazero_jax.recipes.runs import make_run
from alphazero_jax.runs.costs import FLOPS_OF_A_STEP, position_cost
from alphazero_jax.runs.run import Run
from alphazero_jax.runs.self_play import SelfPlayStage

_USED = 0.8  # Of the memory, since the estimate is rough.
_MOST_ROUNDS = 12
# A run needs both to learn, and two CPU cores give `fast` as many in ten minutes.
_LEAST_STEPS, _LEAST_ITERATIONS = 20_000, 500
_LEAST_BATCH, _LEAST_GAMES = 32, 32  # For each device.
_SUSTAINED = 0.6  # The share of the network's own speed that a whole iteration keeps.
_TIMED_SECONDS = 0.5


def make_sized_run(options: Options, *, times: bool = False, **more: Any) -> Run:
    """As `make_run`, but it lowers a new run's sizes, apart from those that the user gave.

    `config.json` then holds them, so a resumed run is the same on any device. Unless it `times` the
    device or is told its speed, only its memory counts.
    """
    if options.get("scale") != "gpu" or options.inherited:
        return make_run(options, **more)
    free = float(hosts.from_each(runtime.device_memory(runtime.make_mesh()) / 2**30).min())
    memory = options.get("device.memory", max(round(free, 1), 0.1))
    sizes: dict[str, Any] = {"device.memory": memory}

    def trial() -> Run:
        return make_run(Options(options.given), sizes=sizes, **more)

    run = trial()
    stage, speed = run.stages.get(SelfPlayStage.name), run.settings.get("device.speed")
    if isinstance(stage, SelfPlayStage) and "device.speed" in run.settings and (times or speed):
        speed = speed or float(f"{_teraflops(stage.system):.2g}")
        smaller = _for_speed(stage, run.settings["minutes"], speed)
        sizes |= {"device.speed": speed} | smaller
        run = trial()

    for _ in range(_MOST_ROUNDS):
        stages = run.placed(on_all_devices=True, must_fit=False).stages
        needs = max((stages[n].cost().memory for n in run.wanted), key=lambda m: sum(m.values()))
        excess = sum(needs.values()) - _USED * memory * 2**30
        if excess <= 0 or not (smaller := _lowered(run, options.given, needs, excess)):
            break
        sizes |= smaller
        run = trial()
    return make_run(options, sizes=sizes, **more)


def _for_speed(stage: SelfPlayStage, minutes: float, teraflops: float) -> dict[str, int]:
    system, devices, cost = stage.system, jax.device_count(), stage.cost()
    evaluations = (cost.played + FLOPS_OF_A_STEP * cost.learned) / system.positions_per_iteration
    each = evaluations * position_cost(system.model, system.game).flops
    positions = 60 * minutes * _SUSTAINED * teraflops * 1e12 / each  # On one device.

    def at_most(size: int, wanted: float, least: int) -> int:
        return int(min(size, devices * 2 ** int(math.log2(max(wanted, least)))))

    selfplay, batch = system.selfplay, system.learner.optimizer.batch
    return {
        "selfplay.games": at_most(
            selfplay.games, positions / selfplay.moves / _LEAST_ITERATIONS, _LEAST_GAMES
        ),
        "optimizer.batch": at_most(
            batch, positions * system.buffer.reuse / _LEAST_STEPS, _LEAST_BATCH
        ),
        "replay.capacity": min(system.buffer.capacity, int(positions * devices)),
    }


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
    """Times the network alone, on one device's share of the parallel games."""
    model, game = system.playing_model, system.game
    count = max(min(system.selfplay.games // jax.device_count(), 256), 1)
    params = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), model.param_shapes(game))
    inputs = jax.tree.map(
        lambda x: np.zeros((count, *x.shape[1:]), x.dtype), model.input_shapes(game)
    )
    run = functools.partial(
        jax.jit(model.apply, static_argnums=0), game, *jax.device_put((params, inputs))
    )

    jax.block_until_ready(run())
    calls, started = 0, time.perf_counter()
    while (seconds := time.perf_counter() - started) < _TIMED_SECONDS:
        calls += len(jax.block_until_ready([run() for _ in range(calls + 1)]))
    flops = calls * count * position_cost(model, game).flops
    return float(hosts.from_each(flops / seconds / 1e12).min())
