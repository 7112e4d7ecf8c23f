"""`unevaluatedProperties` and `unevaluatedItems`.

jsonschema's own run patterns with `re`, and read every subschema in one draft.
"""

from collections.abc import Iterator
from typing import Any

from logitgate.answers.validation.validator import Errors, Validator
from logitgate_grammar.json_schema.reading.dialects import Draft

REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")


def unevaluated_properties(validator: Validator, rest: Any, instance: Any, schema: Any) -> Errors:
    if not isinstance(instance, dict):
        return
    keys = list(instance)
    for each in _applied(validator, instance):
        is_closed = each is not validator and "unevaluatedProperties" in each.schema
        if is_closed or "additionalProperties" in each.schema:
            return
        keys = [key for key in keys if not is_named(each, key)]
    for key in keys:
        yield from validator.descend(instance[key], rest, path=key)


def is_named(validator: Validator, key: str) -> bool:
    """Whether `properties` or `patternProperties` speaks of `key`."""
    return key in validator.schema.get("properties", ()) or any(
        validator.validation.patterns.search(pattern, key)
        for pattern in validator.schema.get("patternProperties", ())
    )


def unevaluated_items(validator: Validator, rest: Any, instance: Any, schema: Any) -> Errors:
    if not isinstance(instance, list):
        return
    indexes = set(range(len(instance)))
    for each in _applied(validator, instance):
        if each is not validator and "unevaluatedItems" in each.schema:
            return
        indexes.difference_update(_evaluated_items(each, instance))
    for index in sorted(indexes):
        yield from validator.descend(instance[index], rest, path=index)


def _evaluated_items(validator: Validator, instance: list[Any]) -> Iterator[int]:
    schema, is_latest = validator.schema, validator.draft is Draft.V2020
    if "items" in schema:
        is_prefix = isinstance(schema["items"], list) and "additionalItems" not in schema
        yield from range(len(schema["items"] if is_prefix else instance))
    if is_latest:
        yield from range(len(schema.get("prefixItems", ())))
    if is_latest and "contains" in schema:
        contains = validator.evolve(schema["contains"])
        yield from (index for index, item in enumerate(instance) if contains.is_valid(item))


def _applied(validator: Validator, instance: Any) -> Iterator[Validator]:
    """The schema, and once each, those within it that apply to the same value."""
    queue, seen = [validator], {validator}
    for each in queue:
        each.validation.deadline.check()
        yield each
        for inner in _applied_directly(each, instance):
            if inner not in seen and isinstance(inner.schema, dict):
                seen.add(inner)
                queue.append(inner)


def _applied_directly(validator: Validator, instance: Any) -> Iterator[Validator]:
    schema = validator.schema
    yield from (validator.follow(keyword) for keyword in REFERENCES if keyword in schema)
    yield from map(validator.evolve, schema.get("allOf", ()))
    branches = map(validator.evolve, [*schema.get("anyOf", ()), *schema.get("oneOf", ())])
    yield from (branch for branch in branches if branch.is_valid(instance))
    if "if" in schema:
        holds = validator.evolve(schema["if"]).is_valid(instance)
        for keyword in ("if", "then") if holds else ("else",):
            yield validator.evolve(schema.get(keyword, True))
    if isinstance(instance, dict):
        dependents = schema.get("dependentSchemas", {}).items()
        yield from (validator.evolve(each) for key, each in dependents if key in instance)
