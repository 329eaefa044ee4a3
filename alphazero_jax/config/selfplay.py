"""The settings of learning by self-play."""

from dataclasses import dataclass

from alphazero_jax.config.go import MAX_KOMI
from alphazero_jax.settings import Settings, setting


@dataclass(frozen=True)
class SelfPlayConfig(Settings):
    """The games that one iteration plays."""

    games: int = setting(1024, "Games in parallel, over all devices.", low=1)
    moves: int = setting(256, "Moves in each of them per iteration.", low=1)
    opening_moves: int = setting(
        0, "Each game starts with 0 to this many random moves.", low=0, high=100
    )
    sampled_moves: int = setting(
        0, "Moves at the start of each game that are drawn from the search's policy.", low=0
    )
    likeliest: float = setting(
        1.0, "That policy is flattened until no move is likelier than this.", low=0.001, high=1
    )
    komi_share: float = setting(0.0, "Share of the games with a varied komi.", low=0, high=1)
    komi_spread: float = setting(4.0, "Standard deviation of a varied komi.", low=0, high=MAX_KOMI)
    settled: float = setting(
        0.0, "Stop games once the mean doubt about ownership is below this.", low=0, high=1
    )
    precision: str = setting(
        "float32",
        "Of an isotropic network's products; auto is bfloat16 where that is faster.",
        choices=("float32", "bfloat16", "auto"),
    )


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
        0.0,
        "Share of the search's objective that is learned from later search values.",
        low=0,
        high=1,
    )
    td_lambda: float = setting(0.9, "Decay per move of those search values.", low=0, high=1)
    ownership_lambda: float = setting(
        1.0, "Below 1, ownership is learned from later guesses, with this decay.", low=0, high=1
    )


@dataclass(frozen=True)
class LossConfig(Settings):
    """The weight of each loss."""

    policy: float = setting(1.0, "Weight of the policy cross-entropy.", low=0)
    value: float = setting(0.5, "Weight of the squared value error.", low=0)
    ownership: float = setting(0.0, "Weight of the mean squared ownership error.", low=0)
    score: float = setting(0.0, "Weight of the Huber loss on the score.", low=0)
    l2: float = setting(0.0, "Weight of the parameters' sum of squares.", low=0)
