"""Divides a composed answer into its named parts while it is written."""

from itertools import pairwise
from typing import NamedTuple

from .state import ComposedState, Trail


class Piece(NamedTuple):
    """More of a part. Text outside any `Named` has no name, and an empty part has no piece."""

    name: str | None
    text: str
    opens: bool
    """Whether the part begins here."""


class _Span(NamedTuple):
    name: str | None
    start: int
    end: int
    opens: bool


class PartReader:
    """Holds text back until every reading of the answer puts it in the same part."""

    def __init__(self, start: ComposedState) -> None:
        self._state = start
        self._held = b""
        self._released = 0

    def read(self, data: bytes) -> list[Piece]:
        """Takes whole characters of `Vocabulary.pieces`. Raises ValueError if they are invalid."""
        state = self._state.feed(data)
        if state is None:
            raise ValueError("The text does not meet the constraint.")
        self._state = state
        self._held += data
        return self._release(_agreed([self._spans(trail) for trail in state.readings()]))

    def finish(self) -> list[Piece]:
        """The rest, by the reading in which the answer is complete, if there is one."""
        readings = self._state.readings()
        return self._release(self._spans(readings[0])) if readings else []

    def _spans(self, trail: Trail) -> list[_Span]:
        """How one reading divides the held text."""
        starts: list[tuple[str | None, int]] = []
        while trail is not None:
            leaf, start, trail = trail
            is_known = start < self._released
            if is_known or leaf.opens_part or trail is None or trail[0].name != leaf.name:
                starts.append((leaf.name, start))
            if is_known:
                break
        bounds = [*reversed(starts), (None, self._released + len(self._held))]
        return [
            _Span(name, max(start, self._released), end, start >= self._released)
            for (name, start), (_, end) in pairwise(bounds)
            if end > max(start, self._released)
        ]

    def _release(self, spans: list[_Span]) -> list[Piece]:
        pieces = []
        for name, start, end, opens in spans:
            data, self._held = self._held[: end - start], self._held[end - start :]
            # The stand-ins of special tokens are no UTF-8, and so add no text.
            pieces.append(Piece(name, data.decode(errors="ignore"), opens))
            self._released = end
        return pieces


def _agreed(readings: list[list[_Span]]) -> list[_Span]:
    agreed = []
    for spans in zip(*readings, strict=False):
        if len({(span.name, span.start, span.opens) for span in spans}) > 1:
            break
        agreed.append(min(spans, key=lambda span: span.end))
    return agreed
