"""Writes one HTML page for a run, or for several runs side by side.

usage: alphazero-jax report DIR... [flags]
"""

from absl import flags

import alphazero_jax


def define_flags(values: flags.FlagValues) -> None:
    text = "The page; by default report.html, or comparison.html for several, in the first DIR."
    flags.DEFINE_string("out", None, text, flag_values=values)


def run(values: flags.FlagValues, positional: list[str]) -> None:
    print(f"Report: {alphazero_jax.report(positional, values.out)}")
