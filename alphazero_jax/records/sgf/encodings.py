"""From the bytes of an SGF file to its text.

`CA` is often missing or wrong. The choice matters, since the second byte of an East Asian character
can look like a bracket or an escape, and since results are written in words.
"""

import codecs
import contextlib
import json
import re

_SAMPLE = 2**18
_USUAL = ("utf-8", "gb18030", "cp932", "cp949", "cp950", "euc_jp", "cp1252")
_SUPERSETS = {"gb2312": "gb18030", "gbk": "gb18030", "shift_jis": "cp932", "euc_kr": "cp949"}
_DECLARED = re.compile(rb"CA\[\s*([\w-]{1,40})\s*\]")
_VALUE_ENDS = re.compile(r"(?<!\\)\]\s*[A-Z;()\[]")
_GO_WORDS = re.compile("[黑黒白胜勝负負目子段级級半盘盤押흑백승패집단급반]")


def decode(content: bytes) -> str:
    by_layout = json.detect_encoding(content)  # Byte order marks, and UTF-16 or 32 without one.
    if by_layout != "utf-8":
        return content.decode(by_layout, errors="replace")
    if b"\x1b$B" in content:
        return content.decode("iso2022_jp", errors="replace")
    with contextlib.suppress(UnicodeError):
        return content.decode()
    sample = content[:_SAMPLE]

    def plausibility(encoding: str) -> tuple[int, ...]:
        text = sample.decode(encoding, errors="replace")
        return len(_VALUE_ENDS.findall(text)), len(_GO_WORDS.findall(text)), -text.count("\ufffd")

    return content.decode(max((*_declared(sample), *_USUAL), key=plausibility), errors="replace")


def _declared(sample: bytes) -> list[str]:
    found = _DECLARED.search(sample)
    with contextlib.suppress(LookupError):
        name = codecs.lookup(found[1].decode() if found else "").name
        if name.startswith(("utf-8", "iso8859", "cp", "gb", "shift", "euc", "big5", "koi8")):
            return [_SUPERSETS.get(name, name)]
    return []
