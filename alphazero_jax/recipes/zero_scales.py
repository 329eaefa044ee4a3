"""How both Zero recipes shrink from their papers' runs to a smaller machine or board."""

_SMALL = {
    "game": "go_9x9",
    "iterations": None,
    "replay.reuse": 4,
    "optimizer.steps": None,
    "optimizer.learning_rate": 0.05,
    "monitor.checkpoint_seconds": 60,
    "monitor.opening_moves": 2,
}
_SHARED: dict[str, dict[str, object]] = {
    "smoke": {
        "iterations": 8,
        "network.blocks": 1,
        "network.channels": 16,
        "search.simulations": 8,
        "selfplay.moves": 64,
        "replay.games": 128,
    },
    "laptop": {
        "network.blocks": 3,
        "network.channels": 32,
        "optimizer.batch": 128,
        "monitor.pairs": 32,
    },
    "gpu": {
        "minutes": 240,
        "network.blocks": 9,
        "network.channels": 128,
        "search.simulations": 128,
        "selfplay.games": 1024,
        "replay.games": 25_000,
        "optimizer.batch": 1024,
        "monitor.checkpoint_seconds": 300,
    },
}


def scales(
    below_paper: dict[str, object], **own: dict[str, object]
) -> dict[str, dict[str, object]]:
    """Returns a recipe's `SCALES`, from its changes to all the smaller ones and to each."""
    return {name: _SMALL | below_paper | _SHARED[name] | own[name] for name in own} | {"paper": {}}


def for_board(size: int) -> dict[str, object]:
    """The noise and the sampled opening follow the board's area, from the papers' at 19x19."""
    area = size**2 / 19**2
    return {
        "search.dirichlet_alpha": round(0.03 / area, 3),
        "search.temperature_moves": max(round(30 * area), size),
    }
