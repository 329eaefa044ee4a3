"""`Network`: an architecture, the planes that it reads, and its parameters."""

import functools
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import pgx
from flax import struct
from jax import Array

from alphazero_jax.config.network import NetworkConfig
from alphazero_jax.errors import UserError
from alphazero_jax.game_names import is_go, is_own_game
from alphazero_jax.games.game import Game, make_game
from alphazero_jax.games.go.alphago_planes import alphago_planes
from alphazero_jax.games.go.darkforest_planes import darkforest_planes
from alphazero_jax.games.go.planes import chain_planes, sensible_moves, tactical_planes
from alphazero_jax.games.go.tactics import chain_labels
from alphazero_jax.networks import alphago, parts
from alphazero_jax.networks.darkforest import NextMoves
from alphazero_jax.networks.isotropic import IsotropicNet
from alphazero_jax.networks.linear import empty_tables
from alphazero_jax.networks.pooled import PooledResNet, score_unit
from alphazero_jax.networks.resnet_v2 import ResNetV2
from alphazero_jax.networks.signature import Evaluation, Inputs
from alphazero_jax.networks.zero import ZeroNet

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
        if is_own_game(game) and is_own_game(self.game):  # Its file may have moved.
            fits = game.rpartition(":")[2] == self.game.rpartition(":")[2]
            if fits and self.params is not None:
                wanted = param_shapes(self.config, make_game(game))
                fits = jax.tree.map(jnp.shape, self.params) == jax.tree.map(jnp.shape, wanted)
        else:
            on_any_size = self.config.plays_any_size and is_go(self.game)
            fits = game == self.game or (on_any_size and is_go(game))
        if not fits:
            was = "an earlier form of " * (game == self.game)
            raise UserError(
                f"{name} is a network for {was}{self.game}, not {game}; set the game to that"
            )

    def with_parts(self, wanted: Sequence[str], prior: str, name: str, maker: str) -> "Network":
        """Returns the `wanted` parts alone, with `prior` in the supervised policy's place.

        One that it lacks is refused by name, with the recipe `maker` that has it.
        """
        config, held = self.config, parts.split_parts(self.config, self.params)
        sources = {part: prior if part == "supervised" else part for part in wanted}
        for source in sources.values():
            if not parts.has(config, self.params, source):
                what, stage = parts.PARTS[source]
                if source in parts.can_have(config):
                    raise UserError(f"{name} has no {what}; train --stage={stage} makes one")
                if source == "value":
                    raise UserError(f"{name} has no value head; play it as darkforest or policy")
                raise UserError(f"{name} has no {what}; train --recipe={maker} makes one")
        taken = {part: held[source] for part, source in sources.items() if source in held}
        return self.replace(params=parts.join_parts(config, taken))


def _module(config: NetworkConfig, game: Game, in_bfloat16: bool = False) -> nn.Module:
    size, turns = (config.blocks, config.channels), game.traits.board_turns
    if config.architecture == "isotropic":
        return IsotropicNet(*size, config.pooling_every, in_bfloat16)
    if config.architecture == "pooled":
        moves = None if game.is_go else game.num_actions
        return PooledResNet(*size, config.pooling_every, moves, turns, config.counting)
    if config.architecture == "darkforest":
        return NextMoves(config.stem_channels or config.channels, *size, config.steps)
    if config.architecture == "resnet_v2":
        return ResNetV2(*size, game.num_actions)
    towers, blocks = config.architecture.split("_")
    return ZeroNet(*size, game.num_actions, turns, towers == "dual", blocks == "res")


def judges_territory(config: NetworkConfig, game: Game) -> bool:
    """Whether the network has heads for ownership and score."""
    return game.is_go and config.has_territory_heads


def encode(config: NetworkConfig, game: Game, states: pgx.State) -> Inputs:
    """Returns what the network reads of a batch of states."""
    planes, chains = states.observation, None
    if not game.is_go:
        return Inputs(planes, scalars=None)
    positions = jax.vmap(game.go.position)(states)
    if config.planes == "tactical":
        planes = jax.vmap(tactical_planes)(positions)
    elif config.planes == "chains":
        planes = jax.vmap(chain_planes)(game.bitset.board(states))
        chains = jax.vmap(chain_labels)(game.bitset.board(states)).reshape(planes.shape[:-1])
    elif config.planes == "alphago":
        planes = alphago_planes(game.bitset.board(states), states.legal_action_mask[:, :-1])
    elif config.has_darkforests_planes:
        of_board = functools.partial(darkforest_planes, is_extended=config.planes == "extended")
        planes = jax.vmap(of_board)(game.bitset.board(states))
    elif config.planes == "zero":  # The last plane is 1 for Black, and pgx's for White.
        planes ^= jnp.arange(planes.shape[-1]) == planes.shape[-1] - 1
    movers_komi = -positions.sign * positions.komi / score_unit(game.go.size**2)
    return Inputs(planes, movers_komi[:, None] if config.komi_input else None, chains)


def input_shapes(config: NetworkConfig, game: Game) -> Inputs:
    """Returns the shapes of a batch of one."""
    shapes: Inputs = jax.eval_shape(functools.partial(encode, config, game), game.state_shapes())
    return shapes


def considered_moves(config: NetworkConfig, game: Game, states: pgx.State) -> Array:
    """Returns `[B, A]`: the legal moves that the network was trained to choose between."""
    if not game.is_go:
        return states.legal_action_mask
    mask = functools.partial(
        sensible_moves, mask_eyes=config.mask_eyes, pass_after=config.pass_after
    )
    return jax.vmap(mask)(jax.vmap(game.go.position)(states), states.legal_action_mask)


@functools.partial(jax.jit, static_argnums=(0, 1))
def init_params(config: NetworkConfig, game: Game, key: Array) -> Params:
    """Returns random weights."""
    return _module(config, game).init(key, jax.tree.map(jnp.zeros_like, input_shapes(config, game)))


def param_shapes(config: NetworkConfig, game: Game) -> Params:
    if config.architecture == "alphago":
        return {"params": alphago.part_shapes(config, game.go.size)}
    shapes = jax.eval_shape(lambda: init_params(config, game, jax.random.key(0)))
    if config.architecture == "darkforest":
        shapes["rollout"] = jax.eval_shape(lambda: empty_tables(config, is_tree=False))
    return shapes


def predict(
    config: NetworkConfig, game: Game, params: Params, inputs: Inputs, in_bfloat16: bool = False
) -> Evaluation:
    """Runs the network. No move is masked. Only an isotropic one makes use of `in_bfloat16`."""
    if config.architecture == "alphago":
        return alphago.predict_with_parts(config, params["params"], inputs)
    evaluation: Any = _module(config, game, in_bfloat16).apply(params, inputs)
    return evaluation


def predict_in_training(
    config: NetworkConfig, game: Game, params: Params, inputs: Inputs, axis_name: str
) -> tuple[Evaluation, Params]:
    """Normalises by the whole batch over `axis_name`, and also returns the new statistics."""
    evaluation, statistics = _module(config, game).apply(
        params, inputs, training=True, axis_name=axis_name, mutable=["batch_stats"]
    )
    return evaluation, statistics
