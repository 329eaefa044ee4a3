"""From the properties of a main line to a game whose moves are legal."""

import functools
import itertools
import re
import string
from collections.abc import Mapping

from alphazero_jax.games.go.coordinates import from_vertex, handicap_points, rectangle
from alphazero_jax.games.go.record import GameRecord
from alphazero_jax.games.go.referee import Referee
from alphazero_jax.records.sgf.phrases import CHINESE_RULES, read_komi, read_number, read_result
from alphazero_jax.records.sgf.syntax import Properties, simple_text

MOST_MOVES = 10_000
_LARGEST_BOARD = 25
_OTHER_GAMES = {"2": "Othello", "3": "chess", "4": "Gomoku", "7": "Chinese chess", "8": "shogi"}
_COLORS = {"B": 0, "W": 1}
_PLAYERS = {**dict.fromkeys("B1黑黒흑", "B"), **dict.fromkeys("W2白백", "W")}
_SETUP = {"AB": 0, "AW": 1, "AE": None}
_FACTS = {"GM", "SZ", "HA", "KM", "KO", "RE", "RU", "AP", "PB", "PW", "BR", "WR", "GC"}
_STANDARD_RESULT = re.compile(r"[BW]\+([RTF]|[0-9]+(\.[0-9]+)?)")

_Placed = list[tuple[int, int]]


class UnreadableError(ValueError):
    """The reason why a game is skipped, worded to follow its file's name."""


def read_game(properties: Properties) -> tuple[GameRecord, list[str]]:
    """Returns the game, and warnings about what was assumed or left unknown."""
    written: dict[str, list[str]] = {}
    for name, value in properties:
        if name in _FACTS and (text := simple_text(value)):
            written.setdefault(name, []).append(text)
    facts = {name: texts[0] for name, texts in written.items()}
    _require_go(facts.get("GM", "1"))
    size = _size(written.get("SZ", ["19"]))
    warnings = []
    setup, moves = _stones_and_moves(properties, size)
    handicap = 0 if setup else _handicap(facts.get("HA", "0"), moves)
    if handicap is None:
        warnings.append(f"has no clear handicap: {facts['HA'][:20]!r}")
    elif handicap > 1:
        setup, moves, assumed = _place_handicap(int(handicap), size, moves)
        if assumed:
            warnings.append(f"has HA[{len(setup)}] but no stones; the standard ones are assumed")
    _replay(size, setup, moves)

    komi = _komi(written)
    result = _result(written.get("RE", []))
    if "KM" in facts and komi is None:
        warnings.append(f"has no clear komi: {' and '.join(written['KM'])[:20]!r}")
    colors = "".join("BW"[color] for color, _ in moves)
    record = GameRecord(
        size=size,
        komi=komi,
        moves=tuple(move for _, move in moves),
        result=result,
        black=facts.get("PB", ""),
        white=facts.get("PW", ""),
        comment=facts.get("GC", ""),
        black_stones=tuple(sorted(point for color, point in setup if color == 0)),
        white_stones=tuple(sorted(point for color, point in setup if color == 1)),
        colors=colors,
        black_rank=facts.get("BR", ""),
        white_rank=facts.get("WR", ""),
        rules=facts.get("RU", ""),
        to_play=_to_play(properties),
    )
    return record, warnings


def _require_go(kind: str) -> None:
    """Refuses the name or number of another game. Any other word is taken for a name of Go."""
    names = (name for name in _OTHER_GAMES.values() if name.lower() == kind.lower())
    other = _OTHER_GAMES.get(kind) or next(names, None)
    if other or (kind.isdecimal() and read_number(kind) != 1):
        raise UnreadableError(f"is {other or 'another game'}, not Go")


def _handicap(text: str, moves: _Placed) -> float | None:
    """Words may describe the terms of a series, so they never outweigh an even start."""
    is_even = [color for color, _ in moves[:2]] in ([0], [0, 1])
    return 0 if is_even and not text.isdecimal() else read_number(text)


def _to_play(properties: Properties) -> str:
    """Returns the colour of a `PL` that no move follows."""
    since = itertools.takewhile(lambda each: each[0] not in _COLORS, reversed(properties))
    named = next((value for name, value in since if name == "PL"), "")
    return _PLAYERS.get(named.strip()[:1].upper(), "")


def _size(texts: list[str]) -> int:
    parts = (re.split(r"[:*\u00d7]|(?<!si)x", text.lower()) for text in texts)
    sides = {read_number(side) for each in parts for side in each}
    size = sides.pop()
    if sides and None not in (size, *sides):
        raise UnreadableError(f"has no square board of one size: {' and '.join(texts)[:20]!r}")
    if sides or size is None or size not in range(2, _LARGEST_BOARD + 1):
        raise UnreadableError(f"has the size {texts[0][:20]!r}, not 2 to {_LARGEST_BOARD}")
    return int(size)


def _komi(written: Mapping[str, list[str]]) -> float | None:
    is_fox = any("fox" in program.lower() for program in written.get("AP", ()))
    is_chinese = written.get("RU", [""])[0].lower().startswith(CHINESE_RULES)
    texts = written.get("KM") or written.get("KO", [])  # The Nihon Ki-in's name for it.
    values = {read_komi(text, is_fox=is_fox, is_chinese=is_chinese) for text in texts}
    return values.pop() if len(values) == 1 else None


def _result(texts: list[str]) -> str:
    results = {read_result(text) for text in texts}
    result = results.pop() if len(results) == 1 else None
    is_standard = result not in (None, "0") and _STANDARD_RESULT.fullmatch(texts[0])
    return texts[0] if is_standard else result or ""


def _stones_and_moves(properties: Properties, size: int) -> tuple[_Placed, _Placed]:
    stones: dict[int, int | None] = {}
    moves: _Placed = []
    points = _points(size)
    edited_after = None
    for name, value in properties:
        if name in _COLORS:
            move = points.get(value)
            if move is None and value.strip().lower().startswith("resign"):
                break
            if edited_after:
                raise UnreadableError(f"adds or removes stones after move {edited_after}")
            if len(moves) == MOST_MOVES:
                raise UnreadableError(f"has over {MOST_MOVES:,} moves")
            move = _point(value, size, f"move {len(moves) + 1}") if move is None else move
            moves.append((_COLORS[name], move))
        elif name in _SETUP and value.strip():
            if moves:  # After the last move this only clears dead stones away.
                edited_after = len(moves)
            else:
                stones |= dict.fromkeys(_rectangle(value, size), _SETUP[name])
    return [(color, point) for point, color in stones.items() if color is not None], moves


@functools.cache
def _points(size: int) -> dict[str, int]:
    pairs = itertools.product(string.ascii_lowercase[:size], repeat=2)
    passes = dict.fromkeys(("", "pass", "tt"), size * size)
    return passes | {column + row: point for point, (row, column) in enumerate(pairs)}


def _point(value: str, size: int, what: str) -> int:
    text = "".join(value.split()).lower()
    try:
        return _points(size)[text] if text in _points(size) else from_vertex(text[:4], size)
    except ValueError:
        raise UnreadableError(f"has {what} off the {size}x{size} board: {value[:20]!r}") from None


def _rectangle(value: str, size: int) -> list[int]:
    corners = [_point(corner, size, "a set-up stone") for corner in value.split(":", 1)]
    if size * size in corners:
        raise UnreadableError(f"has a set-up stone off the {size}x{size} board: {value[:20]!r}")
    return rectangle(corners, size)


def _place_handicap(count: int, size: int, moves: _Placed) -> tuple[_Placed, _Placed, bool]:
    """Returns the handicap stones, the moves after them, and whether the stones were assumed.

    Some servers write the stones as Black's first moves, and some leave them out.
    """
    played = [number for number, (_, move) in enumerate(moves) if move != size * size][:count]
    if len(played) == count and all(moves[number][0] == 0 for number in played):
        return [moves[number] for number in played], moves[played[-1] + 1 :], False
    if played and moves[played[0]][0] == 0:
        raise UnreadableError(f"has HA[{count}], but no such stones, and Black moves first")
    try:
        points = handicap_points(count, size)
    except ValueError:
        raise UnreadableError(f"has HA[{count}] without stones or standard places") from None
    return [(0, point) for point in points], moves, True


def _replay(size: int, setup: _Placed, moves: _Placed) -> None:
    try:
        referee = Referee(size, setup)
    except ValueError as error:
        raise UnreadableError(f"is no position: {error}") from None
    for number, (color, move) in enumerate(moves, start=1):
        try:
            referee.play(color, move)
        except ValueError as error:
            raise UnreadableError(f"is illegal: move {number} {error}") from None
