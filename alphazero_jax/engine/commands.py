"""Each GTP command of Go, from its words to its reply."""

import dataclasses
import json
import math
import re
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from alphazero_jax.engine import katago_rules
from alphazero_jax.engine.clocks import GameClock
from alphazero_jax.engine.engine import GoEngine
from alphazero_jax.engine.focus import Focus
from alphazero_jax.engine.goban import Goban
from alphazero_jax.engine.info_lines import katago_line, leela_line
from alphazero_jax.engine.scoring import RULES, Rules, rules_of
from alphazero_jax.errors import UserError, unknown
from alphazero_jax.game_names import GO_SIZES
from alphazero_jax.games.diagram import grid
from alphazero_jax.games.go import coordinates
from alphazero_jax.games.go.coordinates import COLUMNS, to_vertex
from alphazero_jax.games.go.record import result_text
from alphazero_jax.records.sgf.meaning import MOST_MOVES
from alphazero_jax.records.sgf.reader import read_one_game
from alphazero_jax.search.players import RESIGN
from alphazero_jax.storage.files import require_replaceable, write_atomically

_COLORS = {"b": 0, "black": 0, "w": 1, "white": 1}
_KGS_CLOCKS = {"none": 0, "absolute": 1, "byoyomi": 3, "canadian": 3}  # Their counts of numbers.
_SWITCHES = {"ownership", "rootInfo"}
_UNANSWERED = {"pvVisits", "pvEdgeVisits", "noResultValue", "ownershipStdev"}
_UNANSWERED |= {"movesOwnership", "movesOwnershipStdev"}
_GOGUI = (
    "dboard/Ownership/az-ownership",
    "plist/Dead stones/final_status_list dead",
    "plist/Seki/final_status_list seki",
    "string/Score/final_score",
)


@dataclasses.dataclass(frozen=True)
class _Analysis:
    """A request for analysis.

    It says for whom, the seconds between lines, the moves in one, and which moves to search.
    `switches` are those of KataGo's dialect that are on, or None in Leela Zero's.
    """

    color: int
    interval: float = 1.0
    least: int = 1
    most: int | None = None
    focus: Focus = Focus()
    switches: frozenset[str] | None = None


@dataclasses.dataclass(frozen=True)
class Commands:
    """A method is named as its command, with `_` for `-`. One that fails changes nothing."""

    engine: GoEngine
    printed: dict[Path, bytes] = dataclasses.field(default_factory=dict)

    @property
    def _goban(self) -> Goban:
        return self.engine.goban

    def boardsize(self, size: str) -> None:
        side = _count(size)
        try:
            if side not in GO_SIZES.values():
                raise UserError("no such board")
            self._start(side, ())
        except UserError:
            raise UserError("unacceptable size") from None
        self.engine.compile()

    def clear_board(self) -> None:
        self._start(self._goban.size, ())

    def komi(self, points: str) -> None:
        self.engine.goban = self._goban.changed(komi=_number(points))

    def play(self, color: str, vertex: str) -> None:
        mover = _color(color)
        if vertex.lower() != "resign":  # Some clients pass it on, and it is no move.
            move_rules = self.engine.rules.move_rules
            self.engine.goban = self._goban.after(mover, self._move(vertex), move_rules)

    def undo(self) -> None:
        if not self._goban.turns:
            raise UserError("cannot undo")
        goban = self._goban.until(len(self._goban.turns) - 1)
        is_set_up = not goban.turns and goban.stones.any()  # Only there is the turn worth a record.
        self.engine.goban = goban if is_set_up else goban.changed(to_play="")

    def genmove(self, color: str) -> str:
        *_, move = self.engine.make_move(_color(color))
        return self._vertex(move)

    def reg_genmove(self, color: str) -> str:
        return self._vertex(self.engine.suggest(_color(color)))

    def kgs_genmove_cleanup(self, color: str) -> str:
        *_, move = self.engine.make_move(_color(color), cleans_up=True)
        return self._vertex(move)

    def lz_analyze(self, *words: str) -> Iterator[str]:
        asked = self._analysis(words)
        return self._stream(self.engine.analyse(asked.color, asked.focus), asked)

    def lz_genmove_analyze(self, *words: str) -> Iterator[str]:
        asked = self._analysis(words)
        return self._stream(self.engine.make_move(asked.color, focus=asked.focus), asked)

    def kata_analyze(self, *words: str) -> Iterator[str]:
        asked = self._analysis(words, switches=frozenset())
        return self._stream(self.engine.analyse(asked.color, asked.focus), asked)

    def kata_genmove_analyze(self, *words: str) -> Iterator[str]:
        asked = self._analysis(words, switches=frozenset())
        return self._stream(self.engine.make_move(asked.color, focus=asked.focus), asked)

    def fixed_handicap(self, stones: str) -> str:
        try:
            points = coordinates.handicap_points(_count(stones), self._goban.size)
        except UserError:
            raise
        except ValueError:
            raise UserError("invalid number of stones") from None
        return self._set_handicap(points)

    def place_free_handicap(self, stones: str) -> str:
        if not 2 <= (count := _count(stones)) < self._goban.size**2:
            raise UserError("invalid number of stones")
        return self._set_handicap(coordinates.free_handicap(count, self._goban.size))

    def set_free_handicap(self, *vertices: str) -> None:
        points = set(map(self._move, vertices))
        size = self._goban.size
        if size**2 in points or not 2 <= len(points) == len(vertices) < size**2:
            raise UserError("bad vertex list")
        self._set_handicap(sorted(points))

    def time_settings(self, main: str, period: str, stones: str) -> None:
        clock = GameClock(_seconds(main), _seconds(period), _count(stones))
        is_limited = clock.stones > 0 if clock.period else clock.main > 0
        self.engine.set_clocks(clock if is_limited else None)

    def kgs_time_settings(self, system: str, *numbers: str) -> None:
        if _KGS_CLOCKS.get(system) != len(numbers):
            raise UserError("syntax error")
        main, period, count = (*numbers, "0", "0", "0")[:3]
        if system == "byoyomi" and _count(count) and _seconds(period):
            self.engine.set_clocks(GameClock(_seconds(main), _seconds(period)))
        else:
            self.time_settings(main, "0" if system == "byoyomi" else period, count)

    def time_left(self, color: str, seconds: str, count: str) -> None:
        side = _color(color)
        left = max(_number(seconds), 0)
        due = _count(count)
        clock = self.engine.clocks[side] or GameClock(left * (not due), left * bool(due), due)
        self.engine.clocks[side] = clock.told(left, due)

    def kgs_rules(self, name: str) -> None:
        if name.lower() not in RULES:
            raise unknown("rules", name[:40], RULES)
        self.engine.rules = RULES[name.lower()]

    def kata_get_rules(self) -> str:
        return json.dumps(self._rule_fields(), separators=(",", ":"))

    def kata_set_rules(self, first: str, *words: str) -> None:
        self._set_rules(katago_rules.read_rules(" ".join((first, *words))))

    def kata_set_rule(self, name: str, value: str) -> None:
        self._set_rules(katago_rules.changed(self._rule_fields(), {name: value}))

    def kgs_game_over(self, *_: str) -> None:
        self.engine.goban = self._goban.changed()  # No longer its own last move, so no pondering.

    def final_score(self) -> str:
        return result_text(self.engine.rules.final_lead(self._goban, self.engine.judgement()))

    def final_status_list(self, status: str) -> str:
        if status not in ("alive", "dead", "seki"):
            raise UserError("syntax error")
        judged = self.engine.judgement()
        points = {"dead": judged.dead, "seki": judged.seki, "alive": ~(judged.dead | judged.seki)}
        return self._vertices(np.flatnonzero(points[status] & (judged.stones != 0)).tolist())

    def az_ownership(self) -> str:
        rows = self.engine.judgement().owners.reshape(self._goban.size, -1)
        return "\n".join(" ".join(f"{owner:.2f}" for owner in row) for row in rows)

    def gogui_analyze_commands(self) -> str:
        return "\n".join(_GOGUI)

    def showboard(self) -> str:
        goban = self._goban
        size = self._goban.size
        rows = np.array(list(".XO"))[goban.stones].reshape(size, size).tolist()
        facts = f"{('Black', 'White')[goban.to_move]} to move, komi {goban.komi:g}"
        board = grid(rows, map(str, range(size, 0, -1)), COLUMNS[:size])
        return f"{facts}, {self.engine.rules.name} rules\n{board}"

    def loadsgf(self, *words: str) -> str:
        is_numbered = len(words) > 1 and words[-1].isdecimal()
        before = max(_count(words[-1]), 1) if is_numbered else math.inf
        try:
            record = read_one_game(" ".join(words[: len(words) - is_numbered]))
            whole = Goban.replaying(record, superko=self._goban.superko)
            goban = whole.until(int(min(before - 1, len(record.moves))))
            komi = self._goban.komi if record.komi is None else record.komi
            self.engine.start_game(goban.changed(komi=komi))
            rules, is_named = rules_of(record)
            if is_named:
                self.engine.rules = rules
        except UserError as error:
            raise UserError(f"cannot load file: {error}") from None
        return ("black", "white")[goban.to_move]

    def printsgf(self, *words: str) -> str:
        content = self._goban.changed(rules=self.engine.rules.name).record.to_sgf()
        if words in ((), ("-",)):
            return content.decode()
        path = Path(" ".join(words)).expanduser()

        def is_expendable(old: bytes) -> bool:
            return old == self.printed.get(path) or content.startswith(old.rstrip(b")\r\n"))

        require_replaceable(path, "a record of this game", is_expendable)
        write_atomically(path, content)
        self.printed[path] = content
        return ""

    def _start(self, size: int, stones: Iterable[int]) -> None:
        old = self._goban
        self.engine.start_game(Goban.set_up(size, old.komi, list(stones), superko=old.superko))

    def _rule_fields(self) -> katago_rules.Fields:
        return katago_rules.as_fields(self.engine.rules, superko=self._goban.superko)

    def _set_rules(self, rules: Rules) -> None:
        superko = self._goban.superko or rules.move_rules.superko != "none"
        self.engine.rules = rules
        self.engine.goban = dataclasses.replace(self._goban, superko=superko)

    def _set_handicap(self, points: list[int]) -> str:
        if self._goban.stones.any():
            raise UserError("board not empty")
        self._start(self._goban.size, points)
        return self._vertices(points)

    def _analysis(
        self, words: tuple[str, ...], switches: frozenset[str] | None = None
    ) -> _Analysis:
        """Reads the options, in any order."""
        found: dict[str, Any] = {"color": self._goban.to_move}
        limits: dict[str, tuple[Any, ...]] = {"avoid": (), "allow": ()}
        rest = iter(words)
        for word in rest:
            if word in limits:
                color, moves, plies = (next(rest, "") for _ in range(3))
                limit = _color(color), self._moves(moves), min(_count(plies), MOST_MOVES)
                limits[word] += (limit,)
            elif word == "minmoves":
                found["least"] = _count(next(rest, ""))
            elif word == "maxmoves":
                found["most"] = max(_count(next(rest, "")), 1)
            elif switches is not None and word in _SWITCHES | _UNANSWERED:
                switches = switches | {word} if _truth(next(rest, "")) else switches - {word}
            elif word.lower() in _COLORS:
                found["color"] = _color(word)
            else:
                found["interval"] = _count(next(rest, "") if word == "interval" else word) / 100
        return _Analysis(**found, focus=Focus(limits["avoid"], limits["allow"]), switches=switches)

    def _moves(self, text: str) -> frozenset[int]:
        """Reads `C3,pass,D4:F6`, where a colon joins the corners of a rectangle."""
        moves = set()
        size = self._goban.size
        for item in (item for item in text.split(",") if item.lower() != "resign"):
            corners = [self._move(vertex) for vertex in item.split(":", 1)]
            if len(corners) > 1 and size**2 in corners:
                raise UserError("syntax error")
            moves |= set(coordinates.rectangle(corners, size))
        return frozenset(moves)

    def _stream(self, moments: Iterator[int | None], asked: _Analysis) -> Iterator[str]:
        shown = time.monotonic()
        has_thought = False
        prospects = None
        for move in moments:
            if move is None and prospects is None and asked.switches is not None:
                prospects = self.engine.prospects(asked.color)  # Before its move changes the board.
            if has_thought and (move is not None or time.monotonic() >= shown + asked.interval):
                shown = time.monotonic()
                yield self._line(asked, prospects)
            if move is not None:
                yield f"play {self._vertex(move)}"
            has_thought = True

    def _line(self, asked: _Analysis, prospects: tuple[np.ndarray, float] | None) -> str:
        candidates = self.engine.candidates(asked.least)
        size = self._goban.size
        if asked.switches is None or prospects is None:
            return leela_line(candidates[: asked.most], size)
        visits = (
            1 + sum(move.visits for move in candidates) if "rootInfo" in asked.switches else None
        )
        owners = prospects[0] if "ownership" in asked.switches else None
        return katago_line(candidates[: asked.most], size, prospects[1], visits, owners)

    def _move(self, vertex: str) -> int:
        try:
            return coordinates.from_vertex(vertex, self._goban.size)
        except ValueError:
            is_vertex = re.fullmatch("[A-HJ-Za-hj-z][1-9][0-9]?", vertex)
            raise UserError("illegal move" if is_vertex else "syntax error") from None

    def _vertex(self, move: int | None) -> str:
        assert move is not None
        return "resign" if move == RESIGN else to_vertex(move, self._goban.size)

    def _vertices(self, points: Iterable[int]) -> str:
        return " ".join(map(self._vertex, points))


def _color(word: str) -> int:
    if word.lower() not in _COLORS:
        raise UserError("syntax error")
    return _COLORS[word.lower()]


def _truth(word: str) -> bool:
    if word.lower() not in ("true", "false"):
        raise UserError("syntax error")
    return word.lower() == "true"


def _count(word: str) -> int:
    if not re.fullmatch("[0-9]{1,10}", word):
        raise UserError("syntax error")
    return int(word)


def _number(word: str) -> float:
    is_number = re.fullmatch(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?", word)
    if not (is_number and math.isfinite(float(word))):
        raise UserError("syntax error")
    return float(word)


def _seconds(word: str) -> float:
    return _number(word.replace("-", "?"))
