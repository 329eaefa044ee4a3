"""The host's side of a run: iterate, log, save and resume."""

import concurrent.futures
import contextlib
import dataclasses
import logging
import time
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np

from alphazero_jax.config import TrainConfig
from alphazero_jax.errors import RunError, UserError
from alphazero_jax.networks.files import load_network, network_header, save_network
from alphazero_jax.networks.network import Network
from alphazero_jax.play.selfplay import Tally
from alphazero_jax.reports.page import report
from alphazero_jax.storage import checkpoints
from alphazero_jax.storage.files import writing
from alphazero_jax.storage.metrics import Metrics, MetricsLog, read_metrics
from alphazero_jax.storage.workdir import Workdir
from alphazero_jax.training import snapshots
from alphazero_jax.training.interrupts import deferred_interrupts
from alphazero_jax.training.programs import Programs, TrainState
from alphazero_jax.training.update import LossSums

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class _Counters:
    """How far a run has come. A checkpoint holds these beside its arrays."""

    iteration: int = 0
    games: int = 0
    seconds: float = 0.0
    iteration_seconds: float = 0.0

    def progress(self, config: TrainConfig) -> float:
        by_iterations = self.iteration / config.iterations if config.iterations else 0.0
        by_clock = self.seconds / (60 * config.minutes) if config.minutes else 0.0
        return min(1.0, max(by_iterations, by_clock))

    def is_complete(self, config: TrainConfig) -> bool:
        """A run by the clock ends when one more iteration would overrun its minutes."""
        after_next = dataclasses.replace(self, seconds=self.seconds + self.iteration_seconds)
        return after_next.progress(config) >= 1


def run_training(
    run: Workdir,
    config: TrainConfig,
    programs: Programs,
    *,
    started: float,
    on_iteration: Callable[[Metrics], object] | None,
    profile: bool,
) -> None:
    """Takes the run in a locked work directory to its total, and writes its report."""
    history = read_metrics(run.path) if run.holds_run() else []
    restored = checkpoints.load_newest(run.checkpoints, lambda path: _restore(path, programs))
    if restored is None and len(history) > 1:  # The first iteration is always saved.
        raise UserError(
            f"the checkpoints of {run.path} are gone; restore them or use a new workdir"
        )
    state, counters = restored or (None, _Counters())
    history = [line for line in history if line["iteration"] <= counters.iteration]

    run.write_config(config)
    with writing(run.path):
        checkpoints.discard_after(run.checkpoints, counters.iteration)
        snapshots.discard_after(run, counters.iteration)
    with contextlib.closing(MetricsLog(run, history)) as log:
        if counters.is_complete(config):
            _log.warning("this run has reached its total; raise --minutes or --iterations to go on")
            report(run.path)
            return
        trainer = _Trainer(run, config, programs, state, counters, started)
        with deferred_interrupts() as interrupted:
            while not (trainer.counters.is_complete(config) or interrupted()):
                with jax.profiler.trace(run.profile) if profile else contextlib.nullcontext():
                    line = trainer.iterate()
                profile = False
                line |= trainer.snapshot_if_due(history)
                history.append(line)
                log.append(line)
                trainer.save(only_if_due=True)
                if on_iteration:
                    on_iteration(line)
            trainer.save()
            report(run.path)


class _Trainer:
    """The one mutable thing in a run: its current state, on the devices."""

    def __init__(
        self,
        run: Workdir,
        config: TrainConfig,
        programs: Programs,
        state: TrainState | None,
        counters: _Counters,
        started: float,
    ) -> None:
        self._run, self._config, self._programs = run, config, programs
        self.counters = self._saved = counters
        self._clock_zero = started - counters.seconds
        self._seed = np.int32(config.seed)

        # XLA compiles outside the GIL, so one program compiles while the next is traced.
        with concurrent.futures.ThreadPoolExecutor() as pool:
            arguments = programs, programs.shapes(), self._seed, np.int32(0)
            play = pool.submit(Programs.play.lower(*arguments).compile)
            update = pool.submit(Programs.update.lower(*arguments, np.float32(0)).compile)
            self._state = self._first_state() if state is None else state
            self._play, self._update = play.result(), update.result()

    def iterate(self) -> Metrics:
        """Plays and learns one iteration, and returns its line of metrics."""
        before, began = self.counters, self._seconds()
        iteration, progress = np.int32(before.iteration), np.float32(before.progress(self._config))
        state, tally = self._play(self._state, self._seed, iteration)
        tally = jax.tree.map(np.sum, jax.device_get(tally))
        played = self._seconds()
        weights, losses, is_finite = self._update(state, self._seed, iteration, progress)
        if not is_finite:
            raise RunError(
                f"the loss is not finite in iteration {before.iteration + 1}, which was not saved; "
                "start a new run with a lower --optimizer.learning_rate"
            )
        self._state, now = state.replace(weights=weights), self._seconds()
        self.counters = _Counters(
            before.iteration + 1, before.games + int(tally.games), now, now - began
        )
        return self._metrics(tally, jax.device_get(losses)) | {"selfplay_seconds": played - began}

    def snapshot_if_due(self, history: list[Metrics]) -> Metrics:
        config, iteration = self._config, self.counters.iteration
        if iteration % config.monitor.snapshot_every and not self.counters.is_complete(config):
            return {}
        size = self._programs.game.go.size
        snapshots.save_sample_games(self._run, size, iteration, self._state.lanes.previous)
        return snapshots.take_snapshot(
            self._run, config, self._network(self._state), iteration, history
        )

    def save(self, *, only_if_due: bool = False) -> None:
        counters, saved, state = self.counters, self._saved, self._state
        is_due = counters.seconds - saved.seconds >= self._config.monitor.checkpoint_seconds
        if counters == saved or (only_if_due and saved.iteration and not is_due):
            return
        # The network is a tree of its own, so that a player need not read the replay window.
        trees = {"network": state.weights.playing, "state": _without_network(state)}
        header = network_header(self._network(state)) | {"counters": dataclasses.asdict(counters)}
        checkpoints.save(self._run.checkpoints, counters.iteration, trees, header)
        self._saved = counters

    def _first_state(self) -> TrainState:
        source = self._config.initial_network
        params = None if source is None else load_network(source).params
        state: TrainState = self._programs.start(self._seed, params)
        save_network(self._network(state), self._run.snapshot_file(0))
        return state

    def _network(self, state: TrainState) -> Network:
        return Network(
            self._config.network, self._config.game, jax.device_get(state.weights.playing)
        )

    def _seconds(self) -> float:
        return time.time() - self._clock_zero

    def _metrics(self, tally: Tally, losses: LossSums) -> Metrics:
        counters, positions = self.counters, self._config.positions_per_iteration
        line: Metrics = {
            "iteration": counters.iteration,
            "seconds": counters.seconds,
            "progress": counters.progress(self._config),
            "games": counters.games,
            "positions": counters.iteration * positions,
            "positions_per_second": positions / counters.iteration_seconds,
        }
        for head, (total, weight) in losses.items():
            line[f"{head}_loss"] = float(total / weight) if weight else 0.0
        if tally.games:
            line["game_length"] = float(tally.moves / tally.games)
            line["black_win_rate"] = float(tally.black_wins / tally.games)
        return line


def _without_network(state: TrainState) -> TrainState:
    return state.replace(weights=state.weights.replace(playing=None))


def _restore(path: Path, programs: Programs) -> tuple[TrainState, _Counters]:
    shapes = programs.shapes()
    state = checkpoints.load_tree(path, "state", _without_network(shapes))
    playing = checkpoints.load_tree(path, "network", shapes.weights.playing)
    state = state.replace(weights=state.weights.replace(playing=playing))
    on_devices = jax.device_put(state, jax.tree.map(lambda shape: shape.sharding, shapes))
    return on_devices, _Counters(**checkpoints.load_header(path)["counters"])
