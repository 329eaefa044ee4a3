"""Every setting of a training run."""

from dataclasses import dataclass

from alphazero_jax import game_names
from alphazero_jax.config.go import BOARDS, DEFAULT_KOMI, GO_ONLY, KO_RULES, MAX_KOMI, require_game
from alphazero_jax.config.growth import GrowthConfig
from alphazero_jax.config.network import NetworkConfig
from alphazero_jax.config.optimizer import OptimizerConfig
from alphazero_jax.config.search import SearchConfig
from alphazero_jax.config.selfplay import (
    GateConfig,
    LossConfig,
    ReplayConfig,
    ResignConfig,
    SelfPlayConfig,
)
from alphazero_jax.config.stages import (
    SHARES,
    STAGES,
    ImitationConfig,
    ReinforceConfig,
    ValueConfig,
    ValueGamesConfig,
    run_with,
    shares_of,
)
from alphazero_jax.errors import UserError
from alphazero_jax.game_names import DEFAULT_GAME
from alphazero_jax.settings import Settings, setting

SCALES = ("smoke", "laptop", "gpu", "paper")


@dataclass(frozen=True)
class MonitorConfig(Settings):
    """Saving and rating a run. None of this changes what is learned."""

    checkpoint_seconds: float = setting(60.0, "Seconds between checkpoints.", low=0)
    snapshot_every: int = setting(10, "Most iterations between snapshots.", low=1)
    points: int = setting(8, "Fewest snapshots that are rated, evenly over the run.", low=0)
    simulations: int = setting(1000, "Most simulations of a uct that snapshots play.", low=0)
    rating_share: float = setting(
        0.05, "Most of the run's time that rating takes; 1 for no limit.", low=0.001, high=1
    )
    pairs: int = setting(
        32, "Most openings that a snapshot plays per opponent; 0 for none.", low=0, high=100_000
    )
    opening_moves: int = setting(
        2, "Moves in the openings and corner patterns that are counted.", low=1, high=20
    )


@dataclass(frozen=True)
class TrainConfig(Settings):
    """A whole run. Make one with `make_config`."""

    recipe: str = setting(
        "fast", f"The system to train: fast, gumbel, alphazero, alphago_zero, {', '.join(SHARES)}."
    )
    scale: str = setting("laptop", "The size of the run.", choices=SCALES)
    game: str = setting(DEFAULT_GAME, game_names.HELP)
    board: str = setting("pgx", "The implementation of Go.", choices=BOARDS)
    komi: float = setting(DEFAULT_KOMI, "Points added to White.", low=-MAX_KOMI, high=MAX_KOMI)
    ko: str = setting("simple", "The ko rule of self-play.", choices=KO_RULES)
    seed: int = setting(0, "Seeds the weights, the games and the draws from replay.", low=0)
    minutes: float | None = setting(None, "Total wall-clock minutes of the run.", low=0.001)
    iterations: int | None = setting(None, "Total iterations of the run.", low=1)
    initial_network: str | None = setting(None, "Start from this network, not random weights.")
    games_from: str | None = setting(None, "Learn from this run's games, and play none.")
    records: str | None = setting(None, "Learn from these SGF files, archive or data set.")
    stage: str | None = setting(None, "With records: run this stage alone.", choices=STAGES)
    network: NetworkConfig = NetworkConfig()
    search: SearchConfig = SearchConfig()
    selfplay: SelfPlayConfig = SelfPlayConfig()
    growth: GrowthConfig = GrowthConfig()
    resign: ResignConfig = ResignConfig()
    gate: GateConfig = GateConfig()
    replay: ReplayConfig = ReplayConfig()
    loss: LossConfig = LossConfig()
    optimizer: OptimizerConfig = OptimizerConfig()
    monitor: MonitorConfig = MonitorConfig()
    rollout: ImitationConfig = ImitationConfig()
    supervised: ImitationConfig = ImitationConfig()
    reinforce: ReinforceConfig = ReinforceConfig()
    value_games: ValueGamesConfig = ValueGamesConfig()
    value: ValueConfig = ValueConfig()
    fine_tune: ImitationConfig = ImitationConfig()

    def __post_init__(self) -> None:
        super().__post_init__()
        require_game(self, self.game, GO_ONLY)
        if self.resign.enabled and (self.loss.ownership or self.loss.score):
            raise UserError("a resigned game has no ownership or score; set both losses to 0")
        if self.games_from and (self.gate.every or self.resign.enabled):
            raise UserError("games_from plays no games; set gate.every=0 and resign.enabled=false")
        if self.board == "pgx" and self.selfplay.komi_share > 0:
            raise UserError("pgx's board has one komi; set selfplay.komi_share=0 or board=bitset")
        if not self.has_stages:
            self._require_parts_of_self_play()
        for family in ("alphago", "darkforest"):
            if (self.family == family) != (self.network.architecture == family):
                raise UserError(
                    f"recipe={family} and network.architecture={family} only work together"
                )
        if self.stage not in (None, *self.shares):
            known = ", ".join(self.shares)
            raise UserError(f"{self.recipe} has no {self.stage} stage; choose from {known}")

    def _require_parts_of_self_play(self) -> None:
        network = self.network
        if network.architecture == "isotropic" and not game_names.is_go(self.game):
            raise UserError("an isotropic network is for Go; set network.architecture=pooled")
        if self.search.objective == "score" and not network.has_territory_heads:
            raise UserError("this network has no score head; set search.objective=result")
        if self.search.objective == "score" and self.resign.enabled:
            raise UserError("a search for the score cannot resign; set search.objective=result")
        if self.replay.ownership_lambda < 1 and not (
            network.has_territory_heads and network.komi_input
        ):
            raise UserError(
                "guesses need ownership and network.komi_input; set replay.ownership_lambda=1"
            )
        if self.selfplay.settled and self.replay.ownership_lambda == 1:
            raise UserError("selfplay.settled needs guesses; set replay.ownership_lambda below 1")
        if self.growth.boards and (self.games_from or not network.plays_any_size):
            raise UserError("this run cannot change its board; set growth.boards=''")
        if self.growth.simulations < 1 and self.search.loop == "mctx":
            raise UserError("mctx's loop has one budget; set growth.simulations=1")

    @property
    def family(self) -> str:
        """The recipe, of which Darkforest's four variants are one."""
        return "darkforest" if self.recipe.startswith("darkfores") else self.recipe

    @property
    def has_stages(self) -> bool:
        """Whether the run learns from records, and not by self-play."""
        return self.recipe in SHARES or bool(self.records or self.stage)

    @property
    def shares(self) -> dict[str, float]:
        return shares_of(self.recipe)

    @property
    def wanted_stages(self) -> tuple[str, ...]:
        return tuple(run_with(self.stage) if self.stage else self.shares)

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
