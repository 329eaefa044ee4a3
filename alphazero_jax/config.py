"""Every setting of a training run.

The defaults are the plain algorithm with each trick off; a recipe turns on what it uses. That also
lets a stored run open after a field is added, so a new field's default must keep the old behaviour.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

from alphazero_jax import game_names
from alphazero_jax.errors import UserError
from alphazero_jax.game_names import DEFAULT_GAME
from alphazero_jax.settings import Settings, setting

BOARDS = ("bitset", "pgx")
KO_RULES = ("simple", "superko")
SCALES = ("smoke", "laptop", "gpu", "paper")
DEFAULT_KOMI = 7.5
MAX_KOMI = 361
MAX_SIMULATIONS = 100_000
RULES = ("gumbel", "puct", "uct", "rave", "flat_mc")
PAPERS = ("alphago", "alphago_zero", "alphazero", "muzero")
TOWERS = ("dual_res", "sep_res", "dual_conv", "sep_conv")
GO_RULES = ("komi", "ko")
GO_ONLY = (
    *(*GO_RULES, "board", "selfplay.komi_share", "replay.symmetries", "search.random_symmetry"),
    *("network.planes", "network.komi_input", "network.mask_eyes", "network.pass_after"),
    *("loss.ownership", "loss.score"),
)
"""The settings of a run that must keep their defaults in any other game."""


@dataclass(frozen=True)
class NetworkConfig(Settings):
    """A network's architecture, its inputs and the moves that it considers."""

    architecture: str = setting(
        "resnet_v2",
        "resnet_v2 is pgx's example, and pooled plays Go on any size. AlphaGo Zero's dual_res, "
        "sep_res, dual_conv and sep_conv have one tower or two, residual or plain.",
        choices=("resnet_v2", "pooled", *TOWERS),
    )
    blocks: int = setting(6, "Blocks after the first convolution.", low=1, high=256)
    channels: int = setting(128, "Channels in each block.", low=1, high=4096)
    pooling_every: int = setting(
        0, "Every n-th block of a pooled network has a global-pooling bias; 0 for none.", low=0
    )
    planes: str = setting(
        "observation",
        "observation is the game's own. Go also has zero, the papers' 17, and tactical, which is "
        "16 with liberties, ko and eyes.",
        choices=("observation", "zero", "tactical"),
    )
    komi_input: bool = setting(False, "Give the network the komi.")
    mask_eyes: bool = setting(False, "Never consider filling one's own true eye.")
    pass_after: float = setting(
        0.0,
        "Consider a first pass only after this many moves per board point; 0 for always.",
        low=0,
        high=2,
    )


@dataclass(frozen=True)
class SearchConfig(Settings):
    """A tree search. The defaults are for matches: no noise, and the best move is played."""

    rule: str = setting("gumbel", "The selection rule.", choices=RULES)
    simulations: int = setting(64, "Simulations per move.", low=1, high=MAX_SIMULATIONS)
    loop: str = setting("linear", "The tree loop: ours or mctx's.", choices=("linear", "mctx"))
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
class SelfPlayConfig(Settings):
    """The games that one iteration plays."""

    games: int = setting(1024, "Games in parallel, over all devices.", low=1)
    moves: int = setting(256, "Moves in each of them per iteration.", low=1)
    komi_share: float = setting(0.0, "Share of the games with a varied komi.", low=0, high=1)
    komi_spread: float = setting(4.0, "Standard deviation of a varied komi.", low=0, high=MAX_KOMI)


@dataclass(frozen=True)
class ResignConfig(Settings):
    """Resignation in self-play, at a threshold that the run tunes."""

    enabled: bool = setting(False, "Resign games that look lost.")
    play_on: float = setting(0.1, "Share of the games that never resign.", low=0.001, high=1)
    false_rate: float = setting(
        0.05, "Most resignations that may be in games which were not lost.", low=0, high=1
    )
    memory: int = setting(400, "Recent played-on games that the threshold follows.", low=1)


@dataclass(frozen=True)
class GateConfig(Settings):
    """The match that a candidate must win to replace the network that plays."""

    every: int = setting(0, "Iterations between matches; 0 always plays the latest.", low=0)
    pairs: int = setting(200, "Openings, each played with both colours.", low=1, high=100_000)
    threshold: float = setting(0.55, "The candidate must score above this.", low=0, high=1)


@dataclass(frozen=True)
class ReplayConfig(Settings):
    """Which positions are trained on, how often, and with what value target."""

    capacity: int = setting(0, "Most positions kept; never less than one iteration's.", low=0)
    window: int = setting(0, "Newest positions drawn from; never less than one iteration's.", low=0)
    window_growth: float = setting(
        0.0, "Share of all positions so far that is added to the window.", low=0, high=1
    )
    games: int = setting(0, "Draw from this many recent games, in place of the window.", low=0)
    finished_only: bool = setting(False, "Draw no position whose game is still going on.")
    reuse: float = setting(1.0, "Examples drawn per position played.", low=0.01, high=1000)
    symmetries: bool = setting(False, "Draw each example under a random symmetry of the board.")
    decided_share: float = setting(1.0, "Share of decided positions kept.", low=0, high=1)
    decided_value: float = setting(
        0.95, "A position is decided when its search value is beyond this.", low=0, high=1
    )
    bootstrap: float = setting(
        0.0, "Share of the value target taken from later search values.", low=0, high=1
    )
    td_lambda: float = setting(0.9, "Decay per move of those search values.", low=0, high=1)


@dataclass(frozen=True)
class LossConfig(Settings):
    """The weight of each loss."""

    policy: float = setting(1.0, "Weight of the policy cross-entropy.", low=0)
    value: float = setting(0.5, "Weight of the squared value error.", low=0)
    ownership: float = setting(0.0, "Weight of the mean squared ownership error.", low=0)
    score: float = setting(0.0, "Weight of the Huber loss on the score.", low=0)
    l2: float = setting(0.0, "Weight of the parameters' sum of squares.", low=0)


@dataclass(frozen=True)
class OptimizerConfig(Settings):
    """One gradient step."""

    name: str = setting(
        "adamw", "muon orthogonalises the updates of 3x3 kernels.", choices=("adamw", "muon", "sgd")
    )
    momentum: float = setting(0.9, "The momentum of sgd.", low=0, high=0.9999)
    steps: int | None = setting(None, "Steps per iteration; by default from replay.reuse.", low=1)
    batch: int = setting(4096, "Examples per step, over all devices.", low=1)
    learning_rate: float = setting(0.001, "Learning rate at the start of the run.", low=0)
    final_rate: float = setting(
        1.0, "Share of that rate left at the end; it falls linearly.", low=0, high=1
    )
    drops: str = setting("", "Shares of the run at which the rate is divided by 10, as 4/7,6/7.")
    weight_decay: float = setting(0.0, "Decoupled weight decay.", low=0)
    clip_norm: float = setting(0.0, "Largest gradient norm; 0 for no limit.", low=0)
    averaging: float = setting(
        0.0, "Decay per step of the moving average that plays; 0 for none.", low=0, high=0.9999
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            is_valid = "e" not in self.drops.lower() and all(0 < s < 1 for s in self.drop_shares)
        except (ValueError, ZeroDivisionError):
            is_valid = False
        if not is_valid:
            raise UserError(f"drops must be shares of the run, as in 0.5,6/7, not {self.drops!r}")

    @property
    def drop_shares(self) -> list[Fraction]:
        return [Fraction(share) for share in self.drops.split(",") if share.strip()]


@dataclass(frozen=True)
class MonitorConfig(Settings):
    """Saving and rating a run. None of this changes what is learned."""

    checkpoint_seconds: float = setting(60.0, "Seconds between checkpoints.", low=0)
    snapshot_every: int = setting(10, "Iterations between rated snapshots.", low=1)
    pairs: int = setting(32, "Openings that a snapshot plays per opponent; 0 for none.", low=0)
    opening_moves: int = setting(
        2, "Moves in the openings and corner patterns that are counted.", low=1, high=20
    )


@dataclass(frozen=True)
class TrainConfig(Settings):
    """A whole run. Make one with `make_config`."""

    recipe: str = setting("fast", "The system to train: fast, gumbel, alphazero or alphago_zero.")
    scale: str = setting("laptop", "The size of the run.", choices=SCALES)
    game: str = setting(DEFAULT_GAME, game_names.HELP)
    board: str = setting("pgx", "The implementation of Go.", choices=BOARDS)
    komi: float = setting(DEFAULT_KOMI, "Points added to White.", low=-MAX_KOMI, high=MAX_KOMI)
    ko: str = setting("simple", "The ko rule of self-play.", choices=KO_RULES)
    seed: int = setting(0, "Seeds the weights, the games and the draws from replay.", low=0)
    minutes: float | None = setting(None, "Total wall-clock minutes of the run.", low=0.001)
    iterations: int | None = setting(None, "Total iterations of the run.", low=1)
    initial_network: str | None = setting(None, "Start from this network, not random weights.")
    games_from: str | None = setting(None, "Learn from this run's replay window, and play nothing.")
    network: NetworkConfig = NetworkConfig()
    search: SearchConfig = SearchConfig()
    selfplay: SelfPlayConfig = SelfPlayConfig()
    resign: ResignConfig = ResignConfig()
    gate: GateConfig = GateConfig()
    replay: ReplayConfig = ReplayConfig()
    loss: LossConfig = LossConfig()
    optimizer: OptimizerConfig = OptimizerConfig()
    monitor: MonitorConfig = MonitorConfig()

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_game(self, self.game, GO_ONLY)
        if self.resign.enabled and (self.loss.ownership or self.loss.score):
            raise UserError("a resigned game has no ownership or score; set both losses to 0")
        if self.games_from and (self.gate.every or self.resign.enabled):
            raise UserError("games_from plays no games; set gate.every=0 and resign.enabled=false")
        if self.board == "pgx" and self.selfplay.komi_share > 0:
            raise UserError("pgx's board has one komi; set selfplay.komi_share=0 or board=bitset")

    @property
    def positions_per_iteration(self) -> int:
        return self.selfplay.games * self.selfplay.moves

    @property
    def steps_per_iteration(self) -> int:
        examples = self.replay.reuse * self.positions_per_iteration
        return self.optimizer.steps or max(1, round(examples / self.optimizer.batch))

    @property
    def replay_length(self) -> int:
        """Moves that replay holds of each parallel game."""
        return max(self.selfplay.moves, self.replay.capacity // self.selfplay.games)


@dataclass(frozen=True)
class MatchConfig(Settings):
    """The conditions of a match."""

    game: str | None = setting(
        None, f"{game_names.HELP} By default the first network's, or go_9x9."
    )
    pairs: int = setting(
        50, "Openings per pairing, each played with both colours.", low=1, high=100_000
    )
    seed: int = setting(0, "Seeds the openings and the players.", low=0)
    komi: float = setting(DEFAULT_KOMI, "Points added to White.", low=-MAX_KOMI, high=MAX_KOMI)
    ko: str = setting("superko", "The ko rule; superko is positional.", choices=KO_RULES)
    opening_moves: int | None = setting(
        None,
        "Random moves that start each game: 2, but 0 in tic-tac-toe and after given openings.",
        low=0,
        high=100,
    )
    openings: str | None = setting(
        None, "A file of openings, one per line, played in turn; by default each once."
    )
    engines: int | None = setting(
        None, "Games at once with an outside engine; by default one per core.", low=1, high=256
    )
    engine_timeout: float = setting(
        60.0, "Seconds that an outside engine has for one reply.", low=0.01, high=86_400
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_game(self, self.game or DEFAULT_GAME, go_only=(*GO_RULES, "engines"))


def _require_game(settings: Settings, game: str, go_only: Sequence[str]) -> None:
    game_names.require_game_name(game)
    if not game_names.is_go(game):
        values, defaults = settings.flat(), type(settings)().flat()
        changes = {name: values[name] for name in go_only if values[name] != defaults[name]}
        refuse_outside_go(game, changes, go_only)


def refuse_outside_go(
    game: str, given: Mapping[str, object], names: Sequence[str] = GO_RULES
) -> None:
    """Refuses the `names` that are among `given`, unless the game is Go."""
    for name in () if game_names.is_go(game) else names:
        if name in given:
            raise UserError(f"{name}={given[name]} is for Go, not {game}; leave it out")
