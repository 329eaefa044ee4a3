"""AlphaGo Zero (Silver et al., 2017). `docs/fidelity.md` sets each line beside the paper.

    alphazero-jax train --workdir=runs/zero --recipe=alphago_zero

`CONFIG` is the paper's 20-block run. The smaller scales change sizes, rates and budgets only.
"""

from collections.abc import Mapping
from typing import Any

from alphazero_jax.config.network import NetworkConfig
from alphazero_jax.config.optimizer import OptimizerConfig
from alphazero_jax.config.run import MonitorConfig, TrainConfig
from alphazero_jax.config.search import SearchConfig
from alphazero_jax.config.selfplay import (
    GateConfig,
    LossConfig,
    ReplayConfig,
    ResignConfig,
    SelfPlayConfig,
)
from alphazero_jax.errors import UserError
from alphazero_jax.game_names import GO_SIZES
from alphazero_jax.recipes.zero_scales import for_board, scales

CONFIG = TrainConfig(
    recipe="alphago_zero",
    game="go_19x19",
    iterations=700,
    network=NetworkConfig(architecture="dual_res", blocks=19, channels=256, planes="zero"),
    search=SearchConfig(
        rule="puct",
        paper="alphago_zero",
        simulations=1600,
        leaves=8,
        reuse_tree=True,
        random_symmetry=True,
        dirichlet_fraction=0.25,
        dirichlet_alpha=0.03,
        temperature=1.0,
        temperature_moves=30,
    ),
    selfplay=SelfPlayConfig(games=2048, moves=3072),  # About 25,000 games of 250 moves.
    resign=ResignConfig(enabled=True, play_on=0.1, false_rate=0.05, memory=2500),
    gate=GateConfig(every=1, pairs=200, threshold=0.55),
    replay=ReplayConfig(games=500_000, capacity=150_000_000, finished_only=True, symmetries=True),
    loss=LossConfig(policy=1.0, value=1.0, l2=1e-4),
    optimizer=OptimizerConfig(
        name="sgd", momentum=0.9, batch=2048, steps=1000, learning_rate=0.01, drops="4/7,6/7"
    ),
    monitor=MonitorConfig(checkpoint_seconds=1800, pairs=256, opening_moves=6),
)

SCALES = scales(
    {"search.leaves": 1, "resign.memory": 400},
    smoke={
        "selfplay.games": 32,
        "gate.every": 4,
        "gate.pairs": 8,
        "replay.capacity": 16_384,
        "optimizer.batch": 128,
        "monitor.snapshot_every": 4,
        "monitor.pairs": 16,
    },
    laptop={
        "minutes": 60,
        "search.simulations": 24,
        "selfplay.games": 32,
        "selfplay.moves": 64,
        "gate.every": 8,
        "gate.pairs": 24,
        "replay.games": 640,
        "replay.capacity": 80_000,
        "monitor.snapshot_every": 16,
    },
    gpu={
        "selfplay.moves": 64,
        "gate.every": 4,
        "replay.capacity": 2_500_000,
        "optimizer.learning_rate": 0.02,
    },
)


def adapt(settings: Mapping[str, Any]) -> dict[str, object]:
    """Returns the defaults that depend on the board and on the kind of tower."""
    if settings["game"] not in GO_SIZES:
        raise UserError(f"alphago_zero is for Go, not {settings['game']}; use --recipe=alphazero")
    adapted = for_board(GO_SIZES[settings["game"]])
    if settings["scale"] == "paper" and settings["network.architecture"].endswith("_conv"):
        adapted["network.blocks"] = 11  # Twelve with the first convolution.
    return adapted
