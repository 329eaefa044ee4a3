"""Reads the counters and the arrays of a version 1 checkpoint as today's."""

from typing import Any

import numpy as np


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

    counters = header["counters"]
    mover = state["lanes-states-current_player"]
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
    """Returns version 1's replay buffer as the records of today's heads.

    Each head now keeps its own. A result stood at every move, and now stands at the last.
    """
    ended = state["ring-discount"] == 0
    value = state["ring-search_value"]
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
