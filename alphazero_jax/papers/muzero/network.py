"""MuZero's three functions: representation, dynamics and prediction, each of `mixer`'s parts."""

import dataclasses
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import Array

from alphazero_jax.games.game import Game
from alphazero_jax.models.mixer import MixerNet, channels_first, channels_last
from alphazero_jax.models.towers import Tower

_GAIN = 6.0  # A state that is scaled to [0, 1] has a deviation of about a sixth.


@dataclasses.dataclass(frozen=True, kw_only=True)
class MuZero(Tower):
    """Its output `hidden` is the `[B, H, W, C]` hidden state. It takes two more inputs.

    With `move` `[B]`, the planes are hidden states, and it judges those after that move. With
    `later` `[B, K]`, its output `unrolled` has the logits and values after each of those moves.
    """

    name = "muzero"

    def module_for(self, game: Game) -> nn.Module:
        return MuZeroNet(self.blocks, self.channels, game)


class MuZeroNet(MixerNet):
    @nn.compact
    def __call__(
        self,
        planes: Array,
        scalars: Array | None = None,
        move: Array | None = None,
        later: Array | None = None,
    ) -> tuple[Any, ...]:
        count, board = len(planes), (planes.shape[1], planes.shape[2])
        dynamics = _Dynamics(self.blocks, self.channels, self.game, name="dynamics")
        if move is None:
            states = [_scaled(self.tower(self.embedded(planes, scalars), board))]
        else:
            states = [dynamics(channels_first(planes), move, board)]
        if self.is_initializing():
            later = jnp.zeros((count, 1), jnp.int32)
        for played in () if later is None else later.T:
            states.append(dynamics(optax.scale_gradient(states[-1], 0.5), played, board))

        found = self.predicted(_centred(jnp.concatenate(states, axis=1)), board)
        logits, value, outputs = jax.tree.map(lambda rows: rows[:count], found)
        outputs["hidden"] = channels_last(states[0], board)
        if later is not None:
            by_step = (each[count:].reshape(len(states) - 1, count, -1) for each in found[:2])
            outputs["unrolled"] = tuple(by_step)
        return logits, value, outputs


class _Dynamics(MixerNet):
    @nn.compact
    def __call__(self, hidden: Array, moves: Array, board: tuple[int, int]) -> Array:  # type: ignore[override]
        return _scaled(self.tower(_centred(hidden) + self._drawn(moves, hidden.shape[-1]), board))

    @nn.nowrap
    def _drawn(self, moves: Array, squares: int) -> Array:
        """Returns `[C, B, N]`: each move's kind on its squares, or else on the whole board."""
        normal, layout = nn.initializers.normal(1.0), self.game.layout
        if layout is None:
            table = self.param("moves", normal, (self.game.num_actions, self.channels, squares))
            return jnp.take(table, moves, axis=0).swapaxes(0, 1)
        shape = int(layout.kinds.max()) + 1, layout.squares.shape[1], self.channels
        marks = jnp.take(
            self.param("moves", normal, shape), jnp.asarray(layout.kinds)[moves], axis=0
        )
        places = jax.nn.one_hot(jnp.asarray(layout.squares)[moves], squares, dtype=marks.dtype)
        return jnp.einsum("bkc,bkn->cbn", marks, places)


def _scaled(trunk: Array) -> Array:
    low, high = (extreme(extreme(trunk, 0), 1)[:, None] for extreme in (jnp.min, jnp.max))
    return (trunk - low) / (high - low + 1e-5)


def _centred(hidden: Array) -> Array:
    return _GAIN * (hidden - hidden.mean(axis=0).mean(axis=1, keepdims=True))
