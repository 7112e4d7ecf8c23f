"""Reads an object whose members stand in tags, with strings raw and other values as JSON."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

from ..json_schema.shapes.values import UNESCAPED
from ..notations.regex import parse_pattern
from ..sources import TaggedJson
from ..terms.algebra import ANY_TEXT, NOTHING, Term, concat, union
from ..terms.chars import CharSet
from ..terms.state import encode
from ..tokens.vocabulary import Vocabulary
from .member_types import MemberTypes
from .reader import DIGITS, Delimited, RawString, Reader, Reading, Writing, expect

PYTHON_CONSTANTS = {b"true": b"True", b"false": b"False", b"null": b"None"}
"""Some templates write a member's value with Python's `str`, and so their models do."""
_BY_INITIAL = {word[:1]: (word, meaning) for meaning, word in PYTHON_CONSTANTS.items()}

_INTEGER = "-?(0|[1-9][0-9]*)"
_WHOLE = {
    "null": "null|None",
    "boolean": "true|false|True|False",
    "integer": _INTEGER,
    "number": rf"{_INTEGER}(\.[0-9]+)?([eE][+-]?[0-9]+)?",
    "array": r"\[\]",
    "object": r"\{\}",
}
_BEGINNINGS = {"array": r'\[(["\[{0-9-]|true|false|null)', "object": r'\{"'}


class Tags:
    """A `TaggedJson` as one vocabulary spells it."""

    def __init__(self, source: TaggedJson, vocabulary: Vocabulary) -> None:
        def spell(text: str) -> bytes:
            return encode(vocabulary.with_markers(text, source.markers))

        self.before_key = spell(source.before_key)
        self.before_string = spell(source.before_string)
        self.before_other = spell(source.before_other or source.before_string)
        self.tell_types = self.before_string != self.before_other
        self.closers = tuple(map(spell, source.closers))
        self.after_member = spell(source.after_member)
        self.types_of = lru_cache(256)(MemberTypes(source.source.schema).of)

    @property
    def start(self) -> Reading:
        return Reading(_BetweenMembers(self, b'"'), b"{")

    @property
    def past_value(self) -> Reader:
        return expect(self.after_member, _BetweenMembers(self, b', "'))


@dataclass(frozen=True, slots=True)
class _BetweenMembers(Reader):
    ending = b"}"
    is_past_value = True
    tags: Tags
    before_key: bytes
    """In JSON."""

    def step(self, byte: bytes) -> Iterator[Reading]:
        if (opening := self.tags.before_key).startswith(byte):
            yield Reading(expect(opening[1:], self._key), self.before_key)

    def write(self, json: bytes) -> Writing | None:
        if not json.startswith(self.before_key):
            return None
        return Writing(self.tags.before_key, self._key, json[len(self.before_key) :])

    @property
    def _key(self) -> "_Key":
        closers = dict.fromkeys([self.tags.before_string, self.tags.before_other])
        return _Key(tuple(closers), b"", self.tags, b"")


@dataclass(frozen=True, slots=True)
class _Key(Delimited):
    tags: Tags
    text: bytes

    def _longer(self, more: bytes, begun: bytes) -> Self:
        return replace(self, begun=begun, text=self.text + more)

    def _closed(self, closer: bytes) -> Iterator[Reading]:
        tags = self.tags
        if tags.tell_types:
            as_json = NOTHING if closer == tags.before_string else ANY_TEXT
        else:
            as_json = _as_json(tags.types_of(self.text.decode(errors="replace")))
        if as_json is not ANY_TEXT:
            yield Reading(RawString(tags.closers, b"", tags.past_value, as_json), b'": "')
        if as_json is not NOTHING:
            yield Reading(_Json(tags, as_json), b'": ')


@lru_cache(maxsize=128)
def _as_json(types: frozenset[str]) -> Term:
    """The texts that are JSON, for a member of these types. All others are strings."""
    if "string" not in types:
        return ANY_TEXT
    whole = (parse_pattern(_WHOLE[name]) for name in sorted(types & _WHOLE.keys()))
    begun = (parse_pattern(_BEGINNINGS[name]) for name in sorted(types & _BEGINNINGS.keys()))
    return union([*whole, *(concat(beginning, ANY_TEXT) for beginning in begun)])


@dataclass(frozen=True, slots=True)
class _Json(Reader):
    """A member's value that is no string."""

    is_in_value = True
    tags: Tags
    as_json: Term
    depth: int = 0
    in_string: bool = False
    is_escaped: bool = False

    def step(self, byte: bytes) -> Iterable[Reading]:
        if not self.depth and (closers := [c for c in self.tags.closers if c.startswith(byte)]):
            ends = (Reading(expect(c[1:], self.tags.past_value), b"") for c in closers)
            return ends if self.as_json.nullable else ()
        word, meaning = (byte, byte) if self.depth else _BY_INITIAL.get(byte, (byte, byte))
        as_json = self.as_json.after(word.decode("latin-1"))
        if as_json is NOTHING or (following := self._after(byte)) is None:
            return ()
        following = following if as_json is self.as_json else replace(following, as_json=as_json)
        return [Reading(expect(word[1:], following), meaning)]

    def _after(self, byte: bytes) -> Self | None:
        """None for what would be the enclosing object's own punctuation."""
        if self.is_escaped or (self.in_string and byte == b"\\"):
            return replace(self, is_escaped=not self.is_escaped)
        if not self.depth and byte in b'",]}':
            return None
        if byte == b'"':
            return replace(self, in_string=not self.in_string)
        if self.in_string or byte not in b"[]{}":
            return self
        return replace(self, depth=self.depth + (1 if byte in b"[{" else -1))

    def write(self, json: bytes) -> Writing | None:
        reader: _Json | None = self
        for end in range(len(json)):
            if not (reader := reader and reader._after(json[end : end + 1])):
                return Writing(json[:end] + self.tags.closers[0], self.tags.past_value, json[end:])
        return None

    @property
    def is_verbatim(self) -> bool:
        return self.depth > 0

    @property
    def idle(self) -> CharSet:
        if self.is_escaped or self.as_json is not ANY_TEXT:
            return CharSet()
        return UNESCAPED if self.in_string else DIGITS
