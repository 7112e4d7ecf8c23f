"""Reads the inside of a JSON string, in pieces that may end within a character or an escape."""

import codecs
import json
import re
from functools import lru_cache
from typing import NamedTuple

from ...terms.chars import CharSet, utf8_continuations
from ..shapes.values import escape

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
