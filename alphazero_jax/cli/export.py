"""Writes a run's network alone, as one small file.

usage: alphazero-jax export DIR FILE

DIR is a work directory or one of its checkpoints. FILE can then stand after any player's net=.
"""

import os

from absl import flags

import alphazero_jax
from alphazero_jax.errors import UserError


def define_flags(values: flags.FlagValues) -> None:
    """There are none."""


def run(values: flags.FlagValues, positional: list[str]) -> None:
    if len(positional) != 2:
        raise UserError("export needs a run and a file, as in: export runs/fast fast.safetensors")
    source, target = positional
    network = alphazero_jax.load_network(source)
    if os.path.isfile(target) and os.path.getsize(target):
        try:
            alphazero_jax.load_network(os.path.abspath(target))
        except UserError:
            raise UserError(
                f"{target} exists and is not an alphazero-jax network; choose another name"
            ) from None
    alphazero_jax.save_network(network, target)
    print(f"Network: {target}")
