"""Numbers, komi, results and ranks, as people and servers write them. Doubt gives None."""

import re
import unicodedata

_LONGEST = 200
_DIGITS = "零一二三四五六七八九"
_ENGLISH = [
    "zero",
    "one",
    "two",
    "three",
    "four",
    "five",
    "six",
    "seven",
    "eight",
    "nine",
    "ten",
    "eleven",
    "twelve",
    "thirteen",
    "fourteen",
    "fifteen",
    "sixteen",
    "seventeen",
    "eighteen",
    "nineteen",
]
_FRACTIONS = str.maketrans({"½": " 1/2", "¼": " 1/4", "¾": " 3/4", "\u2212": "-"})
_NUMBER = re.compile(r"(?:(\d+)\D{1,8}?)?(\d)/([24])|(\d*[.,]\d+|\d+)")
_HALF = re.compile("half|半|반")
_NOTHING = re.compile(r"^(no|none|no komi|even|なし|コミなし|無し?|无|不贴目|없음)$")

_SIDES = {
    "B": r"\b(?:b|black|schwarz|noir|negras)(?![a-z])|黑|黒|흑|先番",
    "W": r"\b(?:w|white|weiss|blanc|blancas)(?![a-z])|白|백",
}
_SIDE = re.compile("|".join(f"(?P<{side}>{words})" for side, words in _SIDES.items()))
_WIN = re.compile(r"\+|\b(?:wins?|won|winner|victory|gewinnt|gagne|ganan?)\b|胜|勝|赢|승")
_WON_BY = re.compile(r"\bby\b|中押|中盘|中盤|불계(?!패)")
_LOSS = re.compile(
    r"\b(?:resign(?:s|ed)|los(?:es|t)|forfeit(?:s|ed)|ran out|timed out)\b"
    r"|负|負|败|敗|输|輸|投了|超时|時間切れ|패|기권"
)
_NO_RESULT = re.compile(r"无胜负|無勝負|\b(?:or|no result|neither|both|if|would|not win)\b")
_DRAW = re.compile(r"^0(?:[.,]0+)?$|\bdraw|jigo|\btie|和|持碁|ジゴ|引き?分|무승부|빅")

_RANK = re.compile(r"(p?)(\d{1,2})[\s-]*(p|d|k|段|단|级|級|급)")
_TITLE = re.compile("meijin|honinbo|kisei|judan|oza|tengen|gosei|名人|本因坊|棋聖|棋圣")
PROFESSIONAL = 10
"""Ranks are numbers: 0 is 1 kyu, 1 to 9 are dans, and a professional's dan is added to this."""


def read_number(text: str) -> float | None:
    """Reads the one number in `6,5`, `6 1/2 points`, `six and a half` or `六目半`."""
    text = _in_digits(text)
    found = list(_NUMBER.finditer(text))
    half = 0.5 * bool(_HALF.search(text))
    if len(found) != 1:
        return None if found else half or (0.0 if _NOTHING.match(text) else None)
    whole, above, below, plain = found[0].groups()
    size = float(plain.replace(",", ".")) if plain else int(whole or 0) + int(above) / int(below)
    is_negative = re.search(r"^(?:-|minus)|reverse|逆", text)
    return -(size + half) if is_negative else size + half


CHINESE_RULES = "chin", "cn", "中"
"""How their name starts, in lower case."""


def read_komi(text: str, *, is_fox: bool = False, is_chinese: bool = False) -> float | None:
    """Returns points. Fox writes hundredths, and Chinese counting is in stones, of two points."""
    komi = read_number(text)
    if komi is None:
        return None
    is_in_stones = "子" in text
    if komi % 25 == 0 and abs(komi) >= (50 if is_fox else 150):
        komi /= 100
        is_in_stones = is_chinese and 2.5 <= komi <= 4
    komi *= 2 if is_in_stones or komi % 0.5 == 0.25 else 1
    return komi if abs(komi) < 1000 else None


def read_result(text: str) -> str | None:
    """Returns `B+` or `W+` for the winner, or `0` for a draw."""
    text = _plain(text)
    if _NO_RESULT.search(text):
        return None
    sides = [(found.start(), str(found.lastgroup)) for found in _SIDE.finditer(text)]
    if _DRAW.search(text) and not (sides and _WIN.search(text.replace("무승부", ""))):
        return "0"

    def subjects(verb: re.Pattern[str]) -> set[str]:
        """Returns the side named last before each verb, or else the first after it."""
        starts = (found.start() for found in verb.finditer(text)) if sides else ()
        return {max((s for s in sides if s[0] < at), default=sides[0])[1] for at in starts}

    winners = subjects(_WIN) or {"BW"[loser == "B"] for loser in subjects(_LOSS)}
    winners = winners or (subjects(_WON_BY) if len(sides) == 1 and sides[0][0] == 0 else set())
    return f"{winners.pop()}+" if len(winners) == 1 else None


def read_rank(text: str) -> int | None:
    """Returns the lowest rank of a player or a team. A title alone counts as 9 professional dan."""
    text = _in_digits(text.replace("初段", "1段").replace("초단", "1단"))
    ranks = [
        1 - int(level) if unit in "k级級급" else int(level) + PROFESSIONAL * ("p" in pro + unit)
        for pro, level, unit in _RANK.findall(text)
    ]
    is_titled = _TITLE.search(text) and not re.search("ama|student", text)
    return min(ranks, default=PROFESSIONAL + 9 if is_titled else None)


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text[:_LONGEST].translate(_FRACTIONS)).casefold().strip()


def _in_digits(text: str) -> str:
    text = re.sub("[a-z]+", _english_digits, re.sub(r"\b(?:one|a)[ -]half", "half", _plain(text)))
    text = text.translate(str.maketrans(_DIGITS + "两", "01234567892"))
    text = re.sub(r"(\d?)十(\d?)", lambda found: f"{found[1] or 1}{found[2] or 0}", text)
    text = re.sub(r"(\d)分[之の](\d)", r" \2/\1", text)
    return re.sub(r"(?<=\d)\s*(?:point|点)\s*(?=\d)", ".", text)


def _english_digits(word: re.Match[str]) -> str:
    return str(_ENGLISH.index(word[0])) if word[0] in _ENGLISH else word[0]
