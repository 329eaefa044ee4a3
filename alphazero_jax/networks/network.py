"""`Network`: an architecture, the planes that it reads, and its parameters."""

import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import pgx
from flax import struct
from jax import Array

from alphazero_jax.config import NetworkConfig
from alphazero_jax.errors import UserError
from alphazero_jax.games.game import Game
from alphazero_jax.games.go.planes import sensible_moves, tactical_planes
from alphazero_jax.networks.pooled import PooledResNet, score_unit
from alphazero_jax.networks.resnet_v2 import ResNetV2
from alphazero_jax.networks.signature import Evaluation, Inputs

Params = Any
"""Flax variables: `params`, and `batch_stats` where there is batch norm."""


class Network(struct.PyTreeNode):
    """A network with all that is needed to play it. Only `params` are arrays.

    Attributes:
        config: the architecture, the planes and the move mask.
        game: the name of the game that it was trained on.
        params: its Flax variables.
    """

    config: NetworkConfig = struct.field(pytree_node=False)
    game: str = struct.field(pytree_node=False)
    params: Params

    def require_game(self, game: str, name: str) -> None:
        """Refuses a game that the network, called `name` in the message, cannot play."""
        if game != self.game and self.config.architecture != "pooled":
            raise UserError(
                f"{name} is a network for {self.game}, not {game}; set the game to that"
            )


def _module(config: NetworkConfig, game: Game) -> nn.Module:
    if config.architecture == "pooled":
        return PooledResNet(config.blocks, config.channels, config.pooling_every)
    return ResNetV2(config.blocks, config.channels, moves=game.go.size**2 + 1)


def encode(config: NetworkConfig, game: Game, states: pgx.State) -> Inputs:
    """Returns what the network reads of a batch of states."""
    positions = jax.vmap(game.go.position)(states)
    is_tactical = config.planes == "tactical"
    planes = jax.vmap(tactical_planes)(positions) if is_tactical else states.observation
    movers_komi = -positions.sign * positions.komi / score_unit(game.go.size**2)
    return Inputs(planes, scalars=movers_komi[:, None] if config.komi_input else None)


def considered_moves(config: NetworkConfig, game: Game, states: pgx.State) -> Array:
    """Returns `[B, A]`: the legal moves that the network was trained to choose between."""
    mask = functools.partial(
        sensible_moves, mask_eyes=config.mask_eyes, pass_after=config.pass_after
    )
    return jax.vmap(mask)(jax.vmap(game.go.position)(states), states.legal_action_mask)


def init_params(config: NetworkConfig, game: Game, key: Array) -> Params:
    """Returns random weights."""
    shapes = jax.eval_shape(functools.partial(encode, config, game), game.state_shapes())
    return _module(config, game).init(key, jax.tree.map(jnp.zeros_like, shapes))


def param_shapes(config: NetworkConfig, game: Game) -> Params:
    return jax.eval_shape(lambda: init_params(config, game, jax.random.key(0)))


def predict(config: NetworkConfig, game: Game, params: Params, inputs: Inputs) -> Evaluation:
    """Runs the network. No move is masked."""
    evaluation: Any = _module(config, game).apply(params, inputs)
    return evaluation


def predict_in_training(
    config: NetworkConfig, game: Game, params: Params, inputs: Inputs, axis_name: str
) -> tuple[Evaluation, Params]:
    """Normalises by the whole batch over `axis_name`, and also returns the new statistics."""
    evaluation, statistics = _module(config, game).apply(
        params, inputs, training=True, axis_name=axis_name, mutable=["batch_stats"]
    )
    return evaluation, statistics
