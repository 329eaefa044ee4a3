"""The stages in which a whole network learns from people's games: their moves, and who won."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax import Array

from alphazero_jax import runtime
from alphazero_jax.config.selfplay import LossConfig
from alphazero_jax.config.stages import ImitationConfig
from alphazero_jax.games.game import make_game
from alphazero_jax.games.go.darkforest_planes import with_rank
from alphazero_jax.networks import network
from alphazero_jax.networks.parts import Parts, can_have
from alphazero_jax.networks.signature import Evaluation, Inputs
from alphazero_jax.records.drawing import Drawn
from alphazero_jax.records.packing import pack_planes, unpack_planes
from alphazero_jax.storage.metrics import Metrics
from alphazero_jax.training.losses import territory_losses
from alphazero_jax.training.optimizers import Optimizer, Weights
from alphazero_jax.training.stages.imitation import Imitation, Lessons, Measures
from alphazero_jax.training.stages.library import Split


class Seen(struct.PyTreeNode):
    """`[N]` positions from the mover's side. Whatever has the board's shape turns with it.

    Attributes:
        inputs: with packed planes.
        considered: `[N, size, size, 1]` the points that a player would consider.
        owners: `[N, size, size, 1]` as in `Drawn`.
        komi: what it adds to the mover's score.
    """

    inputs: Inputs
    considered: Array
    owners: Array | None
    komi: Array


@dataclasses.dataclass(frozen=True)
class Prediction(Imitation):
    """Darkforest's network predicts the next `network.steps` moves, and any other the result too.

    It goes on from the network that the run has, and starts afresh without one.
    """

    loss: LossConfig = LossConfig()

    name = "supervised"
    makes = ("supervised",)

    def start(self, parts: Parts, key: Array) -> Weights:
        variables = parts.get("supervised") or network.init_params(self.network, self.game, key)
        return Optimizer(self.config.optimizer).start(variables)

    def parts(self, state: Weights) -> Parts:
        return {"supervised": state.playing}

    def encode(self, drawn: Drawn) -> Seen:
        def seen(drawn: Drawn) -> Seen:
            states = jax.vmap(self.game.bitset.state_of)(drawn.boards)
            inputs = network.encode(self.network, self.game, states)
            planes = inputs.planes
            if self.network.has_darkforests_planes:
                planes = jax.vmap(with_rank)(planes, drawn.opponent_ranks)
            points = network.considered_moves(self.network, self.game, states)[:, :-1]
            considered, owners = jax.tree.map(
                lambda f: f.reshape(*planes.shape[:3], 1), (points, drawn.owners)
            )
            komi = -drawn.boards.position.sign * drawn.boards.position.komi
            return Seen(inputs.replace(planes=planes), considered, owners, komi)

        found: Seen = runtime.in_groups(seen, drawn)
        # Packing inside the loop would make XLA work out the planes again for every byte.
        packed, _ = pack_planes(self.game.traits, found.inputs.planes)
        return found.replace(inputs=found.inputs.replace(planes=packed))

    def measure(self, parts: Parts, lessons: Lessons) -> Measures:
        inputs = self._unpacked(lessons.inputs.inputs)
        evaluation = network.predict(self.network, self.game, parts["supervised"], inputs)
        logits = evaluation.logits[:, :-1]
        logits = jnp.where(lessons.inputs.considered.reshape(logits.shape), logits, -jnp.inf)
        measures = {"move_accuracy": jnp.argmax(logits, axis=1) == lessons.moves}
        if self._has_value:
            measures["value_error"] = jnp.square(evaluation.value - lessons.outcomes)
        return measures

    def objective(self, variables: Any, batch: Lessons) -> tuple[Array, tuple[Measures, Any]]:
        evaluation, statistics = network.predict_in_training(
            self.network, self.game, variables, self._unpacked(batch.inputs.inputs), runtime.AXIS
        )
        losses = self.losses(evaluation, batch).items()
        means = {name: (batch.weights * each).mean() for name, each in losses}
        total = self.loss.policy * (means["policy_loss"] + means.get("later_loss", 0))
        for head in ("value", "ownership", "score"):
            total += getattr(self.loss, head) * means.get(f"{head}_loss", 0)
        if self.loss.l2:
            total += self.loss.l2 * optax.tree.norm(variables["params"], squared=True)
        return total, (means, statistics)

    def losses(self, evaluation: Evaluation, batch: Lessons) -> Measures:
        """The k-th next move has the weight 1 / k. What a record does not give has none."""
        surprise = functools.partial(optax.softmax_cross_entropy_with_integer_labels, axis=-1)
        losses = {"policy_loss": jnp.asarray(surprise(evaluation.logits, batch.moves))}
        if self.network.steps > 1:
            is_stone = batch.later < self.game.go.size**2
            later = jnp.where(is_stone, surprise(evaluation.later_logits, batch.later), 0)
            losses["later_loss"] = (later / jnp.arange(2, self.network.steps + 1)).sum(axis=1)
        if self._has_value:
            errors = jnp.square(evaluation.value - jnp.nan_to_num(batch.outcomes))
            losses["value_loss"] = jnp.where(jnp.isnan(batch.outcomes), 0, errors)
        if batch.inputs.owners is not None:
            owners = batch.inputs.owners.reshape(len(batch.moves), -1).astype(jnp.float32)
            found = territory_losses(evaluation, owners, owners.sum(axis=1) + batch.inputs.komi)
            losses |= {f"{head}_loss": each for head, each in found.items()}
        return losses

    @property
    def _has_value(self) -> bool:
        return "value" in can_have(self.network)

    def _unpacked(self, inputs: Inputs) -> Inputs:
        like = network.input_shapes(self.network, self.game).planes
        return inputs.replace(planes=unpack_planes(self.game.traits, like, inputs.planes, None))


@dataclasses.dataclass(frozen=True)
class FineTuning(Prediction):
    name = "fine_tune"

    @property
    def needs(self) -> tuple[str, ...]:
        return ("supervised",)


def measure_on_records(tested: network.Network, records: Split, komi: float) -> Metrics:
    """Returns any network's accuracy and value error on people's held-out games.

    `komi` stands in where a record has none.
    """
    mesh, usual = runtime.make_mesh(), ImitationConfig()
    config = usual.updated({"games": runtime.round_up(usual.games, mesh.size)})
    stage = Prediction(make_game(tested.game), komi, tested.config, mesh, config)
    return stage.test({"supervised": tested.params}, records, config.tested // config.positions)
