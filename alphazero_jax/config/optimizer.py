"""The settings of a gradient step."""

from dataclasses import dataclass
from fractions import Fraction

from alphazero_jax.errors import UserError
from alphazero_jax.settings import Settings, setting


@dataclass(frozen=True)
class OptimizerConfig(Settings):
    """One gradient step."""

    name: str = setting(
        "adamw",
        "muon orthogonalises the updates of hidden layers.",
        choices=("adamw", "muon", "sgd", "adagrad"),
    )
    momentum: float = setting(0.9, "The momentum of sgd.", low=0, high=0.9999)
    steps: int | None = setting(None, "Steps per iteration; by default from replay.reuse.", low=1)
    batch: int = setting(4096, "Examples per step, over all devices.", low=1)
    learning_rate: float = setting(0.001, "Learning rate at the start of the run.", low=0)
    final_rate: float = setting(
        1.0, "Share of that rate left at the end; it falls linearly.", low=0, high=1
    )
    warm_up: float = setting(
        0.0, "Share of the run over which the rate rises from 0.", low=0, high=1
    )
    drops: str = setting("", "Shares of the run at which the rate is divided by 10, as 4/7,6/7.")
    halvings: float = setting(0.0, "Times that the rate halves, evenly over the run.", low=0)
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
