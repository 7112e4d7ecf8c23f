"""Reads JSON with bare keys, no blanks, and raw strings between quotes of a model's own."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from ..terms.chars import CharSet
from .reader import DIGITS, Delimited, RawString, Reader, Reading, Writing, expect, split_string

NO_BARE_KEY = re.compile("^$|^}|:")
"""A key that has to be quoted."""


@dataclass(frozen=True, slots=True)
class BetweenValues(Reader):
    quote: bytes
    brackets: bytes = b""
    """Those that are open."""
    is_key_next: bool = False
    is_over: bool = False

    def step(self, byte: bytes) -> Iterator[Reading]:
        if self.is_over:
            return
        if self.quote.startswith(byte):
            yield Reading(expect(self.quote[1:], self._string), b'"')
        if self.is_key_next and byte not in b"}:":
            yield from (Reading(key, b'"' + gained) for key, gained in self._key.step(byte))
        elif byte == b"N":  # some templates write Python's
            yield Reading(expect(b"one", self), b"null")
        elif byte != b'"' and not self.quote.startswith(byte):
            yield Reading(self._after(byte), byte)

    def _after(self, byte: bytes) -> "BetweenValues":
        if byte in b"[{":
            return BetweenValues(self.quote, self.brackets + byte, byte == b"{")
        if byte in b"]}":
            return BetweenValues(self.quote, self.brackets[:-1], is_over=len(self.brackets) < 2)
        return replace(self, is_key_next=self.brackets.endswith(b"{")) if byte == b"," else self

    def write(self, json: bytes) -> Writing | None:
        if not json.startswith(b'"'):
            return Writing(json[:1], self._after(json[:1]), json[1:]) if json else None
        key = split_string(json[1:])[0].decode() if self.is_key_next else ""
        if NO_BARE_KEY.search(key):
            return Writing(self.quote, self._string, json[1:])
        return Writing(b"", self._key, json[1:])

    @property
    def _string(self) -> RawString:
        return RawString((self.quote,), b"", replace(self, is_key_next=False))

    @property
    def _key(self) -> "_Key":
        return _Key((b":", self.quote), b"", replace(self, is_key_next=False))

    @property
    def is_in_value(self) -> bool:
        return not self.is_key_next

    @property
    def ending(self) -> bytes | None:
        return b"" if self.is_over else None

    @property
    def idle(self) -> CharSet:
        return CharSet() if self.is_key_next else DIGITS


@dataclass(frozen=True, slots=True)
class _Key(Delimited):
    then: Reader

    def _closed(self, closer: bytes) -> Iterable[Reading]:
        return [Reading(self.then, b'":')] if closer == b":" else []
