"""Writes a run's network alone, as one small file.

usage: alphazero-jax export DIR FILE

DIR is a work directory or one of its checkpoints. FILE can then stand after any player's net=.
"""

from pathlib import Path

from absl import flags

import alphazero_jax
from alphazero_jax.errors import UserError

_OTHER_FORMATS = ".onnx", ".gz", ".pt", ".pth", ".ckpt", ".h5", ".keras", ".tflite", ".npz", ".zip"


def define_flags(values: flags.FlagValues) -> None:
    """Defines no flags, since the command has none."""


def run(values: flags.FlagValues, positional: list[str]) -> None:
    from alphazero_jax.models.files import is_exported
    from alphazero_jax.storage.files import require_replaceable

    if len(positional) != 2:
        raise UserError("export needs a run and a file, as in: export runs/fast fast.safetensors")
    source, target = positional
    if target.lower().endswith(_OTHER_FORMATS):
        raise UserError(f"export writes safetensors, which {target} is no name for; choose another")
    network = alphazero_jax.load_network(source)
    require_replaceable(Path(target).expanduser(), "an alphazero-jax network", is_exported)
    alphazero_jax.save_network(network, target)
    print(f"Network: {target}")
