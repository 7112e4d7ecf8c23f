"""Runs ECMA-262 patterns on the `regex` package, which unlike `re` can be given a timeout.

Where JavaScript and Python read a pattern differently, the compiler satisfies both. So it is
enough to follow JavaScript here. Nor are forms that the compiler refuses told apart.
"""

import re
import time
from functools import lru_cache

import regex

_MAX_SIZE = 100_000  # `regex` writes out `x{n}` n times, at about 300 bytes each
_MAX_KEPT_SIZE = 1000
_SECONDS_TO_READ, _SECONDS_TO_WRITE_OUT = 2e-5, 1e-6  # for a character, and for an atom
_POSIX = r"\[:\^?[a-z]+:\]"
_MEMBER = r"""(?:
    \\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}
    | \\(?: [uxpP]\{[^}]+\} | U.{8} | u.{4} | x.. | [cpP]. | [0-7]{1,3} | . ) | [^\\] )"""
_ITEM = re.compile(rf"({_POSIX}|{_MEMBER}) (?: -({_POSIX}|{_MEMBER}) )?", re.VERBOSE | re.DOTALL)
_NO_BRACKET = rf"(?: \\. | {_POSIX} | (?!{_POSIX})[^\\\[\]] )"
_LISTED = rf"(?: {_NO_BRACKET} | \[ )"
_CLASS_FOLLOWS = rf"(?= {_NO_BRACKET}*+ \[ ) (?! (?: {_NO_BRACKET} | \[(?!\]) )*+ \[\] )"
"""After `[^]` or `[])`, the next `]` belongs to another class, and that class is not `[]`."""
_ALTERNATIVE_FOLLOWS = rf"(?= [$*+?] | \{{[0-9] ) (?= (?>{_LISTED})*? \|\[\] )"
"""After `[^]`, the next `]` belongs to a `[]` that begins an alternative."""
_TOKEN = re.compile(
    rf"""(?P<count> (?: [*+?] | \{{ (?P<least>[0-9]{{1,9}}) (?:,[0-9]{{0,9}})? \}} ) \?? )
    | (?P<comment> \(\?\# [^)]* \) )
    | \\Q (?P<quoted> .*? ) (?: \\E | \Z )
    | (?P<flags> \(\? (?P<on>[a-z]*) (?:-(?P<off>[a-z]+))? [:)] )
    | (?P<group> \( (?: (?P<look>\?<?[=!]) | \?P?<[^>]+> )? )
    | (?: \[\^\] | \[\](?=\)) ) {_CLASS_FOLLOWS}
    | \[\^\] {_ALTERNATIVE_FOLLOWS}
    | \[ (?P<negated>\^?+) (?P<items> \]? {_LISTED}*+ ) \]
    | \[\^?\]
    | {_MEMBER}""",
    re.VERBOSE | re.DOTALL,
)
_WORD, _ANY = "[0-9A-Za-z_]", "(?s:.)"
_CLASSES = {
    r"\d": "[0-9]",
    r"\w": _WORD,
    r"\s": r"[\t-\r\p{Zs}\u2028\u2029\ufeff]",
}


class Deadline:
    def __init__(self, seconds: float) -> None:
        self._end = time.monotonic() + seconds

    def check(self, needed: float = 0) -> float:
        """The seconds left. Work that cannot be interrupted says how many it may have `needed`."""
        left = self._end - time.monotonic()
        if left <= needed:
            raise TimeoutError
        return left


_CLASSES |= {name.upper(): f"[^{members[1:]}" for name, members in _CLASSES.items()}
_POSIX_RANGES = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "ascii": r"\x00-\x7f",
    "blank": r"\t\x20",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": r"\x21-\x7e",
    "lower": "a-z",
    "print": r"\x20-\x7e",
    "punct": r"\x21-\x2f\x3a-\x40\x5b-\x60\x7b-\x7e",
    "space": r"\t-\r\x20",
    "upper": "A-Z",
    "word": "0-9A-Za-z_",
    "xdigit": "0-9A-Fa-f",
}
_CLASSES |= {
    f"[:{negation}{name}:]": f"[{negation}{ranges}]"
    for name, ranges in _POSIX_RANGES.items()
    for negation in ("", "^")
}
_CASELESS = {
    f"[:{negation}{name}:]": f"[:{negation}alpha:]"
    for name in ("lower", "upper")
    for negation in ("", "^")
}
_SPECIAL = {
    **dict.fromkeys(["^", r"\A"], r"(?:\A)"),
    **dict.fromkeys(["$", r"\Z", r"\z"], r"(?:\Z)"),
    r"\b": f"(?:(?<={_WORD})(?!{_WORD})|(?<!{_WORD})(?={_WORD}))",
    r"\B": f"(?:(?<={_WORD})(?={_WORD})|(?<!{_WORD})(?!{_WORD}))",
    ".": r"[^\n\r\u2028\u2029]",
    "|": "|",
    "[]": r"[^\x00-\U0010ffff]",
    "[^]": _ANY,
}
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t", "f": "\f", "v": "\v", "b": "\b"}


class Patterns:
    """The patterns of one validation. Only small ones stay compiled beyond it."""

    def __init__(self, deadline: Deadline) -> None:
        self._deadline = deadline
        self._compiled = lru_cache(maxsize=8)(self._compile)

    def search(self, pattern: str, text: str) -> bool:
        compiled = self._compiled(pattern)
        return bool(compiled.search(text, timeout=self._deadline.check(), concurrent=True))

    def _compile(self, pattern: str) -> regex.Pattern[str]:
        self._deadline.check(len(pattern) * _SECONDS_TO_READ)
        text, size = _translate(pattern)
        if size > _MAX_SIZE:
            raise OverflowError("a pattern repeats too much")
        self._deadline.check(size * _SECONDS_TO_WRITE_OUT)
        return _compile_small(text) if size <= _MAX_KEPT_SIZE else _compile(text)


def _compile(text: str) -> regex.Pattern[str]:
    return regex.compile(text, regex.VERSION1, cache_pattern=False)  # version 1 nests sets


_compile_small = lru_cache(maxsize=256)(_compile)


@lru_cache(maxsize=256)
def _translate(pattern: str) -> tuple[str, int]:
    """The pattern as `regex` spells it, and its number of atoms once it is written out."""
    translation = _Translation()
    text = "".join(map(translation.add, _TOKEN.finditer(pattern)))
    return text, translation.size


class _Translation:
    def __init__(self) -> None:
        self.size = 0
        self._last_size = 0
        self._flags: frozenset[str] = frozenset()
        self._open: list[tuple[frozenset[str], int]] = []

    def add(self, token: re.Match[str]) -> str:
        if token["count"]:
            copies = int(token["least"] or token[0].startswith("+"))
            self.size += self._last_size * copies
            return token[0]
        if token["comment"]:
            return ""
        if token["quoted"] is not None:
            escapes = (rf"\U{ord(char):08x}" for char in token["quoted"])
            return "".join(map(self.add, _TOKEN.finditer("".join(escapes))))
        if token["flags"] or token["group"]:
            return self._begin(token)
        if token[0] == ")":
            self._flags, before = self._open.pop()
            self._last_size = self.size - before
            return ")"
        looks_around = "i" in self._flags or token[0] in (r"\b", r"\B")
        self._last_size = len(token[0]) + 8 * looks_around
        self.size += self._last_size
        return self._atom(token)

    def _begin(self, token: re.Match[str]) -> str:
        self.size += 1
        is_group = not token[0].endswith(")")
        if is_group:
            self._open.append((self._flags, self.size - 1))
        self._flags = self._flags.union(token["on"] or "").difference(token["off"] or "")
        return f"({token['look'] or '?:'}" if is_group else "(?:)"

    def _atom(self, token: re.Match[str]) -> str:
        if token[0] == "." and "s" in self._flags:
            return _ANY
        if whole := _SPECIAL.get(token[0]) or _class(token[0]):
            return whole
        if "i" in self._flags:
            return _ignoring_case(token)
        if token["items"]:
            return f"[{token['negated']}{''.join(_members(token['items']))}]"
        return _char(token[0])


def _ignoring_case(token: re.Match[str]) -> str:
    """Escaped classes keep their case. Without the `-f`, "ß" would match "ss"."""
    items = token["items"]
    named, listed = _members(items, ignoring_case=True) if items else ("", _char(token[0]))
    sets = "|".join(filter(None, [named and f"[{named}]", listed and f"(?i-f:[{listed}])"]))
    # Outside a negative lookahead, `regex` lets the flag spread to the other alternatives.
    excluded = sets if token["negated"] else f"(?!{sets})"
    return f"(?:(?!{excluded}){_ANY})"


def _members(items: str, ignoring_case: bool = False) -> tuple[str, str]:
    """The named classes within brackets, and the characters and ranges."""
    named, listed = "", ""
    for first, last in _ITEM.findall(items):
        if last and not (_class(first) or _class(last)):
            listed += f"{_char(first)}-{_char(last)}"
            continue
        for member in (first, "-", last) if last else (first,):
            named += _class(_CASELESS.get(member, member) if ignoring_case else member) or ""
            listed += "" if _class(member) else _char(member)
    return named, listed


def _class(member: str) -> str | None:
    return member if member.startswith((r"\p", r"\P")) else _CLASSES.get(member)


def _char(member: str) -> str:
    char = _unescape(member[1:]) if member.startswith("\\") else member
    return char if char.isalnum() else rf"\U{ord(char):08x}"


def _unescape(escape: str) -> str:
    kind, rest = escape[0], escape[1:]
    if "\\u" in rest:
        return bytes.fromhex(rest.replace("\\u", "")).decode("utf-16-be")
    if kind in "uUx":
        return chr(int(rest.strip("{}"), 16))
    if kind == "c":
        return chr(ord(rest) % 32)
    return chr(int(escape, 8)) if kind in "01234567" else _CONTROLS.get(kind, kind)
