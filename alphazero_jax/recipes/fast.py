"""The most strength per minute: Gumbel AlphaZero with ideas from KataGo, on the bitset board.

    alphazero-jax train --workdir=runs/fast

That takes ten minutes at `laptop` scale. `docs/training.md` says how to turn each trick off.
"""

from alphazero_jax.config.network import NetworkConfig
from alphazero_jax.config.optimizer import OptimizerConfig
from alphazero_jax.config.run import MonitorConfig, TrainConfig
from alphazero_jax.config.search import SearchConfig
from alphazero_jax.config.selfplay import LossConfig, ReplayConfig, SelfPlayConfig

CONFIG = TrainConfig(
    recipe="fast",
    board="bitset",
    minutes=10,
    network=NetworkConfig(
        architecture="pooled",
        blocks=4,
        channels=32,
        pooling_every=2,
        planes="tactical",
        komi_input=True,
        mask_eyes=True,
        pass_after=0.62,
    ),
    search=SearchConfig(
        simulations=16, considered=8, gumbel_scale=1.0, value_scale=0.2, rescale_values=True
    ),
    selfplay=SelfPlayConfig(games=64, moves=32, komi_share=0.2),
    replay=ReplayConfig(
        capacity=200_000,
        window=15_000,
        window_growth=0.3,
        reuse=3.0,
        symmetries=True,
        decided_share=0.35,
        bootstrap=0.5,
    ),
    monitor=MonitorConfig(snapshot_every=20),
    loss=LossConfig(value=1.2, ownership=2.0, score=0.2),
    optimizer=OptimizerConfig(
        name="muon",
        batch=128,
        learning_rate=0.004,
        final_rate=0.15,
        weight_decay=0.02,
        clip_norm=2.0,
        averaging=0.97,
    ),
)

SCALES: dict[str, dict[str, object]] = {
    "smoke": {
        "minutes": None,
        "iterations": 40,
        "network.blocks": 2,
        "network.channels": 16,
        "search.simulations": 8,
        "search.considered": 4,
        "replay.capacity": 20_000,
        "replay.window": 5_000,
        "monitor.snapshot_every": 10,
        "monitor.pairs": 16,
    },
    "laptop": {},
    "gpu": {
        "minutes": 60,
        "network.blocks": 6,
        "network.channels": 96,
        "search.simulations": 32,
        "search.considered": 16,
        "selfplay.games": 2048,
        "selfplay.moves": 32,
        "replay.capacity": 4_000_000,
        "replay.window": 250_000,
        "optimizer.batch": 1024,
        "optimizer.learning_rate": 0.002,
        "monitor.checkpoint_seconds": 300,
        "monitor.snapshot_every": 50,
        "monitor.pairs": 256,
    },
}
