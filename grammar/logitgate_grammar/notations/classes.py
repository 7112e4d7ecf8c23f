"""Character classes, as JavaScript and as Python read them.

An answer must satisfy validators in both languages, so a class is kept in both readings.
"""

import re
import string
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
import regex

from ..terms.chars import ASCII, UNICODE, CharSet


@dataclass(frozen=True, slots=True)
class CharClass:
    javascript: CharSet = CharSet()  # noqa: RUF009  (immutable)
    python: CharSet = CharSet()  # noqa: RUF009

    @staticmethod
    def plain(chars: CharSet) -> "CharClass":
        return CharClass(chars, chars)

    def __or__(self, other: "CharClass") -> "CharClass":
        return CharClass(self.javascript | other.javascript, self.python | other.python)

    def __invert__(self) -> "CharClass":
        return CharClass(~self.javascript, ~self.python)

    def read(self, surely: bool) -> CharSet:
        """The members in both readings if `surely`, else those in either."""
        merged = self.javascript & self.python if surely else self.javascript | self.python
        return merged & UNICODE

    def ignoring_case(self) -> "CharClass":
        return CharClass(_fold(self.javascript, False), _fold(self.python, True))


DOT = ~CharClass(CharSet.of("\n\r\u2028\u2029"), CharSet.of("\n"))
_JAVASCRIPT = {
    "d": "[0-9]",
    "w": "[0-9A-Za-z_]",
    "s": "[\t-\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff]",
}
_ALNUM = string.ascii_letters + string.digits
POSIX_CLASSES = {
    "alnum": CharSet.of(_ALNUM),
    "alpha": CharSet.of(string.ascii_letters),
    "ascii": ASCII,
    "blank": CharSet.of(" \t"),
    "cntrl": ASCII - CharSet.between(0x20, 0x7E),
    "digit": CharSet.of(string.digits),
    "graph": CharSet.between(0x21, 0x7E),
    "lower": CharSet.of(string.ascii_lowercase),
    "print": CharSet.between(0x20, 0x7E),
    "punct": CharSet.of(string.punctuation),
    "space": CharSet.of(string.whitespace),
    "upper": CharSet.of(string.ascii_uppercase),
    "word": CharSet.of(_ALNUM + "_"),
    "xdigit": CharSet.of(string.hexdigits),
}


@cache
def shorthand(letter: str) -> CharClass:
    """The class of `\\d`, `\\w`, `\\s` or one of their capitals."""
    if letter.isupper():
        return ~shorthand(letter.lower())
    return CharClass(_scan(_JAVASCRIPT[letter]), _scan("\\" + letter))


@lru_cache(maxsize=256)
def unicode_property(name: str) -> CharClass | None:
    try:
        runs = regex.finditer(rf"\p{{{name}}}+", _every_character())
    except regex.error:
        return None
    return CharClass.plain(CharSet.from_ranges((run.start(), run.end() - 1) for run in runs))


def _scan(single: str) -> CharSet:
    runs = re.finditer(single + "+", _every_character())
    return CharSet.from_ranges((run.start(), run.end() - 1) for run in runs)


@cache
def _every_character() -> str:
    return np.arange(0x110000, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")


@cache
def _case_groups() -> list[str]:
    groups: dict[str, str] = {}
    for char in _every_character()[:0x1F000]:
        if char.lower() != char or char.upper() != char:
            key = (char.upper() if len(char.upper()) == 1 else char).lower()[0]
            groups[key] = groups.get(key, "") + char
    return list(groups.values())


@lru_cache(maxsize=1024)
def _fold(chars: CharSet, across_ascii: bool) -> CharSet:
    """Python pairs the Kelvin sign with `k`, and the like. JavaScript never leaves ASCII."""
    return chars | CharSet.of(
        other
        for group in _case_groups()
        for char in group
        if char in chars
        for other in group
        if across_ascii or other.isascii() == char.isascii()
    )
