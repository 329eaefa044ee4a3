"""Reviews a game of Go, as a page and as an SGF file with comments.

usage: alphazero-jax analyze FILE.sgf [PLAYER] [--out=DIR]

PLAYER is as in `match`. By default it is a search with go9 or go19, of 128 to 512 simulations.
"""

from absl import flags

import alphazero_jax
from alphazero_jax.cli.options import define
from alphazero_jax.cli.progress import progress_bar
from alphazero_jax.errors import UserError


def define_flags(values: flags.FlagValues) -> None:
    define(values, "out", "The directory for both files; by default the game's.")


def run(values: flags.FlagValues, positional: list[str]) -> None:
    if not 1 <= len(positional) <= 2:
        raise UserError("analyze needs one file and at most one player, as in: analyze game.sgf")
    with progress_bar("reviewing") as show:
        review = alphazero_jax.analyze(
            *positional, out=values.out, on_progress=lambda done: show(done, "")
        )
    print(f"Page: {review.page}\nSGF: {review.sgf}")
