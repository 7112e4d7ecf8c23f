"""The state of an answer that is described by one term, and of one that has several readings."""

import codecs
import math
from abc import abstractmethod
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import reduce
from operator import or_

import numpy as np
from numpy.typing import NDArray

from ..passages import Quotation
from ..state import LONGEST_RESPELLED, PLAIN, Denial, Scalar, State
from .algebra import EMPTY_TEXT, NOTHING, Term
from .chars import SPECIAL, UNICODE, CharSet, lead_bytes, utf8_continuations
from .search import alternatives, shortest_from

_ALL_BYTES = (1 << 256) - 1


def encode(text: str) -> bytes:
    """UTF-8, with room for the surrogates that stand for special tokens."""
    return text.encode("utf-8", "surrogatepass")


def _can_begin(term: Term, started: bytes) -> bool:
    wanted = utf8_continuations(started)
    return any(first & wanted for first in term.heads)


@dataclass(slots=True)
class TextState(State):
    term: Term
    pending: bytes = b""  # the first bytes of a character
    keyword: str | None = None  # its notation, unless it is fixed or free text
    # Whether it is one number, date or code, which can be respelled.
    is_code: bool = field(default=False, compare=False)

    def feed(self, data: bytes) -> "TextState | None":
        data = self.pending + data
        try:
            text, used = codecs.utf_8_decode(data, "surrogatepass", False)
        except UnicodeDecodeError:
            return None
        term = self.term.after(text)
        if term is NOTHING or (used < len(data) and not _can_begin(term, data[used:])):
            return None
        return TextState(term, data[used:], self.keyword, self.is_code)

    def endings(self) -> Iterator[bytes]:
        if not self.pending:
            yield from map(encode, alternatives(self.term))
        elif text := shortest_from(utf8_continuations(self.pending), self.term):
            yield encode(text)[len(self.pending) :]

    @property
    def accepting(self) -> bool:
        return self.term.nullable and not self.pending

    @property
    def is_final(self) -> bool:
        return self.term is EMPTY_TEXT

    @property
    def signature(self) -> "TextState":
        return self

    @property
    def key(self) -> Hashable:
        return self.term, self.pending

    def alike(self, text: str) -> Iterable[tuple[int, int]]:
        return () if self.pending else self.term.alike(text).ranges()

    def deny(self, refused: bytes, written: bytes) -> Denial:
        is_layout = refused.isspace() and (self.accepting or not written or b"\n" in refused)
        if self.keyword is None or is_layout:
            return Denial()
        denial = Denial(self.keyword, "", written + refused)
        if not written:
            is_number = refused.lstrip()[:1].isdigit() and self.first_bytes()[0x30:0x3A].any()
            return denial._replace(may_be_chatter=not is_number)
        if not self.accepting or (written[-1:] + refused[:1]).isalnum():
            return denial
        # What follows a whole value is most often a full stop or a remark.
        return denial._replace(only_before=bytes(np.flatnonzero(self.first_bytes()).tolist()))

    def scalar(self, written: bytes) -> Scalar | None:
        if self.is_settled:
            return None
        is_prose = len(written) > LONGEST_RESPELLED
        return Scalar(0, 0, extent="escape" if is_prose else "whole", delimiters=PLAIN)

    @property
    def is_settled(self) -> bool:
        return not self.is_code

    def hides_conflict(self, last: bytes, forced: bytes) -> bool:
        if self.keyword is None or not last.isalnum():
            return False
        if forced and not self.is_final:
            return forced[:1].isalnum() or (self.keyword == "choice" and forced[:1] == b" ")
        return last.isdigit() or self.keyword == "regex"

    def first_bytes(self) -> NDArray[np.bool_]:
        """For each byte, whether it may come next, as far as a quick look can tell."""
        bits = -1 << 128 if self.pending else reduce(or_, map(lead_bytes, self.term.heads), 0)
        octets = np.frombuffer((bits & _ALL_BYTES).to_bytes(32, "little"), np.uint8)
        return np.unpackbits(octets, bitorder="little").view(np.bool_)

    def forced_text(self) -> str:
        """The ordinary characters with which every ending begins."""
        text, term = "", self.term
        while not self.pending and not term.nullable and len(term.heads) == 1:
            (first,) = term.heads
            if not first.is_single or first & SPECIAL:
                break
            text, term = text + first.pick(), term.after(first.pick())
        return text

    def __hash__(self) -> int:
        return self.term.serial


class ParallelState(State):
    """Several states that read the same text."""

    __slots__ = ()

    @abstractmethod
    def feed(self, data: bytes) -> "ParallelState | None": ...

    @abstractmethod
    def _states(self) -> Iterable[State]: ...

    def _contexts(self) -> Iterable[Hashable]:
        """What bears on the rest of the answer, beside the states."""
        return ()

    @property
    def signature(self) -> Hashable | None:
        signatures = [state.signature for state in self._states()]
        return None if None in signatures else (*signatures, *self._contexts())

    @property
    def key(self) -> Hashable | None:
        keys = [state.key for state in self._states()]
        return None if None in keys else (*keys, *self._contexts())

    @property
    def has_loose_mask(self) -> bool:
        return any(state.has_loose_mask for state in self._states())

    @property
    def slack(self) -> float:
        return min((state.slack for state in self._states()), default=math.inf)

    def strands(self) -> Iterator[State | Quotation]:
        return (strand for state in self._states() for strand in state.strands())

    def alike(self, text: str) -> Iterable[tuple[int, int]]:
        alike = UNICODE
        state: ParallelState | None = self
        for char in text:
            for inner in state._states() if state else ():
                alike &= CharSet.from_ranges(inner.alike(char))
            state = state.feed(char.encode()) if state and alike else None
        return alike.ranges()
