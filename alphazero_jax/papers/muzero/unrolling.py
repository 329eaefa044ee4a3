"""Unrolled training, as one more head: the policy and the value some played moves later."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from alphazero_jax.games.game import Game, Symmetry
from alphazero_jax.learning.heads import Head, PolicyHead, ValueHead, has_finished
from alphazero_jax.learning.selfplay import Transition
from alphazero_jax.models.model import Evaluation
from alphazero_jax.settings import setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class UnrolledHead(Head):
    """Each of its steps has the losses of `policy` and `value`, and weighs one over their number.

    The players are taken to alternate. After the end, moves are random and the result stays.
    """

    name: str = "unrolled"
    weight: float = setting(1.0, "Weight of the unrolled steps together.", low=0)
    steps: int = setting(5, "Moves over which the model is unrolled.", low=1, high=64)
    policy: PolicyHead = PolicyHead()
    value: ValueHead = ValueHead()

    def record(self, game: Game, transitions: Transition) -> Any:
        # A head gets no key, but the low bits of a search's value are as good as random.
        noise = jax.lax.bitcast_convert_type(transitions.value, jnp.uint32)
        own = {"move": jnp.int16(transitions.move), "random": jnp.int16(noise % game.num_actions)}
        return own | {
            head.name: head.record(game, transitions) for head in (self.policy, self.value)
        }

    def returns(self, records: Any, discounts: Array) -> Any:
        """Returns `[T, K]` moves, and what is to be learned about the position after each."""
        length = len(discounts)
        times = jnp.arange(length)[:, None] + jnp.arange(self.steps + 1)
        is_stored, now, after = times < length, times[:, :-1] % length, times[:, 1:] % length
        turns = jnp.cumprod(discounts[now], axis=1)  # 0 once the game is over.
        before = jnp.pad(turns[:, :-1], ((0, 0), (1, 0)), constant_values=1)
        rewards = jnp.cumsum(before * records["value"]["reward"][now], axis=1)
        values = rewards + turns * self.value.returns(records["value"], discounts)[after]
        is_final = has_finished(discounts)
        has_ended = jnp.cumsum((turns == 0) & is_stored[:, :-1], axis=1) > 0
        goes_on = (turns != 0) & is_stored[:, 1:]
        return {
            "moves": jnp.where(before != 0, records["move"][now], records["random"][now]),
            "policies": jax.tree.map(lambda field: field[after], records["policy"]),
            "has_policy": goes_on,
            "values": values * (-1) ** jnp.arange(1, self.steps + 1),
            "has_value": has_ended | goes_on & (is_final[:, None] | (self.value.bootstrap == 1)),
        }

    def target(self, game: Game, records: Any, returns: Any, finished: Array) -> tuple[Any, Array]:
        def unpacked(packed: Any) -> Any:
            return self.policy.target(game, packed, None, finished)[0]

        policies = jax.vmap(unpacked, 1, 1)(returns["policies"])
        return returns | {"policies": policies}, jnp.ones_like(finished)

    def turn(self, target: Any, symmetry: Symmetry) -> Any:
        moves = symmetry.turn_moves(target["moves"])
        return target | {"moves": moves, "policies": target["policies"][:, symmetry.moves]}

    def inputs(self, target: Any) -> dict[str, Array]:
        return {"later": jnp.int32(target["moves"])}

    @property
    def passes(self) -> int:
        return self.steps

    def prediction(self, evaluation: Evaluation) -> Any:
        return evaluation.outputs.get(self.name, ())  # It needs no layers of its own.

    def loss(self, game: Game, prediction: Any, target: Any) -> Array:
        logits, values = (each.swapaxes(0, 1) for each in prediction)
        of_policies = self.policy.loss(game, logits, target["policies"]) * target["has_policy"]
        of_values = jnp.square(values[..., 0] - target["values"]) * target["has_value"]
        return (self.policy.weight * of_policies + self.value.weight * of_values).mean(axis=1)
