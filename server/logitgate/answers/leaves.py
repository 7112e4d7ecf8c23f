"""Finds the values of a JSON text that hold no others. It does not recurse."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from logitgate_grammar.pointers import json_pointer

_LEXEME = re.compile(rb'\s*("(?:[^"\\]|\\.)*+"|\[\s*\]|\{\s*\}|[\w.+-]+|.)', re.DOTALL)


class JsonLeaf(NamedTuple):
    pointer: str
    text: bytes
    start: int
    """The offset of the blanks before it, or else its own."""
    end: int


def leaves(text: bytes) -> Iterator[JsonLeaf]:
    """`text` must be valid JSON. An empty array or object is a leaf."""
    pointers, indices = [""], list[int | None]()  # of each open container; an object has no index
    pointer, is_key = "", False
    for found in _LEXEME.finditer(text.rstrip()):
        lexeme = found[1]
        if lexeme in (b"]", b"}"):
            del pointers[-1], indices[-1]
        elif lexeme in (b"[", b"{", b","):
            if lexeme != b",":
                pointers.append(pointer)
                indices.append(-1 if lexeme == b"[" else None)
            index = indices[-1]
            is_key = index is None
            if index is not None:
                indices[-1] = index + 1
                pointer = f"{pointers[-1]}/{index + 1}"
        elif is_key:
            pointer, is_key = pointers[-1] + json_pointer(json.loads(lexeme)), False
        elif lexeme != b":":
            yield JsonLeaf(pointer, lexeme, found.start(), found.end())
