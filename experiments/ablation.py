"""Runs `ablation.toml`, and says how much longer `fast` takes without each group of its tricks.

    python experiments/ablation.py --workdir=runs/ablation

It takes about two and a half hours, and needs the machine to itself. The same command goes on
after a stop. A factor of 2 means that `fast` reaches the variant's strength in half the time.
"""

import math
import tempfile
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from absl import app, flags
from flax.traverse_util import flatten_dict

import alphazero_jax as az

_WORKDIR = flags.DEFINE_string("workdir", "runs/ablation", "The study's directory.")
_SCALE = flags.DEFINE_string("scale", "laptop", "The study's scale.")

_STUDY = Path(__file__).with_suffix(".toml")
_RUNGS = 4  # The first variants are the whole recipe, each with half the time of the one before.


def compile_every_variant() -> None:
    """Else only the first seed's runs would spend part of their minutes on it."""
    for variant in tomllib.loads(_STUDY.read_text())["variant"]:
        settings: Mapping[str, object] = flatten_dict(variant.get("train", {}), sep=".")
        if "minutes" not in settings:
            with tempfile.TemporaryDirectory() as workdir:
                brief = {"scale": _SCALE.value, "iterations": 4, "monitor.pairs": 0}
                az.train(workdir, {**settings, **brief})


def time_factor(elo: float, ladder: Sequence[float]) -> float:
    """Interpolates in the logarithm of time. Below the ladder's last rung it is infinite."""
    losses = np.maximum.accumulate(np.negative(ladder))
    if elo > 0:
        return float(2 ** (-elo * (len(ladder) - 1) / max(losses[-1], 1)))
    return float(2 ** np.interp(-elo, losses, range(len(ladder)), right=math.inf))


def main(_: list[str]) -> None:
    az.start_runtime()
    compile_every_variant()
    variants = az.study(_STUDY, _WORKDIR.value, scale=_SCALE.value).variants
    ladder = [variant.elo or 0 for variant in variants[:_RUNGS]]

    def cell(values: Sequence[float | None], form: str, as_factor: bool = False) -> str:
        texts = []
        for elo in values:
            value = time_factor(elo, ladder) if as_factor and elo is not None else elo
            text = "open" if value is None else format(value, form)
            texts.append(f"over {2 ** (_RUNGS - 1)}" if value == math.inf else text)
        return "{} ({} to {})".format(*texts)

    print("| Variant | Elo | Factor of time | KataGo's factor |\n|---|---|---|---|")
    for each in variants[_RUNGS:]:
        elo = cell((each.elo, each.elo_low, each.elo_high), "+.0f")
        factor = cell((each.elo, each.elo_high, each.elo_low), ".2g", as_factor=True)
        print(f"| {each.name} | {elo} | {factor} | {each.published} |")


if __name__ == "__main__":
    app.run(main)
