"""Trains a network, or resumes a run.

usage: alphazero-jax train --workdir=DIR [flags]

The recipe and the scale give each setting its default, and DIR/config.json records the result.
Resuming needs only --workdir.
"""

import time
from typing import Any

from absl import flags

import alphazero_jax
from alphazero_jax.cli.options import define_settings, given_settings, require_no_arguments
from alphazero_jax.cli.progress import progress_bar
from alphazero_jax.config.run import TrainConfig
from alphazero_jax.errors import UserError

_STARTED = time.time()  # Minutes count from here, before JAX is imported.


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("workdir", None, "The run's directory.", flag_values=values)
    flags.DEFINE_boolean(
        "profile", False, "Trace one iteration into DIR/profile.", flag_values=values
    )
    flags.DEFINE_boolean(
        "dry_run", False, "Print parameters, memory and FLOPs; write nothing.", flag_values=values
    )
    flags.DEFINE_boolean(
        "distributed", False, "Join the other hosts of a TPU pod or Slurm job.", flag_values=values
    )
    flags.DEFINE_string(
        "coordinator", None, "On any other cluster: ADDRESS:PORT of host 0.", flag_values=values
    )
    flags.DEFINE_integer("hosts", None, "With --coordinator: how many.", flag_values=values)
    flags.DEFINE_integer("host", None, "With --coordinator: which, from 0.", flag_values=values)
    flags.DEFINE_integer(
        "host_timeout", 60, "Seconds until a silent host counts as dead.", flag_values=values
    )
    define_settings(values, TrainConfig, defaults=("recipe", "scale", "game", "komi", "ko", "seed"))


def run(values: flags.FlagValues, positional: list[str]) -> None:
    require_no_arguments(positional)
    if not (values.workdir or values.dry_run):
        raise UserError("train needs a directory for the run; add --workdir=DIR")
    cluster = values.coordinator, values.hosts, values.host
    if values.distributed or cluster != (None, None, None):
        alphazero_jax.join_hosts(*cluster, timeout=values.host_timeout)
    settings = given_settings(values, TrainConfig)
    if values.dry_run:
        print(alphazero_jax.dry_run(settings, values.workdir).as_text())
        return
    with progress_bar("training") as show:
        elo = ""

        def on_iteration(line: dict[str, Any]) -> None:
            nonlocal elo
            elo = f", Elo {line['elo']:.0f}" if "elo" in line else elo
            status = line.get("stage") or f"loss {line['policy_loss']:.2f}{elo}"
            show(line["progress"], f"{line['games']:,} games, {status}")

        report = alphazero_jax.train(
            values.workdir,
            settings,
            on_iteration=on_iteration,
            profile=values.profile,
            started=_STARTED,
        )
    print(f"Report: {report}")
