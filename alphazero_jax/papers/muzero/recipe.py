"""Gumbel MuZero (Danihelka et al., 2022), and with `--search.rule=puct` the first MuZero.

    alphazero-jax train --workdir=runs/muzero --recipe=muzero --game=connect_four

The model, its training and its search are the papers'. The optimiser and the replay are `fast`'s.
"""

from alphazero_jax.options import Options
from alphazero_jax.papers.recipe import Recipe, group, with_masks_in_go


def _adapt(options: Options, game: str) -> None:
    with_masks_in_go(options, game)
    if game == "connect_four":  # The model knows only the positions that its games have reached.
        options.change(f"for {game}", {"selfplay.opening_moves": 10, "search.considered": 4})


RECIPE = Recipe(
    {
        "minutes": 20,
        **group("network", architecture="muzero", blocks=3, channels=32),
        **group("search", rule="gumbel", simulations=16, considered=8, value_scale=0.3),
        **group("search", paper="muzero", temperature_moves=10),
        **group("selfplay", games=64, moves=16, sampled_moves=2, likeliest=0.35),
        **group("replay", capacity=100_000, window=5_000, window_growth=0.2, reuse=1.5),
        **group("replay", bootstrap=1.0, td_lambda=0.8, symmetries=True),
        "loss.value": 4.0,
        **group("optimizer", name="muon", batch=64, learning_rate=0.007, final_rate=0.1),
        **group("optimizer", weight_decay=0.02, averaging=0.95),
        "monitor.snapshot_every": 500,
    },
    {
        "smoke": {
            **{"minutes": None, "iterations": 40, "search.simulations": 8},
            **group("network", blocks=1, channels=16),
            **group("monitor", snapshot_every=10, pairs=16),
        },
        "laptop": {},
        "gpu": {
            **{"minutes": 60, "search.simulations": 32, "search.considered": 16},
            **group("network", blocks=6, channels=96),
            **group("selfplay", games=2048, moves=32),
            **group("replay", capacity=2_000_000, window=250_000),
            **group("optimizer", batch=1024, learning_rate=0.002),
            **group("monitor", checkpoint_seconds=300, snapshot_every=50, pairs=256),
        },
    },
    _adapt,
)
