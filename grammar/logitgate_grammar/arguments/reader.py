"""The pieces from which each syntax's reader is made."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from json import loads
from typing import NamedTuple, Self

from ..json_schema.shapes.values import UNESCAPED, escape
from ..terms.algebra import ANY_TEXT, NOTHING, Term
from ..terms.chars import CharSet

DIGITS = CharSet.of("0123456789")
_ESCAPED = [escape(chr(byte)) if byte < 0x80 else bytes([byte]) for byte in range(256)]
_REST_OF_STRING = re.compile(rb'((?:[^"\\]|\\.)*+)"')
_ESCAPE = re.compile(rb"\\(?:u....|.)")


class Reading(NamedTuple):
    reader: "Reader"
    json: bytes
    """What the text has added."""


class Writing(NamedTuple):
    text: bytes
    reader: "Reader"
    json: bytes
    """What is still to be written."""


class Reader(ABC):
    """An immutable point in the text. A byte can have several readings, of which one lasts."""

    __slots__ = ()

    @abstractmethod
    def step(self, byte: bytes) -> Iterable[Reading]:
        """Those that end a value come first."""

    @abstractmethod
    def write(self, json: bytes) -> Writing | None:
        """A text for the beginning of some valid JSON. Only reading it shows that it is right."""

    @property
    def ending(self) -> bytes | None:
        """What the JSON gains if the text ends here, where it may."""
        return None

    @property
    def is_past_value(self) -> bool:
        """Whether a value has ended that the JSON has yet to show the end of."""
        return False

    @property
    def is_verbatim(self) -> bool:
        """Whether the text here is JSON itself, within an array or an object."""
        return False

    @property
    def is_in_value(self) -> bool:
        """Whether a value is due or under way, and the text is in no tag."""
        return False

    @property
    def idle(self) -> CharSet:
        """Characters that pass into the JSON unchanged, and leave the reader as it is."""
        return CharSet()


def read(start: Reader, data: bytes) -> list[Reading]:
    readings = [Reading(start, b"")]
    for index in range(len(data)):
        byte = data[index : index + 1]
        readings = [
            Reading(following, so_far + gained)
            for reader, so_far in readings
            for following, gained in reader.step(byte)
        ]
    return readings


def write(start: Reader, json: bytes) -> bytes | None:
    """The rest of the text for the rest of the JSON, if the syntax can say it."""
    texts, reader, rest = [], start, json
    while rest != reader.ending:
        if (writing := reader.write(rest)) is None:
            return None
        text, reader, rest = writing
        texts.append(text)
    whole = b"".join(texts)
    meanings = (gained + r.ending for r, gained in read(start, whole) if r.ending is not None)
    return whole if json in meanings else None


def expect(text: bytes, then: Reader) -> Reader:
    return _Expected(text, then) if text else then


@dataclass(frozen=True, slots=True)
class _Expected(Reader):
    """The rest of a tag or a word, whose meaning its first byte has given."""

    text: bytes
    then: Reader

    def step(self, byte: bytes) -> Iterable[Reading]:
        if self.text.startswith(byte):
            yield Reading(expect(self.text[1:], self.then), b"")

    def write(self, json: bytes) -> Writing:
        return Writing(self.text, self.then, json)

    @property
    def is_past_value(self) -> bool:
        return self.then.is_past_value


@dataclass(frozen=True, slots=True)
class Delimited(Reader):
    """Text without escapes, up to the first of its closers."""

    closers: tuple[bytes, ...]
    begun: bytes
    """The longest end of the text that begins a closer."""

    @abstractmethod
    def _closed(self, closer: bytes) -> Iterable[Reading]:
        """How the text goes on after the whole closer."""

    def _longer(self, more: bytes, begun: bytes) -> Self | None:
        return self if begun == self.begun else replace(self, begun=begun)

    def step(self, byte: bytes) -> Iterator[Reading]:
        begun = self.begun + byte
        while begun and not any(closer.startswith(begun) for closer in self.closers):
            begun = begun[1:]
        for closer in self.closers if len(begun) == 1 else ():
            for then, gained in self._closed(closer) if closer.startswith(byte) else ():
                yield Reading(expect(closer[1:], then), gained)
        if not begun.endswith(self.closers) and (longer := self._longer(byte, begun)):
            yield Reading(longer, _ESCAPED[byte[0]])

    def write(self, json: bytes) -> Writing | None:
        text, rest = split_string(json)
        before = self._past(text)
        ways = (
            Writing(text + closer, then, rest[len(gained) :])
            for closer in self.closers
            for then, gained in (before._closed(closer) if before else ())
            if rest.startswith(gained)
        )
        return min(ways, key=lambda way: len(way.json), default=None)

    def _past(self, text: bytes) -> Self | None:
        return self._longer(text, b"") if text else self


def split_string(json: bytes) -> tuple[bytes, bytes]:
    """The rest of a string, unescaped, and all from its closing quote on."""
    found = _REST_OF_STRING.match(json)
    assert found is not None
    text = _ESCAPE.sub(lambda each: loads(b'"%s"' % each[0]).encode(), found[1])
    return text, json[found.end(1) :]


@dataclass(frozen=True, slots=True)
class RawString(Delimited):
    is_in_value = True
    then: Reader
    as_json: Term = NOTHING
    """What would make the text some other JSON value, and so no string."""

    def _closed(self, closer: bytes) -> Iterable[Reading]:
        return [] if self.as_json.nullable else [Reading(self.then, b'"')]

    def _longer(self, more: bytes, begun: bytes) -> Self | None:
        if self.as_json is NOTHING and begun == self.begun:
            return self
        as_json = self.as_json.after(more.decode("latin-1"))
        return None if as_json is ANY_TEXT else replace(self, begun=begun, as_json=as_json)

    @property
    def idle(self) -> CharSet:
        if self.begun or self.as_json is not NOTHING:
            return CharSet()
        firsts = (closer.decode(errors="surrogatepass")[0] for closer in self.closers)
        return UNESCAPED - CharSet.of(firsts)
