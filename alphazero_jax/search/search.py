"""`Search`: a selection rule, an evaluator and a tree loop, on a batch of positions of one game."""

import dataclasses
import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import mctx
import pgx
from jax import Array

from alphazero_jax.config.search import SearchConfig
from alphazero_jax.games.game import Game, final_margins, outcome_of_move
from alphazero_jax.networks.network import Params
from alphazero_jax.runtime import tree_bytes
from alphazero_jax.search.evaluators import EXCLUDED, Evaluator, mask_logits
from alphazero_jax.search.linear_loop import LinearLoop
from alphazero_jax.search.mctx_loop import mctx_search
from alphazero_jax.search.prior_queue import PriorQueue
from alphazero_jax.search.rules.rule import Root, Rule
from alphazero_jax.search.tree import ROOT, Leaf, empty_tree, fill_nodes, node_at


@dataclasses.dataclass(frozen=True)
class Search:
    """Static and hashable. Of `config` it reads what is not the rule's own.

    A `queue` replaces the evaluator's priors, and `has_estimates` says that it gives two values.
    A `root_evaluator` takes its place at the root, whose ownership `keeps_ownership` records.
    """

    game: Game
    evaluator: Evaluator
    rule: Rule
    config: SearchConfig
    queue: PriorQueue | None = None
    has_estimates: bool = False
    root_evaluator: Evaluator | None = None
    keeps_ownership: bool = False

    def run(
        self,
        params: Params,
        key: Array,
        states: pgx.State,
        kept: mctx.Tree | None = None,
        simulations: Array | None = None,
    ) -> mctx.Tree:
        """Searches a batch of live states. Each node's values are for the mover at that node.

        Args:
            params: the evaluator's.
            key: a random key.
            states: `[B]` the positions.
            kept: `[B]` trees to go on with, each empty or with its position at the root.
            simulations: a budget to replace the config's; not for mctx's loop.
        """
        budget = self.config.simulations if simulations is None else simulations
        keys = jax.random.split(key, 3)
        return self.grow(
            params, keys[2], self.plant(params, keys[:2], states, kept, budget), budget
        )

    def plant(
        self,
        params: Params,
        keys: Array,
        states: pgx.State,
        kept: mctx.Tree | None,
        budget: Array | int,
    ) -> mctx.Tree:
        """Starts a search that expects `budget` simulations in all. It takes two `keys`."""
        return jax.vmap(functools.partial(self._plant, budget))(
            self.empty_trees(states) if kept is None else kept,
            _evaluate(self.root_evaluator or self.evaluator, params, keys[0], states),
            jax.random.split(keys[1], len(states.rewards)),
        )

    def grow(
        self,
        params: Params,
        key: Array,
        trees: mctx.Tree,
        simulations: Array | int,
        narrow: Callable[[Leaf], Leaf] = lambda leaves: leaves,
    ) -> mctx.Tree:
        """Goes on with a planted search. Our loop can do so any number of times.

        `narrow` may rule moves out in each batch of new leaves.
        """
        config, for_score = self.config, self.config.objective == "score"

        def expand(key: Array, parents: pgx.State, moves: Array) -> tuple[Leaf, Array, Array]:
            leaves, rewards, discounts = _expand(
                self.game, self.evaluator, for_score, params, key, parents, moves
            )
            return narrow(leaves), rewards, discounts

        if config.loop == "mctx":
            return mctx_search(self.rule, expand, key, trees, config.simulations)
        loop = LinearLoop(self.rule, config.leaves, config.virtual_loss, config.threshold)
        answer = functools.partial(self.queue.answer, params) if self.queue else None
        return loop.grow(expand, key, trees, simulations, answer)

    def conclude(self, trees: mctx.Tree) -> tuple[Array, Array]:
        """Returns `[B]` moves to play and `[B, A]` policies to learn."""
        return jax.vmap(lambda tree: self.rule.conclude(node_at(tree, ROOT), tree.extra_data.root))(
            trees
        )

    def empty_trees(self, states: pgx.State) -> mctx.Tree:
        """Returns a tree without nodes for each of a batch of states."""

        def empty(state: pgx.State) -> mctx.Tree:
            logits = jnp.zeros(state.legal_action_mask.shape)
            estimate = jnp.float32(0) if self.has_estimates else None
            leaf = Leaf(state, logits, jnp.float32(0), logits.astype(jnp.int8), estimate)
            _, noise = self.rule.prepare(jax.random.key(0), logits)
            root = Root(noise, logits.astype(jnp.int32), jnp.int32(0))
            tally = self.rule.tally(leaf.value, leaf.played)
            tree = empty_tree(self.config.capacity, leaf, tally, root)
            answered = jnp.int32(0) if self.queue else None
            owners = logits[:-1] if self.keeps_ownership else None
            return tree.replace(
                extra_data=tree.extra_data.replace(answered=answered, ownership=owners)
            )

        return jax.vmap(empty)(states)

    def tree_bytes(self) -> int:
        """Returns the memory of one tree."""
        return tree_bytes(jax.eval_shape(self.empty_trees, self.game.state_shapes()))

    def _plant(self, budget: Array | int, tree: mctx.Tree, leaf: Leaf, key: Array) -> mctx.Tree:
        """Gives an empty tree its root, and any tree the noise of a new search."""
        slot = jnp.where(tree.extra_data.size == 0, ROOT, len(tree.parents))
        tree = fill_nodes(tree, slot, leaf, self.rule.tally(leaf.value, leaf.played))
        logits, noise = self.rule.prepare(key, tree.children_prior_logits[ROOT])
        root = Root(noise, jnp.zeros(len(logits), jnp.int32), jnp.int32(budget))
        owners = leaf.ownership if self.keeps_ownership else None
        return tree.replace(
            children_prior_logits=tree.children_prior_logits.at[ROOT].set(logits),
            root_invalid_actions=logits == EXCLUDED,
            extra_data=tree.extra_data.replace(root=root, ownership=owners),
        )


# Jitted so that a game and an evaluator are traced once, however many searches use them.
@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _expand(
    game: Game,
    evaluator: Evaluator,
    for_score: bool,
    params: Params,
    key: Array,
    parents: pgx.State,
    moves: Array,
) -> tuple[Leaf, Array, Array]:
    children = game.step(parents, moves)
    rewards, discounts = outcome_of_move(parents, children)
    if for_score:
        rewards *= final_margins(game, children)
    leaves = _evaluate(evaluator, params, key, children)
    return leaves.replace(value=jnp.where(discounts == 0, 0.0, leaves.value)), rewards, discounts


@functools.partial(jax.jit, static_argnums=0)
def _evaluate(evaluator: Evaluator, params: Params, key: Array, states: pgx.State) -> Leaf:
    evaluation = evaluator(params, key, states)
    logits = mask_logits(evaluation.logits, states.legal_action_mask)
    played = jnp.zeros(logits.shape, jnp.int8) if evaluation.played is None else evaluation.played
    value = evaluation.value.astype(jnp.float32)
    extras = evaluation.estimate, evaluation.expands, evaluation.ownership
    return Leaf(states, logits, value, played, *extras)
