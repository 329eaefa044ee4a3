"""Speaks the Go Text Protocol, for Sabaki, Lizzie, GoGui and servers.

usage: alphazero-jax gtp [PLAYER] [flags]

PLAYER is as in `match`. By default it is a search with go9 or go19, which thinks for one
second without a clock. docs/engine.md says how to attach each client.
"""

from absl import flags

import alphazero_jax
from alphazero_jax.cli.engines import define_engine_flags, run_engine
from alphazero_jax.engine.config import EngineConfig


def define_flags(values: flags.FlagValues) -> None:
    define_engine_flags(values, EngineConfig)


def run(values: flags.FlagValues, positional: list[str]) -> None:
    run_engine(alphazero_jax.serve_gtp, EngineConfig, values, positional)
