"""Tells which values of an answer are quotes, and where they may stand in the passages."""

import json
from decimal import Decimal
from functools import cache
from itertools import islice
from typing import Any

from logitgate.answers.leaves import leaves
from logitgate_grammar import Passages, Quote
from logitgate_grammar.pointers import json_pointer

_MOST_PLACES = 4096


class _String(str):
    """Equal values can be one object, and only some of them quotes."""

    pointer: str


class _Number(Decimal):
    pointer: str


class Quotes:
    def __init__(self, text: str, passages: Passages) -> None:
        """Looks up every string and number of the JSON text. Blocks."""

        @cache
        def find(literal: bytes) -> list[Quote]:
            value = json.loads(literal, parse_int=Decimal, parse_float=Decimal)
            places = passages.places(value) if isinstance(value, str | Decimal) else ()
            return list(islice(places, _MOST_PLACES))

        scalars = (leaf for leaf in leaves(text.encode()) if leaf.text[:1] not in b"[]{}")
        self.places = {leaf.pointer: found for leaf in scalars if (found := find(leaf.text))}
        self.asked_for = set(self.places)
        """All that stand in the passages, unless validation has said which are quotes."""

    def keep(self, pointers: set[str]) -> None:
        self.asked_for = pointers

    def pointer_of(self, value: object) -> str | None:
        """Takes a value from the result of `placed`. None if it is no quote, as no key is."""
        if isinstance(value, _String | _Number) and value.pointer in self.places:
            return value.pointer
        return None


def placed(instance: Any) -> Any:
    """Changes a parsed answer, so that each string and number knows its pointer."""
    root = [instance]
    stack: list[tuple[Any, Any, str]] = [(root, 0, "")]
    while stack:
        holder, key, pointer = stack.pop()
        if type(value := holder[key]) in (str, int, Decimal):
            holder[key] = scalar = _String(value) if isinstance(value, str) else _Number(value)
            scalar.pointer = pointer
        elif isinstance(value, dict | list):
            keys = value if isinstance(value, dict) else range(len(value))
            stack += [(value, inner, pointer + json_pointer(inner)) for inner in keys]
    return root[0]
