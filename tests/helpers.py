import contextlib
import copy
import os
import re
import shlex
import socket
import subprocess
import sys
import unittest.mock
from pathlib import Path

import jax
import numpy as np

from alphazero_jax import GameRecord, Search
from alphazero_jax.arena.arena import Arena
from alphazero_jax.config.flags import Flags
from alphazero_jax.games.go.coordinates import from_vertex
from alphazero_jax.games.go.referee import Referee
from alphazero_jax.papers.catalogue import RULES
from alphazero_jax.recipes.training import plan
from alphazero_jax.storage import checkpoints

ROOT = Path(__file__).parents[1]
FIXTURES = ROOT / "tests" / "fixtures"
POOLED = ROOT / "experiments" / "networks" / "pooled_9x9.safetensors"
"""A fixed network that reads pgx's board too, and judges a turned position differently."""

TINY = {
    "game": "go_5x5",
    "komi": 0.5,
    "iterations": 8,
    "network.blocks": 2,
    "network.channels": 8,
    "search.simulations": 4,
    "search.considered": 4,
    "selfplay.games": 8,
    "selfplay.moves": 16,
    "replay.capacity": 768,
    "replay.window": 256,
    "optimizer.batch": 32,
    "monitor.checkpoint_seconds": 0,
    "monitor.snapshot_every": 4,
    "monitor.pairs": 4,
    "monitor.points": 0,
    "monitor.simulations": 0,
    "monitor.rating_share": 1,  # So that no match depends on the clock.
}
SMALLEST = {
    "iterations": 1,
    "network.blocks": 1,
    "network.channels": 4,
    "search.simulations": 2,
    "selfplay.games": 2,
    "selfplay.moves": 4,
    "replay.capacity": 0,
    "optimizer.batch": 8,
    "monitor.pairs": 0,
}
_FORMS = jax.make_user_context("own")
_ARENA_BATCH = 4  # One size, so that each game's step compiles once.


def run_of(settings=None):
    """The run that these flags would start."""
    return plan(None, settings)


def search_of(game, evaluator, rule="gumbel", **keys):
    parts = {"game": game, "evaluator": evaluator, "loop": keys.pop("loop", "linear")}
    options = Flags(keys)
    search = options.build(Search, rule=options.build(RULES[rule]), **parts)
    options.refuse_unread("key")
    return search


def random_games(game):
    """Yields an arena before each move of a few random games."""
    arena, random = Arena(game, [()] * _ARENA_BATCH, _ARENA_BATCH), np.random.default_rng(0)
    while arena.live.any():
        yield arena
        legal = arena.states.legal_action_mask[arena.live]
        arena.play(np.flatnonzero(arena.live), (legal * random.random(legal.shape)).argmax(axis=1))


def arena_after(game, moves):
    arena = Arena(game, [()], _ARENA_BATCH)
    for text in moves.split():
        assert arena.live[0]
        arena.play(np.array([0]), np.array([game.notation.parse(arena.state(0), text)]))
    return arena


def random_record(size, seed, moves):
    """A legal game that mostly answers nearby, so that it has fights and something to learn."""
    random, referee, played = np.random.default_rng(seed), Referee(size, ()), []
    at = np.stack(np.divmod(np.arange(size * size), size), axis=1)
    for number in range(moves):
        last = at[played[-1] % size**2] if played else at[len(at) // 2]
        order = np.argsort(np.abs(at - last).sum(axis=1) - 0.7 * random.gumbel(size=len(at)))
        for move in [*order.tolist(), size * size]:
            trial = copy.deepcopy(referee)
            with contextlib.suppress(ValueError):
                trial.play(number % 2, move)
                break
        referee, played = trial, [*played, move]
    return GameRecord(size, 0.5, tuple(played), "BW"[seed % 2] + "+R", "one", "other")


def code_of(page, language):
    text = (ROOT / "docs" / page).read_text()
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def commands_of(page):
    lines = "".join(code_of(page, "sh")).replace("\\\n", "").splitlines()
    return [shlex.split(line)[1:] for line in lines]


def as_flags(settings):
    return [f"--{name}={value}" for name, value in settings.items()]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextlib.contextmanager
def in_the_forms_of_a_gpu():
    """What is traced here takes a GPU's forms, and runs on this CPU."""

    def as_on_a_gpu(*arguments, default, **forms):
        return forms.get("cuda", default)(*arguments)

    # The context keeps `jit` from taking a function that was traced in the usual way.
    with unittest.mock.patch("jax.lax.platform_dependent", as_on_a_gpu), _FORMS("gpu"):
        yield


def start_command(*arguments, devices=2):
    """Starts the real command line in a child process."""
    return subprocess.Popen(
        [sys.executable, "-m", "alphazero_jax", *map(str, arguments)],
        env=os.environ | {"JAX_NUM_CPU_DEVICES": str(devices)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def run_command(*arguments, devices=2):
    process = start_command(*arguments, devices=devices)
    stdout, stderr = process.communicate(timeout=400)
    assert process.returncode == 0, stderr
    return stdout


def fake_engine(*arguments):
    script = Path(__file__).with_name("fake_engine.py")
    return "gtp:" + shlex.join([sys.executable, str(script), *map(str, arguments)])


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def newest_header(workdir):
    """Its checksums cover every array of the run."""
    return checkpoints.load_header(checkpoints.list_checkpoints(workdir / "checkpoints")[-1])


def iterations_saved(workdir):
    return newest_header(workdir)["stages"]["selfplay"]["iterations"]


step = jax.jit(lambda env, state, move: env.step(state, move), static_argnums=0)


def play(env, vertices, state=None, seed=0):
    """Returns the unbatched state after GTP vertices, each of which must be legal."""
    state = env.init(jax.random.key(seed)) if state is None else state
    for vertex in vertices.split():
        move = from_vertex(vertex, env.size)
        assert state.legal_action_mask[move], vertex
        state = step(env, state, move)
    return state


def stones(size, black="", white=""):
    board = np.zeros(size * size, np.int8)
    for sign, vertices in ((1, black), (-1, white)):
        board[[from_vertex(vertex, size) for vertex in vertices.split()]] = sign
    return board


def batch_of(*states):
    return jax.tree.map(lambda *fields: np.stack(fields), *states)


def assert_trees_close(actual, expected, **tolerances):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, **tolerances), actual, expected)
