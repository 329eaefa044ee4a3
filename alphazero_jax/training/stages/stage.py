"""What the pipeline asks of a stage, and what it gives one."""

import abc
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import pgx
from jax import Array
from jax.sharding import Mesh

from alphazero_jax import runtime
from alphazero_jax.config.network import NetworkConfig
from alphazero_jax.games.game import Game
from alphazero_jax.games.go.position import area_score
from alphazero_jax.networks.parts import Parts
from alphazero_jax.storage.metrics import Metrics
from alphazero_jax.training.stages.library import Library

_T = TypeVar("_T")


@dataclasses.dataclass(frozen=True)
class Turn:
    """One iteration of one stage.

    Attributes:
        seeds: whole numbers that no other iteration or run has.
        iteration: those that the stage has finished.
        progress: the share of its total that is done.
        games: those that it has counted.
        parts: the run's networks so far.
        library: the run's games.
    """

    seeds: Sequence[int]
    iteration: int
    progress: float
    games: int
    parts: Parts
    library: Library

    @property
    def random(self) -> np.random.Generator:
        return np.random.default_rng(self.seeds)

    @property
    def seed(self) -> np.int32:
        return np.int32(self.random.integers(2**31))


@dataclasses.dataclass(frozen=True)
class Cost:
    """One iteration's evaluations of a network, alone and with a gradient, and its bytes."""

    played: int
    learned: int
    memory: int


@dataclasses.dataclass(frozen=True)
class Stage(abc.ABC):
    """Static, so that its programs compile once. Its state is a tree of arrays, on every device."""

    game: Game
    komi: float
    network: NetworkConfig
    mesh: Mesh

    name: ClassVar[str]
    makes: ClassVar[tuple[str, ...]] = ()

    @property
    def needs(self) -> tuple[str, ...]:
        """The parts that it reads."""
        return ()

    def check(self, library: Library) -> None:  # noqa: B027
        """Refuses games that it cannot learn from."""

    def start(self, parts: Parts, key: Array) -> Any:
        """Returns its first state."""
        return None

    def parts(self, state: Any) -> Parts:
        """Returns what it `makes`."""
        return {}

    @abc.abstractmethod
    def iterate(self, state: Any, turn: Turn) -> tuple[Any, Metrics]:
        """The metrics have at least the `games` and `positions` of this iteration."""

    def examine(self, state: Any, turn: Turn, *, is_last: bool) -> Metrics:
        """Measures on held-out games, and at the end on more of them."""
        return {}

    @abc.abstractmethod
    def trace(self, state: Any, parts: Parts) -> None:
        """Traces an iteration on shapes."""

    @abc.abstractmethod
    def cost(self) -> Cost: ...

    def _on_devices(self, function: Callable[..., _T], specs: Any, out: Any) -> Callable[..., _T]:
        return runtime.on_each_device(function, self.mesh, specs, out)

    def _layer_bytes(self) -> int:
        """One position's activations in one layer, with the temporaries of its gradient."""
        return 4 * 4 * self.game.go.size**2 * self.network.channels


def device_key(seed: Array) -> Array:
    return runtime.device_key(jax.random.key(seed))


def black_results(game: Game, ends: pgx.State) -> Array:
    """Returns `[B]` 1, 0 or -1 for finished games, however long ago each ended."""
    positions = game.bitset.position(ends)
    return jnp.sign(jax.vmap(area_score)(positions.stones, positions.komi))
