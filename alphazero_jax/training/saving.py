"""A run's state in a checkpoint: its arrays, and how far it has come."""

import dataclasses
import math
import zlib
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from alphazero_jax import hosts
from alphazero_jax.config.run import TrainConfig
from alphazero_jax.errors import RunError, UserError
from alphazero_jax.networks.files import network_header
from alphazero_jax.networks.network import Network, Params
from alphazero_jax.play.resignation import Calibration
from alphazero_jax.storage import checkpoints
from alphazero_jax.storage.workdir import Workdir
from alphazero_jax.training.programs import Programs, TrainState


@dataclasses.dataclass(frozen=True)
class Counters:
    """How far a run has come. Every host holds the same.

    `board` is the size that self-play is on, if that is smaller than the game's, and `board_since`
    the iterations before it came to its present size. The `warm_up_seconds` before the first
    iteration count towards the total, but schedules begin after them.
    """

    iteration: int = 0
    games: int = 0
    seconds: float = 0.0
    iteration_seconds: float = 0.0
    promotions: int = 0
    gate_seconds: float = 0.0
    calibration: Calibration | None = None
    board: int | None = None
    board_since: int = 0
    warm_up_seconds: float = 0.0

    def progress(self, config: TrainConfig) -> float:
        by_iterations = self.iteration / config.iterations if config.iterations else 0.0
        total, start = 60 * (config.minutes or math.inf), self.warm_up_seconds
        by_clock = (self.seconds - start) / (total - start) if self.seconds < total else 1.0
        return min(1.0, max(by_iterations, by_clock))

    def is_complete(self, config: TrainConfig) -> bool:
        """A run by the clock ends when one more iteration and a last gate would overrun it."""
        after_next = self.seconds + self.iteration_seconds + self.gate_seconds
        return dataclasses.replace(self, seconds=after_next).progress(config) >= 1


def network_of(config: TrainConfig, state: TrainState) -> Network:
    return Network(config.network, config.game, jax.device_get(state.network))


def save(run: Workdir, config: TrainConfig, state: TrainState, counters: Counters) -> None:
    """Saves the network as a tree of its own, so that a player need not read the replay window."""
    network = network_of(config, state)
    _require_agreement(jax.device_get(state.weights.trained))
    trees = {"network": network.params, "state": _with_network(state, None, config)}
    header = network_header(network) | {"counters": dataclasses.asdict(counters)}
    checkpoints.save(run.checkpoints, counters.iteration, trees, header)


def restore(path: Path, programs: Programs) -> tuple[TrainState, Counters]:
    """`programs` are those of the game's own board."""
    counters = dict(checkpoints.load_header(path)["counters"])
    shapes, config = programs.on_board(counters.get("board")).shapes(), programs.config
    state = checkpoints.load_tree(path, "state", _with_network(shapes, None, config))
    network = checkpoints.load_tree(path, "network", shapes.network)
    if counters.get("calibration"):
        counters["calibration"] = Calibration(**counters["calibration"])
    return _with_network(state, network, config), Counters(**counters)


def with_games_from(source: Workdir, state: TrainState, programs: Programs) -> TrainState:
    """Returns `state` with the replay window of another run."""
    shapes: Any = {"ring": programs.shapes().ring}

    def load(path: Path) -> Any:
        if checkpoints.load_header(path)["counters"].get("board"):
            raise UserError(
                f"the run in {source.path} is on a small board; let it train for longer"
            )
        return checkpoints.load_tree(path, "state", shapes)

    stored = checkpoints.load_newest(source.checkpoints, load)
    if stored is None or not jnp.any(stored["ring"].result.known):
        raise UserError(f"the run in {source.path} has no finished game; let it train for longer")
    return state.replace(ring=stored["ring"])


def _with_network(state: TrainState, network: Params, config: TrainConfig) -> TrainState:
    if config.gate.every:
        return state.replace(best=network)
    return state.replace(weights=state.weights.replace(playing=network))


def _require_agreement(params: Params) -> None:
    """Only one host's copy is saved, so a host that had drifted would otherwise go unnoticed."""
    digest = zlib.crc32(b"".join(leaf.tobytes() for leaf in jax.tree.leaves(params)))
    if len(set(hosts.from_each(np.uint32(digest)).tolist())) > 1:
        raise RunError("the hosts hold different weights; give them the same devices and libraries")
