"""The one mutable thing in a run: its current state on the devices, and its counters."""

import concurrent.futures
import dataclasses
import logging
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from alphazero_jax import hosts, runtime
from alphazero_jax.config.run import TrainConfig
from alphazero_jax.errors import RunError
from alphazero_jax.game_names import GO_SIZES
from alphazero_jax.networks.files import load_network, save_network
from alphazero_jax.networks.network import Network, Params
from alphazero_jax.play.resignation import Calibration
from alphazero_jax.storage.metrics import Metrics
from alphazero_jax.storage.workdir import Workdir
from alphazero_jax.training import samples, saving
from alphazero_jax.training.gating import hold_gate
from alphazero_jax.training.losses import divergence
from alphazero_jax.training.programs import Programs, TrainState
from alphazero_jax.training.rating import Rater, is_behind

_log = logging.getLogger(__name__)


class Trainer:
    """A `Course` of self-play. Every host makes the same calls in turn, and the first logs."""

    def __init__(
        self, run: Workdir, config: TrainConfig, programs: Programs, started: float
    ) -> None:
        self._run, self._config, self._on_own_board = run, config, programs
        self.counters = self._saved = saving.Counters()
        self._clock_zero, self._seed = started, np.int32(config.seed)
        self._actions, self._rater = programs.game.num_actions, Rater(run, config)

    def restore(self, checkpoint: Path) -> None:
        self._state, self.counters = saving.restore(checkpoint, self._on_own_board)
        self._saved = self.counters
        self._clock_zero -= self.counters.seconds

    def prepare(self) -> None:
        """Self-play needs nothing from outside."""

    def begin(self) -> None:
        if self._config.selfplay.precision == "bfloat16" and not runtime.has_bfloat16():
            _log.warning("these devices have no fast bfloat16, so self-play runs in float32")
        if self.iteration:
            self._compile()
        else:
            self._count(board=self._board_due())
            self._compile(self._first_state)

    @property
    def _programs(self) -> Programs:
        return self._on_own_board.on_board(self.counters.board)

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
        if self.counters.board and self._board_due() != self.counters.board:
            self._grow()
        config, before, began = self._config, self.counters, self._seconds()
        games = {} if config.games_from else self._play_games()
        played = self._seconds()
        losses = self._learn(before.progress(config))
        now = self._seconds()
        self._count(iteration=before.iteration + 1, seconds=now, iteration_seconds=now - began)
        if not before.iteration:
            self._count(warm_up_seconds=began)
        elif self.is_complete:
            self._require_sane(losses, self.iteration, is_last=True)

        positions = 0 if config.games_from else config.positions_per_iteration
        line = {"selfplay_seconds": played - began, **losses, **games}
        if positions:
            line["positions_per_second"] = positions / (now - began)
        if config.gate.every:
            line |= self._gate() if self._is_due(config.gate.every) else {}
            line["promotions"] = self.counters.promotions
        # The first host alone holds the ratings.
        is_owed = hosts.from_each(is_behind(config, self.counters, history))[0]
        if is_owed or self._is_due(config.monitor.snapshot_every):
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

    def _compile(self, new_state: Callable[[], TrainState] | None = None) -> None:
        """XLA compiles outside the GIL, so one program compiles while the next is traced."""
        programs = self._programs
        with concurrent.futures.ThreadPoolExecutor() as pool:
            arguments = programs, programs.shapes(), self._seed, np.int32(0), np.float32(0)
            if not self._config.games_from:
                play = Programs.play.lower(*arguments, self._simulations_due())
                self._play = pool.submit(play.compile)
            self._update = pool.submit(Programs.update.lower(*arguments).compile)
            if new_state:
                self._state = new_state()
            if self._config.monitor.pairs and not self._config.games_from and hosts.is_lead():
                both = self._play, self._update
                _, slower = concurrent.futures.wait(both, return_when="FIRST_COMPLETED")
                for program in slower:
                    self._rater.compile(self.network, meanwhile=program)

    def _board_due(self) -> int | None:
        """A raised total never takes a run back, and its last iteration is on its own board."""
        config, counters = self._config, self.counters
        after = dataclasses.replace(counters, iteration=counters.iteration + 1)
        size = config.growth.board_at(after.progress(config))
        return size and (max(size, counters.board or 0) if size < GO_SIZES[config.game] else None)

    def _simulations_due(self) -> np.int32 | None:
        config, progress = self._config, self.counters.progress(self._config)
        if config.growth.simulations == 1:
            return None
        return np.int32(config.growth.simulations_at(progress, config.search.simulations))

    def _grow(self) -> None:
        """Moves the weights to the next board, where the games and the replay start anew."""
        old = self._state
        self._count(board=self._board_due(), board_since=self.iteration)
        self._compile(lambda: self._start(old.network).replace(weights=old.weights, best=old.best))

    def _start(self, params: Params | None) -> TrainState:
        # It runs once, so optimising it on a CPU would cost more than it saves.
        quickly: Any = (
            {"xla_backend_optimization_level": 0} if jax.default_backend() == "cpu" else {}
        )
        start = Programs.start.lower(self._programs, self._seed, params).compile(quickly)
        state: TrainState = start(self._seed, params)
        return state

    def _first_state(self) -> TrainState:
        config = self._config
        source = config.initial_network
        state = self._start(None if source is None else load_network(source).params)
        if config.games_from:
            state = saving.with_games_from(Workdir.at(config.games_from), state, self._programs)
        if hosts.is_lead():
            save_network(saving.network_of(config, state), self._run.snapshot_file(0))
        return state

    def _play_games(self) -> Metrics:
        config, before = self._config, self.counters
        calibration = before.calibration or Calibration()
        simulations = self._simulations_due()
        self._state, by_lane = self._play.result()(
            self._state, self._seed, self._iteration_on_board(), calibration.threshold, simulations
        )
        by_lane, last_games = hosts.gathered((by_lane, self._state.lanes.previous))
        tally = jax.tree.map(lambda field: field.sum(axis=0), by_lane)
        self._count(games=before.games + int(tally.games))
        if hosts.is_lead() and not before.board:
            sample = last_games, by_lane.games > 0, config.monitor.opening_moves
            samples.log_openings(self._run, self._programs.game, before.iteration + 1, *sample)

        means = {"game_length": tally.moves, "black_win_rate": tally.first_wins}
        means["draw_rate"] = tally.draws
        line: Metrics = {} if simulations is None else {"simulations": int(simulations)}
        if config.growth.boards:
            line["board"] = self._programs.game.go.size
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
            self._state, self._seed, self._iteration_on_board(), np.float32(progress)
        )
        means = {
            f"{head}_loss": float(total / weight) if weight else 0.0
            for head, (total, weight) in jax.device_get(losses).items()
        }
        self._require_sane(means if is_finite else {"loss": math.nan}, iteration + 1)
        self._state = self._state.replace(weights=weights)
        return means

    def _require_sane(self, line: Metrics, iteration: int, *, is_last: bool = False) -> None:
        if fault := divergence(line, self._actions, is_last=is_last):
            raise RunError(
                f"{fault} in iteration {iteration}, which was not saved; "
                "start a new run with a lower --optimizer.learning_rate"
            )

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
        game, resigns = self._programs.game, config.resign.enabled
        samples.save_sample_games(self._run, game, iteration, games, resigns=resigns)
        network = self.network
        save_network(network, self._run.snapshot_file(iteration))
        return line | (
            self._rater.rate(network, self.counters, history) if config.monitor.pairs else {}
        )

    def _iteration_on_board(self) -> np.int32:
        return np.int32(self.iteration - self.counters.board_since)

    def _is_due(self, every: int) -> bool:
        return self.counters.iteration % every == 0 or self.counters.is_complete(self._config)

    def _count(self, **changes: Any) -> None:
        self.counters = dataclasses.replace(self.counters, **changes)

    def _seconds(self) -> float:
        """The first host's clock, so that all follow one schedule and stop together."""
        return float(hosts.from_each(time.time() - self._clock_zero)[0])
