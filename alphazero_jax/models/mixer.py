"""A network for small budgets in any game. Each block mixes the squares, and then the channels.

Squares are mixed by a few kernels that span the board, each shared by a group of channels. That is
attention whose weights depend on the offset alone, so a line of any length takes one block.
Features are `[C, B, N]`, which makes each of the two mixings one large product.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from alphazero_jax.games.game import Game
from alphazero_jax.games.layout import MoveLayout
from alphazero_jax.models.towers import Tower
from alphazero_jax.platforms import by_platform, fusion_barrier

_ZEROS = nn.initializers.zeros
_KERNELS = 16
_PAIR_CHANNELS = 12


@dataclasses.dataclass(frozen=True, kw_only=True)
class Mixer(Tower):
    """A tower for any game, whose blocks mix the squares and then the channels."""

    name = "mixer"

    def module_for(self, game: Game) -> nn.Module:
        return MixerNet(self.blocks, self.channels, game)


class Linear(nn.Module):
    """A linear layer from `[C, ...]` to `[features, ...]`."""

    features: int
    gain: float
    weights: str = "matrix"

    @nn.compact
    def __call__(self, inputs: Array) -> Array:
        normal = nn.initializers.normal(self.gain / len(inputs) ** 0.5)
        matrix = self.param(self.weights, normal, (self.features, len(inputs)))
        return _times(matrix, inputs)


def channels_first(features: Array) -> Array:
    """Returns `[B, H, W, C]` features as `[C, B, N]`."""
    return jax.lax.collapse(features, 1, 3).transpose(2, 0, 1)


def channels_last(trunk: Array, board: tuple[int, int]) -> Array:
    return trunk.transpose(1, 2, 0).reshape(-1, *board, len(trunk))


def _reach(height: int, width: int) -> np.ndarray:
    """Returns `[2H - 1, 2W - 1]` the scale of each offset's weight: near ones and lines lead."""
    rows, columns = np.abs(np.mgrid[1 - height : height, 1 - width : width])
    distance = np.maximum(np.maximum(rows, columns), 1)
    is_line = (rows == 0) | (columns == 0) | (rows == columns)
    return np.where(is_line, 1 / distance, 2 / distance**2).astype(np.float32)


def offsets(size: int, farthest: int) -> np.ndarray:
    """Returns `[2F + 1, S, S]`: 1 where two rows or columns are that far apart, or beyond F."""
    apart = np.clip(np.arange(size)[:, None] - np.arange(size), -farthest, farthest) + farthest
    return np.asarray(apart == np.arange(2 * farthest + 1)[:, None, None], np.float32)


def _total(features: Array) -> Array:
    """Returns `[C, B]` the sum of `[C, B, N]` over the squares, over the root of their number."""
    squares = features.shape[-1]
    return features @ jnp.full(squares, squares**-0.5, features.dtype)


class _Block(NamedTuple):
    """One block's weights: `[C, C]` matrices, a `[C]` bias and `[K, N, N]` kernels."""

    own: Array
    others: Array
    second: Array
    bias: Array
    kernels: Array


class _BlockWeights(nn.Module):
    """A block starts as the identity, so the tower needs no normalisation."""

    board: tuple[int, int]

    @nn.compact
    def __call__(self, channels: int) -> _Block:
        bias = self.param("bias", _ZEROS, (channels, 1, 1))
        gains = {"own": 0.7, "others": 0.7, "second": 0}
        own, others, second = (_Square(gain, name=name)(channels) for name, gain in gains.items())

        reach = _reach(*self.board)
        squares = math.prod(self.board)
        count = math.gcd(channels, _KERNELS)
        kernels = self.param("kernels", nn.initializers.normal(0.25), (count, *reach.shape))
        rows, columns = (offsets(size, size - 1).astype(kernels.dtype) for size in self.board)
        scaled = kernels * reach.astype(kernels.dtype)
        spread = jnp.einsum("kij,iab,jcd->kacbd", scaled, rows, columns)
        return _Block(own, others, second, bias.ravel(), spread.reshape(count, squares, squares))


class _Square(nn.Module):
    gain: float

    @nn.compact
    def __call__(self, channels: int) -> Array:
        normal = nn.initializers.normal(self.gain / channels**0.5)
        return self.param("matrix", normal, (channels, channels))


def _times(matrix: Array, features: Array) -> Array:
    return (matrix @ features.reshape(len(features), -1)).reshape(-1, *features.shape[1:])


def _mixed(trunk: Array, kernels: Array) -> Array:
    groups = trunk.reshape(len(kernels), -1, kernels.shape[-1])
    return (groups @ kernels).reshape(trunk.shape)


def _after(block: _Block, trunk: Array, own: Array) -> Array:
    """Returns the trunk after a block. `own` is that matrix times the trunk."""
    bias = jax.lax.broadcast_in_dim(block.bias, trunk.shape, (0,))
    hidden = own + _times(block.others, _mixed(trunk, block.kernels))
    return trunk + _times(block.second, nn.relu(hidden + bias))


def _in_turn(trunk: Array, blocks: list[_Block]) -> Array:
    for block in blocks:
        trunk = fusion_barrier(trunk)
        trunk = _after(block, trunk, _times(block.own, trunk))
    return trunk


@jax.custom_jvp
def _as_a_loop(trunk: Array, blocks: list[_Block]) -> Array:
    """Applies the blocks in one loop.

    On a GPU, XLA fuses a sum into a product only if its other term is an argument of a loop. So
    each step hands the next one its terms, and no sum takes a pass over the features.
    """

    def step(terms: tuple[Array, ...], pair: tuple[_Block, _Block]) -> tuple[Any, None]:
        rows, own, bias = terms
        block, following = pair
        rows = _after(block._replace(bias=bias), rows, own)
        return (rows, following.own @ rows, following.bias), None

    def stacked(blocks: list[_Block]) -> Any:
        return jax.tree.map(lambda *each: jnp.stack(each), *blocks)

    rows = trunk.reshape(len(trunk), -1)
    first = blocks[0]
    pairs = stacked(blocks), stacked([*blocks[1:], first])
    (rows, _, _), _ = jax.lax.scan(step, (rows, first.own @ rows, first.bias), pairs)
    return rows.reshape(trunk.shape)


# A loop's gradient would copy each step's features into a stack, and out again.
_as_a_loop.defjvp(lambda given, tangents: jax.jvp(_in_turn, given, tangents))


class MixerNet(nn.Module):
    """The module of `mixer`, from whose steps other networks can be made.

    Those are `embedded`, `tower`, `predicted` and `per_move`, between which features are
    `[C, B, N]` for `N` squares. The policy is read off the squares of each move, and the value off
    the sum of all. A `block` for a board of `(H, W)` takes the place of ours.
    """

    blocks: int
    channels: int
    game: Game
    block: Callable[..., nn.Module] | None = None
    channels_first = staticmethod(channels_first)
    channels_last = staticmethod(channels_last)

    @nn.compact
    def __call__(self, planes: Array, scalars: Array | None = None) -> tuple[Any, ...]:
        board = planes.shape[1], planes.shape[2]
        return self.predicted(self.tower(self.embedded(planes, scalars), board), board)

    @nn.nowrap
    def embedded(self, planes: Array, scalars: Array | None) -> Array:
        """Returns the `[C, B, N]` features of `[B, H, W, planes]` inputs."""
        planes = channels_first(planes)
        trunk = Linear(self.channels, min(len(planes) ** 0.5 / 3, 2), name="stem")(planes)
        trunk += self.param("squares", _ZEROS, (self.channels, 1, planes.shape[-1]))
        if scalars is not None:
            trunk += Linear(self.channels, 0.5, name="scalars")(scalars.T)[..., None]
        return trunk

    @nn.nowrap
    def tower(self, trunk: Array, board: tuple[int, int]) -> Array:
        """Returns the `[C, B, N]` features after all blocks."""
        names = [f"block_{number}" for number in range(1, self.blocks + 1)]
        if self.block is None:
            blocks = [_BlockWeights(board, name=name)(len(trunk)) for name in names]
            return by_platform(trunk, blocks, cpu=_in_turn, accelerator=_as_a_loop)
        for name in names:
            trunk = self.block(board, name=name)(fusion_barrier(trunk))
        return trunk

    @nn.nowrap
    def predicted(
        self, trunk: Array, board: tuple[int, int]
    ) -> tuple[Array, Array, dict[str, Any]]:
        """Returns the logits, the value and the other outputs of `[C, B, N]` features."""
        trunk = nn.relu(trunk)
        totals = _total(trunk)
        totals -= totals.mean(axis=0)
        hidden = Linear(self.channels, 1.0, name="summary")(totals).T
        hidden = nn.leaky_relu(hidden + self.param("bias", _ZEROS, (self.channels,)), 0.1)
        value, outputs = self.judged(jnp.concatenate([hidden, totals.T], axis=-1) / 4)
        logits = self.per_move(trunk, board)
        return logits, value, outputs | {"features": channels_last(trunk, board)}

    @nn.nowrap
    def judged(self, summary: Array) -> tuple[Array, dict[str, Array]]:
        """Returns the `[B]` value and any more outputs."""
        return jnp.tanh(nn.Dense(1, kernel_init=_ZEROS, name="value")(summary)), {}

    @nn.nowrap
    def per_move(self, trunk: Array, board: tuple[int, int], prefix: str = "") -> Array:
        """Returns `[B, A]`, from layers whose names have that prefix."""
        if self.game.layout:
            return self._on_the_board(trunk, self.game.layout, prefix)
        moves = nn.Dense(self.game.num_actions, kernel_init=_ZEROS, name=prefix + "moves")
        return moves(channels_last(trunk, board).reshape(trunk.shape[1], -1) / board[0])

    @nn.nowrap
    def _on_the_board(self, trunk: Array, layout: MoveLayout, prefix: str) -> Array:
        """Returns `[B, A]` logits, each read off the squares of its move.

        A piece's move also gets the product of its two squares' features, as in Leela Chess.
        """
        _, count, squares = trunk.shape
        kinds = int(layout.kinds.max()) + 1
        by_kind = Linear(kinds, 0, "kernel", name=prefix + "kinds")(trunk).transpose(1, 0, 2)
        if not layout.moves_pieces:
            return _columns(by_kind, layout.kinds[:, None] * squares + layout.squares).sum(axis=-1)
        ends = Linear(2 * _PAIR_CHANNELS, 0.3, name=prefix + "pairs")(trunk).transpose(1, 0, 2)
        pairs = jnp.einsum("bcn,bcm->bnm", *jnp.split(ends, 2, axis=1))
        steps = len(layout.kinds) // squares
        own = by_kind[..., layout.squares[::steps, 0]].transpose(0, 2, 1)
        own = own @ np.eye(kinds, dtype=own.dtype)[layout.kinds[:steps]].T
        return own.reshape(count, -1) + _columns(pairs, layout.squares @ (squares, 1))


def _columns(values: Array, places: np.ndarray) -> Array:
    rows = fusion_barrier(values.reshape(len(values), -1))
    return rows.at[:, places].get(mode="promise_in_bounds")
