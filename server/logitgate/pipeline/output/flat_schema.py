"""Rewrites a schema as one flat list of subschemas in draft 2020-12, which jsonschema-rs takes.

That library refuses deep schemas, and the mixtures of drafts that the compiler tolerates.
"""

import json
from collections.abc import Hashable, Iterator
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from typing import Any

from referencing._core import Resolver
from referencing.jsonschema import lookup_recursive_ref

from logitgate_grammar.json_schema.reading.dialects import (
    SPECIFICATIONS,
    Draft,
    draft_of,
    has_dynamic_anchors,
    root_resolver,
    scope_of,
)
from logitgate_grammar.json_schema.reading.drafts import KEYWORDS
from logitgate_grammar.json_schema.reading.repairs import repair

Subschema = dict[str, Any]
_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
_IN_PLACE = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas")
_HOLDING = {
    *_IN_PLACE, "additionalProperties", "contains", "items", "patternProperties", "prefixItems",
    "properties", "propertyNames", "unevaluatedItems", "unevaluatedProperties",
}  # fmt: skip
_BY_NAME = ("properties", "patternProperties", "dependentSchemas")
_READ_BY = {
    "then": "if",
    "else": "if",
    "minContains": "dependentRequired",
    "maxContains": "dependentRequired",
}
"""Each keyword is in the same drafts as the other."""


class FlatSchema:
    """Where a subschema held another, it has that one's index."""

    def __init__(self, schema: Any) -> None:
        self._root = root = repair(schema).schema
        self._has_anchors = has_dynamic_anchors(json.dumps(root))
        self._indexes: dict[Hashable, int] = {}
        self._queue: list[tuple[Any, Draft, Resolver[Any]]] = []
        self.referred: set[int] = set()
        draft = draft_of(root, root) if isinstance(root, dict) else Draft.V2020
        self._index(root, draft, root_resolver(root, draft))
        self.subschemas = [self._flat(*each) for each in self._queue]  # the queue grows meanwhile

    def _index(self, schema: Any, draft: Draft, resolver: Resolver[Any]) -> int:
        draft = draft_of(schema, self._root, draft) if isinstance(schema, dict) else draft
        key = id(schema), draft, scope_of(resolver, lambda: self._has_anchors)
        if key not in self._indexes:
            self._indexes[key] = len(self._queue)
            self._queue.append((schema, draft, resolver))
        return self._indexes[key]

    def _flat(self, schema: Any, draft: Draft, resolver: Resolver[Any]) -> Subschema:
        def index(inner: Any) -> int:
            if not (isinstance(inner, dict) and type(inner.get("$id", inner.get("id"))) is str):
                return self._index(inner, draft, resolver)
            resource = SPECIFICATIONS[draft_of(inner, self._root, draft)].create_resource(inner)
            return self._index(inner, draft, resolver.in_subresource(resource))

        if isinstance(schema, bool):
            return {} if schema else {"enum": []}
        flat = with_held(_in_latest_draft(schema, draft), index)
        for name in filter(flat.__contains__, _REFERENCES):
            uri, is_recursive = flat.pop(name), name == "$recursiveRef"
            target = lookup_recursive_ref(resolver) if is_recursive else resolver.lookup(uri)
            self.referred.add(place := self._index(target.contents, draft, target.resolver))
            flat["allOf"] = [*flat.get("allOf", ()), place]
        return flat

    def longest_chain(self) -> int:
        """The most subschemas that apply to one value, each within the last."""
        graph = {at: [*_in_place(each)] for at, each in enumerate(self.subschemas)}
        lengths: dict[int, int] = {}
        with suppress(CycleError):
            for at in TopologicalSorter(graph).static_order():
                lengths[at] = 1 + max(map(lengths.__getitem__, graph[at]), default=0)
        return max(lengths.values(), default=len(graph))

    def may_be_quote(self, pointer: str) -> bool:
        """Whether any branch has `x-quote` there. Only the whole answer tells which one holds."""
        reached = self._branches([0])
        for step in pointer.split("/")[1:]:
            key = step.replace("~1", "/").replace("~0", "~")
            reached = self._branches([at for each in reached for at in _members(each, key)])
        return any(each.get("x-quote") for each in reached)

    def _branches(self, places: list[int]) -> list[Subschema]:
        seen = set(places)
        for at in places:  # it grows meanwhile
            places += (new := set(_in_place(self.subschemas[at])) - seen)
            seen |= new
        return [self.subschemas[at] for at in seen]


def _held(name: str, value: Any, change: Any) -> Any:
    """A keyword's value, with each subschema in it changed."""
    if name in _BY_NAME:
        return {key: change(inner) for key, inner in value.items()}
    return list(map(change, value)) if isinstance(value, list) else change(value)


def with_held(subschema: Subschema, change: Any) -> Subschema:
    return {
        n: _held(n, value, change) if n in _HOLDING else value for n, value in subschema.items()
    }


def _in_place(subschema: Subschema) -> Iterator[int]:
    for value in (subschema[name] for name in _IN_PLACE if name in subschema):
        yield from (
            value.values() if type(value) is dict else value if type(value) is list else [value]
        )


def _members(subschema: Subschema, key: str) -> list[int]:
    if key in subschema.get("properties", ()):
        return [subschema["properties"][key]]
    if key.isdecimal() and int(key) < len(subschema.get("prefixItems", ())):
        return [subschema["prefixItems"][int(key)]]
    names = ["additionalProperties", "unevaluatedProperties"]
    names += ["items", "contains", "unevaluatedItems"] * key.isdecimal()
    return [
        *(subschema[n] for n in names if n in subschema),
        *subschema.get("patternProperties", {}).values(),
    ]


def _in_latest_draft(schema: Subschema, draft: Draft) -> Subschema:
    """Without annotations, and without the keywords that its own draft lacks."""
    if "$ref" in schema and draft <= Draft.V7:
        return {"$ref": schema["$ref"]}
    known = {k: v for k, v in schema.items() if _READ_BY.get(k, k) in KEYWORDS[draft]}
    if isinstance(known.get("items"), list):  # a tuple, in every draft
        known["prefixItems"] = known.pop("items")
        if "additionalItems" in schema:
            known["items"] = schema["additionalItems"]
    for limit, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(known.get(exclusive), bool) and known.pop(exclusive) and limit in known:
            known[exclusive] = known[limit]
    for key, needed in known.pop("dependencies", {}).items():
        name = "dependentRequired" if isinstance(needed, list) else "dependentSchemas"
        known[name] = known.get(name, {}) | {key: needed}
    return {
        name: value for name, value in known.items() if value != [] or name in ("const", "enum")
    }
