"""The rules from before networks. Their constants are for win rates, on [0, 1]."""

import dataclasses

import jax.numpy as jnp
from jax import Array

from alphazero_jax.config.settings import Settings, setting
from alphazero_jax.search.rules.rule import Node, Root, Rule


@dataclasses.dataclass(frozen=True)
class FlatMonteCarlo(Rule):
    """Gives every move the same number of simulations, and plays the best mean."""

    grows_tree = False

    def select(self, node: Node) -> Array:
        return node.best(-node.visits)

    def conclude(self, node: Node, root: Root) -> tuple[Array, Array]:
        move = node.best(jnp.where(node.visits > 0, node.q, -jnp.inf))
        return move, (jnp.arange(len(node.q)) == move).astype(jnp.float32)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Uct(Rule, Settings):
    """UCT (Kocsis and Szepesvari, 2006): Q + c sqrt(ln N(s) / N(s, a)), and untried moves first."""

    exploration: float = setting(0.4, "The constant c.", low=0)

    def select(self, node: Node) -> Array:
        scores = _win_rates(node) + self.exploration * uct_bonus(node)
        return node.best(jnp.where(node.visits > 0, scores, jnp.inf))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Rave(Rule, Settings):
    """UCT on (1 - beta) Q + beta Q~, where Q~ counts a move wherever its player made it later.

    Both schedules for beta are from Gelly and Silver (2011). An untried move has Q~ alone, and one
    that has no Q~ either counts as a win.
    """

    exploration: float = setting(0.0, "The constant c of UCT's bonus.", low=0)
    schedule: str = setting(
        "minimum_error", "How beta falls.", choices=("minimum_error", "equivalence")
    )
    equivalence: float = setting(
        1000.0, "k, the visits at which beta is a half.", low=1, needs="schedule=equivalence"
    )
    bias: float = setting(0.02, "b, the assumed bias of Q~.", low=0, needs="schedule=minimum_error")

    def tally(self, value: Array, played: Array) -> tuple[Array, Array]:
        counted = (played == 1).astype(jnp.float32)
        return counted, counted * (value + 1) / 2

    def select(self, node: Node) -> Array:
        counts, wins = node.statistics
        as_first = jnp.where(counts > 0, wins / counts, 1.0)
        beta = jnp.where(node.visits > 0, self._beta(node.visits, counts) * (counts > 0), 1.0)
        mixed = (1 - beta) * _win_rates(node) + beta * as_first
        return node.best(mixed + self.exploration * uct_bonus(node))

    def _beta(self, visits: Array, counts: Array) -> Array:
        if self.schedule == "equivalence":
            return jnp.sqrt(self.equivalence / (3 * visits.sum() + self.equivalence))
        return counts / (visits + counts + 4 * visits * counts * self.bias**2)


def _win_rates(node: Node) -> Array:
    return (node.q + 1) / 2


def uct_bonus(node: Node) -> Array:
    """Returns `[A]` sqrt(ln N(s) / N(s, a)), in which an unvisited move counts one visit."""
    return jnp.sqrt(jnp.log(jnp.maximum(node.visits.sum(), 1)) / jnp.maximum(node.visits, 1))
