"""Runs a recipe's stages in order, each to its own total, in one work directory."""

import dataclasses
import time
from pathlib import Path
from typing import Any

import jax

from alphazero_jax import runtime
from alphazero_jax.config.run import TrainConfig
from alphazero_jax.config.stages import STAGES
from alphazero_jax.errors import RunError, UserError
from alphazero_jax.networks.files import load_network, network_header
from alphazero_jax.networks.network import Network
from alphazero_jax.networks.parts import PARTS, join_parts, split_parts
from alphazero_jax.storage import checkpoints
from alphazero_jax.storage.metrics import Metrics
from alphazero_jax.storage.workdir import Workdir
from alphazero_jax.training.losses import divergence
from alphazero_jax.training.stages.catalogue import state_shapes
from alphazero_jax.training.stages.library import Library
from alphazero_jax.training.stages.stage import Stage, Turn


@dataclasses.dataclass(frozen=True)
class _Counters:
    """How far one stage has come."""

    iterations: int = 0
    games: int = 0
    positions: int = 0
    seconds: float = 0.0
    iteration_seconds: float = 0.0


class Pipeline:
    """A `Course`. A stage that has begun keeps its state, so a higher total takes it further."""

    def __init__(
        self, run: Workdir, config: TrainConfig, stages: dict[str, Stage], started: float
    ) -> None:
        self._run, self._config, self._stages = run, config, stages
        self._library, self._clock_zero = Library(run, config), started
        is_given = {"value_games": bool(config.games_from)}
        self._wanted = [name for name in config.wanted_stages if not is_given.get(name)]
        self._shares, self._counters = config.shares, dict.fromkeys(stages, _Counters())
        self._states: dict[str, Any] = {}
        self._parts: dict[str, Any] = {}
        self._seconds = 0.0
        self._saved = 0, 0.0
        self._compiled: set[str] = set()

    @property
    def iteration(self) -> int:
        return sum(counters.iterations for counters in self._counters.values())

    @property
    def is_complete(self) -> bool:
        return not self._pending()

    @property
    def network(self) -> Network:
        config, parts = self._config, jax.device_get(self._parts)
        return Network(config.network, config.game, join_parts(config.network, parts))

    def restore(self, checkpoint: Path) -> None:
        header = checkpoints.load_header(checkpoint)
        counters = {name: _Counters(**each) for name, each in header["stages"].items()}
        begun = [
            name
            for name, stage in self._stages.items()
            if counters[name].iterations and stage.makes
        ]
        shapes = {name: state_shapes(self._stages[name]) for name in begun}
        states = checkpoints.load_tree(checkpoint, "state", shapes) if shapes else {}
        self._parts = self._parts_of(checkpoint.absolute())
        self._states, self._counters = self._placed(states), counters
        self._seconds = header["seconds"]
        self._clock_zero -= self._seconds
        self._saved = self.iteration, self._seconds

    def prepare(self) -> None:
        if self._config.initial_network and not self.iteration:
            self._parts = self._parts_of(self._config.initial_network)
        pending, available = self._pending(), set(self._parts)
        for stage in (self._stages[name] for name in pending):
            for part in (part for part in stage.needs if part not in available):
                what, maker = PARTS[part]
                raise UserError(
                    f"the {stage.name} stage needs the {what}; run --stage={maker} first, or name "
                    "a run that has it in --initial_network"
                )
            available |= set(stage.makes)
        for name in pending:
            if name != "value" or "value_games" not in pending:
                self._stages[name].check(self._library)

    def begin(self) -> None:
        """A stage compiles when its turn comes."""

    def iterate(self, history: list[Metrics]) -> Metrics:
        name, began = self._pending()[0], time.time()
        stage, before, seed = self._stages[name], self._counters[name], self._config.seed
        if name not in self._states:
            key = jax.random.fold_in(jax.random.key(seed), STAGES.index(name))
            self._states[name] = self._placed(jax.jit(stage.start)(self._parts, key))
        seeds = seed, STAGES.index(name), before.iterations
        turn = Turn(
            seeds, before.iterations, self._progress(name), before.games, self._parts, self._library
        )
        self._states[name], line = stage.iterate(self._states[name], turn)
        self._parts = self._parts | dict(stage.parts(self._states[name]))

        took, is_warm = time.time() - began, name in self._compiled
        self._compiled.add(name)
        if self._has_own_totals():  # Starting up and saving are then on a stage's clock.
            began = self._clock_zero + self._seconds
        self._counters[name] = _Counters(
            iterations=before.iterations + 1,
            games=before.games + line["games"],
            positions=before.positions + line["positions"],
            seconds=before.seconds + time.time() - began,
            iteration_seconds=took if is_warm else before.iteration_seconds,
        )
        self._seconds = time.time() - self._clock_zero
        counters, is_last = self._counters[name], name not in self._pending()
        actions, has_learned = stage.game.num_actions, before.iterations > 0
        if fault := divergence(line, actions, is_last=is_last and has_learned):
            raise RunError(
                f"{fault} in the {name} stage, which was not saved; start a new run with a lower "
                f"--{name}.optimizer.learning_rate"
            )
        if is_last or counters.iterations % self._config.monitor.snapshot_every == 0:
            line |= stage.examine(self._states[name], turn, is_last=is_last)
            self._counters[name] = dataclasses.replace(
                counters, seconds=before.seconds + time.time() - began
            )
            self._seconds = time.time() - self._clock_zero
            if not is_last and name not in self._pending():  # That test used up its time.
                line |= stage.examine(self._states[name], turn, is_last=True)
        done = sum(self._shares[each] * min(self._progress(each), 1) for each in self._wanted)
        return line | {
            "iteration": self.iteration,
            "seconds": self._seconds,
            "progress": done / sum(self._shares[each] for each in self._wanted),
            "stage": name,
            "games": counters.games,
            "positions": counters.positions,
        }

    def save(self, *, only_if_due: bool = False) -> None:
        """Besides the clock, the start and the end of a stage make a save due."""
        (iteration, seconds), pending = self._saved, self._pending()
        is_due = self._seconds - seconds >= self._config.monitor.checkpoint_seconds
        is_between = pending and self._counters[pending[0]].iterations <= 1
        if self.iteration != iteration and (is_due or is_between or not only_if_due):
            network, states = self.network, {k: v for k, v in self._states.items() if v}
            trees = {"network": network.params} | ({"state": states} if states else {})
            stages = {name: dataclasses.asdict(each) for name, each in self._counters.items()}
            header = network_header(network) | {"stages": stages, "seconds": self._seconds}
            checkpoints.save(self._run.checkpoints, self.iteration, trees, header)
            self._saved = self.iteration, self._seconds

    def _pending(self) -> list[str]:
        """A stage by the clock ends when one more iteration would overrun it."""
        return [
            name
            for name in self._wanted
            if not self._counters[name].iterations or self._progress(name, ahead=1) < 1
        ]

    def _progress(self, name: str, ahead: int = 0) -> float:
        config, own, counters = self._config, getattr(self._config, name), self._counters[name]
        iterations, seconds = own.iterations, own.minutes and 60 * own.minutes
        if not (iterations or seconds):
            iterations = config.iterations and max(round(self._shares[name] * config.iterations), 1)
            seconds = config.minutes and self._share_of(60 * config.minutes, name)
        by_iterations = counters.iterations / iterations if iterations else 0.0
        by_clock = (
            (counters.seconds + ahead * counters.iteration_seconds) / seconds if seconds else 0.0
        )
        return float(max(by_iterations, by_clock))

    def _share_of(self, total: float, name: str) -> float:
        """Whatever overran before a stage, such as starting up, is taken from it and the rest."""
        if self._has_own_totals():
            return self._shares[name] * total
        later = [each for each in self._stages if STAGES.index(each) >= STAGES.index(name)]
        left = total - self._seconds + sum(self._counters[each].seconds for each in later)
        return max(
            self._shares[name] * min(total, left / sum(self._shares[each] for each in later)), 1e-9
        )

    def _has_own_totals(self) -> bool:
        stages = (getattr(self._config, name) for name in self._stages)
        return any(stage.minutes or stage.iterations for stage in stages)

    def _parts_of(self, source: Path | str) -> Any:
        return self._placed(split_parts(self._config.network, load_network(source).params))

    def _placed(self, tree: Any) -> Any:
        """Everything lies the same way, whatever it came from, so that nothing compiles twice."""
        mesh = self._stages["supervised"].mesh
        return jax.device_put(tree, runtime.shardings(mesh, runtime.REPLICATED))
