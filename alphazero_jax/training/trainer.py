"""The one mutable thing in a run: its current state on the devices, and its counters."""

import concurrent.futures
import dataclasses
import time
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from alphazero_jax import hosts
from alphazero_jax.config.run import TrainConfig
from alphazero_jax.errors import RunError
from alphazero_jax.networks.files import load_network, save_network
from alphazero_jax.networks.network import Network
from alphazero_jax.play.resignation import Calibration
from alphazero_jax.storage.metrics import Metrics
from alphazero_jax.storage.workdir import Workdir
from alphazero_jax.training import samples, saving, snapshots
from alphazero_jax.training.gating import hold_gate
from alphazero_jax.training.programs import Programs, TrainState


class Trainer:
    """A `Course` of self-play. Every host makes the same calls in turn, and the first logs."""

    def __init__(
        self, run: Workdir, config: TrainConfig, programs: Programs, started: float
    ) -> None:
        self._run, self._config, self._programs = run, config, programs
        self.counters = self._saved = saving.Counters()
        self._clock_zero, self._seed = started, np.int32(config.seed)

    def restore(self, checkpoint: Path) -> None:
        self._state, self.counters = saving.restore(checkpoint, self._programs)
        self._saved = self.counters
        self._clock_zero -= self.counters.seconds

    def prepare(self) -> None:
        """Self-play needs nothing from outside."""

    def begin(self) -> None:
        config, programs = self._config, self._programs
        # XLA compiles outside the GIL, so one program compiles while the next is traced.
        with concurrent.futures.ThreadPoolExecutor() as pool:
            arguments = programs, programs.shapes(), self._seed, np.int32(0), np.float32(0)
            if not config.games_from:
                self._play = pool.submit(Programs.play.lower(*arguments).compile)
            self._update = pool.submit(Programs.update.lower(*arguments).compile)
            if not self.iteration:
                self._state = self._first_state()

    @property
    def iteration(self) -> int:
        return self.counters.iteration

    @property
    def is_complete(self) -> bool:
        return self.counters.is_complete(self._config)

    @property
    def network(self) -> Network:
        return saving.network_of(self._config, self._state)

    def iterate(self, history: list[Metrics]) -> Metrics:
        """Plays and learns one iteration, with any gate and snapshot, and returns its metrics."""
        config, before, began = self._config, self.counters, self._seconds()
        games = {} if config.games_from else self._play_games()
        played = self._seconds()
        losses = self._learn(before.progress(config))
        now = self._seconds()
        self._count(iteration=before.iteration + 1, seconds=now, iteration_seconds=now - began)

        positions = 0 if config.games_from else config.positions_per_iteration
        line = {"selfplay_seconds": played - began, **losses, **games}
        if positions:
            line["positions_per_second"] = positions / (now - began)
        if config.gate.every:
            line |= self._gate() if self._is_due(config.gate.every) else {}
            line["promotions"] = self.counters.promotions
        if self._is_due(config.monitor.snapshot_every):
            line |= self._snapshot(history)
        counters = self.counters
        return {
            "iteration": counters.iteration,
            "seconds": counters.seconds,
            "progress": counters.progress(config),
            "games": counters.games,
            "positions": counters.iteration * positions,
            **line,
        }

    def save(self, *, only_if_due: bool = False) -> None:
        counters, saved = self.counters, self._saved
        is_due = counters.seconds - saved.seconds >= self._config.monitor.checkpoint_seconds
        if counters != saved and (is_due or not only_if_due or not saved.iteration):
            saving.save(self._run, self._config, self._state, counters)
            self._saved = counters

    def _first_state(self) -> TrainState:
        config = self._config
        source = config.initial_network
        params = None if source is None else load_network(source).params
        # It runs once, so optimising it on a CPU would cost more than it saves.
        quickly: Any = (
            {"xla_backend_optimization_level": 0} if jax.default_backend() == "cpu" else {}
        )
        start = Programs.start.lower(self._programs, self._seed, params).compile(quickly)
        state: TrainState = start(self._seed, params)
        if config.games_from:
            state = saving.with_games_from(Workdir.at(config.games_from), state, self._programs)
        if hosts.is_lead():
            save_network(saving.network_of(config, state), self._run.snapshot_file(0))
        return state

    def _play_games(self) -> Metrics:
        config, before = self._config, self.counters
        calibration = before.calibration or Calibration()
        self._state, by_lane = self._play.result()(
            self._state, self._seed, np.int32(before.iteration), calibration.threshold
        )
        by_lane, last_games = hosts.gathered((by_lane, self._state.lanes.previous))
        tally = jax.tree.map(lambda field: field.sum(axis=0), by_lane)
        self._count(games=before.games + int(tally.games))
        if hosts.is_lead():
            sample = last_games, by_lane.games > 0, config.monitor.opening_moves
            samples.log_openings(self._run, self._programs.game, before.iteration + 1, *sample)

        means = {"game_length": tally.moves, "black_win_rate": tally.first_wins}
        means["draw_rate"] = tally.draws
        line: Metrics = {}
        if config.resign.enabled:
            means["resign_rate"] = tally.resigned
            tuned = calibration.after(config.resign, int(tally.games), tally.verdicts)
            self._count(calibration=tuned)
            line["resign_threshold"] = round(float(calibration.threshold), 2)
            line |= {"resignations_tested": tuned.tested, "false_resignations": tuned.failed}
        return line | {name: float(sum / tally.games) for name, sum in means.items() if tally.games}

    def _learn(self, progress: float) -> Metrics:
        iteration = self.counters.iteration
        weights, losses, is_finite = self._update.result()(
            self._state, self._seed, np.int32(iteration), np.float32(progress)
        )
        if not is_finite:
            raise RunError(
                f"the loss is not finite in iteration {iteration + 1}, which was not saved; "
                "start a new run with a lower --optimizer.learning_rate"
            )
        self._state = self._state.replace(weights=weights)
        return {
            f"{head}_loss": float(total / weight) if weight else 0.0
            for head, (total, weight) in jax.device_get(losses).items()
        }

    def _gate(self) -> Metrics:
        state, before = self._state, self.counters
        line = hold_gate(self._config, state.weights.playing, state.best, before.iteration)
        if line["promoted"]:
            # A copy, since self-play takes over the state's memory and cannot take any twice.
            self._state = state.replace(best=jax.tree.map(jnp.copy, state.weights.playing))
            if hosts.is_lead():
                save_network(self.network, self._run.snapshot_file(before.iteration))
        now, promotions = self._seconds(), before.promotions + line["promoted"]
        self._count(seconds=now, gate_seconds=now - before.seconds, promotions=promotions)
        return line

    def _snapshot(self, history: list[Metrics]) -> Metrics:
        config, iteration, line = self._config, self.counters.iteration, {}
        if config.games_from:
            found, errors, count = jax.device_get(self._programs.examine(self._state)).tolist()
            if count:
                line = {"move_accuracy": found / count, "value_error": errors / count}
        games = hosts.gathered(self._state.lanes.previous)
        if not hosts.is_lead():
            return line
        samples.save_sample_games(self._run, self._programs.game, iteration, games)
        return line | snapshots.take_snapshot(self._run, config, self.network, iteration, history)

    def _is_due(self, every: int) -> bool:
        return self.counters.iteration % every == 0 or self.counters.is_complete(self._config)

    def _count(self, **changes: Any) -> None:
        self.counters = dataclasses.replace(self.counters, **changes)

    def _seconds(self) -> float:
        """The first host's clock, so that all follow one schedule and stop together."""
        return float(hosts.from_each(time.time() - self._clock_zero)[0])
