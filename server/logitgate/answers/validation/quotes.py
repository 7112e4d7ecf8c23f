"""Tells which values of an answer are quotes, and where they may stand in the passages."""

import json
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from decimal import Decimal
from functools import cache, partial
from itertools import islice
from typing import Any

from referencing._core import Resolver
from referencing.exceptions import Unresolvable

from logitgate.answers.leaves import JsonValue, leaves
from logitgate.answers.validation.offsets import meant
from logitgate_grammar import Passages, Quote
from logitgate_grammar.json_schema.reading.dialects import draft_of
from logitgate_grammar.json_schema.reading.references import root_resolver
from logitgate_grammar.json_schema.reading.repairs import repair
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

        find = cache(partial(_places, passages))
        scalars = leaves(text.encode())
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


def _places(passages: Passages, literal: bytes) -> list[Quote]:
    if literal[:1] in b"[{":
        return []
    value = json.loads(literal, parse_int=Decimal, parse_float=Decimal)
    places = passages.places(value) if isinstance(value, str | Decimal) else ()
    return list(islice(places, _MOST_PLACES))


class QuoteFinder:
    """Places the quotes of a stream of values, by what has come before each. It blocks."""

    def __init__(self, index_passages: Callable[[], Passages]) -> None:
        self._index_passages = index_passages
        self._last: dict[str, list[Quote]] = {}
        self._repaired: dict[Hashable, Any] = {}
        self.chosen: list[dict[str, Quote]] = []
        """For each document with a leaf, so that the answer's end can say the same."""

    def find(self, schema: Any, leaf: JsonValue, document: Hashable) -> Quote | None:
        if document not in self._repaired:
            self._repaired[document] = repair(schema).schema
            self.chosen.append({})
        passages = self._index_passages()
        if not (places := _places(passages, leaf.text)):
            return None
        quote = meant({**self._last, leaf.pointer: places}, passages)[leaf.pointer]
        self._last, self.chosen[-1][leaf.pointer] = {leaf.pointer: [quote]}, quote
        return quote if may_be_quote(self._repaired[document], leaf.pointer) else None


def may_be_quote(root: Any, pointer: str) -> bool:
    """Whether any branch has `x-quote` there. Only the whole answer tells which of them holds."""
    reached = [(root, root_resolver(root, draft_of(root, root)))]
    for step in pointer.split("/")[1:]:
        key = step.replace("~1", "/").replace("~0", "~")
        reached = [
            (each, at) for schema, at in _branches(reached) for each in _members(schema, key)
        ]
    return any(schema.get("x-quote") for schema, _ in _branches(reached))


def _branches(queue: list[tuple[Any, Resolver[Any]]]) -> Iterator[tuple[Any, Resolver[Any]]]:
    seen = set()
    for schema, resolver in queue:  # it grows meanwhile
        if isinstance(schema, dict) and id(schema) not in seen:
            seen.add(id(schema))
            yield schema, resolver
            inner = [each for name in ("allOf", "anyOf", "oneOf") for each in schema.get(name, ())]
            queue += [(each, resolver) for each in (*inner, schema.get("then"), schema.get("else"))]
            if "$ref" in schema:
                with suppress(Unresolvable):
                    target = resolver.lookup(schema["$ref"])
                    queue.append((target.contents, target.resolver))


def _members(schema: dict[str, Any], key: str) -> list[Any]:
    if key in schema.get("properties", ()):
        return [schema["properties"][key]]
    others = [schema.get("additionalProperties"), *schema.get("patternProperties", {}).values()]
    if not key.isdecimal():
        return others
    items = schema.get("items")
    prefix = items if isinstance(items, list) else schema.get("prefixItems", [])
    return others + (prefix[int(key) :][:1] or [items, schema.get("additionalItems")])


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
