"""The state of an answer that is described by one term."""

import codecs
from collections.abc import Iterator

from ..state import State
from .chars import utf8_continuations
from .search import alternatives, shortest_from
from .terms import NOTHING, Term


def encode(text: str) -> bytes:
    """UTF-8, with room for the surrogates that stand for special tokens."""
    return text.encode("utf-8", "surrogatepass")


class TextState(State):
    __slots__ = ("_pending", "_term")

    def __init__(self, term: Term, pending: bytes = b"") -> None:
        self._term = term
        self._pending = pending  # the first bytes of a character

    def feed(self, data: bytes) -> State | None:
        data = self._pending + data
        try:
            text, used = codecs.utf_8_decode(data, "surrogatepass", False)
        except UnicodeDecodeError:
            return None
        term = self._term.after(text)
        return None if term is NOTHING else TextState(term, data[used:])

    def endings(self) -> Iterator[bytes]:
        if not self._pending:
            yield from map(encode, alternatives(self._term))
        elif text := shortest_from(utf8_continuations(self._pending), self._term):
            yield encode(text)[len(self._pending) :]

    @property
    def accepting(self) -> bool:
        return self._term.nullable and not self._pending

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, TextState):
            return NotImplemented
        return self._term is other._term and self._pending == other._pending

    def __hash__(self) -> int:
        return self._term.serial
