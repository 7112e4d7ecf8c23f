"""Divides a query into lexemes as SQLite does, a byte at a time."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise, takewhile
from typing import NamedTuple

from ..terms.algebra import chars, concat, literal, repeat, union
from ..terms.chars import UNICODE, CharSet
from ..terms.state import TextState
from .names import (
    BARE_ALIAS,
    BARE_ALIAS_BEGINNING,
    NEW_NAME,
    NEW_NAME_BEGINNING,
    QUOTES,
    RESERVED,
    SHORT_ALIAS,
    WORD,
)
from .parser import Point, after, ending
from .syntax import NUMBER, STRING

_BLANK = re.compile(rb" {1,2}| ?\n[ \t]{0,24}")
_BEGINNINGS = {
    NUMBER: re.compile(rb"[0-9]{1,18}(\.[0-9]{0,18})?"),
    NEW_NAME: NEW_NAME_BEGINNING,
    BARE_ALIAS: BARE_ALIAS_BEGINNING,
    SHORT_ALIAS: SHORT_ALIAS,
}
_IN_STRING = chars(UNICODE - CharSet.between(0, 31) - CharSet.of("'"))
_STRING_REST = TextState(concat(repeat(union([_IN_STRING, literal("''")])), literal("'")))
_BEFORE_VALUES = {b"=", b"==", b"!=", b"<>", b"<", b"<=", b">", b">=", b"like", b"then", b"else"}
_MAX_COMPLETIONS = 24


class Lexer(NamedTuple):
    point: Point
    """Before the lexeme in hand."""
    word: bytes = b""
    """That lexeme or blank so far, in lower case."""
    string: TextState | None = None
    before: tuple[bytes, bytes] = (b"", b"")
    """The last two lexemes."""

    def step(self, byte: bytes) -> "Lexer | None":
        if self.string:
            if inner := self.string.feed(byte):
                return self._replace(string=inner)
        elif self._begins(word := self.word + byte.lower()):
            return self._replace(word=word, string=_STRING_REST if word == b"'" else None)
        ended = self.ended() if self.word and not self._would_merge(byte) else None
        return ended and ended.step(byte)

    def _begins(self, word: bytes) -> bool:
        if word.isspace():
            return bool(_BLANK.fullmatch(word) and self.point.count and self.point.expected)
        beginnings = (_BEGINNINGS[pattern] for pattern in self.point.patterns)
        return any(self.completions(word)) or any(each.fullmatch(word) for each in beginnings)

    def completions(self, word: bytes) -> Iterator[bytes]:
        """The listed lexemes that begin with `word`."""
        listed = self.point.listed
        places = range(bisect_left(listed, word), len(listed))
        found = takewhile(lambda each: each.startswith(word), map(listed.__getitem__, places))
        # A model that writes "John" means a string, and must not be led to a column.
        return (each for each in found if each[:1] != b'"') if self._is_value_due else found

    @property
    def _is_value_due(self) -> bool:
        return self.before[1] in _BEFORE_VALUES or self.before in ((b"in", b"("), (STRING, b","))

    def _would_merge(self, byte: bytes) -> bool:
        """Whether SQLite would not end the lexeme here, or a blank would go on."""
        last = self.word[-1:]
        if last.isspace():
            return byte.isspace()
        is_decimal = byte == b"." and self.word[:1].isdigit()
        is_doubled = byte == last and last in (b"-", *QUOTES)
        return bool(is_decimal or is_doubled or WORD.fullmatch(last + byte))

    def ended(self) -> "Lexer | None":
        """With the lexeme in hand read, if it is whole."""
        if not self.word.strip():
            return self._replace(word=b"")
        lexeme = STRING if self.string else self.word
        is_open = self.string and not self.string.accepting
        if is_open or (lexeme[:1] in QUOTES and not self._is_whole_name(lexeme)):
            return None
        point = after(self.point, lexeme)
        return Lexer(point, before=(self.before[1], lexeme)) if point else None

    def _is_whole_name(self, quoted: bytes) -> bool:
        return bool(NEW_NAME.fullmatch(quoted)) or next(self.completions(quoted), None) == quoted

    @property
    def is_complete(self) -> bool:
        ended = None if self.word.isspace() else self.ended()
        return bool(ended and ended.point.is_complete)

    def endings(self) -> Iterator[bytes]:
        for rest in self._rests():
            reached = self.after(rest)
            ended = reached and reached.ended()
            if not (reached and ended) or (lexemes := ending(ended.point)) is None:
                continue
            words = [word.upper() if word in RESERVED else word for word in lexemes]
            last = reached.word if reached.word.strip() else b"("
            yield rest + (_joined(last, words) or b";" * reached.word.isspace())

    def _rests(self) -> Iterator[bytes]:
        """Ways to complete the lexeme in hand."""
        yield b""
        if self.string:
            yield next(self.string.endings())
        elif self.word.strip():
            wholes = sorted(self.completions(self.word), key=len)[:_MAX_COMPLETIONS]
            for whole in (each for each in wholes if each != self.word):
                rest = whole[len(self.word) :]
                yield rest.upper() if whole in RESERVED else rest
            mark = self.word[:1] * (self.word[:1] in QUOTES)
            yield from (mark, b"0" + mark)

    def after(self, data: bytes) -> "Lexer | None":
        lexer: Lexer | None = self
        for at in range(len(data)):
            lexer = lexer and lexer.step(data[at : at + 1])
        return lexer


def _joined(first: bytes, lexemes: list[bytes]) -> bytes:
    """What follows `first`."""
    text = b""
    for last, lexeme in pairwise([first, *lexemes]):
        is_tight = last in (b"(", b".") or lexeme in (b")", b".", b",")
        text += lexeme if is_tight else b" " + lexeme
    return text
