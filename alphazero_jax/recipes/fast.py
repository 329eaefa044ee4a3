"""The most strength per minute: Gumbel AlphaZero with ideas from KataGo, on the bitset board.

    alphazero-jax train --workdir=runs/fast

That takes ten minutes at `laptop` scale. `docs/training.md` says how to turn each trick off.
"""

from collections.abc import Mapping
from typing import Any

from alphazero_jax.config.growth import GrowthConfig
from alphazero_jax.config.network import NetworkConfig
from alphazero_jax.config.optimizer import OptimizerConfig
from alphazero_jax.config.run import MonitorConfig, TrainConfig
from alphazero_jax.config.search import SearchConfig
from alphazero_jax.config.selfplay import LossConfig, ReplayConfig, SelfPlayConfig
from alphazero_jax.game_names import is_go

CONFIG = TrainConfig(
    recipe="fast",
    board="bitset",
    minutes=10,
    network=NetworkConfig(
        architecture="isotropic",
        blocks=6,
        channels=32,
        pooling_every=2,
        planes="chains",
        komi_input=True,
        mask_eyes=True,
        pass_after=0.62,
    ),
    search=SearchConfig(
        objective="score", simulations=12, considered=4, gumbel_scale=1.0, value_scale=4.0
    ),
    selfplay=SelfPlayConfig(
        games=64,
        moves=16,
        sampled_moves=4,
        likeliest=0.15,  # Eight symmetries of two such moves are 18% of the games.
        komi_share=0.3,
        settled=0.1,
        precision="auto",
    ),
    growth=GrowthConfig(boards="7:0.3", simulations=0.35),
    replay=ReplayConfig(
        capacity=100_000,
        window=3_000,
        window_growth=0.15,
        reuse=1.25,
        bootstrap=0.7,
        ownership_lambda=0.94,
    ),
    monitor=MonitorConfig(snapshot_every=500),
    loss=LossConfig(value=0.2, ownership=5.0, score=1.5),
    optimizer=OptimizerConfig(
        name="muon",
        batch=64,
        learning_rate=0.007,
        final_rate=0.1,
        weight_decay=0.02,
        averaging=0.95,
    ),
)

SCALES: dict[str, dict[str, object]] = {
    "smoke": {
        "minutes": None,
        "iterations": 40,
        "network.blocks": 2,
        "network.channels": 16,
        "search.simulations": 8,
        "growth.boards": "",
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

_FOR_THE_RESULT: dict[str, object] = {
    "search.objective": "result",
    "search.value_scale": 0.2,
    "search.rescale_values": True,
    "replay.decided_share": 0.35,
    "loss.value": 1.2,
}
"""In place of the score, where there is none."""

# Go's values would leave these openings to chance, and a short game could be lost in them.
_WITH_FEW_MOVES: dict[str, object] = {"selfplay.sampled_moves": 2, "selfplay.likeliest": 0.35}


def adapt(settings: Mapping[str, Any]) -> dict[str, object]:
    """Turns off the tricks that the game or the user's settings rule out."""
    changes: dict[str, object] = {}
    architecture, in_go = settings["network.architecture"], is_go(settings["game"])
    if not in_go and architecture == "isotropic":
        architecture = changes["network.architecture"] = "pooled"
    network = NetworkConfig(architecture=architecture)
    has_heads = in_go and network.has_territory_heads
    is_for_score = (settings["search.objective"], settings["search.rule"]) == ("score", "gumbel")
    if not (has_heads and is_for_score) or settings["resign.enabled"] or settings["games_from"]:
        changes |= _FOR_THE_RESULT
    guesses = settings["network.komi_input"] and settings["replay.ownership_lambda"] < 1
    if not (has_heads and guesses) or settings["games_from"]:
        changes |= {"replay.ownership_lambda": 1.0, "selfplay.settled": 0.0}
    if settings["resign.enabled"]:
        changes["selfplay.settled"] = 0.0
    if not in_go:
        changes |= _WITH_FEW_MOVES
    if architecture != "isotropic":
        changes |= {"replay.symmetries": True, "selfplay.precision": "float32"}
    if not network.plays_any_size or settings["initial_network"] or settings["games_from"]:
        changes["growth.boards"] = ""
    if settings["search.loop"] == "mctx":
        changes["growth.simulations"] = 1.0
    if settings["board"] == "pgx":
        changes["network.planes"] = "tactical"
    return changes
