"""The settings of the engines."""

from dataclasses import dataclass

from alphazero_jax.config.settings import Settings, setting
from alphazero_jax.game_names import KO_RULES


@dataclass(frozen=True)
class EngineConfig(Settings):
    """How the engine behaves, whichever player thinks for it."""

    rules: str = setting(
        "tromp-taylor",
        "How a game is counted, and whether dead stones must be captured.",
        choices=("tromp-taylor", "chinese", "japanese", "aga", "new_zealand"),
    )
    ko: str = setting("superko", "The ko rule; superko is positional.", choices=KO_RULES)
    ponder: bool = setting(False, "Think on the opponent's time.")
    resign: float = setting(0.02, "Resign below this win rate; 0 for never.", low=0, high=0.5)
    lag: float = setting(0.3, "Seconds of each clock period that are left unused.", low=0, high=60)
    seed: int = setting(0, "Seeds the player.", low=0)
    gtp_name: str = setting(
        "alphazero-jax", "The reply to `name`; with KataGo, Lizzie shows leads."
    )
    gtp_version: str | None = setting(None, "The reply to `version`; Lizzie needs 0.17.")


@dataclass(frozen=True)
class UciConfig(Settings):
    """How the engines of chess and shogi behave."""

    lag: float = setting(0.1, "Seconds on the clock that a move leaves unused.", low=0, high=60)
    seed: int = setting(0, "Seeds the player.", low=0)
