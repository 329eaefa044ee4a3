"""AlphaZero (Silver et al., 2018): AlphaGo Zero without its gate, symmetries or resignation.

    alphazero-jax train --workdir=runs/chess --recipe=alphazero --game=chess

The preset is the paper's run, and `_adapt` has what differs by game.
"""

from alphazero_jax.game_names import GO_SIZES
from alphazero_jax.options import Options
from alphazero_jax.papers.alphago_zero.recipe import SHARED, for_board, scales
from alphazero_jax.papers.recipe import Preset, Recipe, group

# The paper scales its noise inversely with the legal moves: about 10 over their usual number.
_ALPHAS = {"chess": 0.3, "shogi": 0.15, "hex": 0.1}
_ALPHA_FOR_FEW_MOVES = 1.0
# The paper counts an unvisited move as a loss. Under a flat prior, a search of 100 simulations
# then tries one or two moves, and teaches the network nothing but its own prior.
_BELOW_PAPER = {"search.unvisited": "parent", "monitor.snapshot_every": 20}
# A laptop plays few games, and the result of a sampled game says little about its positions.
_QUICKER = {
    **{"search.exploration": 0.9, "loss.l2": 0, "monitor.snapshot_every": 100},
    **group("replay", bootstrap=0.7, td_lambda=0.7, games=4000, capacity=130_000),
    **group("optimizer", name="muon", learning_rate=0.004, drops="", final_rate=0.1),
    **group("optimizer", weight_decay=0.02, averaging=0.97),
}
_FOR_SHORT_RUNS = {
    "connect_four": _QUICKER,
    "tic_tac_toe": _QUICKER | {"search.unvisited": "win", "replay.td_lambda": 0},
}
_FOR_GO: dict[str, Preset] = {
    "paper": {"optimizer.learning_rate": 0.02},
    "laptop": {
        **_QUICKER,
        **group("network", blocks=2, channels=16, mask_eyes=True, pass_after=0.62),
        **group("replay", games=1500, capacity=100_000, reuse=2),
        "search.exploration": 0.6,
    },
}


def _adapt(options: Options, game: str) -> None:
    scale = options.get("scale")
    if game in GO_SIZES:
        keeps_sizes = scale == "laptop" and options.get("records")
        changes = for_board(GO_SIZES[game]) | ({} if keeps_sizes else _FOR_GO.get(scale, {}))
    else:
        changes = {
            "network.planes": "observation",
            "search.dirichlet_alpha": _ALPHAS.get(game, _ALPHA_FOR_FEW_MOVES),
            # Thirty sampled moves would leave nearly all of a Connect Four game to chance.
            "search.temperature_moves": 10 if game == "connect_four" else 30,
            **(_FOR_SHORT_RUNS.get(game, {}) if scale == "laptop" else {}),
        }
    options.change(f"for {game}", changes)


RECIPE = Recipe(
    {
        **SHARED,
        "iterations": 7000,
        **group("search", paper="alphazero", simulations=800, dirichlet_alpha=0.3),
        **group("selfplay", games=4096, moves=192),
        **group("replay", games=1_000_000, capacity=250_000_000),
        **group("optimizer", batch=4096, steps=100, learning_rate=0.2, drops="1/7,3/7,5/7"),
        "monitor.snapshot_every": 100,
    },
    scales(
        _BELOW_PAPER,
        smoke={
            **{"selfplay.games": 8, "optimizer.batch": 64},
            **group("replay", capacity=4096, reuse=2),
            **group("monitor", snapshot_every=8, pairs=4),
        },
        laptop={
            **{"minutes": 20, "search.simulations": 32},
            **group("selfplay", games=64, moves=32),
            **group("replay", games=2000, capacity=60_000),
        },
        gpu={"selfplay.moves": 32, "replay.capacity": 2_000_000},
    ),
    _adapt,
)
