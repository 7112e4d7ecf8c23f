"""Divides a composed answer into its named parts while it is written."""

import codecs
from collections import deque
from collections.abc import Hashable, Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from .state import ComposedState, Trail


class Span(NamedTuple):
    """The next `length` bytes of `Vocabulary.pieces` belong to the part of this name."""

    name: str | None
    length: int
    opens: bool
    is_late: bool = False
    """Whether only the end of the answer decided it."""


def agreed_spans(state: ComposedState, divided: int) -> list[Span]:
    """What follows the first `divided` bytes, as far as every reading puts it in the same part."""
    readings = {tuple(_spans(trail, divided, state.offset)) for trail in state.readings()}
    agreed = []
    for spans in zip(*readings, strict=False):
        if len({(span.name, span.opens) for span in spans}) > 1:
            break
        agreed.append(min(spans, key=lambda span: span.length))
        if len(set(spans)) > 1:
            break
    return agreed


def last_spans(state: ComposedState, divided: int) -> list[Span]:
    """All the rest, by the reading in which the answer is complete, if there is one."""
    agreed = agreed_spans(state, divided)
    divided += sum(span.length for span in agreed)
    rest = _spans(next(iter(state.readings()), None), divided, state.offset)
    return agreed + [span._replace(is_late=True) for span in rest]


def division_key(state: ComposedState, divided: int) -> Hashable:
    """What later spans depend on, beside the key of the state."""
    starts = (each for trail in state.readings() for each in (*_starts(trail, divided), None))
    return state.offset - divided, *starts


def _starts(trail: Trail, divided: int) -> list[tuple[str | None, int]]:
    """Where its parts begin, counted from `divided`. One that began earlier is at -1."""
    starts = []
    while trail is not None:
        name, start, trail = trail
        starts.append((name, max(start - divided, -1)))
        if start < divided:
            break
    return starts[::-1]


def _spans(trail: Trail, divided: int, end: int) -> list[Span]:
    bounds = [*_starts(trail, divided), (None, end - divided)]
    return [
        Span(name, stop - max(start, 0), start >= 0)
        for (name, start), (_, stop) in pairwise(bounds)
        if stop > max(start, 0)
    ]


class Piece(NamedTuple):
    """More of a part. Text outside any `Named` has no name, and an empty part has no piece."""

    name: str | None
    text: str
    opens: bool
    """Whether the part begins here."""


class PartCutter:
    """Cuts an answer's text by its spans, whichever comes first. It needs no constraint."""

    def __init__(self, keeps_markers: bool = False) -> None:
        """`keeps_markers` leaves each special token in the text, as a lone surrogate."""
        self._spans: deque[Span] = deque()
        self._held = b""
        errors = "surrogatepass" if keeps_markers else "ignore"
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors)

    def read(self, data: bytes, spans: Iterable[Span]) -> list[Piece]:
        """Takes whole characters of `Vocabulary.pieces`, and `StepResult.spans`."""
        self._held += data
        self._spans += spans
        return list(self._cut(is_over=False))

    def finish(self) -> list[Piece]:
        """The pieces that only the end of the answer decided."""
        return list(self._cut(is_over=True))

    def _cut(self, is_over: bool) -> Iterator[Piece]:
        while self._held and self._spans and (is_over or not self._spans[0].is_late):
            span = self._spans.popleft()
            data, self._held = self._held[: span.length], self._held[span.length :]
            if len(data) < span.length:
                self._spans.appendleft(span._replace(length=span.length - len(data), opens=False))
            yield Piece(span.name, self._decoder.decode(data), span.opens)


class PartReader:
    """Holds text back until every reading of the answer puts it in the same part."""

    def __init__(self, start: ComposedState) -> None:
        self._state = start
        self._cutter = PartCutter()
        self._divided = 0

    def read(self, data: bytes) -> list[Piece]:
        """Takes whole characters of `Vocabulary.pieces`. Raises ValueError if they are invalid."""
        state = self._state.feed(data)
        if state is None:
            raise ValueError("The text does not meet the constraint.")
        self._state = state
        return self._cut(data, agreed_spans(state, self._divided))

    def finish(self) -> list[Piece]:
        """The rest, by the reading in which the answer is complete, if there is one."""
        return self._cut(b"", last_spans(self._state, self._divided)) + self._cutter.finish()

    def _cut(self, data: bytes, spans: list[Span]) -> list[Piece]:
        self._divided += sum(span.length for span in spans)
        return self._cutter.read(data, spans)
