"""Runs `ablation.toml`, and says how much longer `fast` takes without each group of its tricks.

    python experiments/ablation.py --workdir=runs/ablation

It takes about an hour, in which the machine's speed must not change. The same command goes on
after a stop. A factor of 2 means that `fast` reaches the variant's strength in half the time.
"""

import tomllib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from absl import app, flags
from flax.traverse_util import flatten_dict

import alphazero_jax as az
from alphazero_jax.studies.results import VariantResult

_WORKDIR = flags.DEFINE_string("workdir", "runs/ablation", "The study's directory.")
_SCALE = flags.DEFINE_string("scale", "laptop", "The study's scale.")

_STUDY = Path(__file__).with_suffix(".toml")
_DESIGN = tomllib.loads(_STUDY.read_text())


def changes_by_variant() -> dict[str, dict[str, object]]:
    variants = _DESIGN["variant"]
    return {each["name"]: flatten_dict(each.get("train", {}), sep=".") for each in variants}


def time_factor(elo: float | None, ladder: Sequence[VariantResult]) -> str:
    """Interpolates in the logarithm of time, between runs of the whole recipe, longest first."""
    if elo is None:
        return "open"
    seconds = np.array([rung.training_seconds for rung in ladder])
    factors = seconds[0] / seconds
    losses = np.maximum.accumulate([-(rung.elo or 0) for rung in ladder])
    if -elo > losses[-1]:
        return f"over {factors[-1]:.1f}"
    if elo > 0:
        return "under 1"
    return f"{np.exp(np.interp(-elo, losses, np.log(factors))):.1f}"


def main(arguments: list[str]) -> None:
    if arguments[1:]:
        raise app.UsageError(f"unexpected argument {arguments[1]!r}; write flags as --name=value")
    az.start_runtime()
    changes = changes_by_variant()
    variants = az.study(_STUDY, _WORKDIR.value, scale=_SCALE.value).variants
    ladder = [each for each in variants if changes[each.name].keys() <= {"minutes"}]
    ladder.sort(key=lambda rung: -(rung.training_seconds or 0))

    print("| Variant | Elo | Factor of time | KataGo's factor |\n|---|---|---|---|")
    for each in variants:
        if each not in ladder:
            ends = each.elo, each.elo_low, each.elo_high
            elo, low, high = ("open" if end is None else f"{end:+.0f}" for end in ends)
            factor, most, least = (time_factor(end, ladder) for end in ends)
            print(
                f"| {each.name} | {elo} ({low} to {high}) | {factor} ({least} to {most}) "
                f"| {each.published} |"
            )


if __name__ == "__main__":
    app.run(main)
