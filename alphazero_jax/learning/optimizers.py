"""From gradients to new weights."""

import dataclasses
import functools
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from jax import Array

from alphazero_jax.config.settings import Settings, setting
from alphazero_jax.errors import UserError
from alphazero_jax.game_names import names_code
from alphazero_jax.learning.stacking import update_in_stacks
from alphazero_jax.models.model import Params


class Weights(struct.PyTreeNode):
    """What learning changes. Every device holds a copy.

    Attributes:
        trained: the variables that the optimiser moves.
        playing: their exponential moving average, which plays and is exported.
        optimizer: the optax state.
    """

    trained: Params
    playing: Params
    optimizer: Any


@dataclasses.dataclass(frozen=True, kw_only=True)
class Scheduled(Settings):
    """An optax rule whose rate follows the share of the run that is done, and so the clock.

    Muon gets the weights at the paths in `matrices`, such as `Dense_0/kernel`, and AdamW the rest.
    Without those it gets the convolution kernels and what is named `matrix`, as in our networks.
    A `function` takes the place of the named rules. It gets `learning_rate=1` and the `arguments`.
    """

    name: str = setting(
        "adamw",
        "The update rule, or a function of optax's or yours, as optax:lion or FILE.py:NAME.",
        choices=("adamw", "muon", "sgd", "adagrad"),
        takes_code=True,
    )
    momentum: float = setting(0.9, "The momentum of sgd.", low=0, high=0.9999, needs="name=sgd")
    learning_rate: float = setting(0.001, "Learning rate at the start of the run.", low=0)
    final_rate: float = setting(1.0, "Share of it at the end; it falls linearly.", low=0, high=1)
    warm_up: float = setting(0.0, "Share of the run in which it rises from 0.", low=0, high=1)
    drops: str = setting("", "Shares of the run at which the rate is divided by 10, as 4/7,6/7.")
    halvings: float = setting(0.0, "Times that the rate halves, evenly over the run.", low=0)
    weight_decay: float = setting(0.0, "Decoupled decay.", low=0, needs="name=adamw|muon|sgd")
    clip_norm: float = setting(0.0, "Largest gradient norm; 0 for no limit.", low=0)
    batch: int = 1
    matrices: tuple[str, ...] | None = None
    function: Callable[..., optax.GradientTransformation] | None = None
    arguments: tuple[tuple[str, Any], ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if names_code(self.name) and not self.function:
            raise UserError(f"name={self.name} is for flags; give function= instead")
        try:
            is_valid = "e" not in self.drops.lower() and all(0 < s < 1 for s in self.drop_shares)
        except (ValueError, ZeroDivisionError):
            is_valid = False
        if not is_valid:
            raise UserError(f"drops must be shares of the run, as in 0.5,6/7, not {self.drops!r}")

    @property
    def drop_shares(self) -> list[Fraction]:
        return [Fraction(share) for share in self.drops.split(",") if share.strip()]

    def rate(self, progress: Array | float) -> Array:
        drops = sum(progress >= np.float32(share) for share in self.drop_shares)
        halved = 0.5 ** jnp.floor(progress * self.halvings)
        rate = self.learning_rate * (1 - progress * (1 - self.final_rate)) * 0.1**drops * halved
        return rate * jnp.minimum(progress / self.warm_up, 1) if self.warm_up else rate

    def init(self, params: Params) -> Any:
        return self._at_rate_one().init(params)

    def update(self, gradients: Params, state: Any, params: Params, *, progress: Array) -> Any:
        if self.name == "muon" and not self.function:
            rule = self._at_rate_one(_stacked_axes)
            updates, state = update_in_stacks(rule, self.is_for_muon, gradients, state, params)
        else:
            updates, state = self._at_rate_one().update(gradients, state, params)
        return optax.tree.scale(self.rate(progress), updates), state

    def is_for_muon(self, path: Any, array: Any) -> bool:
        name = jax.tree_util.keystr(path, simple=True, separator="/")
        is_named = name.rpartition("/")[2] == "matrix"
        return is_named or (array.ndim == 4 if self.matrices is None else name in self.matrices)

    def _kernel_axes(self, params: Params) -> Any:
        def axes(path: Any, array: Array) -> Any:
            return _matrix_axes(array, first=0) if self.is_for_muon(path, array) else None

        return jax.tree.map_with_path(axes, params)

    def _at_rate_one(self, muon_axes: Any = None) -> optax.GradientTransformation:
        if self.function:
            rule = self.function(learning_rate=1.0, **dict(self.arguments))
            if not isinstance(rule, optax.GradientTransformation):
                raise UserError(f"{self.name} must return an optax transformation")
        elif self.name == "muon":
            rule = optax.contrib.muon(
                learning_rate=1.0,
                beta=0.9,
                weight_decay=self.weight_decay,
                adam_weight_decay=self.weight_decay,
                muon_weight_dimension_numbers=muon_axes or self._kernel_axes,
                consistent_rms=0.2,
            )
        elif self.name == "sgd":
            decay = optax.add_decayed_weights(self.weight_decay)
            rule = optax.chain(optax.trace(self.momentum), decay, optax.scale(-1.0))
        elif self.name == "adagrad":  # Starting from one example's gradient tames rare features.
            rule = optax.adagrad(1.0, initial_accumulator_value=self.batch**-2, eps=0)
        else:
            rule = optax.adamw(learning_rate=1.0, weight_decay=self.weight_decay)
        clip = optax.clip_by_global_norm(self.clip_norm) if self.clip_norm else optax.identity()
        return optax.chain(clip, rule)


@dataclasses.dataclass(frozen=True)
class Optimizer(Settings):
    """An optax transformation with its batches. One that takes extra arguments gets `progress`."""

    transformation: optax.GradientTransformation | Scheduled = optax.adamw(1e-3)
    _: dataclasses.KW_ONLY
    batch: int = setting(256, "Examples per step, over all devices.", low=1)
    steps: int | None = setting(None, "Steps per iteration; by default from replay.reuse.", low=1)
    averaging: float = setting(
        0.0, "Decay per step of the EMA of the weights, which plays.", low=0, high=0.9999
    )
    l2: float = setting(0.0, "Weight of the parameters' sum of squares in the loss.", low=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.transformation, Scheduled):
            rule = dataclasses.replace(self.transformation, batch=self.batch)
            object.__setattr__(self, "transformation", rule)

    def init(self, params: Params) -> Weights:
        return Weights(params, params, self.transformation.init(params["params"]))

    @functools.cache  # noqa: B019
    def trial_steps(self) -> tuple[float, ...]:
        """Returns how far a user's own rule moves some weights in a few steps; nothing for ours."""
        if isinstance(self.transformation, Scheduled) and not self.transformation.function:
            return ()
        start = np.float32(np.linspace(-1, 2, 6).reshape(2, 3))
        first = {"params": {"kernel": start}}

        def step(weights: Weights, progress: Array) -> tuple[Weights, Array]:
            gradients = {"kernel": jnp.cos(3 * start + progress)}
            moves, state = self._updates(weights, gradients, progress)
            return weights.replace(optimizer=state), moves["kernel"]

        try:
            _, moves = jax.lax.scan(step, self.init(first), jnp.array([0, 0.3, 0.6, 0.9]))
        except (ValueError, KeyError, TypeError):  # Its masks or labels fit the user's own weights.
            return ()
        return tuple(float(f"{each:.6g}") for each in np.ravel(moves))

    def step(
        self, weights: Weights, gradients: Params, statistics: Params, progress: Array | float
    ) -> Weights:
        """Takes one step, when a share `progress` of the run has passed."""
        old = weights.trained["params"]
        updates, state = self._updates(weights, gradients, progress)
        trained = {**weights.trained, **statistics, "params": optax.apply_updates(old, updates)}
        playing = optax.incremental_update(trained, weights.playing, 1 - self.averaging)
        return Weights(trained, playing, state)

    def _updates(self, weights: Weights, gradients: Params, progress: Array | float) -> Any:
        old = weights.trained["params"]
        rule = self.transformation
        if self.l2:
            gradients = optax.tree.add_scale(gradients, 2 * self.l2, old)
        taking: Any = rule if isinstance(rule, Scheduled) else optax.with_extra_args_support(rule)
        return taking.update(gradients, weights.optimizer, old, progress=progress)


def _stacked_axes(stacks: Params) -> Any:
    def axes(path: Any, stack: Array) -> Any:
        is_for_muon, _ = path[0].key
        return _matrix_axes(stack, first=1) if is_for_muon else None

    return jax.tree.map_with_path(axes, stacks)


def _matrix_axes(array: Array, first: int) -> Any:
    """Returns the axes by which Muon reads an array as a matrix.

    The last axis has the outputs, and those from the `first` up to it the inputs.
    """
    return optax.contrib.MuonDimensionNumbers(tuple(range(first, array.ndim - 1)), array.ndim - 1)
