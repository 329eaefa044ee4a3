"""Reads format version 1 of a run's settings and of its checkpoints as the present one."""

from typing import Any

import numpy as np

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


def defaults(group: str) -> dict[str, Any]:
    return dict(_DEFAULTS[group])


def upgraded_settings(stored: dict[str, Any]) -> dict[str, Any]:
    """Version 1 also stored the settings that nothing read, and nothing reads them now."""
    usual = {group + name: value for group in _DEFAULTS for name, value in defaults(group).items()}
    stages = {name.partition("optimizer.")[0] for name in stored if "optimizer." in name}
    return usual | {f"{stage}optimizer.warm_up": 0.0 for stage in stages} | stored


def upgraded_counters(header: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Returns the counters of each stage. Time outside the stages goes to the first."""
    if "stages" in header:
        stages = {name: dict(each) for name, each in header["stages"].items()}
        rest = header["seconds"] - sum(each["seconds"] for each in stages.values())
        first = next(each for each in stages.values() if each["iterations"])
        first.update(seconds=first["seconds"] + rest, warm_up_seconds=rest)
        return stages
    old = header["counters"]
    same = ("games", "seconds", "iteration_seconds", "warm_up_seconds")
    counters = {name: old[name] for name in same if name in old}
    notes = {name: old[name] for name in ("board", "promotions") if old.get(name)}
    more = {"iterations": old["iteration"], "closing_seconds": old.get("gate_seconds", 0)}
    return {"selfplay": counters | more | {"notes": notes}}


def upgraded_self_play(
    header: dict[str, Any], state: dict[str, Any], network: dict[str, Any], moves: int
) -> dict[str, Any]:
    """Returns the arrays of a `TrainState` by their names, apart from those that can be made again.

    Args:
        header: the checkpoint's.
        state: its arrays. The weights that played were left out.
        network: those weights.
        moves: of each parallel game, per iteration.
    """
    inputs = ("planes", "counts", "scalars", "chains")
    renamed = {
        "weights-": "weights-",
        "lanes-states-": "games-states-",
        "lanes-first_players": "games-first_players",
        "lanes-moves": "games-moves",
        "lanes-watch-": "games-adjudication-",
        **{f"ring-{name}": f"replay-steps-inputs-{name}" for name in inputs},
        "ring-policy_moves": "replay-steps-records-policy-moves",
        "ring-policy": "replay-steps-records-policy-shares",
        "ring-discount": "replay-steps-discount",
        "ring-kept": "replay-steps-kept",
    }
    arrays = {}
    for name, array in state.items():
        if old := next((old for old in renamed if name.startswith(old)), None):
            arrays[renamed[old] + name.removeprefix(old)] = array
    has_gate = any(name.startswith("weights-playing") for name in state)
    arrays |= {f"{'best' if has_gate else 'weights-playing'}-{n}": a for n, a in network.items()}

    counters, mover = header["counters"], state["lanes-states-current_player"]
    arrays.setdefault("games-first_players", mover ^ state["lanes-states-_step_count"] % 2)
    played = (counters["iteration"] - counters.get("board_since", 0)) * moves
    arrays["replay-moves"] = np.full(len(mover), played, np.int32)
    arrays |= {f"replay-steps-records-{name}": each for name, each in _records(state).items()}
    if old_calibration := counters.get("calibration"):  # Any one parallel game can hold the sums.
        is_first = np.arange(len(mover)) == 0
        for name in ("resigned", "false", "tested", "failed"):
            sums = np.multiply.outer(is_first, old_calibration[name])
            arrays[f"games-adjudication-{name}"] = sums
        arrays["games-adjudication-level"] = np.full(len(mover), old_calibration["level"])
    return arrays


def _records(state: dict[str, Any]) -> dict[str, Any]:
    """Each head now keeps its own. A result stood at every move, and now stands at the last."""
    ended, value = state["ring-discount"] == 0, state["ring-search_value"]
    records = {"value-reward": state["ring-result-outcome"] * ended, "value-estimate": value}
    if "ring-result-ownership" in state:
        records["ownership-final"] = 127 * state["ring-result-ownership"] * ended[..., None]
        records["score-final"] = state["ring-result-score"] * ended
        records["score-estimate"] = value * records["ownership-final"].shape[-1]
    if "ring-owners" in state:
        owners = records["ownership-predicted"] = state["ring-owners"]
        komi = state["ring-scalars"][..., 0] * owners.shape[-1] / 4
        records["score-predicted"] = owners.sum(axis=-1) / 127 + komi
    return records
