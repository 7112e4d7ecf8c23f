"""Tells which values of an answer are quotes, and where each stands in the passages.

An answer mostly follows the order of its text, its neighbours stand close together, and a value
stands near the words of its key. Each is a cost, and Viterbi's algorithm finds the cheapest path
through the places of all the values.
"""

import json
import re
from collections.abc import Callable, Hashable
from decimal import Decimal
from functools import cache, partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from logitgate.pipeline.output.flat_schema import FlatSchema
from logitgate.pipeline.output.json_scanner import JsonValue, leaves
from logitgate_grammar import Passages, Quote

_Offsets = NDArray[np.intp]
_Costs = NDArray[np.float64]

_SAME_WORDS, _BACKWARDS, _EARLIER_MESSAGE, _DISTANCE = 4.0, 2.0, 1.5, 0.25
_KEY_BEFORE, _KEY_AFTER, _KEY_REACH = 4.0, 2.0, 8
"""What a key's word saves right next to a value, and the distance at which it saves half."""
_BREAK = re.compile(r"[,;.!?]\s|[\n\ud800，。]")
_BREAK_WIDTH = 24
"""The end of a clause counts as so many characters."""
_KEY_WORD = re.compile(r"[A-Z]{2,}(?![a-z])|[^\W\d_][^\W\d_A-Z]+")
_MOST_PLACES = 4096


class _Places(NamedTuple):
    starts: _Offsets
    ends: _Offsets
    costs: _Costs


class _Text:
    """The passages on one line, on which the ends of clauses take more room."""

    def __init__(self, passages: Passages) -> None:
        self._passages = passages
        self._breaks = np.array([found.start() for found in _BREAK.finditer(passages.text)])
        self._mentions = cache(self._find)

    def _stretched(self, spans: list[tuple[int, int]]) -> _Offsets:
        offsets = np.array(spans, np.intp).T
        stretched: _Offsets = offsets + _BREAK_WIDTH * self._breaks.searchsorted(offsets)
        return stretched

    def _find(self, word: str) -> _Offsets:
        pattern = re.compile(rf"(?<![^\W\d_]){re.escape(word)}s?(?![^\W\d_])", re.IGNORECASE)
        far = len(self._passages.text) + 10**9  # so that every place has one on either side
        spans = [found.span() for found in pattern.finditer(self._passages.text)]
        return self._stretched([(-far, -far), *spans, (far, far)])

    def places(self, pointer: str, quotes: list[Quote]) -> _Places:
        offsets, last = self._passages.offsets, quotes[-1].passage
        starts, ends = self._stretched([(offsets[p] + a, offsets[p] + b) for p, a, b in quotes])
        costs = np.array([_EARLIER_MESSAGE * (quote.passage < last) for quote in quotes])
        for word in _KEY_WORD.findall(pointer) if len(quotes) > 1 else ():
            word_starts, word_ends = self._mentions(word.lower().removesuffix("s"))
            before = starts - word_ends[word_ends.searchsorted(starts, "right") - 1]
            after = word_starts[word_starts.searchsorted(ends)] - ends
            costs -= np.maximum(_KEY_BEFORE * _nearness(before), _KEY_AFTER * _nearness(after))
        return _Places(starts, ends, costs)


def _nearness(gaps: _Offsets) -> _Costs:
    return np.where(gaps < 10 * _KEY_REACH, _KEY_REACH / (_KEY_REACH + gaps), 0.0)


def meant(places: dict[str, list[Quote]], passages: Passages) -> dict[str, Quote]:
    """Takes the places by pointer, in the answer's order. Of equal ones, the first wins. Blocks."""
    if all(len(quotes) == 1 for quotes in places.values()):
        return {pointer: quotes[0] for pointer, quotes in places.items()}
    text, ordered = _Text(passages), {pointer: sorted(each) for pointer, each in places.items()}
    steps = (text.places(pointer, quotes) for pointer, quotes in ordered.items())
    reached, origins = next(steps), []
    for step in steps:
        reached, origin = _follow(reached, step)
        origins.append(origin)
    path = [reached.costs.argmin()]
    for origin in reversed(origins):
        path.append(origin[path[-1]])
    return {pointer: ordered[pointer][at] for pointer, at in zip(ordered, path[::-1], strict=True)}


def _follow(last: _Places, step: _Places) -> tuple[_Places, _Offsets]:
    """The cheapest way to each place comes from the cheapest of the last, or from a near one."""
    near = last.starts.searchsorted(step.starts) + np.arange(-2, 2)[:, None]
    cheapest = np.full_like(step.starts, last.costs.argmin())
    origins = np.vstack([cheapest, near.clip(0, len(last.starts) - 1)])
    ahead, behind = step.starts - last.ends[origins], last.starts[origins] - step.ends
    order = np.select([ahead >= 0, behind >= 0], [0, _BACKWARDS], _SAME_WORDS)
    costs = last.costs[origins] + order + _DISTANCE * np.log1p(np.maximum(ahead, behind).clip(0))
    best = costs.argmin(axis=0), np.arange(len(step.starts))
    return step._replace(costs=step.costs + costs[best]), origins[best]


class Quotes:
    def __init__(self, text: str, passages: Passages) -> None:
        """Looks up every string and number of the JSON text. Blocks."""
        self._find = cache(partial(_places, passages))
        self._values = {leaf.pointer: _scalar(leaf) for leaf in leaves(text.encode())}
        self.places = {at: found for at, v in self._values.items() if (found := self._find(v))}
        self._taken: set[Hashable] = set()

    def take(self, value: Any) -> bool:
        """For validation: whether the value meets `x-quote`."""
        if type(value) not in (str, int, Decimal):
            return True
        self._taken.add(scalar := value if type(value) is str else Decimal(value))
        return bool(self._find(scalar))

    def asked_for(self, schema: Any) -> set[str]:
        """Once it is validated. Equal values can stand in several fields, and not all be quotes."""
        flat = FlatSchema(schema)
        return {
            at for at in self.places if self._values[at] in self._taken and flat.may_be_quote(at)
        }


def _scalar(leaf: JsonValue) -> str | Decimal | None:
    value = json.loads(leaf.text, parse_int=Decimal, parse_float=Decimal)
    return value if isinstance(value, str | Decimal) else None


def _places(passages: Passages, value: str | Decimal | None) -> list[Quote]:
    return [] if value is None else list(islice(passages.places(value), _MOST_PLACES))


class QuoteFinder:
    """Places the quotes of a stream of values, by what has come before each. It blocks."""

    def __init__(self, index_passages: Callable[[], Passages]) -> None:
        self._index_passages = index_passages
        self._last: dict[str, list[Quote]] = {}
        self._schemas: dict[Hashable, FlatSchema] = {}
        self.chosen: list[dict[str, Quote]] = []
        """For each document with a leaf, so that the answer's end can say the same."""

    def find(self, schema: Any, leaf: JsonValue, document: Hashable) -> Quote | None:
        if document not in self._schemas:
            self._schemas[document] = FlatSchema(schema)
            self.chosen.append({})
        passages = self._index_passages()
        if not (places := _places(passages, _scalar(leaf))):
            return None
        quote = meant({**self._last, leaf.pointer: places}, passages)[leaf.pointer]
        self._last, self.chosen[-1][leaf.pointer] = {leaf.pointer: [quote]}, quote
        return quote if self._schemas[document].may_be_quote(leaf.pointer) else None
