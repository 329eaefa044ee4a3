"""A player's opinion of every position of a game."""

import contextlib
import dataclasses
import functools
import math
import time
from collections.abc import Callable
from pathlib import Path

from alphazero_jax.config.engine import EngineConfig
from alphazero_jax.engine.goban import Goban
from alphazero_jax.engine.mind import Mind
from alphazero_jax.engine.review_files import is_review_of, is_review_page, review_page, review_sgf
from alphazero_jax.engine.reviews import Review, ReviewedPosition
from alphazero_jax.engine.scoring import RULES
from alphazero_jax.engine.thinkers import Hired, default_player, hire
from alphazero_jax.errors import UserError, about
from alphazero_jax.records.sgf.reader import read_one_game
from alphazero_jax.storage.files import (
    PathLike,
    require_replaceable,
    require_writable,
    write_atomically,
)

_DEFAULT_SIMULATIONS, _CANDIDATES = 512, 5
_CONFIG = EngineConfig(rules="chinese", ko="simple")  # People leave dead stones on the board.


def analyze(
    file: PathLike,
    player: str | None = None,
    *,
    out: PathLike | None = None,
    on_progress: Callable[[float], object] = lambda _: None,
) -> Review:
    """Reviews the main line of a file's first game, and writes a page and an SGF file.

    Args:
        file: the SGF file.
        player: in its text form; by default a search with `go9`.
        out: the directory for `NAME.review.html` and `NAME.review.sgf`; by default the file's.
        on_progress: gets the share of the positions that is done.
    """
    record, source = read_one_game(file), Path(file).expanduser()
    text = player or f"{default_player()},simulations={_DEFAULT_SIMULATIONS}"
    hired = hire(text)
    with about(str(file)):
        hired.require_size(record.size)
    if hired.spec.engine or hired.spec.kind == "random":
        raise UserError(f"{text} gives no win rates; name a player with a search or a network")
    folder = Path(out).expanduser() if out else source.parent
    require_writable(folder)
    page, sgf = (folder / f"{source.stem}.review.{suffix}" for suffix in ("html", "sgf"))
    require_replaceable(page, "a review", is_review_page)
    require_replaceable(
        sgf, "an unedited review of this game", functools.partial(is_review_of, record)
    )
    positions = _review(Goban.replaying(record, superko=False), hired, on_progress)
    review = Review(record, text, positions, page, sgf)
    write_atomically(page, review_page(review))
    write_atomically(sgf, review_sgf(review))
    return review


def _review(
    game: Goban, hired: Hired, on_progress: Callable[[float], object]
) -> tuple[ReviewedPosition, ...]:
    seconds, positions = hired.spec.seconds or math.inf, []
    if not hired.spec.seconds:
        hired = dataclasses.replace(hired, simulations=hired.spec.search.simulations)
    mind, colors = Mind.compiled(hired, game.size, _CONFIG), [c for c, _ in game.turns]
    with contextlib.closing(mind.thinker) as thinker:
        for number, color in enumerate([*colors, game.to_move]):
            goban, deadline = game.until(number), time.monotonic() + seconds
            end = mind.look_at(goban, RULES[_CONFIG.rules], color, seconds)
            while thinker.think(deadline - time.monotonic()) and time.monotonic() < deadline:
                pass
            candidates, owners = thinker.candidates()[:_CANDIDATES], end.judgement.owners
            positions.append(ReviewedPosition("BW"[color], goban.stones, owners, candidates))
            on_progress((number + 1) / (len(colors) + 1))
    return tuple(positions)
