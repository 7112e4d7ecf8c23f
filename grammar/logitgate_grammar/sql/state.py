"""The state of an answer that is a query, and its masks.

Which names may come next depends on the query so far, which no grammar for llguidance can say.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from ..masks.matcher import MaskingState
from ..masks.rows import packed
from ..notations.regex import parse_pattern
from ..sources import SqlQuery
from ..state import Denial
from ..terms.algebra import Term
from ..tokens.vocabulary import Vocabulary
from .lexer import Lexer
from .names import BARE_ALIAS, NEW_NAME, SHORT_ALIAS
from .parser import Point
from .scopes import Catalog, Scope
from .syntax import NUMBER
from .tables import read_tables

_OUTLINE = r"""(?i:select|with)(?:[^';"`]|'[^']*'|"[^"]*"|`[^`]*`)*;?"""
"""All that llguidance knows."""
_LETTER = re.compile(rb"[a-z_\x80-\xff]")
_NAME = re.compile(rb"\w*\Z")
_MAX_ENDINGS = 3


def compile_sql(
    source: SqlQuery, vocabulary: Vocabulary, warnings: list[str]
) -> tuple["SqlState", Term]:
    tables = {} if source.takes_any_name else read_tables(source.tables, warnings)
    start = SqlState(Lexer(Point.start(Scope(Catalog(tables)))))
    return start, parse_pattern(_OUTLINE, alphabet=vocabulary.alphabet)


class SqlState(MaskingState):
    __slots__ = ("_lexer",)

    def __init__(self, lexer: Lexer) -> None:
        self._lexer = lexer

    def feed(self, data: bytes) -> "SqlState | None":
        lexer = self._lexer.after(data)
        return lexer and SqlState(lexer)

    def endings(self) -> Iterator[bytes]:
        return iter(sorted(islice(self._lexer.endings(), _MAX_ENDINGS), key=len))

    @property
    def accepting(self) -> bool:
        return self._lexer.is_complete

    @property
    def is_final(self) -> bool:
        return self._lexer.word == b";"

    @property
    def has_loose_mask(self) -> bool:
        return True

    def deny(self, refused: bytes, written: bytes) -> Denial:
        """A remark may follow a whole query, and a double quote is another spelling of a string."""
        if refused.isspace() or refused[:1] in b'"`' or self.is_final:
            return Denial()
        return Denial("sql", "", written + refused, may_be_chatter=not written)

    def mask(self, vocabulary: Vocabulary) -> bytes:
        index = _index(vocabulary)
        allowed = np.zeros(len(index.pieces), bool)
        index.mark(self._lexer, b"", allowed)
        allowed[0] &= bool(index.pieces[0])  # the tokens that have no text
        return packed(allowed[index.places])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SqlState) and self._lexer == other._lexer

    def __hash__(self) -> int:
        return hash(self._lexer)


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

    def mark(self, lexer: Lexer, prefix: bytes, allowed: NDArray[np.bool_]) -> None:
        """Allows the tokens that go on from `prefix`, which has led to `lexer`.

        Words are taken whole, since hardly a token goes on after one.
        """
        tokens = self._slice(prefix)
        if lexer.word == b";" or (lexer.string and not lexer.string.accepting):
            allowed[tokens] = True  # the few that go wrong after a closing quote are vetoed
            return
        marks, has_words = self._following(prefix)
        for byte in marks:
            if following := lexer.step(byte):
                allowed[self._spelling(prefix, byte)] = True
                self.mark(following, prefix + byte, allowed)
        if has_words and lexer.word.strip() and not lexer.string:
            self._mark_words(lexer, prefix, allowed)
        is_joined = lexer.word[-1:].isalnum() or _LETTER.match(lexer.word[-1:])
        if not is_joined and has_words and (ended := lexer.ended()):
            self._mark_words(ended, prefix, allowed)

    def _mark_words(self, lexer: Lexer, prefix: bytes, allowed: NDArray[np.bool_]) -> None:
        word, patterns, tokens = lexer.word, lexer.point.patterns, self._slice(prefix)
        rests = (whole[len(word) :] for whole in lexer.completions(word))
        allowed[[place for rest in rests for place in self._spelling(prefix, rest)]] = True
        if word[:1].isdigit() or not patterns - {NUMBER}:
            return
        if patterns & {NEW_NAME, BARE_ALIAS} and lexer.step(b"a"):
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
