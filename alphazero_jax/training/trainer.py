"""The one training loop: it resumes, iterates each stage to its total, logs and saves."""

import contextlib
import dataclasses
import logging
import math
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import traverse_util

from alphazero_jax import hosts
from alphazero_jax.config.part_code import part_digests
from alphazero_jax.errors import RunError, UserError
from alphazero_jax.games.game import Game
from alphazero_jax.learning.heads import PolicyHead
from alphazero_jax.learning.optimizers import Optimizer
from alphazero_jax.migrations.checkpoints import upgraded_counters
from alphazero_jax.migrations.runs import keep_version_1
from alphazero_jax.models.behaviour import behaviour_of, from_json, require_same
from alphazero_jax.models.files import network_header
from alphazero_jax.models.model import Model, Network, merged
from alphazero_jax.storage import checkpoints
from alphazero_jax.storage.metrics import Metrics, MetricsLog, read_metrics
from alphazero_jax.storage.rewinding import rewind
from alphazero_jax.storage.workdir import Workdir
from alphazero_jax.training.callback import Callback
from alphazero_jax.training.data import DataSets
from alphazero_jax.training.interrupts import deferred_interrupts
from alphazero_jax.training.programs import resized
from alphazero_jax.training.run import Run
from alphazero_jax.training.self_play import SelfPlayStage
from alphazero_jax.training.stage import Budget, Context, Counters, Stage

_log = logging.getLogger(__name__)
# Times the loss of a uniform policy. A run may recover from a spike, but must not end on one.
_DIVERGED = 10
_DIVERGED_AT_THE_END = 2
_NOT_FINITE = "the loss is not finite"
# The first three are known by what they do, and most callbacks only watch.
_NOT_KNOWN_BY_CODE = Game, Model, Optimizer, Callback


class Trainer:
    """A run in progress. Every host makes the same calls in turn, and the first writes the logs.

    A stage that has begun keeps its state, so a higher total takes it further.
    """

    def __init__(self, workdir: Workdir, run: Run, started: float) -> None:
        self._workdir = workdir
        self._run = run
        self._last_tick = started
        sources = run.settings.get("records"), run.settings.get("games_from")
        data = DataSets(workdir, run.game, *sources)
        self._context = Context(workdir, run.seed, run.monitor, data, None, [], self._tick)
        self._counters = self._saved = dict.fromkeys(run.stages, Counters())
        self._states: dict[str, Any] = {}
        self._compiled: set[str] = set()
        self._code = {  # Taken now, since the user may edit their file while it runs.
            name: part_digests(stage, _NOT_KNOWN_BY_CODE) for name, stage in run.stages.items()
        }

    def check(self) -> None:
        """Finds what the stages to come need, or refuses them before anything has changed."""
        if self._context.params is None:
            self._context.params = self._run.initial()
        model = self._run.model
        available = self._run.model.parts(self._context.params)
        stages = [self._run.stages[name] for name in self._pending()]
        for stage in stages:
            for part in (part for part in stage.needs if part not in available):
                raise UserError(
                    f"the {stage.name} stage needs the {model.lack_of(part)}, or name a run that "
                    "has it in --initial_network"
                )
            available |= set(stage.makes)
        for stage in stages:
            if not set(stage.follows) & set(self._pending()):
                stage.check(self._context)

    def train(
        self,
        *,
        on_iteration: Callable[[Metrics], object] | None,
        on_end: Callable[[Network], object],
        profile: bool,
    ) -> None:
        """Takes the run in a locked work directory to its total. `on_end` writes its report."""
        workdir = self._workdir
        history = self._resume()
        self.check()
        with contextlib.ExitStack() as stack:
            for stage in self._run.stages.values():
                stack.callback(stage.close)
            log = None
            if hosts.is_lead():
                keep_version_1(workdir)
                workdir.write_config(self._run.settings)
                rewind(workdir, self._sum("iterations"))
                log = stack.enter_context(contextlib.closing(MetricsLog(workdir, history)))
            workdir.claim()

            if self._pending():
                self._prepare(self._pending()[0])  # Ctrl-C need not wait for this.
            else:
                _log.warning("this run has reached its total; raise --minutes or --iterations")
            interrupted = stack.enter_context(deferred_interrupts())
            while self._pending() and not hosts.from_each(interrupted()).any():
                name = self._pending()[0]
                with jax.profiler.trace(workdir.profile) if profile else contextlib.nullcontext():
                    line = self._iterate(name)
                    profile = False
                history.append(line)
                if log:
                    log.append(line)
                waited = self._sum("seconds") - sum(each.seconds for each in self._saved.values())
                is_first_or_last = not self._saved[name].iterations or name not in self._pending()
                if is_first_or_last or waited >= self._run.monitor.checkpoint_seconds:
                    self._save()
                if on_iteration:
                    on_iteration(line)
            self._save()
            if log:
                on_end(self._network())
            workdir.upload()
            hosts.from_each(0)  # No host leaves while the first still writes.
            if self._pending() and not interrupted():
                raise KeyboardInterrupt  # Another host's: this one must not look finished either.

    def _resume(self) -> list[Metrics]:
        """Goes on from the newest checkpoint that is whole, and returns the metrics up to it."""
        workdir = self._workdir
        history = read_metrics(workdir.path) if workdir.holds_run() else []
        names = [path.name for path in checkpoints.list_checkpoints(workdir.checkpoints)]
        if _hosts_differ(repr((self._run.settings, names)).encode()):
            raise UserError(
                "the hosts differ in their settings or checkpoints; give each the same flags, and "
                "one work directory that all can reach"
            )
        checkpoints.load_newest(workdir.checkpoints, self._restore)
        if not self._sum("iterations") and len(history) > 1:  # The first iteration is always saved.
            raise UserError(f"the checkpoints of {workdir} are gone; restore them")
        self._context.history = [m for m in history if m["iteration"] <= self._sum("iterations")]
        return self._context.history

    def _restore(self, path: Path) -> None:
        """Restores a checkpoint, or raises and changes nothing if it is damaged."""
        header = checkpoints.load_header(path)
        network = checkpoints.load_arrays(path, "network")
        is_old = header["format_version"] == 1
        stages = self._run.stages
        self._require_unedited(header)
        stored = upgraded_counters(header) if is_old else header["stages"]
        counters = {name: Counters(**stored[name]) for name in stages}
        begun = [name for name in stages if counters[name].iterations and stages[name].makes]
        if is_old and isinstance(stage := stages[begun[0]], SelfPlayStage):
            own = counters[stage.name]
            each = stage.system.positions_per_iteration * stage.plays
            counters[stage.name] = own.replace(positions=own.iterations * each)
            states = {stage.name: stage.upgraded(path, own, self._run.seed)}
        else:
            shapes = {name: stages[name].shapes(counters[name]) for name in begun}
            states = checkpoints.load_tree(path, "state", shapes, resized) if shapes else {}
        self._context.params = traverse_util.unflatten_dict(network, sep=checkpoints.SEPARATOR)
        self._states = states
        self._counters = counters
        self._saved = counters

    def _save(self) -> None:
        """Writes a checkpoint, unless nothing has changed.

        The network is a tree of its own, so that a player need not read the replay buffer.
        """
        if self._counters == self._saved:
            return
        network = self._network()
        states = {name: s for name, s in self._states.items() if s}
        # Only one host's copy is saved, so one that had drifted would otherwise go unnoticed.
        weights = [getattr(each, "weights", each).trained for each in states.values()]
        if _hosts_differ(b"".join(np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(weights))):
            raise RunError("the hosts' weights differ; give them the same devices and libraries")
        trees = {"network": network.params} | ({"state": states} if states else {})
        stages = {name: dataclasses.asdict(each) for name, each in self._counters.items()}
        header = network_header(network) | {"stages": stages, "optimizer": self._optimizer_marks()}
        header["code"] = {name: self._code[name] for name in stages if stages[name]["iterations"]}
        workdir = self._workdir
        iteration = self._sum("iterations")
        checkpoints.save(
            workdir.checkpoints, iteration, trees, header, is_shared=not workdir.mirror
        )
        workdir.upload()
        self._saved = self._counters

    def _prepare(self, name: str) -> None:
        context = self._context
        context.counters = self._counters[name]
        context.total = self._total(name)
        context.earlier = Counters(
            iterations=self._sum("iterations") - context.counters.iterations,
            seconds=self._sum("seconds") - context.counters.seconds,
        )
        self._states[name] = self._run.stages[name].prepare(self._states.get(name), context)

    def _iterate(self, name: str) -> Metrics:
        stage = self._run.stages[name]
        context = self._context
        self._prepare(name)
        progress = context.progress
        self._tick()
        if not context.counters.iterations:
            context.counters = context.counters.replace(warm_up_seconds=context.counters.seconds)
        state, line = stage.iterate(self._states[name], context, progress)
        took = self._tick()
        before = context.counters
        self._counters = self._counters | {name: before}
        context.total = self._total(name)
        context.counters = before.replace(
            iterations=before.iterations + 1,
            games=before.games + line["games"],
            positions=before.positions + line["positions"],
            iteration_seconds=took if name in self._compiled else before.iteration_seconds,
        )
        self._compiled.add(name)
        is_last = context.is_last and before.iterations > 0
        if fault := _divergence(line, stage, is_last):
            cause = stage.part_at_fault(state) if fault == _NOT_FINITE else None
            advice = f"start a new run with a lower --{stage.prefix}optimizer.learning_rate"
            raise RunError(
                f"{fault} in iteration {self._sum('iterations') + 1}, which was not saved; "
                + (f"{cause}, whatever the weights" if cause else advice)
            )
        self._states[name], measures = stage.examine(state, context)
        context.params = merged(context.params, stage.params(self._states[name]))
        counters = context.counters
        run = self._run
        self._counters = self._counters | {name: counters}
        done = sum(run.shares[n] * self._counters[n].progress(self._total(n)) for n in run.wanted)
        return {
            "iteration": self._sum("iterations"),
            "seconds": self._sum("seconds"),
            "progress": done / sum(run.shares[each] for each in run.wanted),
            **({"stage": name} if stage.prefix else {}),
            **line,
            "games": counters.games,
            "positions": counters.positions,
            **counters.notes,
            **measures,
        }

    def _pending(self) -> list[str]:
        """Returns the stages to come. Self-play has left those before it behind."""
        wanted = self._run.wanted
        if self._counters.get(SelfPlayStage.name, Counters()).iterations:
            wanted = (SelfPlayStage.name,)
        return [n for n in wanted if not self._counters[n].is_complete(self._total(n))]

    def _total(self, name: str) -> Budget:
        """Returns a stage's budget.

        Whatever overran before a stage, such as starting up, is taken from it and the rest.
        """
        run = self._run
        share = self._run.shares[name]
        if run.totals.get(name, Budget()) != Budget():
            return run.totals[name]
        iterations = run.total.iterations and max(round(share * run.total.iterations), 1)
        if not run.total.minutes:
            return Budget(None, iterations)
        names = list(run.stages)
        start = self._counters[name].warm_up_seconds / 60
        earlier = names[: names.index(name)]
        later = names[names.index(name) :]
        left = run.total.minutes - start - sum(self._counters[n].seconds for n in earlier) / 60
        own = share * min(run.total.minutes, left / sum(run.shares[each] for each in later))
        return Budget(max(start + own, 0.001), iterations)

    def _tick(self) -> float:
        """Advances the run's clock, and returns the seconds that passed.

        It is the first host's, so that all follow one schedule and stop together.
        """
        now = time.time()
        context = self._context
        passed = float(hosts.from_each(now - self._last_tick)[0])
        self._last_tick = now
        context.counters = context.counters.replace(seconds=context.counters.seconds + passed)
        return passed

    def _sum(self, field: str) -> Any:
        return sum(getattr(counters, field) for counters in self._counters.values())

    def _network(self) -> Network:
        model = self._run.model
        game = self._run.game
        params = jax.device_get(self._context.params)
        return Network(model, game.source, params, behaviour_of(model, game))

    def _require_unedited(self, header: dict[str, Any]) -> None:
        """Refuses to go on with a user's part that does something else than it did."""
        run = self._run
        stored = header.get("behaviour", {}) | header.get("optimizer", {})
        found = (*behaviour_of(run.model, run.game), *self._optimizer_marks().items())
        names = {"game": run.game.source, "network": run.model.architecture}
        names |= {name: f"your {name}" for name in self._optimizer_marks()}
        require_same(from_json(stored), found, names, f"the run in {self._workdir}")
        for stage, digests in header.get("code", {}).items():
            for part, digest in digests.items():
                if self._code[stage].get(part, digest) != digest:
                    raise UserError(
                        f"the code of your {part} has changed since the run in {self._workdir} "
                        "began; undo that edit, or train a new run"
                    )

    def _optimizer_marks(self) -> dict[str, Any]:
        """Returns the marks by which an edit to an optimiser is noticed.

        Our optimisers are known by their settings, and a user's own only by its steps.
        """
        marks = {}
        for stage in self._run.stages.values():
            learner = getattr(getattr(stage, "system", stage), "learner", None)
            if steps := learner and learner.optimizer.trial_steps():
                marks[f"{stage.prefix}optimizer"] = steps
        return marks


def _divergence(line: Metrics, stage: Stage, is_last: bool) -> str | None:
    """Says what shows that training has diverged; or None."""
    if not all(map(math.isfinite, line.values())):
        return _NOT_FINITE
    limit = (_DIVERGED_AT_THE_END if is_last else _DIVERGED) * math.log(
        max(stage.game.num_actions, 2)
    )
    for name in (head.name for head in stage.heads if isinstance(head, PolicyHead)):
        if (loss := line.get(f"{name}_loss", 0)) > limit:
            return f"the {name} loss has diverged to {loss:.3g}"
    return None


def _hosts_differ(content: bytes) -> bool:
    return len(set(hosts.from_each(np.uint32(zlib.crc32(content))).tolist())) > 1
