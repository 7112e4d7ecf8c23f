"""Decides which part each stretch of a composed answer belongs to."""

from collections.abc import Hashable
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
