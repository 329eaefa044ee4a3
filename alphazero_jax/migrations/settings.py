"""Reads the settings of an earlier release's runs and networks as today's."""

import re
from collections.abc import Mapping
from typing import Any

from alphazero_jax.game_names import names_code

# A version 1 file may lack any of these, and then meant this value.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "network.": {
        "architecture": "resnet_v2", "blocks": 6, "channels": 128, "pooling_every": 0,
        "counting": False, "stem_channels": None, "steps": 1, "planes": "observation",
        "komi_input": False, "mask_eyes": False, "pass_after": 0.0, "square_slots": 69338,
        "diamond_slots": 32207, "far": 0,
    },
    "search.": {
        "rule": "gumbel", "simulations": 64, "loop": "linear", "objective": "result",
        "temperature": 0.0, "temperature_moves": 30, "reuse_tree": False,
        "random_symmetry": False, "leaves": 1, "virtual_loss": 1, "threshold": 0, "nodes": None,
        "considered": 8, "gumbel_scale": 0.0, "value_scale": 1.0, "visit_scale": 50.0,
        "rescale_values": False, "mixed_value": True, "interior": "gumbel",
        "paper": "alphago_zero", "exploration": None, "exploration_base": None,
        "parent_count": None, "q_scale": None, "unvisited": None, "reduction": 0.2,
        "dirichlet_fraction": 0.0, "dirichlet_alpha": 0.15, "forced_playouts": 0.0,
        "prune_target": True, "schedule": "minimum_error", "equivalence": 1000.0, "bias": 0.02,
        "backup": "auto", "solver": False, "graph": False, "uncertainty": False, "lcb": False,
        "value_bias": False, "dynamic_exploration": False, "score_utility": False,
    },
    "selfplay.": {
        "games": 1024, "moves": 256, "opening_moves": 0, "sampled_moves": 0, "likeliest": 1.0,
        "komi_share": 0.0, "komi_spread": 4.0, "settled": 0.0, "precision": "float32",
    },
    "growth.": {"boards": "", "simulations": 1.0},
    "resign.": {"enabled": False, "play_on": 0.1, "false_rate": 0.05, "memory": 400},
    "gate.": {"every": 0, "pairs": 200, "threshold": 0.55},
    "replay.": {
        "capacity": 0, "window": 0, "window_growth": 0.0, "games": 0, "finished_only": False,
        "reuse": 1.0, "symmetries": False, "decided_share": 1.0, "decided_value": 0.95,
        "bootstrap": 0.0, "td_lambda": 0.9, "ownership_lambda": 1.0, "legal_only": False,
        "horizon": 0.0, "margin": 0.0,
    },
    "loss.": {"policy": 1.0, "value": 0.5, "ownership": 0.0, "score": 0.0, "l2": 0.0},
    "optimizer.": {
        "name": "adamw", "momentum": 0.9, "steps": None, "batch": 4096, "learning_rate": 0.001,
        "final_rate": 1.0, "warm_up": 0.0, "drops": "", "halvings": 0.0, "weight_decay": 0.0,
        "clip_norm": 0.0, "averaging": 0.0,
    },
}  # fmt: skip


_STAGES_IN_VERSION_1 = "rollout", "supervised", "reinforce", "value_games", "value", "fine_tune"
_WITH_TERRITORY = "isotropic", "pooled", "bottleneck", "transformer"
_SUBCLASSES_OF_SEARCH = {
    "ScoreSearch": "ScoreObjective",
    "UtilitySearch": "ScoreUtility",
    "LatentSearch": "LearnedModel",
}
# A user's subclass of one of our parts had these inherited fields among its settings.
_INHERITED = re.compile(r"network\.dtype|system\.\w+\.(devices|keeps_leads|least_age|samples)")


def version_1_defaults(group: str) -> dict[str, Any]:
    """Returns the values that a version 1 file meant by leaving out those of a group."""
    return dict(_DEFAULTS[group])


def upgraded_network(header: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the `network.*` settings in the header of a checkpoint or an exported network."""
    usual = version_1_defaults("network.") if header["format_version"] == 1 else {}
    return usual | dict(header["network"])


def upgraded_run(stored: Mapping[str, Any], format_version: int) -> dict[str, Any]:
    """Returns the settings in a run's `config.json`. Those that it lacks keep their old effect."""
    settings = {name: value for name, value in stored.items() if not _INHERITED.fullmatch(name)}
    if settings.get("search.rule") == "gumbel":
        settings.setdefault("search.phases", False)
    if names_code(settings.get("network.architecture", "")):
        settings.setdefault("optimizer.muon_for", "named")
    if extension := _SUBCLASSES_OF_SEARCH.get(settings.get("system.player", "")):
        settings |= {"system.player": "Search", "system.extensions": extension}
    return _from_version_1(settings) if format_version == 1 else settings


def _from_version_1(stored: dict[str, Any]) -> dict[str, Any]:
    """Returns the settings of version 1 as today's.

    Version 1 also stored the settings that nothing read. Two kinds of those would mislead.
    """
    usual = {
        group + name: value for group, values in _DEFAULTS.items() for name, value in values.items()
    }
    optimizers = {name.partition("optimizer.")[0] for name in stored if "optimizer." in name}
    settings: dict[str, Any] = (
        usual | {f"{stage}optimizer.warm_up": 0.0 for stage in optimizers} | stored
    )
    unread: list[str] = []
    is_staged = re.match("alphago$|darkfores", settings["recipe"]) or settings.get("records")
    if not is_staged or settings.get("mix.games"):
        unread += (name for name in settings if name.partition(".")[0] in _STAGES_IN_VERSION_1)
    else:
        unread += ["selfplay.games"]
    if settings["network.architecture"] not in _WITH_TERRITORY:
        unread += ["loss.ownership", "loss.score"]
    return {name: value for name, value in settings.items() if name not in unread}
