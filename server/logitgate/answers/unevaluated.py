"""`unevaluatedProperties` for the safety net. jsonschema's own runs patterns with `re`."""

from collections.abc import Callable, Iterator
from typing import Any

from jsonschema import ValidationError
from referencing.jsonschema import lookup_recursive_ref

from logitgate_grammar import pattern_matches


def unevaluated_properties(
    check_clock: Callable[[], None], validator: Any, rest: Any, instance: Any, schema: Any
) -> Iterator[ValidationError]:
    if not isinstance(instance, dict):
        return
    keys = set(instance)
    siblings = {name: value for name, value in schema.items() if name != "unevaluatedProperties"}
    for applied in _applied(validator, siblings, instance):
        check_clock()
        keys -= _evaluated(applied, keys)
    for key in keys:
        if rest is False:
            yield ValidationError(f"{key!r} is not allowed")
        else:
            yield from validator.descend(instance[key], rest, path=key)


def _evaluated(schema: dict[str, Any], keys: set[str]) -> set[str]:
    if "additionalProperties" in schema or "unevaluatedProperties" in schema:
        return keys
    names, patterns = schema.get("properties", ()), schema.get("patternProperties", ())
    return {key for key in keys if key in names or any(pattern_matches(p, key) for p in patterns)}


def _applied(validator: Any, schema: Any, instance: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The schema, and those within it that apply to the same object and accept it."""
    if not isinstance(schema, dict):
        return
    yield schema
    for target in _referenced(validator, schema):
        within = validator.evolve(schema=target.contents, _resolver=target.resolver)
        yield from _applied(within, target.contents, instance)
    for subschema in _in_place(validator, schema, instance):
        if _accepts(validator, subschema, instance):
            yield from _applied(validator, subschema, instance)


def _referenced(validator: Any, schema: dict[str, Any]) -> Iterator[Any]:
    resolver = validator._resolver  # jsonschema offers a custom keyword no public way to it
    for keyword in {"$ref", "$dynamicRef", "$recursiveRef"} & {*schema} & {*validator.VALIDATORS}:
        is_recursive = keyword == "$recursiveRef"
        yield lookup_recursive_ref(resolver) if is_recursive else resolver.lookup(schema[keyword])


def _in_place(validator: Any, schema: dict[str, Any], instance: dict[str, Any]) -> Iterator[Any]:
    for keyword in ("allOf", "anyOf", "oneOf"):
        yield from schema.get(keyword, ())
    yield from (each for key, each in schema.get("dependentSchemas", {}).items() if key in instance)
    if "if" in schema:
        yield schema["if"]
        yield schema.get("then" if _accepts(validator, schema["if"], instance) else "else", True)


def _accepts(validator: Any, schema: Any, instance: dict[str, Any]) -> bool:
    return next(validator.descend(instance, schema), None) is None
