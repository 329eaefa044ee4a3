"""AlphaGo Zero's values. `docs/fidelity.md` sets each line beside the paper.

    alphazero-jax train --workdir=runs/zero --recipe=alphago_zero

The preset is the paper's 20-block run. The smaller scales change sizes, rates and budgets only.
"""

from alphazero_jax.errors import UserError
from alphazero_jax.game_names import GO_SIZES
from alphazero_jax.options import Options
from alphazero_jax.papers.recipe import Preset, Recipe, group

SHARED = {
    "game": "go_19x19",
    "board": "pgx",
    **group("network", architecture="dual_res", blocks=19, channels=256, planes="zero"),
    **group("search", rule="puct", dirichlet_fraction=0.25, temperature=1, temperature_moves=30),
    **group("replay", finished_only=True, window=0, reuse=1),
    **group("loss", value=1, l2=1e-4),
    **group("optimizer", name="sgd", momentum=0.9),
    **group("monitor", checkpoint_seconds=1800, pairs=256, opening_moves=6),
}
"""What AlphaZero kept."""

_SMALL = {
    "game": "go_9x9",
    "iterations": None,
    "replay.reuse": 4,
    **group("optimizer", steps=None, learning_rate=0.05, drops="4/7,6/7"),
    **group("monitor", checkpoint_seconds=60, opening_moves=2),
}
_SMALLER: dict[str, Preset] = {
    "smoke": {
        "iterations": 8,
        **group("network", blocks=1, channels=16),
        **{"search.simulations": 8, "selfplay.moves": 64, "replay.games": 128},
    },
    "laptop": {
        **{"game": "go_7x7", "board": "bitset"},
        **group("network", blocks=3, channels=32),
        **{"optimizer.batch": 128, "monitor.pairs": 32},
    },
    "gpu": {
        **{"minutes": 240, "selfplay.precision": "auto"},
        **group("network", blocks=9, channels=128),
        **{"search.simulations": 128, "selfplay.games": 1024, "replay.games": 25_000},
        **{"optimizer.batch": 1024, "monitor.checkpoint_seconds": 300},
    },
}


def scales(below_paper: Preset, **own: Preset) -> dict[str, Preset]:
    """Returns either Zero recipe's scales, from its changes to all the smaller ones and to each."""
    return {name: _SMALL | below_paper | _SMALLER[name] | own[name] for name in own} | {"paper": {}}


def for_board(size: int) -> Preset:
    """The noise and the sampled opening follow the board's area, from the papers' at 19x19."""
    area = size**2 / 19**2
    moves = max(round(30 * area), size)
    return group("search", dirichlet_alpha=round(0.03 / area, 3), temperature_moves=moves)


def _adapt(options: Options, game: str) -> None:
    if game not in GO_SIZES:
        raise UserError(f"alphago_zero is for Go, not {game}; use --recipe=alphazero")
    options.change(f"for {game}", for_board(GO_SIZES[game]))
    if options.get("scale") == "paper" and options.get("network.architecture").endswith("_conv"):
        options.change("for a plain tower", {"network.blocks": 11})  # Twelve with the first.


RECIPE = Recipe(
    {
        **SHARED,
        "iterations": 700,
        **group("search", paper="alphago_zero", simulations=1600, dirichlet_alpha=0.03),
        **group("search", leaves=8, reuse_tree=True, random_symmetry=True),
        **group("selfplay", games=2048, moves=3072),  # About 25,000 games of 250 moves.
        **group("resign", enabled=True, play_on=0.1, false_rate=0.05, memory=2500),
        **group("gate", every=1, pairs=200, threshold=0.55),
        **group("replay", games=500_000, capacity=150_000_000, symmetries=True),
        **group("optimizer", batch=2048, steps=1000, learning_rate=0.01, drops="4/7,6/7"),
    },
    scales(
        {"search.leaves": 1, "resign.memory": 400},
        smoke={
            **{"selfplay.games": 32, "replay.capacity": 16_384, "optimizer.batch": 128},
            **group("gate", every=4, pairs=8),
            **group("monitor", snapshot_every=4, pairs=16),
        },
        laptop={
            # A game teaches one result, so many games count for more than size.
            "network.channels": 16,
            **group("replay", games=1500, capacity=100_000),
            **group("optimizer", batch=64, learning_rate=0.02),
            **{"minutes": 20, "search.simulations": 24, "monitor.snapshot_every": 32},
            **group("selfplay", games=64, moves=32),
            **group("gate", every=16, pairs=24),
            "replay.reuse": 3,
        },
        gpu={
            **{"selfplay.moves": 64, "gate.every": 4},
            **{"replay.capacity": 2_500_000, "optimizer.learning_rate": 0.02},
        },
    ),
    _adapt,
)
