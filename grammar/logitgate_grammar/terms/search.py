"""Finds short matches of a term. What it finds never depends on what it was asked before."""

import heapq
import itertools
import math
from collections.abc import Hashable, Iterator
from operator import itemgetter

import numpy as np

from ..passages import Occurrences
from ..state import MAX_ENDING
from .algebra import ANY_TEXT, NOTHING, Chars, Concat, Repeat, Term, Union, Words, automata, options
from .chars import CharSet, partition

_MOST_TRIED = 64
_MAX_DETOURS = 3000
"""How many states a search may visit beyond those on a straight path."""
_LAST_STRETCH = 32
"""Under a bound, a descent leaves so many characters to the search, for what it has put off."""
_FOUND_BYTES = 280
_ALPHANUMERIC = CharSet.from_ranges([(48, 57), (65, 90), (97, 122)])
_UNREADABLE = CharSet.from_ranges([(0, 32), (127, 160)])
_Trail = tuple[str, "_Trail"] | None
_Found = tuple[str, int] | None
"""A text and where in it the match begins, so that the states on one path share the text."""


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


class _GaveUpError(Exception):
    pass


def shortest(term: Term, least: int = 0, most: float = math.inf) -> str | None:
    """A short match of `least` to `most` characters, or None if none is found."""
    length = max(term.least, least)
    if length > min(most, term.most, MAX_ENDING):
        return None
    if (text := _plain_match(term, least)) is not None:
        return text
    for bound in (math.inf, most):  # a match for no bound serves the most answers
        found = _descend(term, least, bound) or _searched(term, least, bound)
        if found is None or len(found[0]) - found[1] <= most:
            break
    return None if found is None else found[0][found[1] :]


def is_proven_empty(term: Term) -> bool:
    try:
        return shortest(term) is None and _search(term, 0, math.inf) is None
    except _GaveUpError:
        return False


def alternatives(term: Term, least: int = 0, most: float = math.inf) -> Iterator[str]:
    """The short match, then longer ones, which might take fewer tokens."""
    if (first := shortest(term, least, most)) is not None:
        yield first
    if isinstance(term, Words):
        others = [word[term.depth :] for word in heapq.nsmallest(8, term.words, key=len)]
        yield from (text for text in others if text != first and least <= len(text) <= most)
    elif isinstance(term, Union):
        found = (shortest(option, least, most) for option in options(term))
        yield from (text for text in found if text is not None and text != first)


def shortest_from(first: CharSet, term: Term, least: int = 0, most: float = math.inf) -> str | None:
    """A short match that begins with one of the characters `first`."""
    matches = []
    for block in partition(term.heads):
        if allowed := block & first:
            char = allowed.pick()
            if (rest := shortest(term.after(char), max(least - 1, 0), most - 1)) is not None:
                matches.append(char + rest)
    return min(matches, key=len, default=None)


def likely_characters(term: Term) -> Iterator[str]:
    """Some of the characters with which a match can begin, to try when the first will not do."""
    for block in partition(term.heads):
        readable = block & _ALPHANUMERIC or block - _UNREADABLE or block
        codes = (code for first, last in readable.ranges() for code in range(first, last + 1))
        yield from map(chr, itertools.islice(codes, 62))


def distinct_matches(term: Term, limit: int) -> Iterator[str]:
    """Up to `limit` different matches, roughly the shortest first."""
    queue, seen = [("", term)], set()
    for prefix, rest in queue:
        if (ending := shortest(rest)) is None:
            continue
        if prefix + ending not in seen:
            seen.add(prefix + ending)
            yield prefix + ending
        if len(seen) >= limit:
            return
        if len(queue) < 4 * limit + _MAX_DETOURS:
            queue += [(prefix + char, rest.after(char)) for char in likely_characters(rest)]


def _shortest_plain(term: Term) -> str:
    if known := term.found.get(0):
        return known[0][known[1] :]
    if term.nullable:
        return ""
    if isinstance(term, Concat):
        return _shortest_stack(term)
    if isinstance(term, Chars):
        text = term.chars.pick()
    elif isinstance(term, Words):
        text = min(term.words, key=len)[term.depth :]
    elif isinstance(term, Repeat):
        text = _shortest_plain(term.body) * term.low
    else:
        text = min(_shortest_plain(m) for m in options(term) if m.least == term.least)
    term.found[0] = text, 0
    automata.grow(len(text))
    return text


def _shortest_stack(term: Term) -> str:
    """Reads only the entries that are new, so a deep stack costs no more than a shallow one."""
    entries = []
    while isinstance(term, Concat) and 0 not in term.found:
        entries.append(term)
        term = term.tail
    text = "".join(_shortest_plain(entry.head) for entry in entries) + _shortest_plain(term)
    for entry in entries:
        entry.found[0] = text, len(text) - int(entry.least)
    automata.grow(len(text))
    return text


def _plain_match(term: Term, least: int) -> str | None:
    """The match, where it takes no search."""
    if max(term.least, least) > MAX_ENDING:
        return None
    if term is ANY_TEXT:
        return "-" * least
    if term.is_plain and term.least >= least:
        return _shortest_plain(term)
    return "" if term.nullable and least == 0 else None


def _descend(term: Term, least: int, most: float) -> _Found:
    """Goes straight on while that brings the end nearer, and searches only from there.

    A descent from any state on the way would go the same way, so each can keep its part of the
    result. The next step of an answer soon meets one of them, however much is still to be written.
    """
    path: list[tuple[Term, Hashable, str]] = []
    while (slot := (least, most)) not in (known := term.found):
        if (step := _nearer(term, least, most)) is None:
            break
        path.append((term, slot, step[0]))
        term, least, most = step[1], max(least - 1, 0), most - 1
    found = known[slot] if slot in known else _searched(term, least, most)
    if not path:
        return found
    text = "".join(char for *_, char in path) + found[0][found[1] :] if found else ""
    for offset, (passed, its_slot, _) in enumerate(path):
        passed.found[its_slot] = (text, offset) if found else None
    automata.grow(len(text) + _FOUND_BYTES * len(path))
    return (text, 0) if found else None


def _nearer(term: Term, least: int, most: float) -> tuple[str, Term] | None:
    if (most < math.inf and least <= _LAST_STRETCH) or _plain_match(term, least) is not None:
        return None
    for estimate, char, following in sorted(_steps(term, least, most), key=itemgetter(0)):
        if estimate >= max(term.least, least):
            break
        if estimate == 0 or any(_steps(following, least - 1, most - 1)):  # or it is a dead end
            return char, following
    return None


def _steps(term: Term, least: int, most: float) -> Iterator[tuple[float, str, Term]]:
    """For each kind of first character: an estimate of the rest, the character and the state."""
    for block in partition(term.heads):
        following = term.after(char := block.pick())
        estimate = max(following.least, least - 1)
        if following is not NOTHING and estimate <= min(following.most, most - 1):
            yield estimate, char, following


def _searched(term: Term, least: int, most: float) -> _Found:
    known, slot = term.found, ("searched", least, most)  # the term may forget it meanwhile
    if slot not in known:
        try:
            text = _search(term, least, most)
        except _GaveUpError:
            text = None
        known[slot] = None if text is None else (text, 0)
        automata.grow(_FOUND_BYTES + len(text or ""))
    return known[slot]


def _search(start: Term, least: int, most: float) -> str | None:
    """Best-first search. Estimates count double: a match found soon is worth a few characters."""
    order = itertools.count()
    queue: list[tuple[float, int, int, Term, _Trail]] = [(0, 0, 0, start, None)]
    reached = {(start, least): 0}
    for _ in range(_MAX_DETOURS + 2 * int(min(max(least, start.least), MAX_ENDING))):
        if not queue:
            return None
        _, _, depth, term, trail = heapq.heappop(queue)
        rest = _plain_match(term, max(least - depth, 0))
        if rest is not None and depth + len(rest) <= most:
            return _spell(trail) + rest
        need = max(least - depth - 1, 0)
        for estimate, char, following in _steps(term, least - depth, most - depth):
            if reached.get((following, need), math.inf) > depth + 1:
                reached[following, need] = depth + 1
                rank = depth + 1 + 2 * estimate
                heapq.heappush(queue, (rank, next(order), depth + 1, following, (char, trail)))
    raise _GaveUpError


def _spell(trail: _Trail) -> str:
    chars = []
    while trail is not None:
        char, trail = trail
        chars.append(char)
    return "".join(reversed(chars))
