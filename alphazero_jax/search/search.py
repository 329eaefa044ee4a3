"""`Search`: a selection rule, an evaluator and a tree loop, on a batch of positions."""

import dataclasses
import functools
from collections.abc import Callable, Hashable
from typing import Any, ClassVar, Self, TypeVar, cast

import jax
import jax.numpy as jnp
import mctx
import pgx
from flax import struct
from jax import Array
from jax.sharding import Mesh

from alphazero_jax.errors import UserError
from alphazero_jax.games.game import Game
from alphazero_jax.platforms import fusion_barrier
from alphazero_jax.runtime import REPLICATED, on_each_device, tree_bytes
from alphazero_jax.search import leaves, solver
from alphazero_jax.search.backups import Backup, RunningMean, WeightedMean
from alphazero_jax.search.evaluators import EXCLUDED, Evaluator, SharedEvaluator
from alphazero_jax.search.linear_loop import LinearLoop
from alphazero_jax.search.listing import listed, unlisted
from alphazero_jax.search.lookahead import with_final_moves
from alphazero_jax.search.mctx_loop import mctx_search
from alphazero_jax.search.players import Decision, Memory, Player, sample
from alphazero_jax.search.recomputing import Recomputing
from alphazero_jax.search.recursive_loop import RecursiveLoop
from alphazero_jax.search.rules.gumbel import Gumbel
from alphazero_jax.search.rules.rmcts import Rmcts
from alphazero_jax.search.rules.rule import Node, Root, Rule
from alphazero_jax.search.tree import (
    NO_NODE,
    ROOT,
    Expand,
    Found,
    Leaf,
    action_of,
    by_action,
    child_of,
    empty_tree,
    fill_nodes,
    moves_at,
    node_at,
    subtree,
)
from alphazero_jax.settings import setting

MAX_SIMULATIONS = 100_000
RECOMPUTED = ("solver", "graph", "uncertainty", "value_bias")
"""The switches that need values to be recomputed from the children."""
_T = TypeVar("_T")


class _KeptTrees(struct.PyTreeNode):
    """`[B]` trees, and the node of each that the game has reached, or `NO_NODE`."""

    trees: mctx.Tree
    current: Array


@dataclasses.dataclass(frozen=True)
class Search(Player):
    """A player that searches a tree. Each node's values are for the mover at that node.

    Its `backup` is by default the rule's own, or the running mean, or where the other settings rule
    that out the weighted mean. With several `devices`, each holds the whole tree and evaluates its
    share of the leaves. With `keeps_leads`, each node also holds the network's `score` output.
    """

    rule: Rule = Gumbel()
    simulations: int = setting(64, "Simulations per move.", low=1, high=MAX_SIMULATIONS)
    _: dataclasses.KW_ONLY
    seconds: float | None = setting(
        None, "The machine's time per move in a match, within the simulations.", low=1e-6, high=3600
    )
    leaves: int = setting(1, "Leaves of one tree that are evaluated together.", low=1, high=1024)
    random_symmetry: bool = setting(False, "Evaluate each leaf under a random symmetry.")
    loop: str = setting("linear", "The tree loop: ours or mctx's.", choices=("linear", "mctx"))
    temperature: float | None = setting(
        None, "Sample moves by visits^(1/temperature); 0 plays the rule's choice.", low=0
    )
    temperature_moves: int = setting(
        30, "Moves of each game that are sampled so.", low=0, needs="temperature>0"
    )
    reuse_tree: bool = setting(False, "Keep the subtree of the moves played for the next search.")
    virtual_loss: int = setting(
        1, "Losses that a move counts for each leaf below it.", low=0, high=1000, needs="leaves>1"
    )
    threshold: int = setting(0, "A move gets its node once its visits exceed this.", low=0)
    nodes: int | None = setting(
        None, "Most nodes in a tree; by default enough.", low=1, high=3 * MAX_SIMULATIONS
    )
    backup: Backup | None = None
    solver: bool = setting(
        False, "Prove results, and spend nothing on moves that are proved worse."
    )
    graph: bool = setting(False, "Transpositions share one node.")
    uncertainty: bool = setting(False, "Weigh each evaluation by how sure the network is of it.")
    value_bias: bool = setting(False, "Correct values by the search's findings in like positions.")
    bias_share: float = setting(
        0.45,
        "The share of their mean error that is added.",
        low=0.001,
        high=1,
        needs="value_bias=True",
    )
    bias_power: float = setting(
        0.85, "Each error weighs its visits to this power.", low=0, high=1, needs="value_bias=True"
    )
    devices: int = 1
    keeps_leads: bool = False
    judges_results: ClassVar[bool] = True
    plays_the_game: ClassVar[bool] = True
    needs: ClassVar[tuple[str, ...]] = ("policy", "value")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.leaves == 1:
            object.__setattr__(self, "leaves", self.rule.least_leaves)
        self._refuse_what_makes_no_sense()
        if self.random_symmetry and self.game and not self.game.symmetry_table:
            raise UserError(f"random_symmetry needs symmetries, and {self.game.name} has none")
        for part in (self.rule, self.backup):
            if not isinstance(part, Hashable):
                raise UserError(f"{type(part).__name__} must be a frozen dataclass; make it one")

    def decide(
        self, key: Array, states: pgx.State, memory: Memory = None, simulations: Array | None = None
    ) -> Decision:
        """Searches a batch of live states. `simulations` may lower the budget of our own loop."""
        search_key, move_key = jax.random.split(key)
        keys = jax.random.split(search_key, 3)
        budget = self.simulations if simulations is None else simulations
        kept = None if memory is None else jax.vmap(subtree)(memory.trees, memory.current)
        trees, outputs = self.start(keys[:2], states, kept, budget)
        trees = self.grow(keys[2], trees, budget)
        if memory is not None:
            memory = _KeptTrees(trees, jnp.full_like(memory.current, ROOT))
        return self.conclude(move_key, states, trees).replace(memory=memory, outputs=outputs)

    def start(
        self, keys: Array, states: pgx.State, kept: mctx.Tree | None, budget: Array | int
    ) -> tuple[mctx.Tree, dict[str, Any]]:
        """Starts a search that expects `budget` simulations, and returns the roots' outputs too.

        It takes two `keys`. Each of the `kept` trees is empty, or has its position at the root.
        """
        roots, outputs = self.roots(keys[0], states)
        trees = self.empty_trees(states) if kept is None else kept
        noise_keys = jax.random.split(keys[1], len(states.rewards))
        start_each = jax.vmap(functools.partial(self._start, budget))
        trees = start_each(trees, self._noted(roots), noise_keys)
        if self.solver and self.plays_the_game:
            trees = with_final_moves(self.searched_game(), states, trees)
        return trees, outputs

    def grow(
        self,
        key: Array,
        trees: mctx.Tree,
        simulations: Array | int,
        narrow: Callable[[Leaf], Leaf] = lambda leaves: leaves,
    ) -> mctx.Tree:
        """Goes on with a search that has started. Our loop can do so any number of times.

        `narrow` may rule moves out in each batch of new leaves.
        """
        plain, recomputing = self.expander(trees), self._recomputing()

        def expand(key: Array, parents: pgx.State, moves: Array) -> Found:
            found, rewards, discounts = plain(key, parents, moves)
            found = narrow(found)
            return (
                recomputing.noted(found, parents, moves) if recomputing else found,
                rewards,
                discounts,
            )

        if self.loop == "mctx":
            return mctx_search(self.rule, expand, key, trees, self.simulations)
        if isinstance(self.rule, Rmcts) and recomputing:
            return RecursiveLoop(self.rule, self.leaves, recomputing).grow(
                expand, key, trees, simulations
            )
        loop = LinearLoop(self.rule, self.leaves, self.virtual_loss, self.threshold, recomputing)
        return loop.grow(expand, key, trees, simulations, self.before_round())

    def conclude(self, key: Array, states: pgx.State, trees: mctx.Tree) -> Decision:
        """Decides from the searched `trees` of a batch of states."""

        def by_rule(number: Array, tree: mctx.Tree) -> tuple[Decision, Array]:
            node, root = node_at(tree, ROOT, key, number), tree.extra_data.root
            finish = (
                functools.partial(solver.concluded, self.rule)
                if self.solver
                else self.rule.conclude
            )
            (move, policy), q = finish(node, root), self.move_values(node)
            # The root's own mean also counts the visits that were spent on refuted moves.
            value = jnp.average(q, weights=jnp.where(node.visits > 0, policy + 1e-12, 0.0))
            found = Decision(move, policy, value, best_value=jnp.maximum(node.value, q[move]))
            if self.solver:
                proof = solver.proved(node, tree.extra_data.notes.is_whole[ROOT])
                value = jnp.where(node.visits[move] > 0, value, node.value)
                bounds = jnp.stack([proof.low, proof.high])
                found = found.replace(value=jnp.clip(value, *bounds), bounds=bounds)
            # Not what the target prunes.
            return found, jnp.where(policy > 0, self.rule.shares(node, root), 0)

        found, shares = jax.vmap(by_rule)(jnp.arange(len(states.rewards)), trees)
        move = found.move
        if self.temperature:
            sampled = sample(key, jnp.log(shares), self.temperature)
            is_early = states._step_count < self.temperature_moves
            move = jnp.where(is_early & shares.any(axis=-1), sampled, move)
        move, policy, trees = jax.vmap(self._by_action)(move, found.policy, trees)
        return found.replace(move=move, policy=policy, tree=trees)

    def init(self, states: pgx.State) -> Memory:
        if not self.reuse_tree:
            return None
        nowhere = jnp.full(len(states.rewards), NO_NODE, jnp.int32)
        return _KeptTrees(self.empty_trees(states), nowhere)

    def observe(self, memory: Memory, moves: Array) -> Memory:
        if memory is None:
            return None
        return memory.replace(current=jax.vmap(child_of)(memory.trees, memory.current, moves))

    def for_self_play(self) -> Self:
        rule, usual = self.rule, self.rule.self_play_temperature
        noise = {name: v for name, v in rule.self_play_noise.items() if getattr(rule, name) is None}
        return self._with_noise(noise, usual if self.temperature is None else self.temperature)

    def without_noise(self) -> Self:
        return self._with_noise(dict.fromkeys(self.rule.self_play_noise, 0.0), None)

    @property
    def capacity(self) -> int:
        """Nodes in a tree. A kept tree has room for the nodes of three searches."""
        if not self.rule.grows_tree:
            return 1
        per_search = self.simulations // (self.threshold + 1)
        return self.nodes or 1 + per_search * (3 if self.reuse_tree else 1)

    def empty_trees(self, states: pgx.State, estimate: Array | None = None) -> mctx.Tree:
        """Returns a tree without nodes for each state, and with room for any `estimate`."""
        game, count = self.own_game(), len(states.rewards)
        logits = jnp.zeros((count, game.listed_moves or game.num_actions))
        moves = jnp.int16(logits) if game.listed_moves else None
        estimates = None if estimate is None else jnp.full(count, estimate)
        held = self.embeddings(states)
        like = Leaf(held, logits, logits[:, 0], jnp.int8(logits), estimates, moves=moves)
        like = like.replace(outputs={"score": like.value} if self.keeps_leads else {})

        def empty(leaf: Leaf) -> mctx.Tree:
            _, noise = self.rule.prepare(jax.random.key(0), leaf.logits)
            root = Root(noise, jnp.int32(leaf.logits), jnp.int32(0))
            return empty_tree(self.capacity, leaf, self.rule.tally(leaf.value, leaf.played), root)

        return jax.vmap(empty)(self._noted(like))

    def on_mesh(self, work: Callable[..., _T], mesh: Mesh, *arguments: Any) -> _T:
        """Returns `work(self, *arguments)`. The mesh shares it if its size divides the `leaves`."""
        if self.leaves % mesh.size:
            return work(self, *arguments)
        sharing = self.replace(devices=mesh.size)
        return on_each_device(work, mesh, REPLICATED, REPLICATED)(sharing, *arguments)

    def tree_bytes(self) -> int:
        """Returns the memory of one tree."""
        return tree_bytes(jax.eval_shape(self.empty_trees, self.own_game().state_shapes()))

    # A paper's search replaces some of these.

    def searched_game(self) -> Game:
        return self.own_game()

    def embeddings(self, states: pgx.State) -> Any:
        """Returns something with the shapes of what nodes hold of a batch of positions."""
        return self.own_game().stripped(states)

    def leaf_evaluator(self) -> Evaluator:
        return self.own_evaluator(random_symmetry=self.random_symmetry)

    def root_evaluator(self) -> Evaluator:
        return self.leaf_evaluator()

    def roots(self, key: Array, states: pgx.State) -> tuple[Leaf, dict[str, Any]]:
        """Returns a batch of positions as leaves, and their outputs."""
        found = leaves.evaluate(self.own_game(), self.root_evaluator(), self.params, key, states)
        return cast(tuple[Leaf, dict[str, Any]], found)

    def expander(self, trees: mctx.Tree) -> Expand:
        """Returns what makes the new leaves of a batch of trees, for one tree after another."""
        judge = self.leaf_evaluator()
        judge = SharedEvaluator(judge, self.devices) if self.devices > 1 else judge
        return functools.partial(leaves.expand, self.searched_game(), judge, self.params)

    def before_round(self) -> Callable[[Array, mctx.Tree], mctx.Tree] | None:
        """Returns what changes a batch of trees before each round of simulations, if anything."""
        return None

    def move_values(self, root: Node) -> Array:
        """Returns `[A]` what the moves of one root are worth to its mover."""
        return root.q

    def _needs_recomputing(self) -> list[str]:
        """Names what a running mean cannot serve."""
        names = [name for name in RECOMPUTED if getattr(self, name)]
        has_own = self.rule.reads_spread or isinstance(self.rule, Backup)
        return names + [f"the rule {type(self.rule).__name__} as it is set"] * has_own

    def _recomputing(self) -> Recomputing | None:
        is_running = self.backup is None or isinstance(self.backup, RunningMean)
        if is_running and not self._needs_recomputing():
            return None
        backup = self.backup or (self.rule if isinstance(self.rule, Backup) else WeightedMean())
        bias = self.value_bias * self.bias_share, self.bias_power
        return Recomputing(
            self.own_game(), backup, self.solver, self.graph, self.uncertainty, *bias
        )

    def _noted(self, roots: Leaf) -> Leaf:
        recomputing = self._recomputing()
        return recomputing.noted(roots) if recomputing else roots

    def _refuse_what_makes_no_sense(self) -> None:
        rule, wanted = self.rule, self._needs_recomputing()
        if wanted and isinstance(self.backup, RunningMean):
            raise UserError(f"backup=mean cannot serve {wanted[0]}; leave the backup out")
        extended = [n for n in ("reuse_tree", "threshold", "nodes", "seconds") if getattr(self, n)]
        extended += ["phases"] * (rule.least_leaves > 1)
        extended += ["leaves"] * (self.leaves > 1) + wanted
        extended += ["such a backup"] * (self.backup not in (None, RunningMean()))
        is_plain = rule.grows_tree and type(rule).tally is Rule.tally
        extended += ["rule such as flat_mc or rave"] * (not is_plain)
        if self.leaves < rule.least_leaves:
            raise UserError(
                f"leaves must be at least {rule.least_leaves}, for a whole phase; leave it out"
            )
        if self.loop == "mctx" and extended:
            raise UserError(f"mctx's loop has no {extended[0]}; set loop=linear")
        if isinstance(rule, Rmcts) and (self.graph or self.threshold):
            name = "graph" if self.graph else "threshold"
            raise UserError(
                f"{name} cannot go with rmcts, which splits budgets down a tree; leave it out"
            )
        if self.solver and not self.judges_results:
            raise UserError(
                "solver proves results, and this search counts the score; leave one out"
            )

    def _with_noise(self, noise: dict[str, float], temperature: float | None) -> Self:
        rule: Any = self.rule
        noisy = dataclasses.replace(rule, **noise) if noise else rule
        return self.replace(rule=noisy, temperature=temperature)

    def _by_action(self, move: Array, policy: Array, tree: mctx.Tree) -> tuple[Any, ...]:
        """A caller that has no use for the tree does not pay for spreading it out."""
        game = self.own_game()
        whole = by_action(tree, game.num_actions)
        if game.strips_states:
            states, lists = tree.embeddings, tree.extra_data.moves
            legal = jax.vmap(unlisted, (0, 0, None))(lists >= 0, lists, game.num_actions)
            seen = jax.vmap(game.env.observe)(states)
            whole = whole.replace(
                embeddings=states.replace(observation=seen, legal_action_mask=legal)
            )
        return (
            action_of(tree, ROOT, move),
            unlisted(policy, moves_at(tree, ROOT), game.num_actions),
            whole,
        )

    def _start(self, budget: Array | int, tree: mctx.Tree, leaf: Leaf, key: Array) -> mctx.Tree:
        """Gives an empty tree its root, and any tree the noise of a new search."""
        slot = jnp.where(tree.extra_data.size == 0, ROOT, len(tree.parents))
        tree = fill_nodes(
            tree, slot, leaf, self.rule.tally(leaf.value, listed(leaf.played, leaf.moves))
        )
        if recomputing := self._recomputing():
            tree = recomputing.started(tree, leaf)
        logits, noise = self.rule.prepare(key, tree.children_prior_logits[ROOT])
        logits = fusion_barrier(logits)  # Or else XLA would write it into a copy of the tree.
        spent, budget = jnp.zeros(len(logits), jnp.int32), jnp.int32(budget)
        root = tree.extra_data.root.replace(noise=noise, spent=spent, budget=budget)
        return tree.replace(
            children_prior_logits=tree.children_prior_logits.at[ROOT].set(logits),
            root_invalid_actions=logits == EXCLUDED,
            extra_data=tree.extra_data.replace(root=root),
        )
