"""The programs that `accelerator.py` compiles for a described H100, each with its unit of work."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

from jax.sharding import Mesh

import alphazero_jax as az
from alphazero_jax.arena import compiled
from alphazero_jax.benchmarks.gpu_compiler import described_h100, footprint
from alphazero_jax.engine import tree_session
from alphazero_jax.papers.catalogue import RECIPES
from alphazero_jax.recipes.training import plan
from alphazero_jax.training.self_play import SelfPlayStage

_ENGINE = "gumbel:net=go9,leaves=64,considered=16,simulations=4096"
_MATCH = "gumbel:net=go9,simulations=64"
_MATCH_GAMES = 512

Line = dict[str, Any]


def footprints(smoke_run: dict[str, Any] | None = None) -> Iterator[Line]:
    """Yields a line for each program. With `smoke_run`, that is the only run."""
    mesh = described_h100()
    others = [{"recipe": recipe} for recipe in RECIPES if recipe != "fast"]
    jobs: list[Callable[[], Iterator[Line]]] = [
        functools.partial(of_run, mesh, settings)
        for settings in ([smoke_run] if smoke_run else [{}, {"game": "chess"}, *others])
    ]
    jobs[1:1] = [functools.partial(of_engine, mesh), functools.partial(of_match, mesh)]
    for job in jobs:
        yield from job()


def of_run(mesh: Mesh, settings: dict[str, Any]) -> Iterator[Line]:
    """Self-play is at the run's full budget, so that its rounds can be counted."""
    run = plan(None, {"scale": "gpu", "device.memory": 75} | settings)
    for stage in run.stages.values():
        if isinstance(stage, SelfPlayStage):
            is_half = run.settings["selfplay.precision"] != "float32"
            system = dataclasses.replace(stage.system, dtype="bfloat16" if is_half else "float32")
            stage = SelfPlayStage(system)
        placed = stage.on(mesh)
        cost = placed.cost()
        for name, program in placed.programs().items():
            work = 1
            unit = "call"
            parts = (1, "call")
            if isinstance(placed, SelfPlayStage):
                work = cost.learned
                unit = "example"
                parts = placed.system.steps_per_iteration, "step"
                if name == "play":
                    work = cost.played
                    unit = "evaluation"
                    parts = placed.system.selfplay.moves, "move"
            title = f"`{run.settings['recipe']}`, {run.game.name}, {stage.name}: {name}"
            estimate = {"estimate": sum(cost.memory.values())}
            yield _line(title, program.lower().compile(), (work, unit), parts) | estimate


def of_engine(mesh: Mesh) -> Iterator[Line]:
    search = _player(_ENGINE, "superko")
    program = tree_session.traced_step(search, mesh).lower().compile()
    yield _line("An engine's round", program, (search.leaves, "evaluation"), (1, "round"))


def of_match(mesh: Mesh) -> Iterator[Line]:
    search = _player(_MATCH, "superko")
    program = compiled.compiled_move(search, mesh, _MATCH_GAMES)
    work = _MATCH_GAMES * (search.simulations + 1)
    yield _line(f"A match of {_MATCH_GAMES} games", program, (work, "evaluation"), (1, "move"))


def _player(text: str, ko: str) -> az.Search:
    player = az.make_player(text)
    assert isinstance(player, az.Search)
    return player.replace(game=az.make_game("go_9x9", ko=ko))


def _line(title: str, program: Any, work: tuple[int, str], parts: tuple[int, str]) -> Line:
    """Traffic is shared out over the `work`, and kernels and loops over the `parts`."""
    found = footprint(program)
    return {
        "title": title,
        "memory": found.memory,
        "traffic": found.traffic / work[0],
        "work": work[1],
        "kernels": found.kernels / parts[0],
        "open_loops": found.open_loops / parts[0],
        "part": parts[1],
    }
