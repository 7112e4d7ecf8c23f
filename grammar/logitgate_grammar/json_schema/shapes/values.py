"""JSON values as the recogniser holds them, and how it spells and reads strings.

A string has one spelling, and is read in pieces, which may end within a character or an escape.
"""

import codecs
import json
import re
from collections.abc import Hashable
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property, lru_cache
from json.encoder import encode_basestring
from typing import NamedTuple

from ...terms.chars import CharSet, utf8_continuations


@dataclass(frozen=True, slots=True)
class Number:
    """A number keeps its spelling: `1.0` is no integer to many readers, and floats round."""

    text: str


class Object(dict[str, "Value"]):
    """It remembers which nodes admit it, or nested alternatives would ask exponentially often."""

    @cached_property
    def admitted(self) -> dict[object, bool]:
        return {}


class Unquoted(str):
    """A string that is known not to stand in the passages."""

    __slots__ = ()


class UnquotedNumber(Number):
    """The same for a number."""

    __slots__ = ()


Value = bool | Number | str | list["Value"] | Object | None


class Kind(IntEnum):
    CONSTANT = 0
    NUMBER = 1
    STRING = 2
    ARRAY = 3
    OBJECT = 4


KINDS = tuple(Kind)
"""Iterating over the enum itself is several times slower."""
_KIND_OF_TYPE = {
    Number: Kind.NUMBER,
    UnquotedNumber: Kind.NUMBER,
    str: Kind.STRING,
    Unquoted: Kind.STRING,
    list: Kind.ARRAY,
    Object: Kind.OBJECT,
}
CONSTANTS: dict[bytes, bool | None] = {b"null": None, b"true": True, b"false": False}


def kind_of(value: Value) -> Kind:
    return _KIND_OF_TYPE.get(type(value), Kind.CONSTANT)


def parse(text: bytes) -> Value:
    value: Value = json.loads(text, parse_int=Number, parse_float=Number, object_pairs_hook=Object)
    return value


def escape(text: str) -> bytes:
    """The inside of a JSON string, with only the escapes that JSON demands."""
    return encode_basestring(text)[1:-1].encode("utf-8", "surrogatepass")


def identity(value: Value) -> Hashable:
    """Equal for any two values that some reader takes for equal."""
    if isinstance(value, Number):
        return Kind.NUMBER, float(value.text)
    if isinstance(value, list):
        return Kind.ARRAY, tuple(map(identity, value))
    if isinstance(value, dict):
        return frozenset((key, identity(member)) for key, member in value.items())
    return value


UNESCAPED = ~(CharSet.between(0, 0x1F) | CharSet.of('"\\'))
_ESCAPES = {escape(char): char for char in map(chr, [*range(32), 34, 92])}
_WHOLE = re.compile(rb'(?:[^"\\\x00-\x1f]+|\\["\\bfnrt]|\\u00(?:0[0-7bef]|1[0-9a-f]))*+')


class StringRun(NamedTuple):
    text: str
    pending: bytes  # the start of a character
    after: bytes | None  # what follows the closing quote, if there was one


def read_string(data: bytes) -> StringRun | None:
    """None if `data` is not how a string goes on."""
    found = _WHOLE.match(data)
    end = found.end() if found else 0
    try:
        text, used = codecs.utf_8_decode(data[:end], "strict", end < len(data))
    except UnicodeDecodeError:
        return None
    if "\\" in text:
        text = json.loads(f'"{text}"')
    if data[end : end + 1] == b'"':
        return StringRun(text, b"", data[end + 1 :])
    pending = data[used:]
    return StringRun(text, pending, None) if not pending or could_become(pending) else None


@lru_cache(maxsize=4096)
def could_become(pending: bytes) -> CharSet:
    if pending[0] >= 0x80:
        return utf8_continuations(pending)
    return CharSet.of(char for spelled, char in _ESCAPES.items() if spelled.startswith(pending))
