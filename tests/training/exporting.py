"""A child process of `test_accelerators.py`: it has eight devices."""

import json
import sys

import jax
import numpy as np
from jax import export

from alphazero_jax import runtime

runtime.start_runtime()
runtime.half_dtypes = lambda: ("bfloat16",)


def exported(settings, platforms):
    from alphazero_jax.recipes.training import plan
    from alphazero_jax.training.self_play import play, update
    from alphazero_jax.training.stage import Counters

    stage = plan(None, settings).placed(on_all_devices=True, must_fit=False).stages["selfplay"]
    arguments = stage.system, stage.shapes(Counters()), np.int32(0), np.int32(0)
    return (
        stage.system,
        export.export(play, platforms=platforms)(*arguments),
        export.export(update, platforms=platforms)(*arguments, np.float32(0)),
    )


def lower(settings):
    _, *both = exported(settings, ("cuda", "tpu"))
    return [{"devices": each.nr_devices, "text": each.mlir_module()} for each in both]


def run(settings):
    from tests.helpers import in_the_forms_of_a_gpu

    with in_the_forms_of_a_gpu():
        system, play, update = exported(settings, ("cpu", "cuda", "tpu"))
    play, update, seed, losses = jax.jit(play.call), jax.jit(update.call), np.int32(0), []
    state = jax.jit(system.init)(jax.random.key(0))
    for iteration in np.arange(settings["iterations"], dtype=np.int32):
        state, _ = play(state, seed, iteration)
        state, metrics, _ = update(state, seed, iteration, np.float32(0))
        losses.append(float(metrics["policy_loss"]))
    games = np.unique(state.games.finished.moves, axis=0)
    return {"losses": losses, "games": len(games), "devices": len(state.replay.moves.devices())}


if __name__ == "__main__":
    for line in sys.stdin:
        name, settings = json.loads(line)
        print(json.dumps({"lower": lower, "run": run}[name](settings)), flush=True)
