"""Spells numbers and booleans as an object's keys, which JSON has only as strings."""

import json
import math
from collections.abc import Callable, Iterator
from typing import Any

_UNSPELLED = {"multipleOf", "not", "allOf", "anyOf", "oneOf", "if", "$ref"}
_UNLIMITED = {"integer": "^(0|-?[1-9][0-9]*)$", "number": r"^-?(0|[1-9][0-9]*)(\.[0-9]+)?$"}
_LIMITS: dict[str, Callable[[float], float]] = {
    "minimum": math.ceil,
    "exclusiveMinimum": math.floor,
    "maximum": math.floor,
    "exclusiveMaximum": math.ceil,
}
_LARGEST_LIMIT = 10**20


def as_strings(schema: Any) -> dict[str, Any] | None:
    """The spellings of the values of `schema`. None if it takes a string, or says too much."""
    if not isinstance(schema, dict) or schema.keys() & _UNSPELLED:
        return None
    match schema:
        case {"enum": [*values]}:
            return _listed(values)
        case {"const": value}:
            return _listed([value])
        case {"type": "boolean"}:
            return _listed([True, False])
        case {"type": "integer" | "number"}:
            return _numbers(schema)
    return None


def _listed(values: list[Any]) -> dict[str, Any] | None:
    is_typed = values and all(isinstance(value, int | float) for value in values)
    return {"enum": [*map(json.dumps, values)]} if is_typed else None


def _numbers(schema: dict[str, Any]) -> dict[str, Any] | None:
    """Only whole numbers are spelled between limits."""
    limits = {key: schema[key] for key in _LIMITS if key in schema}
    if not limits:
        return {"pattern": _UNLIMITED[schema["type"]]}
    if not all(type(n) in (int, float) and abs(n) <= _LARGEST_LIMIT for n in limits.values()):
        return None
    whole = {key: _LIMITS[key](limit) for key, limit in limits.items()}
    low = max(whole.get("minimum", -math.inf), whole.get("exclusiveMinimum", -math.inf) + 1)
    high = min(whole.get("maximum", math.inf), whole.get("exclusiveMaximum", math.inf) - 1)
    negative = (f"-{each}" for each in _between(max(-high, 1), -low))
    spellings = [*["0"] * (low <= 0 <= high), *_between(max(low, 1), high), *negative]
    return {"pattern": f"^({'|'.join(spellings)})$"} if spellings else None


def _between(low: float, high: float) -> Iterator[str]:
    """Patterns for the whole numbers from `low`, which is positive, to `high`."""
    while low <= high:
        digits = str(low)
        if high == math.inf and digits.rstrip("0") == "1":
            yield f"[1-9][0-9]{{{len(digits) - 1},}}"
            return
        free = max(n for n in range(len(digits)) if low % 10**n == 0 and low + 10**n - 1 <= high)
        first = int(digits[-free - 1])
        last = max(n for n in range(first, 10) if low + (n - first + 1) * 10**free - 1 <= high)
        yield f"{digits[: -free - 1]}[{first}-{last}]" + f"[0-9]{{{free}}}" * bool(free)
        low += (last - first + 1) * 10**free
