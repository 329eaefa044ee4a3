"""A Go network for small budgets. It judges all eight symmetries alike, on any board size."""

import dataclasses
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from alphazero_jax.config.settings import setting
from alphazero_jax.errors import UserError
from alphazero_jax.games.game import Game
from alphazero_jax.games.go.game import GoGame
from alphazero_jax.models.forms import Convolved, Form, Summed
from alphazero_jax.models.model import Evaluation, Inputs, Model, Params
from alphazero_jax.models.products import product
from alphazero_jax.models.shapes import SHAPES
from alphazero_jax.models.spreading import FAR, NEAR
from alphazero_jax.models.towers import Tower, score_unit
from alphazero_jax.platforms import by_platform, fusion_barrier

_ZEROS = nn.initializers.zeros
_CACHED_FEATURES = 2**16  # A block's arrays then fit a megabyte.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Isotropic(Tower):
    """A tower for Go that treats all directions alike, and plays on any size of board.

    Its `form` says how it is computed. By default that is the platform's.
    """

    name = "isotropic"
    square_outputs = ("ownership",)
    plays_any_size = True
    is_isotropic = True
    pooling_every: int = setting(0, "Every n-th block pools the board and the chains.", low=0)
    far: int = setting(0, "Channels that the other blocks also see two lines away.", low=0)
    form: type[Form] | None = None
    is_faster_in_half = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.far > self.channels:
            raise UserError(f"far must be at most the {self.channels} channels, not {self.far}")

    def module_for(self, game: Game) -> nn.Module:
        if not isinstance(game, GoGame):
            raise UserError("an isotropic network is for Go; set network.architecture=pooled")
        form = (self.form or Summed)(self.dtype)
        return IsotropicNet(self.blocks, self.channels, self.pooling_every, self.far, form)

    def call(
        self, game: Game, params: Params, inputs: Inputs, modes: dict[str, Any], **options: Any
    ) -> tuple[Evaluation, Params]:
        if self.form:
            return super().call(game, params, inputs, modes, **options)

        def in_form(form: type[Form]) -> tuple[Evaluation, Params]:
            model = dataclasses.replace(self, form=form)
            return model.call(game, params, inputs, modes, **options)

        return by_platform(cpu=lambda: in_form(Summed), accelerator=lambda: in_form(Convolved))

    def for_learning(self, dtype: str) -> Model:
        return self.in_dtype(dtype) if dtype == "bfloat16" else self  # float16 would underflow.

    def cached_batch(self, game: Game) -> int:
        fitting = max(_CACHED_FEATURES // (game.num_actions * self.channels), 1)
        return 1 << fitting.bit_length() - 1

    def cast(self, arrays: Any) -> Any:
        return arrays  # Its form rounds the trunk alone, since the score is a sum over the board.


class _Matrix(nn.Module):
    """The weights of a layer without a bias. Muon knows them by their name."""

    gain: float

    @nn.compact
    def __call__(self, inputs: int, outputs: int) -> Array:
        normal = nn.initializers.normal(self.gain / inputs**0.5)
        return self.param("matrix", normal if self.gain else _ZEROS, (inputs, outputs))


class _Block(nn.Module):
    """A residual block that starts as the identity, so the tower needs no normalisation."""

    pools: bool
    far: int
    form: Form

    @nn.compact
    def __call__(self, trunk: Array, chains: Any) -> Array:
        form = self.form
        channels = trunk.shape[-1]
        bias = self.param("bias", _ZEROS, (channels,))
        far = None
        if self.pools:
            bias += product(form.mean(trunk), _Matrix(0, name="pooling")(channels, channels))
        else:
            chains = None
            if self.far:
                far = _Matrix(0.5, name="far")(len(FAR) * self.far, channels)
        sums = len(NEAR) + (chains is not None)
        near = _Matrix(1.0, name="first")(sums * channels, channels)
        hidden = nn.relu(form.convolve(trunk, chains, near, far, bias))
        return trunk + form.product(hidden, _Matrix(0, name="second")(channels, channels))


class IsotropicNet(nn.Module):
    """The module of `Isotropic`, with a policy and an ownership per point.

    The score starts from the sum of the ownership, and the value from the score times how sure the
    network is of it. Its first two planes are taken to be the mover's stones and the opponent's.
    """

    blocks: int
    channels: int
    pooling_every: int
    far: int
    form: Form

    @nn.compact
    def __call__(
        self, planes: Array, scalars: Array | None = None, chains: Any = None
    ) -> tuple[Any, ...]:
        form = self.form
        channels = self.channels
        komi = jnp.zeros((len(planes), 1)) if scalars is None else scalars
        planes = form.arranged(planes)
        stones = fusion_barrier(jnp.int32(planes[..., 0] + 2 * planes[..., 1]))
        if chains is not None:
            chains = form.chains(form.arranged(chains), stones != 0)

        table = self.param("shapes", _ZEROS, (SHAPES + 1, channels))
        trunk = form.product(planes, _Matrix(2.5, name="stem")(planes.shape[-1], channels))
        trunk += form.embed_shapes(jnp.asarray(table), stones)
        for block in range(1, self.blocks + 1):
            pools = self.pooling_every > 0 and block % self.pooling_every == 0
            trunk = _Block(pools, self.far, form, name=f"block_{block}")(trunk, chains)
        trunk = nn.relu(trunk)

        placements, ownership = form.read_out(trunk, self.param("points", _ZEROS, (channels, 2)))
        ownership = jnp.tanh(ownership)
        unit = score_unit(placements.shape[-1])
        area = ownership.sum(axis=1, keepdims=True) / unit
        pooled = jnp.concatenate([form.mean(trunk), form.maximum(trunk)], axis=-1)
        facts = jnp.concatenate([jax.nn.standardize(pooled), area], axis=-1)
        summary = product(facts, _Matrix(1.0, name="summary")(facts.shape[-1], channels))
        summary = nn.leaky_relu(summary + self.param("bias", _ZEROS, (channels,)), 0.1)
        board = nn.Dense(4, kernel_init=_ZEROS, name="board")(summary)
        passing, correction, sureness, offset = board.T

        score = area[:, 0] + correction + komi[:, 0]
        # One result per game is too noisy a teacher for every point's owner.
        value = jnp.tanh(jnp.exp(sureness.clip(max=4)) * jax.lax.stop_gradient(score) + offset)
        logits = jnp.concatenate([placements, passing[:, None]], axis=-1)
        features = form.by_board(trunk)
        return logits, value, {"ownership": ownership, "score": score * unit, "features": features}
