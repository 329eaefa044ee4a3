"""Times each hot path beside its baseline.

usage: alphazero-jax bench [flags]

It takes up to half an hour, and needs an otherwise idle machine.
"""

import dataclasses
import json

from absl import flags

import alphazero_jax
from alphazero_jax.cli.options import define, require_no_arguments


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_list(
        "rows", None, "The rows to time, with commas; by default all.", flag_values=values
    )
    define(values, "katago", "A network of KataGo, for the row that times it beside that program.")
    define(values, "json", "Print JSON and nothing else.", False)


def run(values: flags.FlagValues, positional: list[str]) -> None:
    require_no_arguments(positional)
    rows = alphazero_jax.bench(values.rows, katago=values.katago)
    if values.json:
        measured = [dataclasses.asdict(row) | {"ratio": row.ratio} for row in rows]
        print(json.dumps({"rows": measured}, indent=2))
        return
    print(f"{'row':12}{'value':>12}  {'unit':15}{'baseline':>12}{'ratio':>8}  baseline is")
    for row in rows:
        figures = f"{row.value:12.4g}  {row.unit:15}{row.baseline_value:12.4g}{row.ratio:8.2f}"
        print(f"{row.name:12}{figures}  {row.baseline}", flush=True)
