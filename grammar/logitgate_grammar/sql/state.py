"""The state of an answer that is a query, and its masks.

Which names may come next depends on the query so far, which no grammar for llguidance can say.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice, pairwise, takewhile

import numpy as np
from numpy.typing import NDArray

from ..masks.matcher import MaskingState
from ..masks.rows import packed
from ..notations.regex import parse_pattern
from ..sources import SqlQuery
from ..state import Denial
from ..terms.algebra import Term, chars, concat, literal, repeat, union
from ..terms.chars import UNICODE, CharSet
from ..terms.state import TextState
from ..tokens.vocabulary import Vocabulary
from .names import BARE_ALIAS, NEW_NAME, QUOTES, RESERVED, SHORT_ALIAS, WORD
from .parser import Point, after, ending
from .scopes import Catalog, Scope
from .syntax import NUMBER, STRING
from .tables import read_tables

_OUTLINE = r"""(?i:select|with)(?:[^';"`]|'[^']*'|"[^"]*"|`[^`]*`)*;?"""
"""All that llguidance knows."""
_LETTER = re.compile(rb"[a-z_\x80-\xff]")
_NAME = re.compile(rb"\w*\Z")
_MAX_ENDINGS = 3
_BLANK = re.compile(rb" {1,2}| ?\n[ \t]{0,24}")
_IN_STRING = chars(UNICODE - CharSet.between(0, 31) - CharSet.of("'"))
_STRING_REST = TextState(concat(repeat(union([_IN_STRING, literal("''")])), literal("'")))
_BEFORE_VALUES = {b"=", b"==", b"!=", b"<>", b"<", b"<=", b">", b">=", b"like", b"then", b"else"}
_MAX_COMPLETIONS = 24


def compile_sql(
    source: SqlQuery, vocabulary: Vocabulary, warnings: list[str]
) -> tuple["SqlState", Term]:
    tables = {} if source.takes_any_name else read_tables(source.tables, warnings)
    start = SqlState(Point.start(Scope(Catalog(tables))))
    return start, parse_pattern(_OUTLINE, alphabet=vocabulary.alphabet)


@dataclass(slots=True, unsafe_hash=True)
class SqlState(MaskingState):
    """Divides a query into lexemes as SQLite does, a byte at a time."""

    has_loose_mask = True
    point: Point
    """Before the lexeme in hand."""
    word: bytes = b""
    """That lexeme or blank so far, in lower case."""
    string: TextState | None = None
    before: tuple[bytes, bytes] = (b"", b"")
    """The last two lexemes."""

    def feed(self, data: bytes) -> "SqlState | None":
        state: SqlState | None = self
        for at in range(len(data)):
            state = state and state.step(data[at : at + 1])
        return state

    def step(self, byte: bytes) -> "SqlState | None":
        if self.string:
            if inner := self.string.feed(byte):
                return SqlState(self.point, self.word, inner, self.before)
        elif self._begins(word := self.word + byte.lower()):
            return SqlState(self.point, word, _STRING_REST if word == b"'" else None, self.before)
        ended = self.ended() if self.word and not self._would_merge(byte) else None
        return ended and ended.step(byte)

    def _begins(self, word: bytes) -> bool:
        if word.isspace():
            return bool(_BLANK.fullmatch(word) and self.point.count and self.point.expected)
        beginnings = (pattern.fullmatch(word, partial=True) for pattern in self.point.patterns)
        return any(self.completions(word)) or any(beginnings)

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

    def ended(self) -> "SqlState | None":
        """With the lexeme in hand read, if it is whole."""
        if not self.word.strip():
            return SqlState(self.point, before=self.before)
        lexeme = STRING if self.string else self.word
        is_open = self.string and not self.string.accepting
        if is_open or (lexeme[:1] in QUOTES and not self._is_whole_name(lexeme)):
            return None
        point = after(self.point, lexeme)
        return SqlState(point, before=(self.before[1], lexeme)) if point else None

    def _is_whole_name(self, quoted: bytes) -> bool:
        return bool(NEW_NAME.fullmatch(quoted)) or next(self.completions(quoted), None) == quoted

    @property
    def accepting(self) -> bool:
        ended = None if self.word.isspace() else self.ended()
        return bool(ended and ended.point.is_complete)

    @property
    def is_final(self) -> bool:
        return self.word == b";"

    def deny(self, refused: bytes, written: bytes) -> Denial:
        """A remark may follow a whole query, and a double quote is another spelling of a string."""
        if refused.isspace() or refused[:1] in b'"`' or self.is_final:
            return Denial()
        return Denial("sql", "", written + refused, may_be_chatter=not written)

    def mask(self, vocabulary: Vocabulary) -> bytes:
        index = _index(vocabulary)
        allowed = np.zeros(len(index.pieces), bool)
        index.mark(self, b"", allowed)
        allowed[0] &= bool(index.pieces[0])  # the tokens that have no text
        return packed(allowed[index.places])

    def endings(self) -> Iterator[bytes]:
        return iter(sorted(islice(self._endings(), _MAX_ENDINGS), key=len))

    def _endings(self) -> Iterator[bytes]:
        for rest in self._rests():
            reached = self.feed(rest)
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


def _joined(first: bytes, lexemes: list[bytes]) -> bytes:
    """What follows `first`."""
    text = b""
    for last, lexeme in pairwise([first, *lexemes]):
        is_tight = last in (b"(", b".") or lexeme in (b")", b".", b",")
        text += lexeme if is_tight else b" " + lexeme
    return text


class _Index:
    """A vocabulary's tokens in lower case and in order, so that a prefix is a slice of them."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        folded = [piece.lower() for piece in vocabulary.pieces]
        self.pieces = sorted(set(folded))
        self._place_of = {piece: place for place, piece in enumerate(self.pieces)}
        self.places = np.array([self._place_of[piece] for piece in folded])
        self._lengths = np.array(list(map(len, self.pieces)))
        starts = (_NAME.search(piece) for piece in self.pieces)
        self._name_starts = np.array([found.start() if found else 0 for found in starts])
        self._spelling = lru_cache(1 << 14)(self._beginnings)
        self._following = lru_cache(1 << 12)(self._next_bytes)

    def mark(self, state: SqlState, prefix: bytes, allowed: NDArray[np.bool_]) -> None:
        """Allows the tokens that go on from `prefix`, which has led to `state`.

        Words are taken whole, since hardly a token goes on after one.
        """
        tokens = self._slice(prefix)
        if state.word == b";" or (state.string and not state.string.accepting):
            allowed[tokens] = True  # the few that go wrong after a closing quote are vetoed
            return
        marks, has_words = self._following(prefix)
        for byte in marks:
            if following := state.step(byte):
                allowed[self._spelling(prefix, byte)] = True
                self.mark(following, prefix + byte, allowed)
        if has_words and state.word.strip() and not state.string:
            self._mark_words(state, prefix, allowed)
        is_joined = state.word[-1:].isalnum() or _LETTER.match(state.word[-1:])
        if not is_joined and has_words and (ended := state.ended()):
            self._mark_words(ended, prefix, allowed)

    def _mark_words(self, state: SqlState, prefix: bytes, allowed: NDArray[np.bool_]) -> None:
        word, patterns, tokens = state.word, state.point.patterns, self._slice(prefix)
        rests = (whole[len(word) :] for whole in state.completions(word))
        allowed[[place for rest in rests for place in self._spelling(prefix, rest)]] = True
        if word[:1].isdigit() or not patterns - {NUMBER}:
            return
        if patterns & {NEW_NAME, BARE_ALIAS} and state.step(b"a"):
            room = 64 - len(word)
        else:
            is_short = SHORT_ALIAS in patterns and (word.isalpha() or not word)
            room = 2 - len(word) if is_short else 0
        is_name = self._name_starts[tokens] <= len(prefix)
        lengths = self._lengths[tokens] - len(prefix)
        allowed[tokens] |= is_name & (lengths > 0) & (lengths <= room)

    def _slice(self, prefix: bytes) -> slice:
        start = bisect_left(self.pieces, prefix)
        return slice(start, bisect_left(self.pieces, prefix + b"\xff\xff", start))

    def _beginnings(self, prefix: bytes, rest: bytes) -> list[int]:
        pieces = (prefix + rest[:size] for size in range(1, len(rest) + 1))
        return [self._place_of[piece] for piece in pieces if piece in self._place_of]

    def _next_bytes(self, prefix: bytes) -> tuple[list[bytes], bool]:
        """Those with which tokens go on, but for letters, and whether there are letters too."""
        following = {piece[len(prefix) :][:1] for piece in self.pieces[self._slice(prefix)]} - {b""}
        marks = sorted(byte for byte in following if not _LETTER.match(byte))
        return marks, len(marks) < len(following)


_index = lru_cache(maxsize=4)(_Index)
