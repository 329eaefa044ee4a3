"""`OneHostStage`: the base of the stages that come before self-play, or do without it."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

import jax
from jax import Array
from jax.sharding import Mesh

from alphazero_jax import runtime
from alphazero_jax.config.settings import Settings, setting
from alphazero_jax.errors import UserError
from alphazero_jax.games.game import Game
from alphazero_jax.models.model import Model, Params
from alphazero_jax.runtime import REPLICATED
from alphazero_jax.training.costs import Cost
from alphazero_jax.training.stage import Budget, Context, Counters, Stage


@dataclasses.dataclass(frozen=True)
class OneHostStage(Stage, Settings):
    """A stage whose whole state is on every device. It is static, so its programs compile once."""

    game: Game
    model: Model
    _: dataclasses.KW_ONLY
    games: int = setting(512, "This stage's games per iteration.", low=1, high=2**20)
    share: float = 1.0
    budget: Budget = dataclasses.field(default=Budget(), compare=False)
    mesh: Mesh = dataclasses.field(default_factory=lambda: runtime.make_mesh(1))

    def on(self, mesh: Mesh) -> Self:
        if jax.process_count() > 1:
            raise UserError("a run on records trains on one host; leave out the flags for several")
        return dataclasses.replace(self, mesh=mesh)

    def start(self, params: Params, key: Array) -> Any:
        """Returns its first state, from the run's network so far."""
        return None

    def shapes(self, counters: Counters) -> Any:
        everywhere = runtime.shardings(self.mesh, REPLICATED)
        shapes = jax.eval_shape(self.start, self.model.param_shapes(self.game), jax.random.key(0))
        return jax.tree.map(lambda shape: shape.update(sharding=everywhere), shapes)

    def prepare(self, state: Any, context: Context) -> Any:
        if state is None:  # It lies as a restored one would, so that nothing compiles twice.
            return self.everywhere(jax.jit(self.start)(context.params, context.key(self.name)))
        return state

    def everywhere(self, tree: Any) -> Any:
        return jax.device_put(tree, runtime.shardings(self.mesh, REPLICATED))

    def on_devices(self, function: Callable[..., Any], specs: Any, out: Any) -> Callable[..., Any]:
        return runtime.on_each_device(function, self.mesh, specs, out)

    def cost_of(self, played: int, learned: int, sharded_bytes: int) -> Cost:
        memory = sharded_bytes // self.mesh.size + 3 * runtime.tree_bytes(self.shapes(Counters()))
        return Cost(played, learned, {f"{self.name}.games or the network's size": memory})
