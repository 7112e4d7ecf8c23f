"""Rewrites each subschema of a schema, without recursion and without touching the original."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urldefrag, urljoin

from ...pointers import json_pointer, steps_along
from .dialects import SPECIFICATIONS, Draft, named_draft

HOLDING_ONE = frozenset({
    "additionalItems", "additionalProperties", "contains", "contentSchema", "else", "if", "items",
    "not", "propertyNames", "then", "unevaluatedItems", "unevaluatedProperties",
})  # fmt: skip
HOLDING_LIST = frozenset({"allOf", "anyOf", "items", "oneOf", "prefixItems"})
HOLDING_NAMED = frozenset({
    "$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties", "properties",
})  # fmt: skip
_HOLDING_ANY = HOLDING_ONE | HOLDING_LIST | HOLDING_NAMED
_HOLDING_DATA = frozenset({"const", "default", "enum", "examples"})
_REFERENCES = ("$ref", "$dynamicRef")

Keys = tuple[str | int, ...]


@dataclass(slots=True)
class Place:
    """A subschema, and the `keys` that lead to it from its `parent`."""

    contents: dict[str, Any]
    """Replace it to rewrite the subschema. Those within it are still as they were written."""
    parent: "Place | None"
    keys: Keys
    draft: Draft
    base_uri: str

    @property
    def pointer(self) -> str:
        steps, place = [], self
        while place.parent:
            steps.append(json_pointer(*place.keys))
            place = place.parent
        return "".join(reversed(steps))


class Lowered(dict[str, Any]):
    """Keywords that were moved down into a new subschema. Messages name their old place."""


class Rewriting:
    def __init__(self, root: dict[str, Any], visit: Callable[[Place], None]) -> None:
        self._root = root
        self._visit = visit
        self._places: dict[int, Place] = {}
        self._originals: list[dict[str, Any]] = []  # kept alive, so that no id is used again
        self._resources: dict[str, dict[str, Any]] = {"": root}
        self._referrers: list[tuple[Place, str]] = []
        self._is_changed = False

    def result(self) -> dict[str, Any]:
        """`root` itself, unless `visit` gave some place other contents."""
        self._walk(Place(self._root, None, (), Draft.V2020, ""))
        followed = set()
        for place, keyword in self._referrers:  # it grows meanwhile
            if (reference := (place.base_uri, place.contents[keyword])) not in followed:
                followed.add(reference)
                self._walk_target(*reference)
        if not self._is_changed:
            return self._root
        for place, keyword in self._referrers:
            self._redirect(place, keyword)
        return self._copy()

    def _walk(self, start: Place) -> None:
        queue = [start]
        for place in queue:
            if id(original := place.contents) not in self._places:
                self._places[id(original)] = place
                self._originals.append(original)
                self._enter(place)
                queue += _children(place)

    def _enter(self, place: Place) -> None:
        original = place.contents
        if "$schema" in original:
            place.draft = named_draft(original) or place.draft
        if "$id" in original or "id" in original:
            self._register(place)
        if not isinstance(original, Lowered):
            self._visit(place)
            self._is_changed |= place.contents is not original
        for keyword in _REFERENCES:
            if isinstance(place.contents.get(keyword), str):
                self._referrers.append((place, keyword))

    def _register(self, place: Place) -> None:
        with suppress(AttributeError, TypeError, ValueError):  # the compiler names a bad one
            if uri := SPECIFICATIONS[place.draft].create_resource(place.contents).id():
                place.base_uri = urljoin(place.base_uri, uri)
                self._resources[place.base_uri] = place.contents

    def _walk_target(self, base_uri: str, reference: str) -> None:
        """A pointer can lead anywhere, such as into OpenAPI's `components`."""
        owner: Place | None = None
        keys: Keys = ()
        for container, key, _ in (steps := self._steps(base_uri, reference)):
            if id(container) in self._places:
                if key in _HOLDING_DATA:
                    return
                owner, keys = self._places[id(container)], ()
            keys += (key,)
        if owner and isinstance(target := steps[-1][2], dict):
            self._walk(Place(target, owner, keys, owner.draft, owner.base_uri))

    def _steps(self, base_uri: str, reference: str) -> list[tuple[Any, str, Any]]:
        try:
            is_local = reference.startswith("#")
            uri = base_uri if is_local else urldefrag(urljoin(base_uri, reference)).url
        except ValueError:
            return []
        return steps_along(reference.partition("#")[2], self._resources.get(uri))

    def _redirect(self, referrer: Place, keyword: str) -> None:
        reference, old, new = referrer.contents[keyword], list[str](), list[str | int]()
        for container, key, value in self._steps(referrer.base_uri, reference):
            place = self._places.get(id(container))
            is_rewritten = place is not None and place.contents is not container
            old.append(key)
            new += _keys_now(place.contents, key, value) if place and is_rewritten else (key,)
        if new != old:
            uri, fragment = reference.partition("#")[0], json_pointer(*new).replace("%", "%25")
            contents = type(referrer.contents)(referrer.contents)
            contents[keyword] = f"{uri}#{fragment}"
            referrer.contents = contents

    def _copy(self) -> dict[str, Any]:
        copies: dict[int, Any] = {}
        unfinished: list[tuple[Any, bool]] = []

        def copy_of(value: Any) -> Any:
            if id(value) not in copies:
                place = self._places.get(id(value))
                contents = place.contents if place else value
                is_lowered = isinstance(contents, Lowered)
                copies[id(value)] = Lowered(contents) if is_lowered else contents.copy()
                unfinished.append((copies[id(value)], place is not None))
            return copies[id(value)]

        root: dict[str, Any] = copy_of(self._root)
        for copy, is_schema in unfinished:  # it grows meanwhile
            for key, value in list(_members(copy)):
                if isinstance(value, dict | list) and not (is_schema and key in _HOLDING_DATA):
                    copy[key] = copy_of(value)
        return root


def _keys_now(contents: dict[str, Any], keyword: str, value: Any) -> Keys:
    """Where a subschema holds what was under `keyword`, which may be lowered or renamed."""
    match contents.get("anyOf"):
        case [Lowered() as lowered, *_] if name := _name_now(lowered, keyword, value):
            return "anyOf", 0, name
    return (_name_now(contents, keyword, value) or keyword,)


def _name_now(contents: dict[str, Any], keyword: str, value: Any) -> str | None:
    if keyword in contents:
        return keyword
    return next((name for name, held in contents.items() if held is value), None)


def _members(container: dict[str, Any] | list[Any]) -> Iterator[tuple[Any, Any]]:
    return iter(container.items()) if isinstance(container, dict) else enumerate(container)


def _children(place: Place) -> Iterator[Place]:
    for keyword, value in place.contents.items():
        if keyword not in _HOLDING_ANY:
            continue
        if isinstance(value, dict) and keyword in HOLDING_ONE:
            yield Place(value, place, (keyword,), place.draft, place.base_uri)
        elif isinstance(value, dict if keyword in HOLDING_NAMED else list):
            for key, child in _members(value):
                if isinstance(child, dict):
                    keys = () if isinstance(child, Lowered) else (keyword, key)
                    yield Place(child, place, keys, place.draft, place.base_uri)
