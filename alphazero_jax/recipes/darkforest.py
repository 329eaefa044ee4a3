"""Darkforest (Tian and Zhu, 2016): people's next few moves, and patterns for its rollouts.

    alphazero-jax train --workdir=runs/darkforest --recipe=darkfores2 --records=games.zip

`CONFIG` is the paper's first network, and `VARIANTS` has the others. `docs/fidelity.md` sets each
line beside the paper.
"""

from collections.abc import Mapping
from typing import Any

from alphazero_jax.config.network import NetworkConfig
from alphazero_jax.config.optimizer import OptimizerConfig
from alphazero_jax.config.run import MonitorConfig, TrainConfig
from alphazero_jax.config.stages import ImitationConfig
from alphazero_jax.recipes import supervised

_SUPERVISED = ImitationConfig(
    iterations=15_625,  # 500,000 steps.
    games=1024,
    optimizer=OptimizerConfig(name="sgd", momentum=0, batch=256, learning_rate=0.05),
)
_FINE_TUNING = 5  # Divides the rate.

CONFIG = TrainConfig(
    recipe="darkforest",
    game="go_19x19",
    board="bitset",
    network=NetworkConfig(
        architecture="darkforest",
        planes="standard",
        stem_channels=92,
        blocks=10,
        channels=384,
        mask_eyes=True,
        pass_after=2,
    ),
    rollout=supervised.PATTERNS,
    supervised=_SUPERVISED,
    fine_tune=_SUPERVISED.updated({"iterations": 3125}),
    monitor=MonitorConfig(checkpoint_seconds=1800, snapshot_every=1000),
)

_NEXT_THREE = {"network.planes": "extended", "network.steps": 3}
# The last two add the fine-tuning stage, and differ only in the games that they were given.
VARIANTS = {"darkfores1": _NEXT_THREE, "darkfores2": _NEXT_THREE, "darkfores3": _NEXT_THREE}

_SMALL = {
    "game": "go_9x9",
    "network.stem_channels": None,
    **{f"{stage}.iterations": None for stage in ("rollout", "supervised", "fine_tune")},
    **{f"supervised.optimizer.{name}": value for name, value in supervised.MUON.items()},
    "monitor.checkpoint_seconds": 60,
    "monitor.snapshot_every": 20,
}
SCALES: dict[str, dict[str, object]] = {
    "smoke": {
        **_SMALL,
        "iterations": 40,
        "network.blocks": 2,
        "network.channels": 16,
        "supervised.games": 512,
        "supervised.tested": 4096,
        "rollout.tested": 8192,
    },
    "laptop": {**_SMALL, "minutes": 10, "network.blocks": 6, "network.channels": 32},
    "gpu": {
        **_SMALL,
        "minutes": 120,
        "network.channels": 192,
        "rollout.games": 1024,
        "supervised.games": 4096,
        "supervised.optimizer.batch": 512,
        "monitor.checkpoint_seconds": 300,
    },
    "paper": {},
}


def adapt(settings: Mapping[str, Any]) -> dict[str, object]:
    """Fine-tuning goes on as the supervised stage ended, at a fifth of its rate."""
    own = {
        name.replace("supervised.", "fine_tune."): value
        for name, value in settings.items()
        if name.startswith("supervised.") and not name.endswith(("minutes", "iterations"))
    }
    rate = own["fine_tune.optimizer.learning_rate"] * own["fine_tune.optimizer.final_rate"]
    return own | {"fine_tune.optimizer.learning_rate": rate / _FINE_TUNING}
