"""The settings of a tree search, in self-play or as a player's keys."""

from dataclasses import dataclass

from alphazero_jax.errors import UserError
from alphazero_jax.settings import Settings, setting

MAX_SIMULATIONS = 100_000
RULES = ("gumbel", "puct", "uct", "rave", "flat_mc")
PAPERS = ("alphago", "alphago_zero", "alphazero", "muzero")


@dataclass(frozen=True)
class SearchConfig(Settings):
    """A tree search. The defaults are for matches: no noise, and the best move is played."""

    rule: str = setting("gumbel", "The selection rule.", choices=RULES)
    simulations: int = setting(64, "Simulations per move.", low=1, high=MAX_SIMULATIONS)
    loop: str = setting("linear", "The tree loop: ours or mctx's.", choices=("linear", "mctx"))
    objective: str = setting(
        "result", "Play for the result, or in Go for the score.", choices=("result", "score")
    )
    temperature: float = setting(
        0.0, "Sample moves by visits^(1/temperature); 0 plays the rule's choice.", low=0
    )
    temperature_moves: int = setting(30, "Moves of each game that temperature applies to.", low=0)
    reuse_tree: bool = setting(False, "Keep the subtree of the moves played for the next search.")
    random_symmetry: bool = setting(False, "Evaluate each leaf under a random symmetry.")
    leaves: int = setting(1, "Leaves of one tree that are evaluated together.", low=1, high=1024)
    virtual_loss: int = setting(
        1, "Losses that a move counts for each leaf on its way through it.", low=0, high=1000
    )
    threshold: int = setting(0, "A move gets its node once its visits exceed this.", low=0)
    nodes: int | None = setting(
        None, "Most nodes in a tree; by default enough.", low=1, high=3 * MAX_SIMULATIONS
    )

    considered: int = setting(8, "Gumbel: moves considered at the root.", low=1, high=1024)
    gumbel_scale: float = setting(0.0, "Gumbel: scale of the root noise.", low=0)
    value_scale: float = setting(1.0, "Gumbel: c_scale, the weight of Q against logits.", low=0)
    visit_scale: float = setting(50.0, "Gumbel: c_visit, added to the largest count.", low=0)
    rescale_values: bool = setting(False, "Gumbel: stretch each node's Q values to [0, 1].")
    mixed_value: bool = setting(
        True, "Gumbel: an unvisited move's Q mixes in its siblings', and is not the raw value."
    )
    interior: str = setting(
        "gumbel", "Gumbel: below the root, its own rule or a PUCT.", choices=("gumbel", *PAPERS)
    )

    paper: str = setting("alphago_zero", "PUCT: whose formula to start from.", choices=PAPERS)
    exploration: float | None = setting(None, "PUCT, UCT, RAVE: the constant c.", low=0)
    exploration_base: float | None = setting(
        None, "PUCT: c_base, by which c grows with the visits; 0 keeps it constant.", low=0
    )
    parent_count: str | None = setting(
        None,
        "PUCT: under the root sign, the moves' visits or the node's, which is one more.",
        choices=("moves", "node"),
    )
    q_scale: str | None = setting(
        None,
        "PUCT: Q on [-1, 1], on [0, 1], or stretched to [0, 1] between a node and its moves.",
        choices=("signed", "unit", "siblings"),
    )
    unvisited: str | None = setting(
        None,
        "PUCT: the Q of an unvisited move; parent and katago subtract the reduction.",
        choices=("draw", "loss", "win", "parent", "katago"),
    )
    reduction: float = setting(0.2, "PUCT: taken from the parent's value, on [-1, 1].", low=0)
    dirichlet_fraction: float = setting(0.0, "PUCT: weight of the root noise.", low=0, high=1)
    dirichlet_alpha: float = setting(0.15, "PUCT: concentration of the root noise.", low=0.001)
    forced_playouts: float = setting(
        0.0, "PUCT: k, which gives each visited root move sqrt(k P N) visits.", low=0
    )
    prune_target: bool = setting(True, "PUCT: take forced visits out of the policy target.")

    schedule: str = setting(
        "minimum_error", "RAVE: how its weight falls.", choices=("minimum_error", "equivalence")
    )
    equivalence: float = setting(1000.0, "RAVE: k, the visits at which its weight is half.", low=1)
    bias: float = setting(0.02, "RAVE: b, its assumed bias, for minimum_error.", low=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        extended = self.reuse_tree or self.leaves > 1 or self.threshold or self.nodes
        if self.loop == "mctx" and (extended or self.rule in ("flat_mc", "rave")):
            raise UserError(
                "mctx's loop has no reuse_tree, leaves, threshold, nodes, flat_mc or rave; "
                "set loop=linear"
            )

    @property
    def capacity(self) -> int:
        """Nodes in a tree. A kept tree has room for the nodes of three searches."""
        if self.rule == "flat_mc":
            return 1
        per_search = self.simulations // (self.threshold + 1)
        return self.nodes or 1 + per_search * (3 if self.reuse_tree else 1)


@dataclass(frozen=True)
class DarkforestConfig(Settings):
    """What the `darkforest` player adds to a search. The defaults are those of its later one."""

    search: str = setting("puct", "The first search or the later one.", choices=("uct", "puct"))
    top: int = setting(7, "Most moves of the network's that a node admits.", low=1, high=362)
    cumulative: float = setting(
        1.0, "Admit no more once their probabilities add up to this.", low=0.001, high=1
    )
    noise: float = setting(0.0, "Sigma: win rates get noise of up to twice this.", low=0, high=0.5)
    hurried: float = setting(
        0.05, "Share of the simulations that do not ask the network.", low=0, high=0.99
    )

    @property
    def parts(self) -> list[str]:
        return ["supervised", "rollout"]


@dataclass(frozen=True)
class MixtureConfig(Settings):
    """What the `alphago` player adds to a search. The defaults are the paper's."""

    policy: bool = setting(True, "Take priors from the policy network, not the tree policy alone.")
    value: bool = setting(True, "Judge leaves by the value network.")
    rollouts: bool = setting(True, "Judge leaves by rollouts.")
    mixing: float = setting(0.5, "Lambda, the rollouts' share of Q.", low=0, high=1)
    prior_temperature: float = setting(0.67, "Divides the policy network's logits.", low=0.01)
    answers: int | None = setting(
        None, "Waiting nodes that get the network's priors per round.", low=1, high=1024
    )
    resign: float = setting(-0.8, "Resign below this Q; -1 for never.", low=-1, high=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.policy or self.value or self.rollouts):
            raise UserError("policy, value and rollouts are all off; turn one on")

    @property
    def share(self) -> float:
        """Lambda, once the switches are counted."""
        return self.mixing if self.value and self.rollouts else float(self.rollouts)

    @property
    def parts(self) -> list[str]:
        """The parts of the network that the player needs."""
        searches = self.value or self.rollouts
        needs = {"supervised": self.policy, "tree": searches, "rollout": self.share > 0}
        return [
            part
            for part, is_needed in (needs | {"value": searches and self.share < 1}).items()
            if is_needed
        ]
