"""Finds the valid spellings of the value that the model wrote, by trying them on the recogniser."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ..spellings import (
    Spelling,
    Units,
    code_spellings,
    date_readings,
    lookalikes,
    number_spellings,
    read_number,
)
from ..state import Delimiters, State
from .unmasked import alive, fit, follow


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
