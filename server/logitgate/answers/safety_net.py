"""A second opinion on each finished JSON answer, from the jsonschema package."""

import json
import math
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from fractions import Fraction
from functools import cache, partial
from typing import Any, Self

from jsonschema import Draft202012Validator, ValidationError, validators
from referencing import Registry

from logitgate.answers.unevaluated import unevaluated_properties
from logitgate_grammar import pattern_matches

Errors = Iterator[ValidationError]
KeywordCheck = Callable[[Any, Any, Any, Any], Errors]

TIMED_OUT = "TimeoutError: validation took too long"

_SMALL_SCHEMA, _SMALL_ANSWER = 32 << 10, 8 << 10
_deadline: ContextVar[float] = ContextVar("deadline")


def can_be_quick(schema_text: str, text: str) -> bool:
    """Whether `find_fault` would notice a timeout of milliseconds. One keyword is never stopped."""
    is_small = len(schema_text) <= _SMALL_SCHEMA and len(text) <= _SMALL_ANSWER
    return is_small and not any(word in schema_text for word in ("pattern", "unique", "format"))


def find_fault(schema: Any, text: str, timeout: float) -> str | None:
    """Why `text` cannot be vouched for as an instance of `schema`, or None. Blocks."""
    _deadline.set(time.monotonic() + timeout)
    try:
        instance = json.loads(
            text, object_pairs_hook=_unique_keys, parse_float=_Number, parse_constant=_Number
        )
        error = next(_validator(schema).iter_errors(instance), None)
    except TimeoutError:
        return TIMED_OUT
    except Exception as failure:  # an answer that cannot be checked must not pass
        return f"{type(failure).__name__}: {failure}"
    return None if error is None else f"{error.validator} fails at {error.json_path}"


def _validator(schema: Any) -> Any:
    draft = validators.validator_for(schema, default=Draft202012Validator)
    if isinstance(schema, dict):
        # On a `$ref` to a root that names its draft, jsonschema would drop our keywords.
        schema = {key: value for key, value in schema.items() if key != "$schema"}
    # An empty registry fetches nothing.
    return _extended(draft)(
        schema, registry=Registry(), format_checker=Draft202012Validator.FORMAT_CHECKER
    )


@cache
def _extended(draft: Any) -> Any:
    keywords = {**draft.VALIDATORS, **_KEYWORDS}
    if "unevaluatedProperties" in keywords:
        keywords["unevaluatedProperties"] = partial(unevaluated_properties, _check_clock)
    timed = {name: _timed(keyword) for name, keyword in keywords.items()}
    return validators.extend(draft, timed)  # type: ignore[no-untyped-call]


def _timed(keyword: KeywordCheck) -> KeywordCheck:
    """A thread cannot be killed, so every keyword watches the clock."""

    def check(validator: Any, value: Any, instance: Any, schema: Any) -> Errors:
        _check_clock()
        return keyword(validator, value, instance, schema)

    return check


def _check_clock() -> None:
    if time.monotonic() > _deadline.get():
        raise TimeoutError


class _Number(float):
    """A float that remembers its exact digits."""

    literal: str

    def __new__(cls, literal: str) -> Self:
        number = super().__new__(cls, literal)
        if not math.isfinite(number):
            raise ValueError("a number is not finite")
        number.literal = literal
        return number


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError("a key is repeated")
    return members


def _exact(number: float) -> Fraction:
    # Zero goes first because 0e-999999999 would take minutes to expand.
    return Fraction(getattr(number, "literal", repr(number)) if number else 0)


def _multiple_of(validator: Any, divisor: float, instance: Any, schema: Any) -> Errors:
    """In floats, 0.07 is no multiple of 0.01."""
    if validator.is_type(instance, "number") and _exact(instance) % _exact(divisor):
        yield ValidationError(f"not a multiple of {divisor}")


# jsonschema runs patterns with `re`, which lacks some ECMA syntax and can backtrack for ever.
def _pattern(validator: Any, pattern: str, instance: Any, schema: Any) -> Errors:
    if isinstance(instance, str) and not pattern_matches(pattern, instance):
        yield ValidationError(f"does not match {pattern!r}")


def _pattern_properties(validator: Any, patterns: Any, instance: Any, schema: Any) -> Errors:
    if isinstance(instance, dict):
        for pattern, subschema in patterns.items():
            for key in instance:
                if pattern_matches(pattern, key):
                    yield from validator.descend(instance[key], subschema, path=key)


def _additional_properties(validator: Any, subschema: Any, instance: Any, schema: Any) -> Errors:
    if isinstance(instance, dict):
        for key in instance.keys() - schema.get("properties", {}).keys():
            if any(pattern_matches(each, key) for each in schema.get("patternProperties", ())):
                continue
            if subschema is False:
                yield ValidationError(f"{key!r} is not allowed")
            else:
                yield from validator.descend(instance[key], subschema, path=key)


_KEYWORDS: dict[str, KeywordCheck] = {
    "additionalProperties": _additional_properties,
    "multipleOf": _multiple_of,
    "pattern": _pattern,
    "patternProperties": _pattern_properties,
}
