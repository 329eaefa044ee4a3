"""AlphaZero (Silver et al., 2018): AlphaGo Zero without its gate, symmetries or resignation.

    alphazero-jax train --workdir=runs/chess --recipe=alphazero --game=chess

`CONFIG` is the paper's run, and `adapt` has what differs by game.
"""

from collections.abc import Mapping
from typing import Any

from alphazero_jax.config.network import NetworkConfig
from alphazero_jax.config.optimizer import OptimizerConfig
from alphazero_jax.config.run import MonitorConfig, TrainConfig
from alphazero_jax.config.search import SearchConfig
from alphazero_jax.config.selfplay import LossConfig, ReplayConfig, SelfPlayConfig
from alphazero_jax.game_names import GO_SIZES
from alphazero_jax.recipes.zero_scales import for_board, scales

CONFIG = TrainConfig(
    recipe="alphazero",
    game="go_19x19",
    iterations=7000,
    network=NetworkConfig(architecture="dual_res", blocks=19, channels=256, planes="zero"),
    search=SearchConfig(
        rule="puct",
        paper="alphazero",
        simulations=800,
        dirichlet_fraction=0.25,
        dirichlet_alpha=0.3,
        temperature=1.0,
        temperature_moves=30,
    ),
    selfplay=SelfPlayConfig(games=4096, moves=192),
    replay=ReplayConfig(games=1_000_000, capacity=250_000_000, finished_only=True),
    loss=LossConfig(policy=1.0, value=1.0, l2=1e-4),
    optimizer=OptimizerConfig(
        name="sgd", momentum=0.9, batch=4096, steps=100, learning_rate=0.2, drops="1/7,3/7,5/7"
    ),
    monitor=MonitorConfig(checkpoint_seconds=1800, snapshot_every=100, pairs=256, opening_moves=6),
)

SCALES = scales(
    {"optimizer.drops": "4/7,6/7"},
    smoke={
        "selfplay.games": 8,
        "replay.capacity": 4096,
        "replay.reuse": 2,
        "optimizer.batch": 64,
        "monitor.snapshot_every": 8,
        "monitor.pairs": 4,
    },
    laptop={
        "minutes": 20,
        "search.simulations": 32,
        "selfplay.games": 64,
        "selfplay.moves": 32,
        "replay.games": 2000,
        "replay.capacity": 60_000,
        "monitor.snapshot_every": 20,
    },
    gpu={"selfplay.moves": 32, "replay.capacity": 2_000_000, "monitor.snapshot_every": 20},
)

# The paper scales its noise inversely with the legal moves: about 10 over their usual number.
_ALPHAS = {"chess": 0.3, "shogi": 0.15, "hex": 0.1}
_ALPHA_FOR_FEW_MOVES = 1.0

# For two games that the paper did not play. At 32 simulations its rule tries too few of their
# moves, and the results of its sampled games say little about the positions.
_QUICKER = {
    "search.exploration": 0.9,
    "replay.bootstrap": 0.7,
    "replay.td_lambda": 0.7,
    "replay.games": 4000,
    "replay.capacity": 130_000,
    "loss.l2": 0,
    "optimizer.name": "muon",
    "optimizer.learning_rate": 0.004,
    "optimizer.drops": "",
    "optimizer.final_rate": 0.1,
    "optimizer.weight_decay": 0.02,
    "optimizer.averaging": 0.97,
    "monitor.snapshot_every": 100,
}
_FOR_SHORT_RUNS: dict[str, dict[str, object]] = {
    "connect_four": {**_QUICKER, "search.unvisited": "parent"},
    "tic_tac_toe": {**_QUICKER, "search.unvisited": "win", "replay.td_lambda": 0},
}


def adapt(settings: Mapping[str, Any]) -> dict[str, object]:
    """Returns the defaults that depend on the game."""
    game = settings["game"]
    if game not in GO_SIZES:
        tuned = _FOR_SHORT_RUNS.get(game, {}) if settings["scale"] == "laptop" else {}
        return {
            "search.dirichlet_alpha": _ALPHAS.get(game, _ALPHA_FOR_FEW_MOVES),
            # Thirty sampled moves would leave nearly all of a Connect Four game to chance.
            "search.temperature_moves": 10 if game == "connect_four" else 30,
            **tuned,
        }
    slower = {"optimizer.learning_rate": 0.02} if settings["scale"] == "paper" else {}
    return for_board(GO_SIZES[game]) | slower
