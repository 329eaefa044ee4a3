"""Gumbel AlphaZero (Danihelka et al., 2022) as pgx's example sets it up, on pgx and stock mctx.

    alphazero-jax train --workdir=runs/gumbel --recipe=gumbel

The `gpu` and `paper` scales hold the example's values, and `laptop` the best for two cores. There
is no replay: an iteration's positions get one shuffled pass, and those of unfinished games teach
only the policy.
"""

from alphazero_jax.config.network import NetworkConfig
from alphazero_jax.config.optimizer import OptimizerConfig
from alphazero_jax.config.run import TrainConfig
from alphazero_jax.config.search import SearchConfig
from alphazero_jax.config.selfplay import LossConfig, ReplayConfig, SelfPlayConfig

CONFIG = TrainConfig(
    recipe="gumbel",
    board="pgx",
    iterations=400,
    network=NetworkConfig(architecture="resnet_v2", blocks=6, channels=128, planes="observation"),
    search=SearchConfig(
        rule="gumbel",
        loop="mctx",
        simulations=32,
        considered=16,
        gumbel_scale=1.0,
        value_scale=0.1,
        rescale_values=True,
    ),
    selfplay=SelfPlayConfig(games=1024, moves=256),
    replay=ReplayConfig(capacity=0, reuse=1.0),
    loss=LossConfig(policy=1.0, value=0.5),
    optimizer=OptimizerConfig(name="adamw", weight_decay=0.0, learning_rate=0.001, batch=4096),
)

SCALES: dict[str, dict[str, object]] = {
    # As it stands, the design ends so short a run passing early, and weaker than it began.
    "smoke": {
        "iterations": 40,
        "network.blocks": 2,
        "network.channels": 16,
        "network.mask_eyes": True,
        "network.pass_after": 2,
        "search.simulations": 4,
        "search.considered": 4,
        "selfplay.games": 32,
        "selfplay.moves": 32,
        "replay.capacity": 16_384,
        "replay.window": 16_384,
        "replay.reuse": 3,
        "optimizer.batch": 128,
        "optimizer.learning_rate": 0.004,
        "monitor.pairs": 16,
    },
    "laptop": {
        "iterations": None,
        "minutes": 10,
        "network.blocks": 3,
        "network.channels": 32,
        "search.simulations": 8,
        "selfplay.games": 32,
        "optimizer.batch": 512,
        "optimizer.learning_rate": 0.002,
        "monitor.snapshot_every": 10,
    },
    "gpu": {"monitor.checkpoint_seconds": 300, "monitor.pairs": 256},
}
SCALES["paper"] = SCALES["gpu"]
