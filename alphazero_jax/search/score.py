"""Two extensions that make a search of Go care for the score."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import mctx
import pgx
from jax import Array

from alphazero_jax.errors import UserError
from alphazero_jax.games.game import Game
from alphazero_jax.games.go.game import as_go
from alphazero_jax.models.model import Evaluation, Params
from alphazero_jax.search.evaluators import Evaluator
from alphazero_jax.search.extension import Extension
from alphazero_jax.search.players import Decision
from alphazero_jax.search.rules.rule import Node
from alphazero_jax.search.search import Search
from alphazero_jax.search.tree import Expand, Found, Leaf

_STATIC_WEIGHT = 0.1
_STATIC_SCALE = 2.0
_DYNAMIC_WEIGHT = 0.3
_DYNAMIC_SCALE = 0.75
_TOWARDS_ZERO = 0.2


@dataclasses.dataclass(frozen=True)
class ScoreObjective(Extension):
    """Makes the values of a search of Go the mover's lead, as a share of the board."""

    judges_results = False

    def game(self, search: Search, game: Game) -> Game:
        return dataclasses.replace(as_go(game), for_margin=True)

    def evaluator(self, search: Search, evaluator: Evaluator) -> Evaluator:
        return _ScoreEvaluator(evaluator)


@dataclasses.dataclass(frozen=True)
class _ScoreEvaluator:
    evaluator: Evaluator

    def __call__(self, params: Params, key: Array, states: pgx.State) -> Evaluation:
        evaluation = self.evaluator(params, key, states)
        if evaluation.score is None:
            raise UserError("this player's network has no score head; set objective=result")
        points = evaluation.logits.shape[-1] - 1
        return evaluation.replace(value=evaluation.score / points)


@dataclasses.dataclass(frozen=True)
class ScoreUtility(Extension):
    """Adds a bounded term in the lead to each result of a search of Go, as Wu (2019) does.

    The search reports the results alone. Each tree's `Root.context` is the lead for Black around
    which that term is steepest.
    """

    judges_results = False

    def check(self, search: Search) -> None:
        if search.game:
            as_go(search.game)
        if not search.takes_a_budget:
            raise UserError("mctx's loop has no score_utility; set loop=linear")
        if ScoreObjective() in search.extensions:
            raise UserError("score_utility needs objective=result; leave it out")

    def blank_leaves(self, search: Search, leaves: Leaf, states: pgx.State) -> Leaf:
        return leaves.replace(estimate=jnp.zeros_like(leaves.value))

    def empty_trees(self, search: Search, trees: mctx.Tree) -> mctx.Tree:
        return _with_centres(trees, jnp.zeros(len(trees.parents)))

    def roots(
        self, search: Search, roots: Leaf, states: pgx.State, outputs: dict[str, Any]
    ) -> Leaf:
        if "score" not in outputs:
            raise UserError("this player's network has no score head; leave score_utility out")
        size = as_go(search.game).size
        leads = outputs["score"]
        return roots.replace(value=roots.value + _bonus(size, leads, _centre(size, leads)))

    def started(
        self, search: Search, trees: mctx.Tree, states: pgx.State, outputs: dict[str, Any]
    ) -> mctx.Tree:
        game = as_go(search.game)
        centres = _centre(game.size, outputs["score"]) * game.positions(states).sign
        return _with_centres(trees, centres)

    def expander(self, search: Search, expand: Expand, trees: mctx.Tree) -> Expand:
        game = as_go(search.game)
        centres = jnp.repeat(trees.extra_data.root.context, search.leaves)

        def with_bonus(key: Array, parents: pgx.State, moves: Array) -> Found:
            leaves, rewards, discounts = expand(key, parents, moves)
            movers_centres = centres * game.positions(leaves.state).sign
            bonus = _bonus(game.size, leaves.outputs["score"], movers_centres)
            utility = leaves.value + bonus * (discounts != 0)
            final_bonus = _bonus(game.size, game.final_leads(leaves.state), centres)
            rewards += final_bonus * game.positions(parents).sign * (discounts == 0)
            return leaves.replace(value=utility, estimate=leaves.value), rewards, discounts

        return with_bonus

    def move_values(self, search: Search, values: Array, root: Node) -> Array:
        assert root.estimates
        counts, sums = root.estimates
        return jnp.clip(jnp.where(counts > 0, sums / counts, values), -1, 1)

    def decision(self, search: Search, decision: Decision, trees: mctx.Tree) -> Decision:
        return decision.replace(best_value=decision.value)


def _centre(size: int, leads: Array) -> Array:
    most = _DYNAMIC_SCALE * size
    return leads - jnp.clip(_TOWARDS_ZERO * leads, -most, most)


def _bonus(size: int, leads: Array, centres: Array) -> Array:
    def bounded(points: Array, scale: float) -> Array:
        return 2 / jnp.pi * jnp.arctan(points / (scale * size))

    static = _STATIC_WEIGHT * bounded(leads, _STATIC_SCALE)
    return static + _DYNAMIC_WEIGHT * bounded(leads - centres, _DYNAMIC_SCALE)


def _with_centres(trees: mctx.Tree, centres: Array) -> mctx.Tree:
    extra = trees.extra_data
    return trees.replace(extra_data=extra.replace(root=extra.root.replace(context=centres)))
