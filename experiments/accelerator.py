"""Checks a GPU or a TPU against the CPU, times it, trains on it, and writes one page of figures.

    python experiments/accelerator.py --workdir=runs/accelerator

It takes at most eight minutes, and writes `accelerator.md` there after each part. The exit status
is 1 if a result differs from the CPU's or a part fails. Each part is a process of its own, so that
it can be stopped on time.

    python experiments/accelerator.py --compile

needs no accelerator. It compiles each program for an H100, and writes what those would do there.
"""

import contextlib
import dataclasses
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags

import alphazero_jax as az
from alphazero_jax.storage.files import write_atomically

_WORKDIR = flags.DEFINE_string("workdir", "runs/accelerator", "Gets the page and the run.")
_MINUTES = flags.DEFINE_float("minutes", 8, "The most that it takes.", lower_bound=0)
_SMOKE = flags.DEFINE_boolean("smoke", False, "Use tiny sizes, to try this script on a CPU.")
_COMPILE = flags.DEFINE_boolean("compile", False, "Only compile, for a described H100.")
_PART = flags.DEFINE_string("part", None, "Run this part alone, and print lines of JSON.")

_ROWS = (  # Those that matter most to a run come first, in case time runs out.
    *("selfplay_9", "network_9", "board_9", "tree_200", "engine_9", "playout_9"),
    *("pipeline_9", "selfplay_chess", "selfplay_19", "tree_chess", "start_9"),
    *("board_19", "tree_800", "engine_19", "rollout_19", "playout_19", "tree_8000"),
)
_SMOKE_RUN = {
    **{"game": "go_5x5", "komi": 0.5, "iterations": 2, "network.blocks": 2, "network.channels": 8},
    **{"search.simulations": 4, "selfplay.games": 8, "optimizer.batch": 32, "monitor.pairs": 0},
    **{"replay.capacity": 768, "replay.window": 256},
}
# An accelerator's products are less exact than a CPU's, and a search can tip on the last digit.
_LIMITS = {"moves": 0.0, "policy": 0.02, "value": 0.02, "gradient": 0.05, "visits": 0.05}
_TO_END_IN_TIME = 5  # Seconds.

_Line = dict[str, Any]


def probe() -> Iterator[_Line]:
    """Yields results that must not depend on the device."""
    import jax
    from jax.flatten_util import ravel_pytree

    from alphazero_jax.arena.arena import Arena
    from alphazero_jax.runtime import describe_machine

    yield {"machine": describe_machine(), "platform": jax.default_backend()}
    go = "go_5x5" if _SMOKE.value else "go_9x9"
    random = np.random.default_rng(0)
    count = 32
    arenas = {}
    for name in (go, *(() if _SMOKE.value else ("connect_four", "chess"))):
        arena = arenas[name] = Arena(az.make_game(name), [()] * count, count)
        for _ in range(arena.game.max_moves // 4):
            legal = arena.states.legal_action_mask[arena.live]
            moves = (legal * random.random(legal.shape)).argmax(axis=1)
            arena.play(np.flatnonzero(arena.live), moves)
        played = [move for moves in arena.moves for move in moves]
        yield {"kind": "moves", "name": f"Legal moves of random games of {name}", "values": played}

    network = az.load_network("go9")
    game = arenas[go].game
    key = jax.random.key(0)

    def judge(params: Any) -> tuple[jax.Array, az.Evaluation]:
        evaluation = az.NetworkEvaluator(network.config, game)(params, key, arenas[go].states)
        return (evaluation.value**2 + jax.nn.logsumexp(evaluation.logits, -1)).mean(), evaluation

    gradient, evaluation = jax.jit(jax.grad(judge, has_aux=True))(network.params)
    gradient = ravel_pytree(gradient)[0]
    visits = az.search_position("puct:net=go9,simulations=64,leaves=8", "C3", {"game": go}).visits
    for kind, name, values in (
        ("policy", "The policy of go9", jax.nn.softmax(evaluation.logits)),
        ("value", "Its value", evaluation.value),
        ("gradient", "Its gradient, as a share of the largest", gradient / abs(gradient).max()),
        ("visits", "The shares of a search's visits", visits / visits.sum()),
    ):
        yield {"kind": kind, "name": name, "values": np.ravel(values).tolist()}


def benchmarks() -> Iterator[_Line]:
    for row in az.bench(_rows()):
        yield dataclasses.asdict(row) | {"ratio": row.ratio}


def training() -> Iterator[_Line]:
    """Trains the default recipe for a fifth of the time, and plays it against the bundled go9."""
    settings = {"scale": az.default_scale(), "minutes": _MINUTES.value / 5}
    run = Path(tempfile.mkdtemp(prefix="run-", dir=_WORKDIR.value))
    az.train(run, _SMOKE_RUN if _SMOKE.value else settings)
    lines = az.read_metrics(run)
    yield {
        "Run": run.name,
        "Seconds to the first iteration": f"{lines[0]['seconds']:.0f}",
        "Seconds in all": f"{lines[-1]['seconds']:.0f}",
        "Positions": f"{lines[-1]['positions']:,}",
        "Positions per second": f"{np.median([m['positions_per_second'] for m in lines]):,.0f}",
        "Policy loss": f"{lines[0]['policy_loss']:.2f} to {lines[-1]['policy_loss']:.2f}",
    }
    players = [f"policy:net={run}", "policy:net=go9", "random"]
    yield {"match": az.match(players, {"pairs": 2 if _SMOKE.value else 50}).as_text()}


_PARTS: dict[str, Callable[[], Iterator[_Line]]] = {
    part.__name__: part for part in (probe, benchmarks, training)
}


@dataclasses.dataclass(frozen=True)
class Outcome:
    """What a part printed, and the end of its stderr if it failed."""

    lines: list[_Line]
    failure: str = ""


@contextlib.contextmanager
def started(part: str, **environment: str) -> Iterator[Callable[[float], Outcome]]:
    """Yields a function that waits for a part until a `time.monotonic` deadline, and stops it."""
    command = [sys.executable, __file__, *sys.argv[1:], f"--part={part}"]
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(command, stdout=out, stderr=errors, env=os.environ | environment)

        def wait(deadline: float) -> Outcome:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(max(deadline - time.monotonic(), 0))
            status = process.poll()
            process.kill()
            out.seek(0), errors.seek(0)
            lines = [json.loads(line) for line in out if line.startswith(b"{") and b"\n" in line]
            last = errors.read().decode(errors="replace")[-1000:]
            return Outcome(lines, f"The part {part} failed:\n\n```\n{last}\n```" if status else "")

        try:
            yield wait
        finally:
            process.kill()
            process.wait()


def agreement(own: Outcome, cpu: Outcome) -> tuple[list[str], bool]:
    """Returns the page's lines, and whether every result came and agrees."""
    machine = own.lines[0] if own.lines else {"machine": "an unknown machine", "platform": ""}
    text = [f"Measured on {machine['machine']}.", ""]
    if machine["platform"] == "cpu":
        text += ["**JAX found no accelerator, so these are a CPU's figures.**", ""]
    text += [
        "## Against the CPU",
        "",
        "| Result | Largest difference | Limit | |",
        "|---" * 4 + "|",
    ]
    agreed = {}
    for line, expected in zip(own.lines[1:], cpu.lines[1:], strict=False):
        ours = line["values"]
        theirs = expected["values"]
        limit = _LIMITS[line["kind"]]
        gap = np.abs(np.subtract(ours, theirs)).max() if len(ours) == len(theirs) else np.inf
        agreed[line["name"], line["kind"]] = gap <= limit
        verdict = "agrees" if gap <= limit else "**differs**"
        text.append(f"| {line['name']} | {gap:.2g} | {limit:g} | {verdict} |")
    is_whole = {kind for _, kind in agreed} == _LIMITS.keys()
    text += ["", "**Some results did not come.**"] * (not is_whole)
    return [*text, "", own.failure or cpu.failure], is_whole and all(agreed.values())


def training_section(outcome: Outcome) -> list[str]:
    facts = {name: value for line in outcome.lines for name, value in line.items()}
    match = facts.pop("match", "The match was not reached.")
    rows = (f"| {name} | {value} |" for name, value in facts.items())
    table = ["| The default recipe | |", "|---|---|", *rows]
    return ["## Training", "", *table, "", "```", match, "```", "", outcome.failure]


def speed_section(outcome: Outcome) -> list[str]:
    form = "| `{name}` | {value:.3g} {unit} | {baseline_value:.3g}, {baseline} | {ratio:.3g} |"
    table = ["| Row | Value | Baseline | Ratio |", "|---" * 4 + "|"]
    table += [form.format(**line) for line in outcome.lines]
    late = _rows()[len(outcome.lines) :]
    note = f"Not reached. For those, run `alphazero-jax bench --rows={','.join(late)}`."
    return ["## Speed", "", *table, "", note * bool(late), outcome.failure]


def compilation_page() -> int:
    """Writes `compiled.md`, a row at a time."""
    os.environ |= {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "1"}
    import jax
    from gpu_programs import footprints

    jax.config.update("jax_enable_compilation_cache", False)  # It could not load them again.
    page = Path(_WORKDIR.value, "compiled.md")
    text = [
        f"# Compiled for an H100 by JAX {jax.__version__}",
        "",
        "These are the compiler's estimates. Nothing was run.",
        "",
        "| Program | GiB | Our estimate for its stage | MB moved | Kernels | Open loops |",
        "|---" * 6 + "|",
    ]
    for line in footprints(_SMOKE_RUN if _SMOKE.value else None):
        estimate = f"{line['estimate'] / 2**30:.2f}" if "estimate" in line else ""
        text.append(
            f"| {line['title']} | {line['memory'] / 2**30:.2f} | {estimate} "
            f"| {line['traffic'] / 1e6:,.2f} per {line['work']} "
            f"| {line['kernels']:,.0f} per {line['part']} | {line['open_loops']:,.0f} |"
        )
        write_atomically(page, "\n".join(text) + "\n")
        print(text[-1], flush=True)
    print(f"Page: {page}")
    return 0


def _rows() -> tuple[str, ...]:
    return ("board_9",) if _SMOKE.value else _ROWS


def main(arguments: list[str]) -> int:
    if arguments[1:]:
        raise app.UsageError(f"unexpected argument {arguments[1]!r}; write flags as --name=value")
    if _COMPILE.value:
        try:
            return compilation_page()
        except az.UserError as error:
            raise app.UsageError(str(error)) from error
    if _PART.value:
        az.start_runtime()
        for line in _PARTS[_PART.value]():
            print(json.dumps(line), flush=True)
        return 0

    start = time.monotonic()
    total = 60 * _MINUTES.value - _TO_END_IN_TIME
    page, text = Path(_WORKDIR.value, "accelerator.md"), ["# Accelerator check", ""]

    def add(lines: list[str]) -> None:
        text.extend(lines)
        write_atomically(page, "\n".join(text).strip() + "\n")

    with started("probe") as own, started("probe", JAX_PLATFORMS="cpu") as cpu:
        lines, agrees = agreement(own(start + 0.25 * total), cpu(start + 0.25 * total))
    add(lines)
    with started("training") as wait:
        trained = wait(start + 0.7 * total)
    add(training_section(trained))
    with started("benchmarks") as wait:
        timed = wait(start + total)
    add(speed_section(timed))
    print(page.read_text(), f"Page: {page}", sep="\n")
    return int(not (agrees and trained.lines) or bool(trained.failure or timed.failure))


if __name__ == "__main__":
    app.run(main)
