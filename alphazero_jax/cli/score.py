"""Scores players on positions whose true result is known.

usage: alphazero-jax score PLAYER... --game=GAME [flags]

It gives the share of moves that keep the true result, and the error of each player's value.
Positions come with tic_tac_toe, connect_four and othello; docs/matches.md has the format for yours.
"""

import json

from absl import flags

import alphazero_jax
from alphazero_jax.arena.config import MatchConfig
from alphazero_jax.cli.options import define, define_settings, given_settings
from alphazero_jax.errors import UserError


def define_flags(values: flags.FlagValues) -> None:
    define_settings(values, MatchConfig, ("game", "komi", "ko", "seed"))
    define(values, "positions", "A file of solved positions.", "bundled")
    define(values, "json", "Print JSON and nothing else.", False)


def run(values: flags.FlagValues, positional: list[str]) -> None:
    if not positional:
        raise UserError("score needs a player, as in: score uct --game=connect_four")
    settings = given_settings(values, MatchConfig)
    scores = []
    for player in positional:
        scores.append(alphazero_jax.score_positions(player, values.positions, settings))
        if not values.json:
            print(scores[-1].as_text(), flush=True)
    if values.json:
        print(json.dumps({"players": [score.as_json() for score in scores]}, indent=2))
