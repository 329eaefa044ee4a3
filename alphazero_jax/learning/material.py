"""What counting material adds outside Go: a value that has something to learn from every move."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from alphazero_jax.config.settings import setting
from alphazero_jax.errors import UserError
from alphazero_jax.games.game import Game
from alphazero_jax.learning.heads import ValueHead
from alphazero_jax.learning.selfplay import Transition

_BELOW_A_WIN = 0.85


@dataclasses.dataclass(frozen=True, kw_only=True)
class MaterialValueHead(ValueHead):
    """Learns the result of a game that may stop at any move, and then goes by its material.

    No lead is worth as much as a win, so a network that is far ahead still looks for the mate.
    """

    horizon: float = setting(0.0, "Mean moves until material decides; 0 for never.", low=0)
    margin: float = setting(0.0, "Share of a result that goes by the last material.", low=0, high=1)

    def record(self, game: Game, transitions: Transition) -> Any:
        if game.material is None:
            raise UserError(f"{game.name} has no material to count; use the plain ValueHead")
        before = transitions.state
        after = transitions.next_state
        sign = jnp.where(before.current_player == after.current_player, 1, -1)
        return super().record(game, transitions) | {"lead": sign * jax.vmap(game.material)(after)}

    def returns(self, records: Any, discounts: Array) -> Array:
        results = records["reward"]
        leads = records["lead"]
        worth = leads * jax.lax.rsqrt(1 + leads**2)
        stops = self.horizon and 1 / max(self.horizon, 1)
        final = results + self.margin * (worth - results)
        rewards = jnp.where(discounts == 0, final, stops * _BELOW_A_WIN * worth)
        return super().returns(records | {"reward": rewards}, discounts * (1 - stops))
