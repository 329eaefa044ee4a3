"""The most strength per minute: Gumbel AlphaZero with ideas from KataGo, on the bitset board.

    alphazero-jax train --workdir=runs/fast

That takes ten minutes at `laptop` scale. `docs/training.md` says how to turn each trick off.
"""

from alphazero_jax.game_names import DEFAULT_GAME, is_go, names_code
from alphazero_jax.options import Options
from alphazero_jax.papers.recipe import Preset, Recipe, group
from alphazero_jax.training.stage import Total

WITH_TERRITORY = "isotropic", "pooled", "bottleneck", "transformer"
"""The architectures that judge ownership and score in Go."""
_FOR_THE_RESULT = {
    **group("search", objective="result", value_scale=0.2, rescale_values=True),
    **{"replay.decided_share": 0.35, "loss.value": 1.2},
}
"""In place of the score, where there is none."""
_BEYOND_GO = {
    **group("network", architecture="mixer", planes="observation"),
    **group("search", objective="result", value_scale=0.3, considered=8),
    **group("replay", bootstrap=1.0, td_lambda=0.8),
    # Go's openings would leave these to chance, and a short game could be lost in them.
    **group("selfplay", opening_moves=0, sampled_moves=2, likeliest=0.35),
    "loss.value": 4.0,
}
_OF_A_LAPTOP_BEYOND_GO = {
    **group("search", simulations=12, reuse_tree=False),
    **group("optimizer", final_rate=0.1, averaging=0.95),
    "growth.simulations": 0.35,
}
# A pawn is a small share of a win, so values differ little and their errors are small.
_WITH_PIECES = {"replay.horizon": 40.0, "loss.value": 20.0, "search.value_scale": 1.5}
_BY_GAME: dict[str, Preset] = {
    "chess": {"network.planes": "tactical", **_WITH_PIECES},
    "shogi": {"network.planes": "tactical", **_WITH_PIECES},
    "gardner_chess": _WITH_PIECES,
    "othello": {
        **{"network.planes": "tactical", "search.value_scale": 0.6},
        **group("replay", margin=0.5, horizon=40.0),
    },
    "connect_four": {"network.planes": "tactical", "selfplay.opening_moves": 10},
}
_LONG_MINUTES = 90
_FOR_A_LONG_RUN = {
    **group("network", blocks=12, channels=48, far=12),
    **group("growth", boards="7:0.05", simulations=0.4),
    **group("optimizer", batch=128, learning_rate=0.005, averaging=0.99),
    **{"search.simulations": 12, "selfplay.opening_moves": 6},
    **{"replay.capacity": 500_000, "monitor.checkpoint_seconds": 300},
}
"""Of 9x9 Go at `laptop` scale, from that many minutes."""
_OF_RESULTS = "solver", "uncertainty", "score_utility", "lcb", "dynamic_exploration"


def _is_long(options: Options) -> bool:
    minutes = Options(options.given).build(Total).minutes or 0
    plays = not (options.get("records") or options.get("games_from"))
    return plays and options.get("scale") == "laptop" and minutes >= _LONG_MINUTES


def _adapt(options: Options, game: str) -> None:
    """Turns off the tricks that the game or the user's settings rule out."""
    change, get = options.change, options.get
    if not is_go(game):
        change(f"for {game}", _BEYOND_GO | _BY_GAME.get(game, {}))
        if get("scale") == "laptop":
            change(f"for {game}", _OF_A_LAPTOP_BEYOND_GO)
    if game == DEFAULT_GAME and _is_long(options):
        change("for a long run", _FOR_A_LONG_RUN)
    change("for this width", {"network.far": get("network.channels") // 4})
    architecture, rule = get("network.architecture"), get("search.rule")
    if architecture != "isotropic":
        change(f"for a {architecture} network", {"replay.symmetries": True})
    if is_go(game) and architecture not in WITH_TERRITORY:
        change(f"for a {architecture} network", _FOR_THE_RESULT | {"growth.boards": ""})
    if names_code(architecture):
        of_go = {"network.komi_input": False, "selfplay.komi_share": 0.0}
        change("for your own network", of_go if is_go(game) else {"network.planes": "observation"})
    reasons = {
        "for stored games": get("games_from"),
        "for resignation": get("resign.enabled", False),
        f"since {rule} expects results": rule not in ("gumbel", "puct"),
        "for search.objective=result": get("search.objective") == "result",
        **{f"for search.{name}": get(f"search.{name}", False) for name in _OF_RESULTS},
    }
    if options.preset["search.objective"] == "score":
        if reason := next((reason for reason in reasons if reasons[reason]), None):
            change(reason, _FOR_THE_RESULT)
        else:  # Leads differ far less than results do.
            change("for a search for the score", {"search.q_scale": "siblings"})
    if get("resign.enabled", False):
        change("for resignation", {"selfplay.settled": 0.0})
    if get("initial_network"):
        change("for an initial network", {"growth.boards": ""})
    if get("search.loop") == "mctx":
        plain = group("search", reuse_tree=False, phases=False)
        change("for mctx's loop", {"growth.simulations": 1.0, **plain})
    if get("board") == "pgx":
        change("for pgx's board", {"network.planes": "tactical", "selfplay.komi_share": 0.0})


RECIPE = Recipe(
    {
        "minutes": 10,
        **group("network", architecture="isotropic", blocks=6, channels=32, pooling_every=2),
        **group("network", far=8, planes="chains", komi_input=True),
        **group("network", mask_eyes=True, pass_after=0.62),
        **group("search", rule="gumbel", objective="score", simulations=12),
        **group("search", considered=4, value_scale=4.0, phases=False),
        **group("selfplay", games=64, moves=16, komi_share=0.3, settled=0.1, precision="auto"),
        # Eight symmetries of two such moves are 18% of the games.
        **group("selfplay", sampled_moves=4, likeliest=0.15),
        **group("growth", boards="7:0.3", simulations=0.35),
        **group("replay", capacity=100_000, window=3_000, window_growth=0.15, reuse=1.25),
        **group("replay", bootstrap=0.7, ownership_lambda=0.94, symmetries=False),
        "replay.legal_only": True,
        **group("loss", value=0.2, ownership=5.0, score=1.5),
        **group("optimizer", name="muon", batch=64, learning_rate=0.007, final_rate=0.1),
        **group("optimizer", weight_decay=0.02, averaging=0.95),
        "monitor.snapshot_every": 500,
    },
    {
        "smoke": {
            **{"minutes": None, "iterations": 40, "search.simulations": 8, "growth.boards": ""},
            **group("network", blocks=2, channels=16, far=4),
            **group("replay", capacity=20_000, window=5_000),
            **group("monitor", snapshot_every=10, pairs=16),
        },
        "laptop": {
            **group("search", simulations=9, reuse_tree=True),
            **group("optimizer", final_rate=0.03, averaging=0.98),
            **{"growth.simulations": 0.45, "selfplay.opening_moves": 4},
        },
        "gpu": {
            **{"minutes": 60, "network.channels": 96, "network.far": 24},
            **group("search", simulations=32, considered=8, phases=True),
            **group("selfplay", games=2048, moves=32),
            **group("replay", capacity=4_000_000, window=250_000),
            **group("optimizer", batch=1024, learning_rate=0.002),
            **group("monitor", checkpoint_seconds=300, snapshot_every=50, pairs=256),
        },
    },
    _adapt,
)
