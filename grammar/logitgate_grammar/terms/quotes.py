"""Finds ways to end a quote."""

from collections.abc import Iterator

import numpy as np

from ..passages import Occurrences
from .algebra import ANY_TEXT, NOTHING, Term

_MOST_TRIED = 64


def quote_endings(found: Occurrences, term: Term, least: int, most: float) -> Iterator[str]:
    """Different texts of `least` to `most` characters that match `term`, and end a word there.

    There is at least one if any exists.
    """
    seen: set[str] = set()
    texts = _any(found, least, most) if term is ANY_TEXT else _matching(found, term, least, most)
    for _, text in zip(range(_MOST_TRIED), texts, strict=False):
        if text not in seen:
            seen.add(text)
            yield text


def _any(found: Occurrences, least: int, most: float) -> Iterator[str]:
    """The shortest first."""
    passages, starts = found.passages, found.places
    if least >= len(passages.text):
        return
    ends = passages.next_end[np.minimum(starts + least, len(passages.text))]
    fits = (ends <= passages.next_barrier[starts]) & (ends - starts <= most)
    starts, ends = starts[fits], ends[fits]
    for index in (ends - starts).argsort(kind="stable"):
        yield passages.text[starts[index] : ends[index]]


def _matching(found: Occurrences, term: Term, least: int, most: float) -> Iterator[str]:
    """Reads the passages once, from all the places together. The first to end comes first.

    Of two readings that are alike in all else, the one that began later is the one to keep.
    """
    text, ends_word = found.passages.text, found.passages.ends_word
    starts = found.places[::-1].tolist()
    readings: dict[tuple[Term, int], int] = {}
    at = 0
    while readings or starts:
        at = at + 1 if readings else starts[-1]
        if starts and starts[-1] == at:
            readings[term, least] = starts.pop()
        going_on: dict[tuple[Term, int], int] = {}
        for (rest, lacking), start in readings.items():
            if rest.nullable and not lacking and ends_word[at]:
                yield text[start:at]
            if at - start < most and (following := rest.after(text[at])) is not NOTHING:
                alike = following, max(lacking - 1, 0)
                going_on[alike] = max(start, going_on.get(alike, 0))
        readings = going_on
