"""A round robin on paired openings."""

import contextlib
import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from pathlib import Path

import jax
import numpy as np

from alphazero_jax.config.match import MatchConfig
from alphazero_jax.errors import RunError, UserError
from alphazero_jax.game_names import DEFAULT_GAME
from alphazero_jax.games.game import Game, make_game
from alphazero_jax.games.go.coordinates import free_handicap, from_vertex
from alphazero_jax.gtp.client import EngineError
from alphazero_jax.play.engines import Engine
from alphazero_jax.play.entrants import Entrant
from alphazero_jax.play.openings import make_openings
from alphazero_jax.play.pairings import Pairing
from alphazero_jax.play.standings import MatchGame, MatchResult, summarise
from alphazero_jax.storage.files import require_writable, write_atomically

# Longer than self-play's two: capturing every dead stone against an engine takes extra moves.
_MOVES_PER_POINT = 3
_MOST_GAMES = 1_000_000  # Every record stays in memory.


class MatchError(RunError):
    """An outside engine failed. `result` holds the games that had finished."""

    def __init__(self, message: str, result: MatchResult) -> None:
        super().__init__(message)
        self.result = result


def match_game(config: MatchConfig) -> Game:
    game = make_game(config.game or DEFAULT_GAME, ko=config.ko, moves_per_point=_MOVES_PER_POINT)
    if config.handicap is None:
        return game
    return dataclasses.replace(game, handicap=_handicap(config.handicap, game.go.size))


def _handicap(text: str, size: int) -> tuple[int, ...]:
    words, most = text.replace(",", " ").split(), size * size // 2
    with contextlib.suppress(ValueError):
        if len(words) == 1 and 2 <= int(words[0]) <= most:
            return tuple(sorted(free_handicap(int(words[0]), size)))
        points = {from_vertex(word, size) for word in words} - {size * size}
        if 2 <= len(points) == len(words) <= most:
            return tuple(sorted(points))
    raise UserError(f"handicap must be 2 to {most} stones, such as 2 or 'C3 D4', not {text[:40]!r}")


def play_match(
    players: Sequence[Entrant | Engine],
    config: MatchConfig,
    *,
    out: Path | None = None,
    on_game: Callable[[MatchGame], object] | None = None,
    on_progress: Callable[[float], object] = lambda _: None,
) -> MatchResult:
    """Plays every pair of players on the same openings. Each game goes to `out` as it ends.

    `on_progress` gets the share of the match that is done.
    """
    if len(players) < 2:
        raise UserError("a match needs two or more players, such as `policy:net=go9 random`")
    if (count := 2 * config.pairs * math.comb(len(players), 2)) > _MOST_GAMES:
        raise UserError(
            f"that is {count:,} games, and a match holds at most {_MOST_GAMES:,}; "
            "lower pairs or name fewer players"
        )
    game = match_game(config)
    opening_key, play_key = jax.random.split(jax.random.key(config.seed))
    openings = make_openings(game, config, opening_key)
    first_file = _next_file_number(out) if out else 0

    games: dict[int, MatchGame] = {}
    effort = np.zeros((len(players), 2))

    def result() -> MatchResult:
        finished, names = [games[n] for n in sorted(games)], [player.name for player in players]
        return summarise(names, finished, effort, [opening.name for opening in openings])

    def report(earlier_pairings: int, share: float) -> None:
        on_progress((earlier_pairings + share) / math.comb(len(players), 2))

    for index, sides in enumerate(itertools.combinations(range(len(players)), 2)):
        key = jax.random.fold_in(play_key, index)
        rivals = players[sides[0]], players[sides[1]]
        pairing = Pairing(game, config, rivals, openings, key, functools.partial(report, index))
        try:
            with contextlib.closing(pairing.play()) as batches:
                for finished in batches:
                    effort[list(sides)] += finished.effort
                    for n, record in finished.records.items():
                        number = index * 2 * config.pairs + n
                        games[number] = MatchGame(sides[n % 2], sides[1 - n % 2], n // 2, record)
                        if out:
                            name = f"{first_file + number:05d}{record.suffix}"
                            write_atomically(out / name, record.to_bytes())
                        if on_game:
                            on_game(games[number])
        except EngineError as error:
            kept = f"{len(games)} finished games are kept" + (f" in {out}" if out else "")
            raise MatchError(f"{error}; {kept}", result()) from error
    return result()


def _next_file_number(out: Path) -> int:
    """Checks that `out` can be written. Numbers go on after the games that it holds already."""
    require_writable(out)
    stems = (path.stem for path in out.iterdir() if path.suffix in (".sgf", ".pgn"))
    return 1 + max((int(stem) for stem in stems if stem.isdecimal()), default=0)
