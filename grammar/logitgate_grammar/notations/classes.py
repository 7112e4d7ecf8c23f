"""Reads a pattern's escapes and character classes, as JavaScript and as Python do.

An answer must satisfy validators in both languages, so a class is kept in both readings.
"""

import re
import string
from dataclasses import dataclass
from functools import cache, lru_cache
from types import ModuleType

import numpy as np
import regex

from ..terms.chars import ASCII, UNICODE, CharSet
from .scanning import PatternText

_CODE = re.compile(
    r"x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|U([0-9a-fA-F]{8})|[ux]\{([0-9a-fA-F]{1,6})\}"
)
_LOW_SURROGATE = re.compile(r"\\u([dD][c-fC-F][0-9a-fA-F]{2})")
_PROPERTY = re.compile(r"([pP])(?:\{(\^?)([\w =]+)\}|([CLMNPSZ]))")
_CONTROL = re.compile("c([A-Za-z])")
_OCTAL = re.compile("0[0-7]{0,2}|[1-3][0-7]{2}")
_OCTAL_IN_CLASS = re.compile("[0-3][0-7]{0,2}|[4-7][0-7]?(?![0-7])")
"""No backreference can stand in a class, so there a shorter number is octal too."""
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t", "f": "\f", "v": "\v", "b": "\b"}
_ADVICE = {
    "a": r"write \x07 for the bell",
    "e": r"write \x1b for the escape character",
    "h": r"write [ \t] for a blank, or [0-9a-fA-F] for a hexadecimal digit",
    "H": r"write [^ \t] for what is no blank, or [^0-9a-fA-F] for what is no hexadecimal digit",
    "N": r"write [^\n] for what is no newline, or a character's code as \u{1F989}",
    "R": r"write (\r\n|[\r\n]) for a line break",
    "V": r"write [^\n-\r] for what is no line break",
    "X": r"write \P{M}\p{M}* for a character with its marks",
    **dict.fromkeys("QE", r"outside a class, \Q...\E quotes text; within one, escape each mark"),
    **dict.fromkeys("pP", r"write a property as \p{Lu}"),
    **dict.fromkeys("ouUx", r"write a character's code as \x41, \u0041 or \u{41}"),
}
_POSIX = re.compile(r"\[:(\^?)([A-Za-z]+|[<>]):\]")
_AFTER_LEADING_BRACKET = re.compile(r"\]((?:\\.|\[:\^?[a-z]+:\]|[^\\\]])*+)\]", re.DOTALL)
_NO_BRACKET = re.compile(r"\\.|\[:\^?[a-z]+:\]", re.DOTALL)
_COUNT = r"([*+?]|\{[0-9])"
_READINGS = [
    (re.compile(shape, re.DOTALL), is_member)
    for shape, is_member in [
        (rf"(?!\^\]{_COUNT})[^\[]*", True),  # [^]] and []a], where JavaScript has a `]` left over
        (rf"\^\](\$|{_COUNT}).*\|\[", False),  # [^]*|[]
        (r".*\[", True),  # [^][], which JavaScript could never match
        (r"\^?\]\).*", False),  # ([^])[a-z]
        (rf"\^\](?=.*\[)(([|$]|{_COUNT}).*|.*\[\^)", False),  # [^]*[a-z] and [^][^]
        (r"\](?!\|).*", True),  # [][a-z], which it could never match either
    ]
]
"""Whether a leading `]` is a member, by the text up to the next one. The first that fits counts."""
_INNER = r"\[\^?+\]?+(?:\\.|[^\\\]]){0,200}+\]"
_NESTED = re.compile(
    rf"(?!\[\]){_INNER}(?![*+?{{])(?:\\.|{_INNER}|[^\\\[\]()]){{0,200}}+\]", re.DOTALL
)
"""A class within a class, as Java and Rust see it. Other dialects take the `[` for a member, which
is the only reading left if no `]` is to spare, and the likely one in `[[]` or before a count."""
_OPERATOR = re.compile(r"(&&|--|~~)(?!\])")


@dataclass(frozen=True, slots=True)
class CharClass:
    javascript: CharSet = CharSet()  # noqa: RUF009  (immutable)
    python: CharSet = CharSet()  # noqa: RUF009

    @staticmethod
    def plain(chars: CharSet, ignoring_case: bool = False) -> "CharClass":
        if ignoring_case:
            return CharClass(_fold(chars, False), _fold(chars, True))
        return CharClass(chars, chars)

    def __or__(self, other: "CharClass") -> "CharClass":
        return CharClass(self.javascript | other.javascript, self.python | other.python)

    def __invert__(self) -> "CharClass":
        return CharClass(~self.javascript, ~self.python)

    def read(self, surely: bool) -> CharSet:
        """The members in both readings if `surely`, else those in either."""
        merged = self.javascript & self.python if surely else self.javascript | self.python
        return merged & UNICODE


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
        return CharClass.plain(_scan(rf"\p{{{name}}}", regex))
    except regex.error:
        return None


def _scan(single: str, engine: ModuleType = re) -> CharSet:
    runs = engine.finditer(single + "+", _every_character())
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


def read_escape(text: PatternText, in_class: bool) -> CharClass | str:
    """What follows a backslash."""
    if found := text.match(_CODE):
        return _code_point(text, int(found[found.lastindex or 0], 16))
    if found := text.match(_PROPERTY):
        name = found[3] or found[4]
        members = unicode_property(name) or text.fail(f"unknown property {name!r}")
        return ~members if (found[1] == "P") != bool(found[2]) else members
    if found := text.match(_CONTROL):
        return chr(ord(found[1]) % 32)
    if found := text.match(_OCTAL_IN_CLASS if in_class else _OCTAL):
        return chr(int(found[0], 8))
    return _single(text, text.next("the pattern ends in a backslash"))


def _single(text: PatternText, char: str) -> CharClass | str:
    if char in "dDwWsS":
        return shorthand(char)
    if char in "123456789gk":
        text.fail(r"backreferences are not supported; for a character's code, write \x41")
    if char.isascii() and char.isalpha() and char not in _CONTROLS:
        advice = _ADVICE.get(char, "for the letter, leave the backslash out")
        text.fail(f"unknown escape \\{char}; {advice}")
    return _CONTROLS.get(char, char)


def _code_point(text: PatternText, code: int) -> str:
    if 0xD800 <= code < 0xDC00 and (low := text.match(_LOW_SURROGATE)):
        code = 0x10000 + (code - 0xD800 << 10) + int(low[1], 16) - 0xDC00
    return chr(code) if code < 0x110000 else text.fail("no such code point")


_Item = CharClass | tuple[int, int]
_BARE_POSIX = re.compile(rf"(\^?)(:\^?(?:{'|'.join(POSIX_CLASSES)}):)\]")


def read_class(text: PatternText, ignoring_case: bool) -> CharClass:
    """What follows a `[`."""
    if found := text.peek(_BARE_POSIX):
        text.fail(f"a POSIX class stands within a class; write [{found[1]}[{found[2]}]]")
    negated = text.take("^")
    members = CharClass()
    if not text.sees("]") or _leading_bracket_is_member(text, negated):
        members = _Members(text, ignoring_case).read()
    text.take("]")
    return ~members if negated else members


def _leading_bracket_is_member(text: PatternText, negated: bool) -> bool:
    """JavaScript has `[]` for no character and `[^]` for any. Elsewhere that `]` is a member."""
    if not (found := text.peek(_AFTER_LEADING_BRACKET)):
        return False
    rest = _NO_BRACKET.sub("x", found[1])
    for shape, is_member in _READINGS:
        if shape.fullmatch(f"{'^' * negated}]{rest}"):
            return is_member
    other = r"[\s\S] for any character" if negated else "(?!) for no character"
    return text.fail(rf"dialects differ on whether this ']' ends the class; write \], or {other}")


class _Members:
    def __init__(self, text: PatternText, ignoring_case: bool) -> None:
        self._text = text
        self._ignoring_case = ignoring_case

    def read(self) -> CharClass:
        """One or more, up to the `]`."""
        items = self._items()
        while not self._text.sees("]"):
            self._refuse_operator()
            items += self._items()
        listed = CharSet.from_ranges(i for i in items if isinstance(i, tuple))
        members = CharClass.plain(listed, self._ignoring_case)
        for named in (item for item in items if isinstance(item, CharClass)):
            members |= named
        return members

    def _refuse_operator(self) -> None:
        if found := self._text.peek(_OPERATOR):
            self._text.fail(
                f"only some dialects take {found[1]} for an operator on classes; use a lookahead, "
                rf"as in (?![aeiou])[a-z], or write \{found[1][0]} for the character"
            )

    def _items(self) -> list[_Item]:
        first = self._member()
        self._refuse_operator()
        if self._text.sees("-]") or not self._text.take("-"):
            return [_item(first)]
        last = self._member()
        if isinstance(first, str) and isinstance(last, str):
            if first > last:
                self._text.fail(f"the range {first!r}-{last!r} is out of order")
            return [(ord(first), ord(last))]
        if isinstance(first, CharClass) and isinstance(last, str):
            self._refuse_lost_range(first, last)
        return [_item(first), _item("-"), _item(last)]

    def _refuse_lost_range(self, named: CharClass, first: str) -> None:
        """In `[\\d-a-f]`, Perl and Java see a range from `a` to `f`, and JavaScript sees none."""
        text, resume = self._text, self._text.at
        if not text.sees("-]") and text.take("-") and isinstance(last := self._member(), str):
            between = CharSet.between(ord(first) + 1, ord(last) - 1)
            if between - named.read(surely=True):
                text.fail(r"dialects differ on a range after a class and a hyphen; write \- there")
        text.at = resume

    def _member(self) -> CharClass | str:
        if found := self._text.match(_POSIX):
            return self._posix_class(found[2], negated=bool(found[1]))
        if self._text.peek(_NESTED):
            self._text.fail(
                "dialects differ on brackets within a class; list all its characters in one pair, "
                r"or write \[ for the character"
            )
        char = self._text.next("a character class is not closed")
        return read_escape(self._text, in_class=True) if char == "\\" else char

    def _posix_class(self, name: str, negated: bool) -> CharClass:
        if name not in POSIX_CLASSES:
            self._text.fail(f"[:{name:.20}:] is none of the classes {', '.join(POSIX_CLASSES)}")
        members = CharClass.plain(POSIX_CLASSES[name], self._ignoring_case)
        return ~members if negated else members


def _item(member: CharClass | str) -> _Item:
    return (ord(member), ord(member)) if isinstance(member, str) else member
