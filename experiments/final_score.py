"""Counts how often the engine's `final_score` names the recorded winner of people's games.

usage: python experiments/final_score.py RECORDS FOLDER [RULES]

It takes the last 200 games in that folder of the records that were counted and not tied. Under
`japanese`, it takes those with a komi of 5.5 or 6.5, which were counted that way.
"""

import io
import re
import sys
from collections.abc import Iterator

import numpy as np
from sgfmill import common, sgf_moves

import alphazero_jax

_GAMES = 200


def counted_games(records: str, folder: str, rules: str) -> Iterator[alphazero_jax.GameRecord]:
    for reading in alphazero_jax.read_records(records):
        record = reading.record
        if record and f"{folder}/" in reading.source and re.match(r"[BW]\+\d", record.result):
            yield from [record] * (rules != "japanese" or record.komi in (5.5, 6.5))


def leads(games: list[alphazero_jax.GameRecord], rules: str) -> tuple[list[float], list[float]]:
    """Returns Black's lead in each game by the engine, and by sgfmill with every stone alive."""
    commands = []
    all_alive = []
    for game in games:
        board, moves = sgf_moves.get_setup_and_moves(game.as_sgfmill())
        stones = board.list_occupied_points()
        commands += [f"boardsize {game.size}", "clear_board", f"komi {game.komi}"]
        commands += [f"play {color} {common.format_vertex(at)}" for color, at in stones + moves]
        commands.append("1 final_score")
        for color, at in moves:
            if at:
                board.play(*at, color)
        all_alive.append(board.area_score() - game.komi)
    replies = io.BytesIO()
    script = io.BytesIO("\n".join(commands).encode())
    alphazero_jax.serve_gtp(script, replies, "random", {"ko": "simple", "rules": rules})
    text = replies.getvalue().decode()
    if refusal := re.search(r"^\?.*", text, re.MULTILINE):
        sys.exit(f"the engine refused a command: {refusal[0]}")
    return list(map(lead_of, re.findall(r"^=1 (.*)", text, re.MULTILINE))), all_alive


def lead_of(result: str) -> float:
    return float(result.replace("B+", "").replace("W+", "-"))


if __name__ == "__main__":
    alphazero_jax.start_runtime()
    records, folder, rules = [*sys.argv[1:], "tromp-taylor"][:3]
    chosen = list(counted_games(records, folder, rules))[-_GAMES:]
    recorded = np.array([lead_of(game.result) for game in chosen])
    for name, found in zip(("final_score", "every stone alive"), leads(chosen, rules), strict=True):
        right = (recorded * found > 0).sum()
        gaps = np.abs(recorded - found)
        margins = f"{(gaps == 0).sum()} exact margins, {(gaps <= 1).sum()} within a point"
        print(f"{name}: {right} of {len(chosen)} winners, {margins}")
