"""AlphaGo's search (Silver et al., 2016): two values, and priors that are late."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import mctx
import pgx
from jax import Array

from alphazero_jax.config.flags import Flags
from alphazero_jax.config.settings import setting
from alphazero_jax.errors import UserError
from alphazero_jax.games.go.game import as_go
from alphazero_jax.games.go.patterns import features
from alphazero_jax.models.linear import linear_logits
from alphazero_jax.models.model import Evaluation, Network, Params
from alphazero_jax.search.evaluators import Evaluator, mask_logits
from alphazero_jax.search.extension import Extension
from alphazero_jax.search.linear_loop import LinearLoop
from alphazero_jax.search.players import RESIGN, Decision, Player, PolicyPlayer
from alphazero_jax.search.rollouts import roll_out
from alphazero_jax.search.rules.puct import Puct
from alphazero_jax.search.rules.rule import Node
from alphazero_jax.search.search import Search
from alphazero_jax.search.tree import ROOT, Leaf, node_at

_LAST_RESORT = -1e3


def player(network: Network, flags: Flags) -> Player:
    """Returns the `alphago` player. With the policy network alone there is no search."""
    mixture = flags.apply(Mixture())
    search = Search(
        MixedPuct(paper="alphago"),
        extensions=[mixture],
        leaves=4,
        virtual_loss=3,
        threshold=1,
        reuse_tree=True,
        random_symmetry=True,
    )
    if mixture.value or mixture.rollouts:
        return search
    flags.apply(search.rule)  # A study may give all its variants the search's keys.
    return PolicyPlayer(temperature=flags.apply(search).temperature)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Mixture(Extension):
    """Judges leaves by rollouts and by the value network, with priors that come late.

    A new node has the tree policy's priors, and waits in a queue for the network's.
    """

    policy: bool = setting(True, "Take priors from the policy network, not the tree policy alone.")
    value: bool = setting(True, "Judge leaves by the value network.")
    rollouts: bool = setting(True, "Judge leaves by rollouts.")
    prior_temperature: float = setting(0.67, "Divides the policy network's logits.", low=0.01)
    answers: int | None = setting(
        None, "Waiting nodes that get the network's priors per round.", low=1, high=1024
    )
    resign: float = setting(-0.8, "Resign below this Q; -1 for never.", low=-1, high=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.policy or self.value or self.rollouts):
            raise UserError("policy, value and rollouts are all off; turn one on")

    def check(self, search: Search) -> None:
        if search.recomputing or search.tree_loop != LinearLoop():
            raise UserError("alphago keeps two running means; leave out other loops and backups")

    def share(self, search: Search) -> float:
        """Returns lambda, once the switches are counted."""
        assert isinstance(search.rule, MixedPuct)
        return search.rule.mixing if self.value and self.rollouts else float(self.rollouts)

    def needs(self, search: Search, parts: tuple[str, ...]) -> tuple[str, ...]:
        share = self.share(search)
        wanted = {"policy": self.policy, "tree": True, "rollout": share > 0, "value": share < 1}
        return tuple(part for part, is_wanted in wanted.items() if is_wanted)

    def evaluator(self, search: Search, evaluator: Evaluator) -> Evaluator:
        return LeafEvaluator(evaluator, self.share(search))

    def blank_leaves(self, search: Search, leaves: Leaf, states: pgx.State) -> Leaf:
        has_both = 0 < self.share(search) < 1
        return leaves.replace(estimate=jnp.zeros_like(leaves.value)) if has_both else leaves

    def empty_trees(self, search: Search, trees: mctx.Tree) -> mctx.Tree:
        return trees.replace(extra_data=trees.extra_data.replace(answered=trees.extra_data.size))

    @property
    def acts_between_rounds(self) -> bool:
        return self.policy

    def move_values(self, search: Search, values: Array, root: Node) -> Array:
        assert isinstance(search.rule, MixedPuct)
        return search.rule.mixed(root)

    def decision(self, search: Search, decision: Decision, trees: mctx.Tree) -> Decision:
        """Resigns when the Q of every move that was tried is below `resign`."""

        def judge(tree: mctx.Tree, move: Array) -> tuple[Array, Array]:
            root = node_at(tree, ROOT)
            q = search.move_values(root)
            return q[move], q.max(where=root.visits > 0, initial=-1)

        value, best = jax.vmap(judge)(trees, decision.move)
        move = jnp.where(best < self.resign, RESIGN, decision.move)
        return decision.replace(move=move, value=value, best_value=best)

    def before_round(self, search: Search, trees: mctx.Tree, key: Array) -> mctx.Tree:
        """Gives the nodes that have waited longest the network's priors."""
        # By default the network just keeps up with the nodes that the threshold lets through.
        answers = self.answers or -(-search.leaves // (search.threshold + 1))
        extra = trees.extra_data
        old = trees.children_prior_logits
        evaluator = search.plain_evaluator()
        rows = jnp.arange(len(old))[:, None]
        slots = extra.answered[:, None] + jnp.arange(answers)
        is_waiting = slots < extra.size[:, None]
        asked = rows, jnp.where(is_waiting, slots, 0)
        states = jax.tree.map(lambda f: f[asked].reshape(-1, *f.shape[2:]), trees.embeddings)

        def evaluate() -> Array:
            logits = evaluator(search.params, key, states).logits / self.prior_temperature
            return mask_logits(logits, states.legal_action_mask)

        blank = jnp.zeros(states.legal_action_mask.shape)
        logits = jax.lax.cond(is_waiting.any(), evaluate, lambda: blank).reshape(*slots.shape, -1)
        written = rows, jnp.where(is_waiting, slots, old.shape[1])
        return trees.replace(
            children_prior_logits=old.at[written].set(logits, mode="drop"),
            extra_data=extra.replace(answered=extra.answered + is_waiting.sum(axis=1)),
        )


@dataclasses.dataclass(frozen=True)
class LeafEvaluator:
    """Gives a leaf the tree policy's priors, and a rollout's result or the value network's or both.

    Attributes:
        network: a `NetworkEvaluator` of AlphaGo's parts.
        mixing: lambda. At 0 there is no rollout, and at 1 no value network.
    """

    network: Any
    mixing: float
    batch_per_core = 16

    def __call__(self, params: Params, key: Array, states: pgx.State) -> Evaluation:
        game = as_go(self.network.game)
        parts = params["params"]
        boards = game.bitset.board(states)
        value_key, rollout_key = jax.random.split(key)
        logits = jax.vmap(lambda board: linear_logits(parts["tree"], features(board)))(boards)
        logits = jnp.pad(logits, ((0, 0), (0, 1)), constant_values=_LAST_RESORT)
        logits = jnp.where(self.network.config.considered_moves(game, states), logits, -jnp.inf)
        if self.mixing == 0:
            return Evaluation(logits, self.network(params, value_key, states).value)
        result, _ = roll_out(parts["rollout"], rollout_key, boards, game.max_moves)
        estimate = self.network(params, value_key, states).value if self.mixing < 1 else None
        return Evaluation(logits, result, estimate=estimate)


@dataclasses.dataclass(frozen=True, kw_only=True)
class MixedPuct(Puct):
    """PUCT on Q = (1 - lambda) W_v / N_v + lambda W_r / N_r. Virtual losses count in N_r."""

    mixing: float = setting(0.5, "Lambda, the rollouts' share of Q.", low=0, high=1)
    prior_temperature: float = 1.0  # The key of that name is the mixture's.

    def mixed(self, node: Node) -> Array:
        """Returns `[A]` Q."""
        if node.estimates is None:
            return node.q
        counts, sums = node.estimates
        return (1 - self.mixing) * sums / jnp.maximum(counts, 1) + self.mixing * node.q

    def values(self, node: Node) -> Array:
        return super().values(node.replace(q=self.mixed(node)))
