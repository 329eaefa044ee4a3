"""What a run keeps of its games: a few whole ones, and counts of how they began."""

import dataclasses
from typing import Any

import numpy as np

from alphazero_jax.games.game import Game
from alphazero_jax.play import census
from alphazero_jax.play.selfplay import PlayedGames
from alphazero_jax.play.table import Record, Table, take_rows
from alphazero_jax.records.pgn import Transcript
from alphazero_jax.records.sgf.record import GameRecord, result_text
from alphazero_jax.storage.files import write_atomically
from alphazero_jax.storage.metrics import append_line
from alphazero_jax.storage.workdir import Workdir

_SAMPLE_GAMES = 2


def save_sample_games(
    run: Workdir, game: Game, iteration: int, games: PlayedGames, *, resigns: bool
) -> None:
    """In a run that never `resigns`, a game that stopped early was settled."""
    name = f"self-play, iteration {iteration}"
    for number, lane in enumerate(np.flatnonzero(games.length)[:_SAMPLE_GAMES], start=1):
        record = _record(game, take_rows(games, lane), name, resigns)
        write_atomically(run.games / f"{iteration:06d}-{number}{record.suffix}", record.to_bytes())


def log_openings(
    run: Workdir, game: Game, iteration: int, games: PlayedGames, ended: np.ndarray, length: int
) -> None:
    """Counts the openings of the last games of the `[G]` lanes in which one has just `ended`."""
    lanes = np.flatnonzero(ended & (games.length >= length))[: census.MOST_GAMES]
    if lanes.size:
        moves = [games.moves[lane, : games.length[lane]].tolist() for lane in lanes]
        line = {"iteration": iteration, "openings": census.count_openings(game, moves, length)}
        if game.is_go:
            line["corners"] = census.count_corners(game, moves, length)
        append_line(run.openings_file, line)


def _record(game: Game, played: Any, name: str, resigns: bool) -> Record:
    moves, outcome = tuple(played.moves[: played.length].tolist()), float(np.sign(played.outcome))
    if not game.is_go:
        transcript = Table(game, 0, [moves], census.MOST_GAMES).record(0, name, name)
        assert isinstance(transcript, Transcript)
        return dataclasses.replace(transcript, points=(outcome + 1) / 2)  # It may be resigned.
    result, winner = result_text(float(played.score)), "B" if outcome > 0 else "W"
    comment = ""
    if played.resigned and not resigns:
        comment = f"Stopped as settled, and not counted. The network expected about {result}."
        result = f"{winner}+" if outcome else "0"
    elif played.resigned:
        result = f"{winner}+R"
    elif np.sign(played.score) != outcome:  # On pgx's board a repetition loses, or a tie for Black.
        result = f"{winner}+F"
    return GameRecord(game.go.size, float(played.komi), moves, result, name, name, comment)
