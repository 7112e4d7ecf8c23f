"""Reads a value that the model writes with no mask, and finds its valid spellings."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from ..json_schema.shapes.values import escape
from ..passages import Input
from ..spellings import (
    Spelling,
    Units,
    code_spellings,
    date_readings,
    lookalikes,
    number_spellings,
    read_number,
)
from ..state import Delimiters, Scalar, State
from .unmasked import alive, fit, follow

DRIVE = re.compile(rb"\b[A-Za-z]:\\")
_STRING = re.compile(rb'"((?:[^"\\]|\\.)*+)"', re.DOTALL)
_BARE_END = re.compile(rb'[,}\]\n"]|(?<=[0-9.%]) ')
_PLAIN_END = re.compile(rb"[.,;]?\n|[.,;]? [a-z]|[.,;] [A-Z]")
_HEX = rb"[0-9a-fA-F]"
_PIECE = re.compile(
    rb"\\u[dD][89abAB]%s{2}\\u[dD][c-fC-F]%s{2}|\\u(?![dD][89a-fA-F])%s{4}" % ((_HEX,) * 3)
    + rb'|\\["\\/bfnrt]|[\x00-\x20"\\]|[^\x00-\x20"\\]+'
)
_UNFINISHED_ESCAPE = re.compile(rb"\\(u[dD][89abAB]%s{2}\\?)?(u%s{0,3})?" % (_HEX, _HEX))
_SENTENCE_END = re.compile(rb"[a-z0-9)]{3}[.!?](?= |\\n)|\xe3\x80\x82")
_WORD_END = re.compile(rb"[^\s,;:\\-](?=[,;:-]*(?: |\\n))")
_LONGEST_CUT = 180
"""In bytes. A stream has released what lies much further from a string's `maxLength`."""


class Written(NamedTuple):
    text: bytes
    end: int
    """Where in the model's text the next thing begins."""


def read_value(text: bytes, scalar: Scalar, given: Input) -> Written | None:
    """What a whole value says, or None if it has not ended."""
    quote, closers, has_escapes, *_ = scalar.delimiters
    if quote and not text.startswith(quote):
        return _read_bare(text, scalar, given)
    if has_escapes:
        found = _STRING.match(text)
        return found and Written(_unescaped(found[1], given), found.end())
    if not closers:
        found = _PLAIN_END.search(text, 1)
        return found and Written(text[: found.start()], found.start())
    ends = [(at, c) for c in map(bytes.strip, closers) if (at := text.find(c, len(quote))) >= 0]
    at, closer = min(ends, default=(0, b""))
    return Written(text[len(quote) : at].strip(b"\n"), at + len(closer)) if ends else None


def _read_bare(text: bytes, scalar: Scalar, given: Input) -> Written | None:
    """A comma or a blank between digits may be a part of the number."""
    is_item = scalar.pointer.rpartition("/")[2].isdigit()
    for found in _BARE_END.finditer(text):
        at, following = found.start(), text[found.end() :][:1]
        if found[0] in b", " and text[at - 1 : at].isdigit() and (following or b"0").isdigit():
            is_copied = given.has(text[: at + 1].lstrip(b"-$"), "[0-9]")
            if is_copied or (found[0] == b"," and not is_item):
                continue
        return Written(text[:at], at)
    return None


def _unescaped(body: bytes, given: Input) -> bytes:
    lexeme = read_passage(body + b'"', b"", given, is_last=True)
    assert lexeme is not None
    text: str = json.loads((b'"' + lexeme.text).decode(errors="replace"))
    return text.encode()


def read_passage(text: bytes, before: bytes, given: Input, is_last: bool) -> Written | None:
    """Some of a JSON string as JSON spells it, or None until that is sure.

    A backslash may be a path's, and a quotation mark a sentence's.
    """
    whole, spelled = before + text, b""
    is_path, is_in_literal_word, is_quoting = bool(DRIVE.search(whole)), False, False
    for found in _PIECE.finditer(whole, len(before)):
        piece, at, following = found[0], found.start(), whole[found.end() :].lstrip(b" ")
        if not is_last and (
            _UNFINISHED_ESCAPE.fullmatch(whole, at) or (piece, following) == (b'"', b"")
        ):
            return None
        if piece == b'"':
            if following[:1] in (b"}]\n" if is_quoting else b",}]\n"):
                return Written(spelled + piece, found.end() - len(before))
            is_quoting = not is_quoting and whole[at - 1 : at] in b" (["
        elif piece[:1] == b"\\" and piece[1:] in (b"", b"b", b"f", b"n", b"r", b"t"):
            is_in_literal_word |= piece == b"\\" or (is_path and given.has(whole[at - 2 : at + 2]))
            piece = piece if is_in_literal_word else _meaning(piece)
        elif piece[:1] == b"\\":
            piece = _meaning(piece)
        is_in_literal_word &= piece != b" "
        spelled += escape(piece.decode()) if piece.isascii() else piece
    is_sure = is_last or not (is_path or is_in_literal_word or is_quoting)
    return Written(spelled, len(text)) if is_sure else None


def _meaning(escaped: bytes) -> bytes:
    text: str = json.loads(b'"%s"' % escaped)
    return text.encode()


def last_break(text: bytes) -> int | None:
    """The end of the last whole sentence of a string that is too long, or else of the last word."""
    start = max(len(text) - _LONGEST_CUT, 0)
    for pattern in (_SENTENCE_END, _WORD_END):
        if ends := [found.end() for found in pattern.finditer(text, start)]:
            return ends[-1]
    return None


class Valid(NamedTuple):
    data: bytes
    is_guess: bool = False


class ValueSlot:
    """Where a value is due."""

    def __init__(self, state: State, delimiters: Delimiters) -> None:
        self._state = state
        self._delimiters = delimiters
        self._closer = b"".join(delimiters.closers[:1]).rstrip()

    def readings(self, said: str, keyword: str) -> list[Valid]:
        """A spelling of each value that `said` can mean, and that may stand here."""
        if as_it_is := self._string(lookalikes(said)) or self._string(lookalikes(said.strip())):
            return [Valid(as_it_is)]
        dates = [
            valid
            for reading in date_readings(said)
            if (valid := next(self._dates(reading), None)) is not None
        ]
        if dates:
            return list(dict.fromkeys(dates))
        return [Valid(data)] if (data := self._number(said) or self._code(said, keyword)) else []

    def _dates(self, reading: list[Spelling]) -> Iterator[Valid]:
        return (Valid(data, guess) for text, guess in reading if (data := self._string([(text,)])))

    def _number(self, said: str) -> bytes | None:
        number = read_number(said)
        texts = [] if number is None else number_spellings(number)
        bare = (self.bare(text.encode()) for text in texts)
        return next(filter(None, bare), None) or self._string([tuple(texts)])

    def _code(self, said: str, keyword: str) -> bytes | None:
        """Punctuation is no part of a code, but it is of -4, of 19.99 and of 100-200."""
        is_amount = read_number(said) is not None and re.search(r"^\W*[-−]|[.,]\d", said)
        first, *others = re.split(r"(?<=\d)\W+(?=\d)", said)
        if keyword not in ("pattern", "regex", "enum") or is_amount:
            return None
        if others and self._string(code_spellings(first)):
            return None
        return self._string(code_spellings(said.strip()))

    def _string(self, units: Units) -> bytes | None:
        quote = self._delimiters.quote
        if (state := self._state.feed(quote) if quote else self._state) is None:
            return None
        text = fit(state, units, self._delimiters, lambda end: self._ends(end, self._closer))
        return None if text is None else quote + text + self._closer

    def bare(self, text: bytes) -> bytes | None:
        """A number or a constant, if it may stand here."""
        closer = b"" if self._delimiters.quote else self._closer
        return text + closer if self._ends(self._state.feed(text), closer) else None

    @staticmethod
    def _ends(state: State | None, closer: bytes) -> bool:
        return bool(state and (alive(state.feed(closer)) if closer else state.ends_scalar))

    def keyword_against(self, said: str, written: bytes) -> str | None:
        """The keyword that a number breaks, however the model spelled it."""
        if (number := read_number(said)) is None:
            return None
        reached, kept, refused, _ = follow(
            self._state, min(number_spellings(number), key=len).encode()
        )
        return reached.deny(refused or b" ", written + kept).keyword if kept or refused else None
