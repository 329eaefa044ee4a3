"""A player's opinion of every position of a game."""

import itertools
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import cast

import jax
import numpy as np

from alphazero_jax import runtime
from alphazero_jax.arena.arena import take_rows
from alphazero_jax.arena.judging import judge_of
from alphazero_jax.engine.analysers import on_board, require_go, with_leads
from alphazero_jax.engine.analysis_info import AnalysisInfo
from alphazero_jax.engine.goban import Goban
from alphazero_jax.engine.positions import Turn, states_along
from alphazero_jax.engine.review_files import is_review_of, is_review_page, review_page, review_sgf
from alphazero_jax.engine.reviews import Review, ReviewedPosition
from alphazero_jax.engine.scoring import Rules, ending, rules_of
from alphazero_jax.engine.sessions import open_session
from alphazero_jax.errors import UserError, about, checks_arguments
from alphazero_jax.games.go.game import as_go
from alphazero_jax.models.model import Network
from alphazero_jax.recipes.default_players import default_keys, default_player
from alphazero_jax.recipes.players import as_player, make_player
from alphazero_jax.records.sgf.reader import read_one_game
from alphazero_jax.runtime import has_accelerator
from alphazero_jax.search.players import Player, RandomPlayer
from alphazero_jax.search.search import Search
from alphazero_jax.storage.files import (
    PathLike,
    require_replaceable,
    require_writable,
    write_atomically,
)

_CANDIDATES = 5
_LEAVES_PER_CORE = 16
_LEAVES_PER_ACCELERATOR = 256
_TREE_BYTES = 2**29
_TIMED_NODES = 4096


@checks_arguments
def analyze(
    file: PathLike,
    player: str | Player | Network | None = None,
    *,
    out: PathLike | None = None,
    on_progress: Callable[[float], object] = lambda _: None,
) -> Review:
    """Reviews the main line of a file's first game, and writes a page and an SGF file.

    Both are written after each batch of positions, so an interrupted review keeps what it has.

    Args:
        file: the SGF file.
        player: as in a match; by default a search with `go9`, or from 15x15 up with `go19`.
        out: the directory for `NAME.review.html` and `NAME.review.sgf`; by default the file's.
        on_progress: gets the share of the positions that is done.
    """
    record = read_one_game(file)
    source = Path(file).expanduser()
    with about(str(file)):
        reviewer = _reviewer(player, record.size)
    folder = Path(out).expanduser() if out else source.parent
    require_writable(folder)
    page, sgf = (folder / f"{source.stem}.review.{suffix}" for suffix in ("html", "sgf"))
    require_replaceable(page, "a review", is_review_page)
    require_replaceable(sgf, "an unedited review of this game", lambda x: is_review_of(record, x))
    review = Review(record, reviewer.name, (), page, sgf)
    game = Goban.replaying(record, superko=False)
    for found in _batches(game, rules_of(record)[0], reviewer):
        review = Review(record, reviewer.name, review.positions + found, page, sgf)
        write_atomically(page, review_page(review))
        write_atomically(sgf, review_sgf(review))
        on_progress(len(review.positions) / (len(record.moves) + 1))
    return review


def _reviewer(given: str | Player | Network | None, size: int) -> Player:
    """Returns the player that reviews a game.

    A network gets the default search, with fewer simulations on a larger board.
    """
    game = f"go_{size}x{size}"
    if isinstance(given, Network) and "value" in given.config.parts(given.params):
        given = cast(Player, make_player(f"auto:{default_keys('review', game)}", given))
    given = given or default_player("review", game)
    player = on_board(require_go(as_player(given)), size, ko="simple")
    if not isinstance(player, Player) or isinstance(player, RandomPlayer):
        raise UserError(f"{player.name} gives no win rates; name a search or a network")
    return with_leads(player)


def _batches(game: Goban, rules: Rules, player: Player) -> Iterator[tuple[ReviewedPosition, ...]]:
    """Searches the positions side by side, on every device."""
    seconds = getattr(player, "seconds", None)
    rows = _LEAVES_PER_ACCELERATOR if has_accelerator() else _LEAVES_PER_CORE
    if isinstance(player, Search):
        player = player.replace(reuse_tree=False, seconds=None)
        if seconds:
            player = player.replace(nodes=min(player.capacity, _TIMED_NODES))
        rows = max(min(rows // player.leaves, _TREE_BYTES // player.tree_bytes()), 1)
    devices = jax.local_device_count()
    count = min(rows * devices, runtime.round_up(len(game.boards), devices))
    limit = None if seconds else getattr(player, "simulations", None)
    session = open_session(player, limit, seed=0, positions=count)

    positions = states_along(as_go(player.game), _turns(game, rules))
    while batch := list(itertools.islice(positions, count)):
        turns, singles = zip(*batch, strict=True)
        padded = itertools.islice(itertools.cycle(singles), count)
        states = jax.tree.map(lambda *fields: np.concatenate(fields), *padded)
        if seconds and not turns[0].goban.turns:
            session.warm_up(player.own_game(), states)
        allowance = seconds * count if seconds else math.inf
        session.set_position(states, None, allowance)
        session.think_for(allowance)
        found = session.analysis(), session.owners()
        yield tuple(_reviewed(turn, *take_rows(found, row)) for row, turn in enumerate(turns))


def _turns(game: Goban, rules: Rules) -> Iterator[Turn]:
    """Yields each position with its komi by area, the colour to move and the moves to search.

    A pass is among those only beside one of the game's own, and if the count makes it safe.
    """
    moves = game.record.moves
    for number, color in enumerate([*(color for color, _ in game.turns), game.to_move]):
        goban = game.until(number)
        counted = rules.with_compensation(goban, color)
        allowed = goban.legal_moves(color)
        allowed[-1] = goban.pass_move in moves[max(number - 1, 0) : number + 1]
        if allowed[-1]:
            judgement = judge_of(goban.size)(counted.stones, counted.komi)
            allowed[-1] = ending(rules, goban, judgement, color, cleans_up=False).is_safe
        yield Turn(counted, color, allowed)


def _reviewed(turn: Turn, reading: AnalysisInfo, owners: np.ndarray | None) -> ReviewedPosition:
    """Returns a position's review, from Black's point of view.

    Our judge speaks for a player without ownership or a lead.
    """
    goban, color, _ = turn
    sign = 1 - 2 * color
    candidates = reading.candidates()[:_CANDIDATES]
    if owners is None:
        owners = sign * judge_of(goban.size)(goban.stones, goban.komi).owners
    lead = candidates[0].lead
    black_lead = float(sign * owners.sum()) - goban.komi if lead is None else sign * lead
    return ReviewedPosition("BW"[color], goban.stones, sign * owners, candidates, black_lead)
