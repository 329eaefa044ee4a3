"""Learning from people's games: what the papers share, and what `--records` does to self-play's.

    alphazero-jax train --workdir=runs/human --recipe=alphago_zero --records=games.zip

The run keeps its recipe's network and total, and plays no games.
"""

from alphazero_jax.papers.recipe import Preset, group

PATTERNS = {
    **group("rollout", iterations=1000, games=128, positions=64),  # 8 million positions.
    **group("rollout.optimizer", name="adagrad", batch=1024, learning_rate=0.3),
}
"""How linear policies learn."""

MUON: Preset = {"name": "muon", "batch": 128, "learning_rate": 0.003, "halvings": 0}
MUON |= {"final_rate": 0.05, "weight_decay": 0.05}
"""How networks learn below `paper` scale, where plain SGD would learn next to nothing."""

_SCALES: dict[str, Preset] = {
    "smoke": {"games": 256, "tested": 4096},
    "laptop": {"games": 256, "positions": 16},
    "gpu": {"games": 4096, "optimizer.batch": 512},
}


def on_records(preset: Preset, scale: str) -> Preset:
    """Returns the changes that make a self-play recipe learn from records."""
    if scale == "paper":  # Its own optimiser and steps, and AlphaGo Zero's value weight.
        positions = preset["selfplay.games"] * preset["selfplay.moves"]
        examples = preset.get("optimizer.steps", 0) * preset["optimizer.batch"] or positions
        stage = {name: value for name, value in preset.items() if name.startswith("optimizer.")}
        stage |= {"games": 4096, "iterations": preset["iterations"] * examples // 2**15}
        more: Preset = {"loss.value": 0.01}
    else:  # A game's positions share one result, which a heavier value loss learns by heart.
        stage, more = group("optimizer", **MUON) | _SCALES[scale], group("loss", value=0.25, l2=0)
    if scale == "laptop":  # Self-play may shrink these to get enough games.
        more |= {"game": "go_9x9", "network.channels": 32}
    return {
        **group("supervised", **stage),
        **more,
        # Records hold few passes.
        **group("network", mask_eyes=True, pass_after=2),
        "network.counting": preset["network.architecture"] == "pooled",
        "board": "bitset",
        "monitor.snapshot_every": 20,
    }
