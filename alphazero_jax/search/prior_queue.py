"""Priors that arrive late, in place of AlphaGo's asynchronous queue for the policy network."""

import dataclasses

import jax
import jax.numpy as jnp
import mctx
from jax import Array

from alphazero_jax.networks.network import Params
from alphazero_jax.search.evaluators import Evaluator, mask_logits


@dataclasses.dataclass(frozen=True)
class PriorQueue:
    """Nodes wait in the order of their making, and keep their first priors until their turn.

    Attributes:
        evaluator: gives the final priors.
        answers: the nodes of each tree that it takes before each round.
    """

    evaluator: Evaluator
    answers: int

    def answer(self, params: Params, key: Array, trees: mctx.Tree) -> mctx.Tree:
        extra, old = trees.extra_data, trees.children_prior_logits
        rows, slots = (
            jnp.arange(len(old))[:, None],
            extra.answered[:, None] + jnp.arange(self.answers),
        )
        is_waiting = slots < extra.size[:, None]
        asked = rows, jnp.where(is_waiting, slots, 0)
        states = jax.tree.map(lambda f: f[asked].reshape(-1, *f.shape[2:]), trees.embeddings)

        def evaluate() -> Array:
            return mask_logits(self.evaluator(params, key, states).logits, states.legal_action_mask)

        blank = jnp.zeros(states.legal_action_mask.shape)
        logits = jax.lax.cond(is_waiting.any(), evaluate, lambda: blank).reshape(*slots.shape, -1)
        written = rows, jnp.where(is_waiting, slots, old.shape[1])
        return trees.replace(
            children_prior_logits=old.at[written].set(logits, mode="drop"),
            extra_data=extra.replace(answered=extra.answered + is_waiting.sum(axis=1)),
        )
