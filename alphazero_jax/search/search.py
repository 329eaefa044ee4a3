"""`Search`: a selection rule, a budget and a tree loop, run on a game with an evaluator."""

import dataclasses

import jax
import jax.numpy as jnp
import mctx
import pgx
from jax import Array

from alphazero_jax.config import SearchConfig
from alphazero_jax.games.game import Game, outcome_of_move
from alphazero_jax.networks.network import Params
from alphazero_jax.runtime import tree_bytes
from alphazero_jax.search.evaluators import Evaluator, mask_logits
from alphazero_jax.search.loops import linear_loop, mctx_loop
from alphazero_jax.search.rules import Gumbel, Puct, Rule

_LOOPS = {"linear": linear_loop, "mctx": mctx_loop}
_RULES: dict[str, type] = {"gumbel": Gumbel, "puct": Puct}


@dataclasses.dataclass(frozen=True)
class Search:
    """A tree search. Static and hashable."""

    rule: Rule
    simulations: int
    loop: str = "linear"

    def run(
        self, game: Game, evaluator: Evaluator, params: Params, key: Array, states: pgx.State
    ) -> mctx.Tree:
        """Searches a batch of live states. Each node's values are for the mover at that node."""

        def expand(
            key: Array, moves: Array, parents: pgx.State
        ) -> tuple[mctx.RecurrentFnOutput, pgx.State]:
            children = game.step(parents, moves)
            evaluation = evaluator(params, key, children)
            reward, discount = outcome_of_move(parents, children)
            output = mctx.RecurrentFnOutput(
                reward=reward,
                discount=discount,
                prior_logits=mask_logits(evaluation.logits, children.legal_action_mask),
                value=jnp.where(discount == 0, 0.0, evaluation.value.astype(jnp.float32)),
            )
            return output, children

        root_key, noise_key, loop_key = jax.random.split(key, 3)
        evaluation = evaluator(params, root_key, states)
        logits = mask_logits(evaluation.logits, states.legal_action_mask)
        logits, extra = jax.vmap(self.rule.prepare)(
            jax.random.split(noise_key, len(logits)), logits
        )
        value = evaluation.value.astype(jnp.float32)
        root = mctx.RootFnOutput(prior_logits=logits, value=value, embedding=states)
        return _LOOPS[self.loop](self.rule, expand, loop_key, root, extra, self.simulations)

    def tree_bytes(self, game: Game) -> int:
        """Returns the memory of one tree: a state and six numbers per move, at every node."""
        state = game.state_shapes()
        return (self.simulations + 1) * (tree_bytes(state) + 6 * 4 * state.legal_action_mask.size)


def rule_settings(rule: str) -> list[str]:
    """Returns the fields of `SearchConfig` that belong to one rule."""
    return [field.name for field in dataclasses.fields(_RULES[rule])]


def make_search(config: SearchConfig) -> Search:
    values = {name: getattr(config, name) for name in rule_settings(config.rule)}
    return Search(_RULES[config.rule](**values), config.simulations, config.loop)
