"""Sequential halving with Gumbel noise (Danihelka et al., 2022)."""

import dataclasses
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from alphazero_jax.config.settings import Settings, setting
from alphazero_jax.search.rules.puct import PAPERS, Puct
from alphazero_jax.search.rules.rule import Node, Root, Rule, argmax

_TINY = 1e-30
_NEVER = 2**30


class Turn(NamedTuple):
    """A simulation's place in sequential halving, which sweeps over the moves that survive.

    Attributes:
        visits: those that its move has had so far.
        rank: how many moves come before that one in its sweep.
        survivors: the moves in its sweep.
    """

    visits: Array
    rank: Array
    survivors: Array


@dataclasses.dataclass(frozen=True, kw_only=True)
class Gumbel(Rule, Settings):
    """Gumbel AlphaZero's search (Danihelka et al., 2022).

    The root samples moves without replacement, and shares its simulations among them by sequential
    halving. Other nodes follow the improved policy, which is also the target.
    """

    considered: int = setting(8, "Moves considered at the root.", low=1, high=1024)
    gumbel_scale: float | None = setting(None, "Scale of the root's Gumbel noise.", low=0)
    value_scale: float = setting(1.0, "c_scale, the weight of Q against the logits.", low=0)
    visit_scale: float = setting(50.0, "c_visit, which is added to the largest count.", low=0)
    rescale_values: bool = setting(False, "Stretch each node's Q values to [0, 1].")
    mixed_value: bool = setting(
        True, "An unvisited move's Q mixes in its siblings', and is not the raw value."
    )
    interior: str = setting(
        "gumbel", "Below the root, its own rule or a paper's PUCT.", choices=("gumbel", *PAPERS)
    )
    phases: bool = setting(
        False, "Evaluate a whole phase of halving in one round, of at least `considered` leaves."
    )
    self_play_noise: ClassVar = {"gumbel_scale": 1.0}
    self_play_temperature = 0.0

    @property
    def least_leaves(self) -> int:
        return self.considered if self.phases else 1

    def prepare(self, key: Array, logits: Array) -> tuple[Array, Any]:
        return logits, (self.gumbel_scale or 0.0) * jax.random.gumbel(key, logits.shape)

    def select_at_root(self, node: Node, root: Root) -> Array:
        due = self._schedule(root.spent.sum(), node, root).visits
        if node.bounds is None:
            return self._best_of(root.spent == due, node, root)
        gaps = jnp.abs(root.spent - due)  # The solver may have closed all the moves that are due.
        return self._best_of(gaps == gaps.min(where=node.allowed, initial=_NEVER), node, root)

    def select_together(self, node: Node, root: Root, leaves: int) -> tuple[Array, Array] | None:
        """Returns a whole round's moves at the root, and which of them count.

        The schedule says which rank each simulation visits, so no choice waits for another.
        """
        if type(self).select_at_root is not Gumbel.select_at_root and not self.phases:
            return None
        steps = jnp.arange(leaves)
        turns = self._schedule(root.spent.sum() + steps, node, root, leaves)
        scores = self._scores(node, root)
        due = turns.visits[0]

        def ranked(gaps: Array, ranks: Array) -> Array:
            order = jnp.lexsort((-scores, jnp.where(node.allowed, gaps, _NEVER)))
            return order[ranks % node.allowed.sum()]

        moves = ranked(jnp.abs(root.spent - due), turns.rank if self.phases else steps)
        if self.phases:  # Each survivor gets as many visits, even if that leaves some leaves idle.
            return moves, steps < leaves - leaves % turns.survivors[0]
        # The sweep that is under way ends first, and decides who is in the later ones.
        is_current = turns.visits == due
        spent = root.spent.at[moves].add(jnp.int32(is_current))
        later = ranked(jnp.abs(spent - due - 1), turns.rank)
        return jnp.where(is_current, moves, later), jnp.ones(leaves, bool)

    def select(self, node: Node) -> Array:
        if self.interior != "gumbel":
            return Puct(paper=self.interior).select(node)
        return argmax(self._improved_policy(node) - node.visits / node.count)

    def conclude(self, node: Node, root: Root) -> tuple[Array, Array]:
        most_visited = root.spent == root.spent.max()
        return self._best_of(most_visited, node, root), self._improved_policy(node)

    def sigma(self, node: Node) -> Array:
        """Returns `[A]` the completed Q values, scaled to be added to logits.

        This is mctx's `qtransform_completed_by_mix_value`, in fewer passes over the moves.
        """
        visited = node.visits > 0
        stand_in = node.raw_value
        if self.mixed_value:
            weights = jnp.exp(node.logits) + _TINY
            mean = (weights * node.q).sum(where=visited) / (weights.sum(where=visited) + _TINY)
            stand_in = (node.raw_value + (node.count - 1) * mean) / node.count
        q = jnp.where(visited, node.q, stand_in)
        low, span = (q.min(), jnp.maximum(jnp.ptp(q), 1e-8)) if self.rescale_values else (-1, 2)
        most_visits = node.visits.astype(jnp.float32).max()
        return (q - low) * ((self.visit_scale + most_visits) * self.value_scale / span)

    def _improved_policy(self, node: Node) -> Array:
        return jax.nn.softmax(jnp.where(node.allowed, node.logits + self.sigma(node), -jnp.inf))

    def _scores(self, node: Node, root: Root) -> Array:
        return jnp.asarray(root.noise + node.logits + self.sigma(node))

    def _best_of(self, candidates: Array, node: Node, root: Root) -> Array:
        return argmax(jnp.where(candidates & node.allowed, self._scores(node, root), -jnp.inf))

    def _schedule(self, simulation: Array, node: Node, root: Root, leaves: int = 1) -> Turn:
        considered = jnp.minimum(self.considered, node.allowed.sum())
        width = leaves if self.phases else None
        return halving_turn(simulation, root.budget, considered, self.considered, width)


def halving_turn(
    simulation: Array, budget: Array, considered: Array, most: int, leaves: int | None = None
) -> Turn:
    """Returns the turn of a simulation, when `considered` of at `most` so many moves take part.

    mctx tabulates this for one budget. Here the budget is an array, so that a clock can set it.
    With `leaves`, each phase lasts whole rounds of that many.
    """
    halvings = jnp.maximum(1, 32 - jax.lax.clz(jnp.int32(considered - 1)))
    visits = jnp.zeros_like(simulation)
    survivors = considered + visits
    for _ in range((most - 1).bit_length() - 1):
        if leaves:
            sweeps = jnp.maximum(1, budget // (halvings * leaves)) * (leaves // survivors)
        else:
            sweeps = jnp.maximum(1, budget // (halvings * survivors))
        is_over = (simulation >= sweeps * survivors) & (survivors > 2)
        simulation = simulation - is_over * sweeps * survivors
        visits = visits + is_over * sweeps
        survivors = jnp.where(is_over, jnp.maximum(2, survivors // 2), survivors)
    return Turn(visits + simulation // survivors, simulation % survivors, survivors)
