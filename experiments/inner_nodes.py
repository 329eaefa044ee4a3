"""Learning from the tree's inner nodes, after TreeStrap (Veness et al., 2009).

    alphazero-jax train --workdir=runs/inner --game=connect_four \\
      --recipe=experiments/inner_nodes.py:recipe --nodes=2

A search knows more about its most visited nodes than the network did, and self-play throws that
away. Here the value also learns from those nodes. `inner_nodes.toml` compares that with `fast`.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import pgx
from jax import Array

import alphazero_jax as az


@dataclasses.dataclass(frozen=True, kw_only=True)
class KeepsNodes(az.Wrapper):
    """Adds the most visited nodes below the root to each decision."""

    nodes: int = 2

    def decide(
        self, key: Array, states: pgx.State, memory: Any = None, simulations: Array | None = None
    ) -> az.Decision:
        decision = super().decide(key, states, memory, simulations)
        tree = decision.tree
        assert tree
        assert self.network
        visits, slots = jax.lax.top_k(tree.node_visits.at[:, 0].set(0), self.nodes)
        rows = jnp.arange(len(slots))[:, None]
        positions = jax.tree.map(lambda field: field[rows, slots], tree.embeddings)
        model = self.network.config
        game = self.own_game()
        kept = {
            "inputs": jax.vmap(lambda states: model.encode(game, states))(positions),
            "values": tree.node_values[rows, slots],
            "is_searched": visits > 1,  # A leaf has only the network's own value.
        }
        return decision.replace(outputs=decision.outputs | {"inner_nodes": kept})


@dataclasses.dataclass(frozen=True, kw_only=True)
class InnerValues(az.OtherPositionsHead):
    """Learns the search's value of each of those nodes, for the mover there."""

    name: str = "inner"

    def record(self, game: az.Game, transitions: az.Transition) -> Any:
        return transitions.outputs["inner_nodes"]

    def positions(self, target: Any) -> dict[str, Array]:
        return dict(target["inputs"])

    def loss(self, game: az.Game, prediction: az.Evaluation, target: Any) -> Array:
        errors = (prediction.value - target["values"]) ** 2
        return jnp.mean(errors * target["is_searched"], axis=1)


def recipe(game: az.Game, scale: str, nodes: int = 2, weight: float = 0.5) -> az.Method:
    """Returns `fast` with a loss of that `weight` on so many `nodes` of each search."""
    settings: dict[str, object] = {"game": game, "scale": scale}
    if game.is_go:  # There `fast` searches for the score, which is no value.
        settings["search.objective"] = "result"
    fast = az.make_method(settings)
    assert fast.system
    system = dataclasses.replace(
        fast.system,
        player=KeepsNodes(fast.system.player, nodes=nodes),
        heads=[*fast.system.heads, InnerValues(weight=weight)],
    )
    return dataclasses.replace(fast, system=system)
