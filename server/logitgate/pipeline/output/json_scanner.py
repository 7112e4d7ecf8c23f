"""Finds the values of a JSON text, each as soon as it ends. It does not recurse."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from logitgate_grammar.pointers import json_pointer

_LEXEME = re.compile(rb'\s*+("(?:[^"\\]|\\.)*+"|[\w.+-]+|[^"])', re.DOTALL)


class JsonValue(NamedTuple):
    pointer: str
    text: bytes
    start: int
    """The offset of the blanks before it, or else its own."""
    end: int
    is_leaf: bool
    """Whether it holds no others, as an empty array or object does not."""


@dataclass
class _Container:
    pointer: str
    start: int
    is_array: bool
    count: int = 0


class JsonScanner:
    """Its text must be valid JSON, as far as it goes."""

    def __init__(self) -> None:
        self._text = bytearray()
        self._at = 0
        self._open: list[_Container] = []
        self._pointer: str | None = ""  # of the value that is due, unless a key is
        self._is_in_string = False

    def read(self, data: bytes, is_last: bool = False) -> Iterator[JsonValue]:
        self._text += data
        if self._is_in_string and b'"' not in data:  # or a long one would be read again and again
            return
        while found := _LEXEME.match(self._text, self._at):
            if found.end() == len(self._text) and not (is_last or _is_whole(found[1])):
                break
            self._at = found.end()
            yield from self._take(bytes(found[1]), found.start())
        self._is_in_string = not found and b'"' in self._text[self._at :]

    def _take(self, lexeme: bytes, start: int) -> Iterator[JsonValue]:
        if lexeme in (b"]", b"}"):
            closed = self._open.pop()
            yield self._value(closed.pointer, closed.start, is_leaf=not closed.count)
        elif lexeme == b",":
            self._expect_member()
        elif self._pointer is None:
            self._pointer = self._open[-1].pointer + json_pointer(json.loads(lexeme))
        elif lexeme in (b"[", b"{"):
            self._open.append(_Container(self._pointer, start, lexeme == b"["))
            self._expect_member()
        elif lexeme != b":":
            yield self._value(self._pointer, start, is_leaf=True)

    def _expect_member(self) -> None:
        holder = self._open[-1]
        self._pointer = f"{holder.pointer}/{holder.count}" if holder.is_array else None

    def _value(self, pointer: str, start: int, is_leaf: bool) -> JsonValue:
        if self._open:
            self._open[-1].count += 1
        return JsonValue(
            pointer, bytes(self._text[start : self._at].lstrip()), start, self._at, is_leaf
        )


def _is_whole(lexeme: bytes) -> bool:
    return lexeme[:1] in b'"[]{},:' or lexeme in (b"true", b"false", b"null")


def leaves(text: bytes) -> Iterator[JsonValue]:
    return (value for value in JsonScanner().read(text, is_last=True) if value.is_leaf)
