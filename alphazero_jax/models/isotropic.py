"""A Go network for small budgets. It judges all eight symmetries alike, on any board size."""

import dataclasses
import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from alphazero_jax.errors import UserError
from alphazero_jax.games.game import Game
from alphazero_jax.games.go.game import GoGame
from alphazero_jax.models.model import Model
from alphazero_jax.models.products import is_dense, product
from alphazero_jax.models.spreading import FAR, NEAR, Chains, convolve, shifts, spread
from alphazero_jax.models.towers import Tower, score_unit
from alphazero_jax.runtime import stored
from alphazero_jax.settings import setting

_ZEROS = nn.initializers.zeros
_RING = ((-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1))
_OFF_BOARD, _SHAPES = 3, 1107
_CACHED_FEATURES = 2**16  # A block's arrays then fit a megabyte.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Isotropic(Tower):
    name, square_outputs, plays_any_size, is_isotropic = "isotropic", ("ownership",), True, True
    pooling_every: int = setting(0, "Every n-th block pools the board and the chains.", low=0)
    far: int = setting(0, "Channels that the other blocks also see two lines away.", low=0)
    is_faster_in_half = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.far > self.channels:
            raise UserError(f"far must be at most the {self.channels} channels, not {self.far}")

    def module_for(self, game: Game) -> nn.Module:
        if not isinstance(game, GoGame):
            raise UserError("an isotropic network is for Go; set network.architecture=pooled")
        return IsotropicNet(self.blocks, self.channels, self.pooling_every, self.far, self.dtype)

    def for_learning(self, dtype: str) -> Model:
        return self.in_dtype(dtype) if dtype == "bfloat16" else self  # float16 would underflow.

    def cached_batch(self, game: Game) -> int:
        fitting = max(_CACHED_FEATURES // (game.num_actions * self.channels), 1)
        return 1 << fitting.bit_length() - 1

    def cast(self, arrays: Any) -> Any:
        return arrays  # Only its products are rounded. The score is a sum over the board.


def _least_code(ring: list[Any]) -> Any:
    """Returns the least of the numbers, two bits a point, that symmetries make of eight points."""
    codes = [
        sum(points[(place + turn) % 8] << 2 * place for place in range(8))
        for points, odd in ((ring, 0), (ring[::-1], 1))
        for turn in range(odd, 8, 2)
    ]
    return functools.reduce(lambda a, b: a + (b - a) * (b < a), codes)


@functools.cache
def shape_codes() -> tuple[np.ndarray, np.ndarray]:
    """Returns the least code of each of all `[4 ** 8]` surroundings, and those that can occur."""
    rings = np.arange(4**8)[:, None] >> 2 * np.arange(8) & 3
    edges = ([0] * 8, [1, 1, 0, 0, 0, 0, 0, 1], [1, 1, 1, 1, 0, 0, 0, 1])
    is_possible = np.any([((rings == _OFF_BOARD) == edge).all(axis=1) for edge in edges], axis=0)
    least = _least_code(list(rings.T))
    return least, np.unique(least[is_possible])


def _embed_shapes(table: Array, stones: Array, dtype: str) -> Array:
    """Returns `[H, W, B, C]` the row of each empty point's surroundings. Stones get the last."""
    least, known = shape_codes()
    ring = shifts(jnp.pad(stones, ((1, 1), (1, 1), (0, 0)), constant_values=_OFF_BOARD), _RING)
    if is_dense():
        codes = jnp.where(stones == 0, _least_code(ring), -1)
        return product(jnp.float32(codes[..., None] == np.append(known, -1)), table, dtype)
    classes = jnp.asarray(np.searchsorted(known, least).clip(max=_SHAPES - 1), jnp.int16)
    index = sum(seen << 2 * place for place, seen in enumerate(ring))
    rows = jnp.where(
        stones == 0, jnp.int32(classes.at[index].get(mode="promise_in_bounds")), _SHAPES
    )
    return table.at[stored(rows)].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _mean(features: Array) -> Array:
    """`[H, W, B, C]` to `[B, C]`, as a product, which a CPU runs faster than the reduction."""
    points = features.shape[0] * features.shape[1]
    return (jnp.full(points, 1 / points) @ features.reshape(points, -1)).reshape(features.shape[2:])


class _Linear(nn.Module):
    """A layer without a bias. Muon knows its weights by their name."""

    features: int
    gain: float
    dtype: str = "float32"

    def matrix(self, inputs: int) -> Array:
        normal = nn.initializers.normal(self.gain / inputs**0.5)
        return self.param("matrix", normal if self.gain else _ZEROS, (inputs, self.features))

    @nn.compact
    def __call__(self, inputs: Array) -> Array:
        return product(inputs, self.matrix(inputs.shape[-1]), self.dtype)


class _Convolution(_Linear):
    @nn.compact
    def __call__(self, inputs: Array, chains: Chains | None = None) -> Array:
        matrix = self.matrix(inputs.shape[-1] * (len(NEAR) + (chains is not None)))
        return convolve(NEAR, inputs, chains, matrix, self.dtype)


class _Block(nn.Module):
    """It starts as the identity, so the tower needs no normalisation."""

    pools: bool
    far: int
    dtype: str

    @nn.compact
    def __call__(self, trunk: Array, chains: Chains | None) -> Array:
        channels = trunk.shape[-1]
        bias = self.param("bias", _ZEROS, (channels,))
        if self.pools:
            bias += _Linear(channels, 0, name="pooling")(_mean(trunk))
        first = _Convolution(channels, 1.0, self.dtype, name="first")
        hidden = first(trunk, chains if self.pools else None)
        if self.far and not self.pools:
            far = _Linear(channels, 0.5, self.dtype, name="far")
            hidden += far(spread(FAR, trunk[..., : self.far], None))
        return trunk + _Linear(channels, 0, self.dtype, name="second")(nn.relu(hidden + bias))


class IsotropicNet(nn.Module):
    """Policy and ownership per point. The score starts from the sum of the ownership, and the
    value from the score times how sure the network is of it.

    Its first two planes are taken to be the mover's stones and the opponent's.
    """

    blocks: int
    channels: int
    pooling_every: int
    far: int
    dtype: str = "float32"

    @nn.compact
    def __call__(
        self, planes: Array, scalars: Array | None = None, chains: Any = None
    ) -> tuple[Any, ...]:
        planes = planes.transpose(1, 2, 0, 3)
        count, stones = planes.shape[2], stored(jnp.int32(planes[..., 0] + 2 * planes[..., 1]))
        komi = jnp.zeros((count, 1)) if scalars is None else scalars
        if chains is not None:
            chains = Chains.of(chains.transpose(1, 2, 0), stones != 0)

        table = self.param("shapes", _ZEROS, (_SHAPES + 1, self.channels))
        trunk = _Linear(self.channels, 2.5, self.dtype, name="stem")(planes)
        trunk += _embed_shapes(jnp.asarray(table), stones, self.dtype)
        for block in range(1, self.blocks + 1):
            pools = self.pooling_every > 0 and block % self.pooling_every == 0
            trunk = _Block(pools, self.far, self.dtype, name=f"block_{block}")(trunk, chains)
        trunk = nn.relu(trunk)

        per_point = product(trunk, self.param("points", _ZEROS, (self.channels, 2)))
        placements, ownership = per_point.reshape(-1, count, 2).T
        ownership, unit = jnp.tanh(ownership), score_unit(placements.shape[-1])
        area = ownership.sum(axis=1, keepdims=True) / unit
        pooled = jnp.concatenate([_mean(trunk), trunk.max(axis=(0, 1))], axis=-1)
        facts = jnp.concatenate([jax.nn.standardize(pooled), area], axis=-1)
        summary = _Linear(self.channels, 1.0, name="summary")(facts)
        summary = nn.leaky_relu(summary + self.param("bias", _ZEROS, (self.channels,)), 0.1)
        board = nn.Dense(4, kernel_init=_ZEROS, name="board")(summary)
        passing, correction, sureness, offset = board.T

        score = area[:, 0] + correction + komi[:, 0]
        # One result per game is too noisy a teacher for every point's owner.
        value = jnp.tanh(jnp.exp(sureness.clip(max=4)) * jax.lax.stop_gradient(score) + offset)
        logits = jnp.concatenate([placements, passing[:, None]], axis=-1)
        features = trunk.transpose(2, 0, 1, 3)
        return logits, value, {"ownership": ownership, "score": score * unit, "features": features}
