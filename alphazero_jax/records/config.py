"""The settings of a data set."""

from dataclasses import dataclass

from alphazero_jax.config.settings import Settings, setting


@dataclass(frozen=True)
class RecordsConfig(Settings):
    """Which games a data set keeps, and how it is split."""

    size: int | None = setting(None, "Keep only this board size.", low=5, high=19)
    min_rank: str | None = setting(None, "Keep games whose players both have this rank, as 5d.")
    held_out: float = setting(0.05, "Share of the games kept for measuring.", low=0, high=1)
