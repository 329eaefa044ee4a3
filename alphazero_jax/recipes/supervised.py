"""Learning from people's games: what the recipes share, and what `--records` does to self-play's.

    alphazero-jax train --workdir=runs/human --recipe=alphago_zero --records=games.zip

The run keeps its recipe's network and total, and plays no games.
"""

from alphazero_jax.config.optimizer import OptimizerConfig
from alphazero_jax.config.run import TrainConfig
from alphazero_jax.config.stages import ImitationConfig

PATTERNS = ImitationConfig(
    iterations=1000,  # 8 million positions.
    games=128,
    positions=64,
    optimizer=OptimizerConfig(name="adagrad", batch=1024, learning_rate=0.3),
)
"""How linear policies learn."""

MUON: dict[str, object] = {
    "name": "muon",
    "batch": 128,
    "learning_rate": 0.003,
    "halvings": 0,
    "final_rate": 0.05,
    "weight_decay": 0.05,
}
"""How networks learn below `paper` scale, where plain SGD would learn next to nothing."""

_SCALES: dict[str, dict[str, object]] = {
    "smoke": {"games": 256, "tested": 4096},
    "laptop": {"games": 256, "positions": 16},
    "gpu": {"games": 4096, "optimizer.batch": 512},
}


def on_records(config: TrainConfig) -> dict[str, object]:
    """Returns the changes that make a self-play recipe learn from records."""
    if config.scale == "paper":  # Its own optimiser and steps, and AlphaGo Zero's value weight.
        examples = (config.iterations or 1) * config.steps_per_iteration * config.optimizer.batch
        stage: dict[str, object] = {"games": 4096, "positions": 8, "iterations": examples // 2**15}
        optimizer, loss = config.optimizer.flat() | {"steps": None}, {"loss.value": 0.01}
    else:  # A game's positions share one result, which a heavier value loss learns by heart.
        stage, optimizer, loss = _SCALES[config.scale], MUON, {"loss.value": 0.25, "loss.l2": 0}
    return {
        **{f"supervised.optimizer.{name}": value for name, value in optimizer.items()},
        **{f"supervised.{name}": value for name, value in stage.items()},
        **loss,
        **{"network.mask_eyes": True, "network.pass_after": 2},  # Records hold few passes.
        "network.counting": config.network.architecture == "pooled",
        **{"gate.every": 0, "resign.enabled": False},
        "board": "bitset",
        "monitor.snapshot_every": 20,
    }
