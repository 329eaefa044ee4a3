"""The stages of the runs that learn from people's games, and their settings."""

from dataclasses import dataclass

from alphazero_jax.config.optimizer import OptimizerConfig
from alphazero_jax.settings import Settings, setting

STAGES = ("rollout", "supervised", "reinforce", "value_games", "value", "fine_tune")

_UNTUNED = {"rollout": 0.05, "supervised": 0.95}
_FINE_TUNED = {"rollout": 0.05, "supervised": 0.8, "fine_tune": 0.15}
SHARES = {
    "alphago": {
        "rollout": 0.02,
        "supervised": 0.1,
        "reinforce": 0.63,
        "value_games": 0.2,
        "value": 0.05,
    },
    "darkforest": _UNTUNED,
    "darkfores1": _UNTUNED,
    "darkfores2": _FINE_TUNED,
    "darkfores3": _FINE_TUNED,
}
"""The recipes that need records: their stages in order, each with its share of a run's total."""


def shares_of(recipe: str) -> dict[str, float]:
    """A recipe of self-play that is given records has one stage."""
    return SHARES.get(recipe, {"supervised": 1.0})


def run_with(stage: str) -> dict[str, float]:
    """Returns what `--stage` runs, with shares. The value network's brings its games along."""
    if stage != "value":
        return {stage: 1.0}
    shares = {name: SHARES["alphago"][name] for name in ("value_games", stage)}
    return {name: share / sum(shares.values()) for name, share in shares.items()}


@dataclass(frozen=True)
class StageConfig(Settings):
    """What every stage has. Without a total of its own, it gets its share of the run's."""

    minutes: float | None = setting(None, "This stage's total minutes.", low=0.001)
    iterations: int | None = setting(None, "This stage's total iterations.", low=1)
    games: int = setting(
        512, "This stage's games per iteration, over all devices.", low=1, high=2**20
    )


@dataclass(frozen=True)
class ImitationConfig(StageConfig):
    """A stage that learns from stored games."""

    positions: int = setting(8, "Positions drawn from each game.", low=1, high=1000)
    tested: int = setting(50_000, "Most held-out positions in the last test.", low=1)
    optimizer: OptimizerConfig = OptimizerConfig()


@dataclass(frozen=True)
class ReinforceConfig(StageConfig):
    """Policy gradient. An iteration is one step, on all of its games."""

    snapshot_every: int = setting(500, "alphago: iterations between new opponents.", low=1)
    pool: int = setting(21, "alphago: most opponents kept; the oldest leaves.", low=1, high=1000)
    temperature: float = setting(
        1.0, "alphago: start from the supervised policy at this temperature.", low=0.01, high=100
    )
    opening_moves: int = setting(0, "alphago: random moves that start each game.", low=0, high=10)
    draws: int = setting(
        0,
        "alphago: moves drawn per game, under every symmetry; 0 for each move once, as played.",
        low=0,
        high=4096,
    )
    baseline: str = setting(
        "none",
        "alphago: whose expectation to take from a result.",
        choices=("none", "value", "rollouts"),
    )
    optimizer: OptimizerConfig = OptimizerConfig()


@dataclass(frozen=True)
class ValueGamesConfig(StageConfig):
    """The games that the value network learns from."""

    latest_move: int = setting(450, "alphago: the random move is one of these first.", low=1)
    together: int = setting(32, "alphago: games that share its move number.", low=1)


@dataclass(frozen=True)
class ValueConfig(ImitationConfig):
    """One position per game is the one after the random move. More come from the whole game."""

    most_games: int | None = setting(None, "alphago: learn from this many games only.", low=1)
    rollouts: int = setting(
        0, "alphago: rollouts per position, whose error the last test shows too.", low=0, high=1000
    )
