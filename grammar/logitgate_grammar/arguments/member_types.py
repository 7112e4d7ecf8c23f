"""The JSON types that an object's member can have, which tell the string `7` from the number.

It goes by the schema's own text, since whoever reads an answer has compiled nothing. A wrong guess
could make a value unwritable, but never an answer invalid.
"""

from collections.abc import Callable, Iterable
from functools import cached_property, reduce
from operator import and_
from typing import Any

from ..json_schema.reading.repairs import repair
from ..pointers import steps_along

_Types = frozenset[str]
_NUMBERS = frozenset({"integer", "number"})
_NAMES = {
    type(None): "null", bool: "boolean", int: "integer", float: "number",
    str: "string", list: "array", dict: "object",
}  # fmt: skip
_ALL = frozenset(_NAMES.values())


class MemberTypes:
    def __init__(self, schema: Any) -> None:
        self._given = schema

    @cached_property
    def _root(self) -> Any:
        return repair(self._given).schema

    def of(self, key: str) -> _Types:
        of_value = self._combining(_own_types)

        def declared(schema: dict[str, Any]) -> _Types | None:
            return _either(map(of_value, _declarations(schema, key)))

        return self._combining(declared)(self._root) or _ALL

    def _combining(
        self, own: Callable[[dict[str, Any]], _Types | None]
    ) -> Callable[[Any], _Types | None]:
        """Extends what a schema itself says to those that it applies. None stands for silence."""
        known: dict[int, _Types | None] = {}

        def combined(schema: Any) -> _Types | None:
            if not isinstance(schema, dict):
                return own({}) if schema else None
            if id(schema) not in known:
                known[id(schema)] = None  # for a reference that comes back here
                each = map(combined, [self._target(schema), *_listed(schema, "allOf")])
                some = (_either(map(combined, _listed(schema, k))) for k in ("anyOf", "oneOf"))
                said = [types for types in (own(schema), *each, *some) if types is not None]
                conditional = map(combined, _conditional(schema))
                known[id(schema)] = reduce(and_, said) if said else _either(conditional)
            return known[id(schema)]

        return combined

    def _target(self, schema: dict[str, Any]) -> Any:
        reference = str(schema.get("$ref"))
        if steps := reference.startswith("#") and steps_along(reference, self._root):
            return steps[-1][2]
        return self._root if reference == "#" else None


def _own_types(schema: dict[str, Any]) -> _Types:
    named = schema.get("type", _ALL)
    types = frozenset([named] if isinstance(named, str) else named)
    types |= _NUMBERS if "number" in types else set()
    values = [schema["const"]] if "const" in schema else _listed(schema, "enum")
    of_values = {_NAMES[type(value)] for value in values}
    return types & (of_values | _NUMBERS if of_values & _NUMBERS else of_values or _ALL)


def _declarations(schema: dict[str, Any], key: str) -> list[Any]:
    if key in (properties := _named(schema, "properties")):
        return [properties[key]]
    others = map(schema.get, ("additionalProperties", "unevaluatedProperties"))
    return [*_named(schema, "patternProperties").values(), *others]


def _conditional(schema: dict[str, Any]) -> list[Any]:
    return [schema.get("then"), schema.get("else"), *_named(schema, "dependentSchemas").values()]


def _listed(schema: dict[str, Any], keyword: str) -> list[Any]:
    return value if isinstance(value := schema.get(keyword), list) else []


def _named(schema: dict[str, Any], keyword: str) -> dict[str, Any]:
    return value if isinstance(value := schema.get(keyword), dict) else {}


def _either(options: Iterable[_Types | None]) -> _Types | None:
    said = [types for types in options if types is not None]
    return frozenset().union(*said) if said else None
