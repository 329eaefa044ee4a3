"""A child process of `test_accelerators.py`: it has eight devices, and takes them for GPUs."""

import json
import sys

import jax
import numpy as np
from jax import export

from alphazero_jax import runtime

runtime.start_runtime()
jax.default_backend = lambda: "gpu"
runtime.has_bfloat16 = lambda: True


def exported(settings, platforms):
    from alphazero_jax.recipes.configs import make_config
    from alphazero_jax.training.programs import Programs, make_programs

    programs = make_programs(make_config(settings), runtime.make_mesh())
    arguments = programs, programs.shapes(), np.int32(0), np.int32(0), np.float32(0)
    both = Programs.play, Programs.update
    return programs, *(export.export(each, platforms=platforms)(*arguments) for each in both)


def lower(settings):
    _, *both = exported(settings, ("cuda", "tpu"))
    return [{"devices": each.nr_devices, "text": each.mlir_module()} for each in both]


def run(settings):
    programs, play, update = exported(settings, ("cpu", "cuda", "tpu"))
    play, update, seed, losses = jax.jit(play.call), jax.jit(update.call), np.int32(0), []
    state = programs.start(seed)
    for iteration in np.arange(settings["iterations"], dtype=np.int32):
        state, _ = play(state, seed, iteration, np.float32(-1))
        weights, sums, _ = update(state, seed, iteration, np.float32(0))
        state = state.replace(weights=weights)
        losses.append(float(np.divide(*sums["policy"])))
    games = np.unique(state.lanes.previous.moves, axis=0)
    return {"losses": losses, "games": len(games), "devices": len(state.ring.policy.devices())}


if __name__ == "__main__":
    for line in sys.stdin:
        name, settings = json.loads(line)
        print(json.dumps({"lower": lower, "run": run}[name](settings)), flush=True)
