"""jsonschema's keywords for each draft.

Only those are replaced that round numbers, may take very long, or trip over a spelling that the
compiler tolerates.
"""

import re
from decimal import Decimal
from fractions import Fraction
from functools import partial
from typing import Any
from urllib.parse import quote

import jsonschema
from jsonschema import ValidationError

from logitgate.answers.validation.unevaluated import (
    REFERENCES,
    is_named,
    unevaluated_items,
    unevaluated_properties,
)
from logitgate.answers.validation.validator import Errors, Keyword, Validator
from logitgate.answers.validation.values import exact, identity
from logitgate_grammar.json_schema.reading.dialects import Draft

_STOCK: dict[Draft, Any] = {
    Draft.V4: jsonschema.Draft4Validator.VALIDATORS,
    Draft.V6: jsonschema.Draft6Validator.VALIDATORS,
    Draft.V7: jsonschema.Draft7Validator.VALIDATORS,
    Draft.V2019: jsonschema.Draft201909Validator.VALIDATORS,
    Draft.V2020: jsonschema.Draft202012Validator.VALIDATORS,
}
_LATEST: dict[str, Keyword] = _STOCK[Draft.V2020]
_FORMATS = jsonschema.Draft202012Validator.FORMAT_CHECKER
_MARKS = {"jwt": (".", 2), "http-url": (":", 1)}
"""Formats that jsonschema takes any string for, while under a `not` the compiler writes some."""
_FORMAT_SECONDS = 2e-5  # for a character
_LIMITS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_MAX_DECIMALS = 5000
_NOT_ASCII = re.compile("[^\0-\x9f]+")


def _unless(holds: bool) -> Errors:
    return () if holds else (ValidationError(""),)


def _reference(name: str, validator: Validator, uri: str, instance: Any, schema: Any) -> Errors:
    return validator.follow(name).errors(instance)


def _const(validator: Validator, value: Any, instance: Any, schema: Any) -> Errors:
    return _LATEST["const"](validator, exact(value), instance, schema)


def _enum(validator: Validator, values: list[Any], instance: Any, schema: Any) -> Errors:
    if isinstance(instance, str):  # long enums are of strings, and this is a hundred times faster
        return _unless(instance in values)
    return _LATEST["enum"](validator, exact(values), instance, schema)


def _limit(name: str, validator: Validator, limit: Any, instance: Any, schema: Any) -> Errors:
    """Under draft 4, `exclusiveMinimum` is a flag for `minimum`, but a number is taken too."""
    if isinstance(limit, bool):
        return ()
    if schema.get(exclusive := f"exclusive{name.title()}") is True:
        name = exclusive
    return _LATEST[name](validator, exact(limit), instance, schema)


def _multiple_of(validator: Validator, step: Any, instance: Any, schema: Any) -> Errors:
    if not validator.is_type(instance, "number") or not instance:
        return ()
    if not isinstance(instance, int) and instance.as_tuple().exponent < -_MAX_DECIMALS:
        raise OverflowError("a number would take too long to write out")
    return _unless(Fraction(instance) % Fraction(exact(step)) == 0)


def _pattern(validator: Validator, pattern: str, instance: Any, schema: Any) -> Errors:
    if not isinstance(instance, str):
        return ()
    return _unless(validator.validation.patterns.search(pattern, instance))


def _format(validator: Validator, name: str, instance: Any, schema: Any) -> Errors:
    if not isinstance(instance, str):
        return ()
    validator.validation.deadline.check(len(instance) * _FORMAT_SECONDS)
    if name in _MARKS:
        mark, least = _MARKS[name]
        return _unless(instance.count(mark) >= least)
    if name in ("iri", "iri-reference"):  # jsonschema's parser takes seconds. RFC 3987 maps to URIs
        name, instance = f"u{name[1:]}", _NOT_ASCII.sub(lambda found: quote(found[0]), instance)
    return _unless(_FORMATS.conforms(instance, name))


def _quote(validator: Validator, is_wanted: Any, instance: Any, schema: Any) -> Errors:
    validation = validator.validation
    if not (is_wanted and validation.quotes and isinstance(instance, str | Decimal)):
        return ()
    if (pointer := validation.quotes.pointer_of(instance)) is not None:
        validation.quoted.add(pointer)
    return _unless(pointer is not None)


def _items(validator: Validator, items: Any, instance: Any, schema: Any) -> Errors:
    """A list is a tuple in every draft."""
    if not isinstance(instance, list):
        return
    prefix = schema.get("prefixItems", ()) if validator.draft is Draft.V2020 else ()
    if isinstance(items, list):
        yield from _LATEST["prefixItems"](validator, items, instance, schema)
        prefix, items = items, schema.get("additionalItems", True)
    for index in range(len(prefix), len(instance)):
        yield from validator.descend(instance[index], items, path=index)


def _unique_items(validator: Validator, is_unique: bool, instance: Any, schema: Any) -> Errors:
    if not (is_unique and isinstance(instance, list) and len(instance) > 1):
        return ()
    return _unless(len(set(map(identity, instance))) == len(instance))


def _pattern_properties(validator: Validator, patterns: Any, instance: Any, schema: Any) -> Errors:
    if isinstance(instance, dict):
        for pattern, subschema in patterns.items():
            for key in instance:
                if validator.validation.patterns.search(pattern, key):
                    yield from validator.descend(instance[key], subschema, path=key)


def _additional_properties(validator: Validator, rest: Any, instance: Any, schema: Any) -> Errors:
    if isinstance(instance, dict):
        for key in instance:
            if not is_named(validator, key):
                yield from validator.descend(instance[key], rest, path=key)


_REPLACED: dict[str, Keyword] = {
    **{name: partial(_reference, name) for name in REFERENCES},
    "additionalProperties": _additional_properties,
    "const": _const,
    "enum": _enum,
    "format": _format,
    "items": _items,
    "multipleOf": _multiple_of,
    "pattern": _pattern,
    "patternProperties": _pattern_properties,
    "unevaluatedItems": unevaluated_items,
    "unevaluatedProperties": unevaluated_properties,
    "uniqueItems": _unique_items,
}


def _keywords_of(draft: Draft) -> dict[str, Keyword]:
    known = {name: _REPLACED.get(name, stock) for name, stock in _STOCK[draft].items()}
    known.pop("additionalItems", None)  # `items` reads it
    return known | {"x-quote": _quote} | {name: partial(_limit, name) for name in _LIMITS}


KEYWORDS = {draft: _keywords_of(draft) for draft in Draft}
