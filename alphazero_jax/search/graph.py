"""What a graph adds to the linear loop. Functions take one tree; callers `vmap`.

A position's key includes its move number, so the graph has no cycle. Visits stay on the edges and
values on the nodes, so a shared node teaches each of its parents without swamping their counts.
"""

import jax.numpy as jnp
import mctx
from flax import struct
from jax import Array

from alphazero_jax.search.tree import NO_NODE, first_with_key


class Paths(struct.PyTreeNode):
    """The `[K, D]` nodes and moves above `K` simulations, of which the first `[K]` depths count."""

    nodes: Array
    moves: Array
    depths: Array

    @classmethod
    def empty(cls, count: int, longest: int) -> "Paths":
        nowhere = jnp.zeros((count, longest), jnp.int32)
        return cls(nowhere, nowhere, nowhere[:, 0])

    def pushed(self, nodes: Array, moves: Array, goes_on: Array) -> "Paths":
        at = jnp.arange(len(nodes)), self.depths
        longer = self.nodes.at[at].set(nodes), self.moves.at[at].set(moves)
        return Paths(*longer, self.depths + goes_on)

    def popped(self) -> tuple["Paths", Array, Array]:
        """Returns the last nodes and moves too. Above the root is `NO_NODE`."""
        at = jnp.arange(len(self.depths)), self.depths - 1
        nodes = jnp.where(self.depths > 0, self.nodes[at], NO_NODE)
        return self.replace(depths=self.depths - 1), nodes, self.moves[at]


def find(tree: mctx.Tree, keys: Array) -> Array:
    """Returns the node that has each of `[K, 2]` keys, or `NO_NODE`."""
    return first_with_key(tree.extra_data.stats.key, tree.extra_data.size, keys)
