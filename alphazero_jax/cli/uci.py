"""Plays chess through the Universal Chess Interface.

usage: alphazero-jax uci [PLAYER] [flags]

PLAYER is as in `match`, such as auto:net=runs/chess. By default it has our network
for chess. It thinks for one second without a limit. docs/uci.md has the commands.
"""

from absl import flags

import alphazero_jax
from alphazero_jax.cli.engines import define_engine_flags, run_engine
from alphazero_jax.engine.config import UciConfig


def define_flags(values: flags.FlagValues) -> None:
    define_engine_flags(values, UciConfig)


def run(values: flags.FlagValues, positional: list[str]) -> None:
    run_engine(alphazero_jax.serve_uci, UciConfig, values, positional)
