"""The main line of each game in a text.

sgfmill's parser drops a whole collection for one bad game, has no limits, and stops at what servers
really write: a root without its semicolon, or a bracket left unescaped in a name.
"""

import codecs
import contextlib
import dataclasses
import re
from collections.abc import Iterator

from sgfmill import sgf_grammar

MOST_PARTS = 1_000_000
"""The nodes and properties of one game, with its variations."""

_MOST_RESTARTS = 20
# The second byte of an East Asian character can be a backslash. Before a property it is no escape.
_STRAY = re.compile(r"\\(?<=[^\0-\x7f]\\)(?=\]\s*(?:\(\s*)?(?:;\s*)?[A-Z]{1,2}\[)")
_VALUE = r"[^\\\]]*+(?:\\.[^\\\]]*+)*+"
_SPACE = r"(?:[\s\0\x1a\ufeff]++|\\[rn])*+"  # Fox writes line ends as two characters.
_TOKEN = re.compile(
    rf"{_SPACE}(?:(?P<mark>[;()])|(?P<name>[A-Za-z]*+){_SPACE}\[(?P<value>{_VALUE})(?P<end>\])?"
    r"|(?P<junk>[A-Za-z]++|.))",
    re.DOTALL,
)
_REST_OF_VALUE = re.compile(rf"({_VALUE})\]", re.DOTALL)
# Fox leaves out a game's first parenthesis.
_START = re.compile(rf"\({_SPACE}(?:;|[A-Z]{{2}}\[)|;\s*+[A-Z]{{2}}\[|\b(?:GM|FF|SZ)\[\d")
_ROOT = re.compile(r"\(\s*+;\s*+(?:GM|FF|SZ|CA|AP|EV|GN|PB|PW|DT|KM|RU)\[")
_VARIATION = re.compile(r"\s*+\(\s*+;\s*+[BW]\[")
_CLOSING = re.compile(r"\s*+\)")
_DECLARED = re.compile(rb"CA\[\s*([\w-]{1,40})\s*\]")
# The pages that files really use under each name. UTF-8 and Latin-1 are often an unchanged default.
_CODE_PAGES = {
    **dict.fromkeys(("gb2312", "gbk", "gb18030"), "gb18030"),
    **dict.fromkeys(("shift_jis", "cp932"), "cp932"),
    **dict.fromkeys(("euc_kr", "cp949"), "cp949"),
    **dict.fromkeys(("big5", "cp950"), "big5"),
    **{name: name for name in ("euc_jp", "koi8-r", "koi8-u", "cp866")},
    **{f"cp{page}": f"cp{page}" for page in (1250, 1251, *range(1253, 1259))},
    **{f"iso8859-{part}": f"iso8859-{part}" for part in (*range(2, 11), *range(13, 17))},
}
_MOVE = re.compile(r";\s*+[BW]\[")
_OTHER_FORMATS = {
    "a Tygem GIB record": re.compile(r"\\HS|\\\[GAME"),
    "a WBaduk NGF record": re.compile(r"^PM[A-Z]{2}[BW]", re.MULTILINE),
    "a PandaNet UGF record": re.compile(r"\[Header\]"),
    "a chess game in PGN": re.compile(r'\[(Event|White|Site) "|^1\. ?[a-hN]', re.MULTILINE),
    "a web page": re.compile(r"<html|<!doctype", re.IGNORECASE),
}

Properties = list[tuple[str, str]]
"""A name and a raw value for each value on the main line, in order."""


@dataclasses.dataclass(frozen=True)
class MainLine:
    """One game, or the `damage` that keeps it from being read."""

    properties: Properties
    damage: str | None = None


def declared_encoding(content: bytes) -> str | None:
    """Returns the code page that a file names in `CA`, if it names one."""
    with contextlib.suppress(LookupError):
        found = _DECLARED.search(content)
        return found and _CODE_PAGES[codecs.lookup(found[1].decode()).name]
    return None


def main_lines(text: str) -> Iterator[MainLine]:
    """Yields at least one. Text around the games is ignored, unless it holds moves.

    After a damaged game only a root can start the next, so that no variation passes for a game.
    """
    text = _STRAY.sub("", text)
    start = _START.search(text)
    restarts = 0
    if start is None:
        yield MainLine([], _what_else(text))
    elif _MOVE.search(text, 0, start.start()):
        yield MainLine([], "has moves before its first node: its start is cut off")
        start = _ROOT.search(text)
    while start:
        line, end = _scan(text, start.start())
        if end is None:  # The game never closed, and may have swallowed the next ones.
            restarts += 1
            start = _ROOT.search(text, start.end())
            if start and restarts > _MOST_RESTARTS:
                yield MainLine(
                    [], "is one of many damaged games, so the rest of the file is unread"
                )
                return
        else:
            has_root = not _VARIATION.match(text, start.start())
            start = _START.search(text, end)
            goes_on = has_root and _variations_follow(text, end)
            if goes_on or _MOVE.search(text, end, start.start() if start else len(text)):
                line = MainLine([], "has moves after its closing parenthesis")
                start = _ROOT.search(text, end)
        yield line


def simple_text(value: str) -> str:
    """Returns a raw value without its escapes and line breaks."""
    return str(sgf_grammar.simpletext_value(value.encode(errors="replace")).decode().strip())


def _variations_follow(text: str, end: int) -> bool:
    """Returns whether trees without a root follow a game, and then its closing parenthesis."""
    position: int | None = end
    while position and (tree := _VARIATION.match(text, position)):
        position = _scan(text, text.index("(", tree.start()))[1]
    return bool(position and position > end and _CLOSING.match(text, position))


def _scan(text: str, start: int) -> tuple[MainLine, int | None]:
    """Returns a game and where it ends, if it does. The main line ends with the first `)`."""
    properties: Properties = []
    is_main = True
    name = ""
    value = ""
    damage = None
    position = start
    depth = int(text[start] != "(")
    for _ in range(MOST_PARTS):
        token = _TOKEN.match(text, position)
        if token is None:
            break
        mark, written, new_value, is_closed, _ = token.groups()
        if mark:
            depth += (mark == "(") - (mark == ")")
            is_main = is_main and mark != ")"
            name = ""
            value = ""
            if depth == 0:
                return MainLine(properties, damage), token.end()
        elif new_value is not None and not is_closed:
            break
        elif new_value is not None and (written or name):
            name = (written if written.isupper() else _capitals(written)) or name
            value = new_value
            if is_main:
                properties.append((name, value))
        elif rest := _rest_of_value(text, position, value):
            value = f"{value}\\]{rest[1]}"
            token = rest
            if is_main:
                properties[-1] = name, value
        elif damage is None:
            stray = text[token.start() : token.start() + 20].strip()
            damage = f"has stray text where a property should be: {stray!r}"
            value = ""
        position = token.end()
    else:
        return MainLine([], f"has over {MOST_PARTS:,} nodes and properties"), len(text)
    return MainLine([], "is cut short: it lacks a closing bracket or parenthesis"), None


def _rest_of_value(text: str, position: int, value: str) -> re.Match[str] | None:
    """Matches the rest of a value that has an open bracket, if there is any.

    In `PB[name [5k] here]` the first `]` closes the inner bracket, not the value.
    """
    if len(value) > 2**16 or value.count("[") <= value.count("]"):
        return None
    rest = _REST_OF_VALUE.match(text, position)
    return None if rest is None or _MOVE.search(rest[1]) else rest


def _capitals(name: str) -> str:
    """Returns a property's name in its standard form.

    Old files write `AddBlack` for `AB`, and a few programs write `ab`.
    """
    return "".join(filter(str.isupper, name)) or name.upper()


def _what_else(text: str) -> str:
    if not text.strip():
        return "is empty"
    found = (kind for kind, sign in _OTHER_FORMATS.items() if sign.search(text[:4096]))
    return f"is {kind}, not SGF" if (kind := next(found, None)) else "is not SGF: it has no `(;`"
