"""Counts how often the engine's `final_score` names the recorded winner of people's games.

usage: python experiments/final_score.py RECORDS FOLDER

It takes the last 200 games in that folder of the records that were counted and not tied.
"""

import io
import re
import sys
from collections.abc import Iterator

from sgfmill import common, sgf_moves

import alphazero_jax

_GAMES = 200


def counted_games(records: str, folder: str) -> Iterator[alphazero_jax.GameRecord]:
    for reading in alphazero_jax.read_records(records):
        record = reading.record
        if record and f"{folder}/" in reading.source and re.match(r"[BW]\+\d", record.result):
            yield record


def winners(games: list[alphazero_jax.GameRecord]) -> tuple[list[str], list[str]]:
    """Returns each game's winner by the engine, and by sgfmill with every stone alive."""
    commands, all_alive = [], []
    for game in games:
        board, moves = sgf_moves.get_setup_and_moves(game.as_sgfmill())
        stones = board.list_occupied_points()
        commands += [f"boardsize {game.size}", "clear_board", f"komi {game.komi}"]
        commands += [f"play {color} {common.format_vertex(at)}" for color, at in stones + moves]
        commands.append("1 final_score")
        for color, at in moves:
            if at:
                board.play(*at, color)
        lead = board.area_score() - game.komi
        all_alive.append("B" if lead > 0 else "W" if lead < 0 else "0")
    replies, script = io.BytesIO(), io.BytesIO("\n".join(commands).encode())
    alphazero_jax.serve_gtp(script, replies, "random", {"ko": "simple"})
    text = replies.getvalue().decode()
    if refusal := re.search(r"^\?.*", text, re.MULTILINE):
        sys.exit(f"the engine refused a command: {refusal[0]}")
    return re.findall(r"^=1 (.)", text, re.MULTILINE), all_alive


if __name__ == "__main__":
    alphazero_jax.start_runtime()
    chosen = list(counted_games(*sys.argv[1:]))[-_GAMES:]
    for name, found in zip(("final_score", "every stone alive"), winners(chosen), strict=True):
        right = sum(game.result[0] == winner for game, winner in zip(chosen, found, strict=True))
        print(f"{name}: {right} of {len(chosen)}")
