"""Any rule's search in a learned model. Only its root knows the game."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import mctx
import pgx
from flax import struct
from jax import Array

from alphazero_jax.errors import UserError
from alphazero_jax.games.game import Game
from alphazero_jax.papers.muzero.network import MuZero
from alphazero_jax.search.evaluators import mask_logits
from alphazero_jax.search.search import Search
from alphazero_jax.search.tree import Expand, Found, Leaf

_NEED_THE_GAME = "solver", "graph", "value_bias", "random_symmetry", "reuse_tree", "evaluator"


class _Latent(struct.PyTreeNode):
    hidden: Array
    current_player: Array


@dataclasses.dataclass(frozen=True)
class LatentSearch(Search):
    """Below the root every action is allowed, no game ends, and the players alternate."""

    plays_the_game = False

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in (name for name in _NEED_THE_GAME if getattr(self, name)):
            raise UserError(
                f"{name} needs the real game inside the tree, not a learned model; leave it out"
            )
        if self.network and not isinstance(self.network.config, MuZero):
            raise UserError("this network has no learned model; train one with --recipe=muzero")

    def own_game(self) -> Game:
        return dataclasses.replace(super().own_game(), most_legal=None)

    def embeddings(self, states: pgx.State) -> Any:
        shape = *states.observation.shape[:3], self._model.channels
        return _Latent(jnp.zeros(shape), states.current_player)

    def roots(self, key: Array, states: pgx.State) -> tuple[Leaf, dict[str, Any]]:
        roots, outputs = super().roots(key, states)
        return roots.replace(state=_Latent(outputs["hidden"], states.current_player)), outputs

    def expander(self, trees: mctx.Tree) -> Expand:
        def expand(key: Array, parents: _Latent, moves: Array) -> Found:
            inputs = {"planes": parents.hidden, "move": moves}
            found = self._model.apply(self.own_game(), self.params, inputs)
            logits, zeros = mask_logits(found.logits, jnp.bool_(True)), jnp.zeros(len(moves))
            state = _Latent(found.outputs["hidden"], 1 - parents.current_player)
            return Leaf(state, logits, found.value, jnp.int8(0 * logits)), zeros, zeros - 1

        return expand

    @property
    def _model(self) -> Any:
        if self.network is None:
            raise UserError("a search in a learned model needs a network; give it one of MuZero's")
        return self.network.config
