"""Finds short matches of a term."""

import heapq
import itertools
import math
from collections.abc import Iterator

from ..state import MAX_ENDING
from ..work import is_repeatable, toil
from .algebra import ANY_TEXT, NOTHING, Chars, Concat, Repeat, Term, Union, Words, automata, options
from .chars import CharSet, partition

_MAX_DETOURS = 3000
"""How many states a search may visit beyond those on a straight path."""

_HINT_BYTES = 200
_ALPHANUMERIC = CharSet.from_ranges([(48, 57), (65, 90), (97, 122)])
_UNREADABLE = CharSet.from_ranges([(0, 32), (127, 160)])

_Trail = tuple[Term, str, "_Trail"] | None


class _GaveUpError(Exception):
    pass


def shortest(term: Term, least: int = 0, most: float = math.inf) -> str | None:
    """A short match of `least` to `most` characters, or None if none is found."""
    length = max(term.least, least)
    if length > min(most, term.most, MAX_ENDING):
        return None
    if term is ANY_TEXT:
        return "-" * least
    if term.is_plain and term.least >= least:
        return _shortest_plain(term)
    slot = _slot(least)
    if slot not in term.found:
        term.found[slot] = term.found.get(least) or _try_search(term, least, math.inf)
    found = term.found[slot]
    if found is not None and len(found[0]) - found[1] > most:
        found = _try_search(term, least, most)
    return None if found is None else found[0][found[1] :]


def _slot(least: int) -> int:
    """Where in `found` to look. Under `~least` are matches that any search may have left there."""
    return least if is_repeatable() else ~least


def is_proven_empty(term: Term, least: int = 0, most: float = math.inf) -> bool:
    try:
        return shortest(term, least, most) is None and _search(term, least, most) is None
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
        toil(2)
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


def _try_search(term: Term, least: int, most: float) -> tuple[str, int] | None:
    try:
        text = _search(term, least, most)
    except _GaveUpError:
        return None
    return None if text is None else (text, 0)


def _search(start: Term, least: int, most: float) -> str | None:
    """Best-first search. Estimates count double: a match found soon is worth a few characters."""
    order = itertools.count()
    queue: list[tuple[float, int, int, Term, _Trail]] = [(0, 0, 0, start, None)]
    reached = {(start, least): 0}
    for _ in range(_MAX_DETOURS + 2 * int(min(max(least, start.least), MAX_ENDING))):
        if not queue:
            return None
        toil(3)
        _, _, depth, term, trail = heapq.heappop(queue)
        rest = _known_match(term, max(least - depth, 0))
        if rest is not None and depth + len(rest) <= most:
            return _remember(trail, rest, least)
        need = max(least - depth - 1, 0)
        for block in partition(term.heads):
            following = term.after(char := block.pick())
            estimate = max(following.least, need)
            if following is NOTHING or estimate > min(following.most, most - depth - 1):
                continue
            if reached.get((following, need), math.inf) > depth + 1:
                reached[following, need] = depth + 1
                step = (term, char, trail)
                heapq.heappush(
                    queue, (depth + 1 + 2 * estimate, next(order), depth + 1, following, step)
                )
    raise _GaveUpError


def _known_match(term: Term, least: int) -> str | None:
    if term.nullable and least == 0:
        return ""
    if term is ANY_TEXT or (term.is_plain and term.least >= least):
        return shortest(term, least)
    known = None if is_repeatable() else term.found.get(~least)
    return None if known is None else known[0][known[1] :]


def _remember(trail: _Trail, rest: str, least: int) -> str:
    """Spells a trail out, and leaves each state on it the rest of the text."""
    steps = []
    while trail is not None:
        term, char, trail = trail
        steps.append((term, char))
    steps.reverse()
    text = "".join(char for _, char in steps) + rest
    for offset, (term, _) in enumerate(steps):
        term.found.setdefault(~max(least - offset, 0), (text, offset))
    automata.grow(len(text) + _HINT_BYTES * len(steps))
    return text
