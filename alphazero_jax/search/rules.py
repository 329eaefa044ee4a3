"""Selection rules. Each works on one unbatched `mctx.Tree`; the tree loop maps it over a batch."""

import dataclasses
import functools
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import mctx
from jax import Array

from alphazero_jax.search.evaluators import EXCLUDED

ROOT = mctx.Tree.ROOT_INDEX


class Rule(Protocol):
    """How a search spends its simulations. Logits are `EXCLUDED` on moves that it must not try."""

    def prepare(self, key: Array, logits: Array) -> tuple[Array, Any]:
        """Draws the root's noise, once. Returns the root's `[A]` logits and `Tree.extra_data`."""

    def select_at_root(self, tree: mctx.Tree) -> Array:
        """Returns the move to try at the root."""

    def select(self, tree: mctx.Tree, node: Array) -> Array:
        """Returns the move to try at another node."""

    def conclude(self, tree: mctx.Tree) -> tuple[Array, Array]:
        """Returns the move to play and the `[A]` policy to learn."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Gumbel:
    """Sequential halving with Gumbel noise (Danihelka et al., 2022), by mctx's own functions."""

    considered: int
    gumbel_scale: float
    value_scale: float
    rescale_values: bool

    @property
    def _qtransform(self) -> Any:
        return functools.partial(
            mctx.qtransform_completed_by_mix_value,
            # Without rescaling mctx leaves Q on [-1, 1], twice as wide as the paper's [0, 1].
            value_scale=self.value_scale if self.rescale_values else self.value_scale / 2,
            rescale_values=self.rescale_values,
        )

    def prepare(self, key: Array, logits: Array) -> tuple[Array, Any]:
        noise = self.gumbel_scale * jax.random.gumbel(key, logits.shape)
        return logits, mctx.GumbelMuZeroExtraData(root_gumbel=noise)

    def select_at_root(self, tree: mctx.Tree) -> Array:
        return mctx.gumbel_muzero_root_action_selection(
            None,
            tree,
            ROOT,
            num_simulations=tree.num_simulations,
            max_num_considered_actions=min(self.considered, tree.num_actions),
            qtransform=self._qtransform,
        )

    def select(self, tree: mctx.Tree, node: Array) -> Array:
        return mctx.gumbel_muzero_interior_action_selection(
            None, tree, node, None, qtransform=self._qtransform
        )

    def conclude(self, tree: mctx.Tree) -> tuple[Array, Array]:
        visits = tree.children_visits[ROOT]
        improved = tree.children_prior_logits[ROOT] + self._qtransform(tree, ROOT)
        improved = jnp.where(tree.root_invalid_actions, EXCLUDED, improved)
        finalists = jnp.where(
            visits == visits.max(), tree.extra_data.root_gumbel + improved, -jnp.inf
        )
        return jnp.argmax(finalists), jax.nn.softmax(improved)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Puct:
    """AlphaGo Zero's rule: Q + c P sqrt(sum N) / (1 + N), with Q = 0 for an unvisited move."""

    exploration: float
    dirichlet_fraction: float
    dirichlet_alpha: float

    def prepare(self, key: Array, logits: Array) -> tuple[Array, Any]:
        if self.dirichlet_fraction == 0:
            return logits, None
        allowed = logits > EXCLUDED
        # Normalised gamma draws are a Dirichlet draw, here over the allowed moves alone.
        draws = jax.random.loggamma(key, self.dirichlet_alpha, logits.shape)
        noise = jax.nn.softmax(draws, where=allowed)
        prior = jax.nn.softmax(logits)
        noisy = prior + self.dirichlet_fraction * (noise - prior)
        smallest = jnp.finfo(jnp.float32).tiny
        return jnp.where(allowed, jnp.log(jnp.maximum(noisy, smallest)), EXCLUDED), None

    def scores(self, tree: mctx.Tree, node: Array | int) -> Array:
        """Returns `[A]`: Q + U for the mover at `node`."""
        logits, visits = tree.children_prior_logits[node], tree.children_visits[node]
        bonus = self.exploration * jax.nn.softmax(logits) * jnp.sqrt(visits.sum()) / (1 + visits)
        values = jnp.where(visits > 0, tree.qvalues(node), 0.0)
        return jnp.where(logits > EXCLUDED, values + bonus, -jnp.inf)

    def select_at_root(self, tree: mctx.Tree) -> Array:
        return self.select(tree, jnp.int32(ROOT))

    def select(self, tree: mctx.Tree, node: Array) -> Array:
        # Before a node's first visit every score is 0, so ties go to the prior.
        return _best(self.scores(tree, node), ties=tree.children_prior_logits[node])

    def conclude(self, tree: mctx.Tree) -> tuple[Array, Array]:
        visits = tree.children_visits[ROOT]
        return _best(visits, ties=tree.qvalues(ROOT)), visits / visits.sum()


def _best(scores: Array, ties: Array) -> Array:
    return jnp.argmax(jnp.where(scores == scores.max(), ties, -jnp.inf))
