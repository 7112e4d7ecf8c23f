"""`%regex`, whose forms all match a piece of a given text."""

import re
from functools import cache

from ...terms.algebra import NOTHING, Term, concat, literal, optional, union
from ...terms.chars import CharSet
from .syntax import Substrings, Token

_WORD = re.compile(r"\s+|\w+|[^\s\w]+")
_TRIE_DEPTH = 8
_MAX_CHUNKS = 1500
"""Beyond it, writing the grammar for masks takes many seconds."""


def read_substrings(directive: Token) -> Substrings:
    if len(chunks := _chunks(directive)) > _MAX_CHUNKS:
        directive.place.fail(f"%regex takes {_MAX_CHUNKS:,} chunks at most, not {len(chunks):,}")
    return Substrings(directive.place, chunks)


def _chunks(directive: Token) -> list[str]:
    match [*directive.value.items()] if isinstance(directive.value, dict) else None:
        case [("substring_chars", str(text))]:
            return list(text)
        case [("substring_words", str(text))]:
            return _WORD.findall(text)
        case [("substring_chunks", list(chunks))] if all(isinstance(c, str) for c in chunks):
            return chunks
    return directive.place.fail(
        "%regex takes one of substring_chars or substring_words, with a string, "
        "and substring_chunks, with a list of strings"
    )


def runs_of(chunks: list[str], alphabet: CharSet) -> Term:
    """A trie of how runs begin, since a plain union of them would make every derivative slow."""

    def text(start: int, end: int) -> Term:
        joined = "".join(chunks[start:end])
        return literal(joined) if all(char in alphabet for char in joined) else NOTHING

    @cache
    def beginnings(start: int, end: int) -> Term:
        """It strides by powers of two, which keeps the term shallow and lets starts share it."""
        if end - start < 2:
            return optional(text(start, end))
        longest = 1 << (end - start - 1).bit_length() - 1
        middle = start + min(start & -start or longest, longest)
        further = concat(text(start, middle), beginnings(middle, end))
        return union([beginnings(start, middle), further])

    def trie(starts: list[int], depth: int) -> Term:
        if len(starts) == 1 or depth == _TRIE_DEPTH:
            return union(beginnings(start, len(chunks)) for start in starts)
        onward: dict[Term, list[int]] = {}
        for start in (start for start in starts if start < len(chunks)):
            onward.setdefault(text(start, start + 1), []).append(start + 1)
        return optional(union(concat(head, trie(ends, depth + 1)) for head, ends in onward.items()))

    return trie(list(range(len(chunks) + 1)), 0)
