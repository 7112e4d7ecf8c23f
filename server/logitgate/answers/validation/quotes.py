"""Tells which values of an answer are quotes, and where they may stand in the passages."""

import json
from collections.abc import Callable, Hashable
from decimal import Decimal
from functools import cache, partial
from itertools import islice
from typing import Any

from logitgate.answers.leaves import JsonValue, leaves
from logitgate.answers.validation.flat_schema import FlatSchema
from logitgate.answers.validation.offsets import meant
from logitgate_grammar import Passages, Quote

_MOST_PLACES = 4096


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
