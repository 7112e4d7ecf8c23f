"""The texts that the model was given: those that quotes come from, and where values stand.

A quote in progress is the set of places where its text so far occurs. The index is a few numbers
for each character, and each character written can only thin the set out.

`Input` looks for a value in those texts, which tells one that was read from one that was made up.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cache, cached_property
from itertools import accumulate, chain
from typing import NamedTuple, TypeVar

import numpy as np
import regex
from numpy.typing import NDArray

from .spellings import (
    NUMERALS,
    WHOLE_NUMERALS,
    Span,
    date_values,
    dates_in,
    numeral_values,
    numerals_in,
    read_number,
)

Places = NDArray[np.int32]
Spell = Callable[[str], bytes]
_Value = TypeVar("_Value")

BARRIER_BYTE = 0xFF
_BARRIER = "\ud800"
"""No answer holds a lone surrogate, so no quote gets past one."""
_UNSPACED = r"\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{scx=Hangul}\p{Line_Break=SA}"
"""Only a dictionary could find their words. Korean has spaces, but joins particles to names."""
_LETTER = rf"[[\p{{L}}\p{{N}}\p{{Pc}}]--[{_UNSPACED}]]"
_WORD = regex.compile(
    rf"{_LETTER}[{_LETTER}\p{{M}}\xad\u200c\u200d]*|(?=[^\s\p{{Cs}}])\X", regex.V1
)
"""A run of letters and digits, or any other visible character, with the marks that it bears."""
_ISO_DATE = regex.compile(r"\d{4}-\d\d-\d\d")
_DIGIT = re.compile(r"[0-9]")


class Quote(NamedTuple):
    """Where a value stands: `texts[passage][start:end]`."""

    passage: int
    start: int
    end: int


class Spelled(NamedTuple):
    data: NDArray[np.uint8]
    offsets: NDArray[np.intp]
    """Of each character's first byte."""
    ends_word: NDArray[np.bool_]
    """By the offset of a byte."""


class Passages:
    """Takes time and memory in proportion to the texts' length."""

    def __init__(
        self, texts: Sequence[str], can_spell: Callable[[str], bool] = lambda char: True
    ) -> None:
        self._texts = texts
        self.offsets = list(accumulate((len(text) + 1 for text in texts), initial=0))
        """Of each of the texts within `text`."""
        whole = _BARRIER.join(texts) + _BARRIER
        self.begins_word, self.ends_word = _word_edges(whole)
        self.text = whole.translate({ord(c): _BARRIER for c in set(whole) if not can_spell(c)})
        self.codes = np.frombuffer(self.text.encode("utf-32-le", "surrogatepass"), np.uint32)
        is_barrier = self.codes == ord(_BARRIER)
        self.next_end, self.next_barrier = _next(self.ends_word), _next(is_barrier)
        self.starts = np.flatnonzero(self.begins_word[:-1] & ~is_barrier).astype(np.int32)
        self._spelled: dict[Spell, Spelled] = {}

    def find(self, value: str | Decimal) -> Quote | None:
        """Its first place in the last of the texts that has it."""
        return next(self.places(value), None)

    def places(self, value: str | Decimal) -> Iterator[Quote]:
        """Where it stands as whole words. A number or an ISO date may be spelled in any way."""
        if isinstance(value, Decimal):
            return iter(self.numbers.get(value, ()))
        verbatim = self._verbatim(value)
        if first := next(verbatim, None):
            return chain([first], verbatim)
        return iter(self.dates.get(value, ()) if _ISO_DATE.fullmatch(value) else ())

    def _verbatim(self, value: str) -> Iterator[Quote]:
        for number in reversed(range(len(self._texts)) if value else ()):
            text, offset, start = self._texts[number], self.offsets[number], -1
            while (start := text.find(value, start + 1)) >= 0:
                if self.begins_word[offset + start] and self.ends_word[offset + start + len(value)]:
                    yield Quote(number, start, start + len(value))

    @cached_property
    def numbers(self) -> dict[Decimal, list[Quote]]:
        return self._index(numerals_in, numeral_values)

    @cached_property
    def dates(self) -> dict[str, list[Quote]]:
        return self._index(dates_in, date_values)

    def _index(
        self, spans: Callable[[str], Iterator[Span]], read: Callable[[str], list[_Value]]
    ) -> dict[_Value, list[Quote]]:
        index: dict[_Value, list[Quote]] = {}
        values = cache(read)
        for number, text in reversed(list(enumerate(self._texts))):
            for start, end in sorted(set(spans(text))):
                for value in values(text[start:end]):
                    index.setdefault(value, []).append(Quote(number, start, end))
        return index

    def spelled(self, spell: Spell) -> Spelled:
        """The text as an answer would have it, such as with JSON's escapes."""
        if spell not in self._spelled:
            table = {char: spell(char) for char in set(self.text) - {_BARRIER}}
            table[_BARRIER] = bytes([BARRIER_BYTE])
            pieces = list(map(table.__getitem__, self.text))
            offsets = np.fromiter(accumulate(map(len, pieces), initial=0), np.intp)
            ends_word = np.zeros(offsets[-1] + 1, bool)
            ends_word[offsets[self.ends_word]] = True
            data = np.frombuffer(b"".join(pieces), np.uint8)
            self._spelled[spell] = Spelled(data, offsets, ends_word)
        return self._spelled[spell]


def _word_edges(text: str) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    begins, ends = bytearray(len(text) + 1), bytearray(len(text) + 1)
    for start, end in (word.span() for word in _WORD.finditer(text)):
        begins[start] = ends[end] = True
    for start, end in (numeral.span() for numeral in WHOLE_NUMERALS.finditer(text)):
        begins[start + 1 : end] = ends[start + 1 : end] = bytes(end - start - 1)
    return np.frombuffer(begins, bool), np.frombuffer(ends, bool)


def _next(flags: NDArray[np.bool_]) -> Places:
    """For each index, the first at or after it whose flag is set, or else one beyond them all."""
    places = np.where(flags, np.arange(len(flags)), len(flags)).astype(np.int32)
    return np.minimum.accumulate(places[::-1])[::-1]


@dataclass(slots=True, eq=False)
class Occurrences:
    """Where a quote's text so far stands in the passages, from the beginning of a word."""

    passages: Passages
    places: Places
    """Those just after the text, in order."""

    def after(self, text: str) -> "Occurrences | None":
        if not text:
            return self
        passages, places = self.passages, self.places
        for read, char in enumerate(text):
            if len(places) < 2:
                is_there = len(places) and passages.text.startswith(text[read:], places[0])
                return Occurrences(passages, places + len(text) - read) if is_there else None
            places = places[passages.codes[places] == ord(char)] + 1
        return Occurrences(passages, places) if len(places) else None

    @property
    def is_unbegun(self) -> bool:
        return self.places is self.passages.starts

    @property
    def ends_word(self) -> bool:
        return bool(self.passages.ends_word[self.places].any())

    def next_characters(self) -> Iterator[str]:
        codes = np.unique(self.passages.codes[self.places]).tolist()
        return (char for char in map(chr, codes) if char != _BARRIER)

    def before(self, is_wanted: Callable[[str], bool]) -> "Occurrences":
        """Those where such a character comes next."""
        codes = [ord(char) for char in self.next_characters() if is_wanted(char)]
        places = self.places[np.isin(self.passages.codes[self.places], codes)]
        return Occurrences(self.passages, places)

    def following(self, length: int) -> str:
        """How the text goes on, up to that length, if it occurs only once."""
        start = int(self.places[0])
        text = self.passages.text[start : start + length] if len(self.places) == 1 else ""
        return text.partition(_BARRIER)[0]


class Quotation(NamedTuple):
    """A point within a quote, and the way in which the answer writes its text."""

    occurrences: Occurrences
    pending: bytes
    """The beginning of a character."""
    spell: Spell
    closers: bytes
    """The bytes with which the answer can go on after the quote."""


class Input:
    def __init__(self, texts: Iterable[str] = (), has_images: bool = False) -> None:
        """An image cannot be searched, so any number may stand in it."""
        self._text = "\n".join(texts)
        self.has_images = has_images

    def has(self, data: bytes, then: str = "") -> bool:
        """Whether `data` occurs in it, before something that the pattern `then` matches."""
        text, following, at = data.decode(errors="ignore"), re.compile(then), -1
        while text and (at := self._text.find(text, at + 1)) >= 0:
            if following.match(self._text, at + len(text)):
                return True
        return False

    def holds(self, value: str) -> bool:
        """Whether it is a number, a date or a code that stands in the input."""
        if not _DIGIT.search(value) or self.has_images:
            return bool(_DIGIT.search(value))
        if (number := read_number(value)) is None:
            pattern = rf"(?<![^\W_]){re.escape(value.strip())}(?![^\W_])"
            return re.search(pattern, self._text, re.IGNORECASE) is not None
        for numeral in dict.fromkeys(NUMERALS.findall(self._text)):
            if abs(number) in map(read_number, (numeral, *re.split("[, ]", numeral))):
                return True
        return False
