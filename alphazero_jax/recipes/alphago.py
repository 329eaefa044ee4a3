"""AlphaGo (Silver et al., 2016): people's games, then policy gradient, then a value network.

    alphazero-jax train --workdir=runs/alphago --recipe=alphago --records=games.zip

`CONFIG` is the paper's run, and `docs/fidelity.md` sets each line beside it. The smaller scales
also change the optimiser, and take noise out of REINFORCE.
"""

from collections.abc import Mapping
from typing import Any

from alphazero_jax.config.network import NetworkConfig
from alphazero_jax.config.optimizer import OptimizerConfig
from alphazero_jax.config.run import MonitorConfig, TrainConfig
from alphazero_jax.config.stages import (
    ImitationConfig,
    ReinforceConfig,
    ValueConfig,
    ValueGamesConfig,
)
from alphazero_jax.game_names import GO_SIZES
from alphazero_jax.recipes.supervised import MUON, PATTERNS

_SGD = OptimizerConfig(name="sgd", momentum=0, learning_rate=0.003)

CONFIG = TrainConfig(
    recipe="alphago",
    game="go_19x19",
    board="bitset",
    network=NetworkConfig(
        architecture="alphago",
        planes="alphago",
        blocks=11,
        channels=192,
        mask_eyes=True,
        pass_after=2,
    ),
    rollout=PATTERNS,
    supervised=ImitationConfig(
        iterations=680_000,  # 340 million steps, and the rate halves every 80 million.
        games=1000,
        positions=8,
        tested=1_000_000,
        optimizer=_SGD.updated({"batch": 16, "halvings": 340 / 80}),
    ),
    reinforce=ReinforceConfig(iterations=10_000, games=128, snapshot_every=500, optimizer=_SGD),
    value_games=ValueGamesConfig(iterations=29_297, games=1024, latest_move=450),  # 30 million.
    value=ValueConfig(
        iterations=400_000,  # 50 million steps.
        games=4000,
        positions=1,
        rollouts=100,
        optimizer=_SGD.updated({"batch": 32}),
    ),
    monitor=MonitorConfig(checkpoint_seconds=1800, snapshot_every=1000),
)

_SMALL = {
    "game": "go_9x9",
    **{
        f"{stage}.iterations": None
        for stage in ("rollout", "supervised", "reinforce", "value_games", "value")
    },
    **{f"{stage}.optimizer.{k}": v for stage in ("supervised", "value") for k, v in MUON.items()},
    "supervised.games": 1024,
    "supervised.tested": 50_000,
    "reinforce.games": 32,
    "reinforce.snapshot_every": 200,
    "reinforce.temperature": 0.4,
    "reinforce.draws": 64,
    "reinforce.opening_moves": 2,
    "reinforce.baseline": "rollouts",
    "reinforce.optimizer.name": "muon",
    "reinforce.optimizer.learning_rate": 0.00014,
    "reinforce.optimizer.final_rate": 0.3,
    "reinforce.optimizer.averaging": 0.99,
    "value_games.games": 256,
    "value.games": 4096,
    "value.tested": 8192,
    "value.rollouts": 0,
    "monitor.checkpoint_seconds": 60,
    "monitor.snapshot_every": 20,
}
SCALES: dict[str, dict[str, object]] = {
    "smoke": {
        **_SMALL,
        "iterations": 40,
        "network.blocks": 1,
        "network.channels": 16,
        "supervised.games": 512,
        "supervised.tested": 4096,
        "rollout.tested": 8192,
        "reinforce.games": 16,
        "reinforce.baseline": "none",
        "value_games.games": 64,
        "value.games": 512,
    },
    "laptop": {**_SMALL, "minutes": 80, "network.blocks": 4, "network.channels": 32},
    "gpu": {
        **_SMALL,
        "minutes": 240,
        "network.channels": 128,
        "rollout.games": 1024,
        "supervised.games": 8192,
        "supervised.optimizer.batch": 512,
        "reinforce.games": 512,
        "value_games.games": 4096,
        "value_games.together": 512,
        "value.games": 32_768,
        "value.optimizer.batch": 512,
        "monitor.checkpoint_seconds": 300,
    },
    "paper": {},
}


def adapt(settings: Mapping[str, Any]) -> dict[str, object]:
    """Returns the defaults that depend on the board."""
    area = GO_SIZES[settings["game"]] ** 2 / 19**2
    if settings["scale"] == "paper":
        return {"value_games.latest_move": round(450 * area)}
    # Later positions are nearly all decided, and a short run has no games to spare for them.
    return {"value_games.latest_move": round(290 * area)}
