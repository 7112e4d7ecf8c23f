"""JSON values with exact numbers. In floats, 0.07 is no multiple of 0.01."""

import json
import math
from collections.abc import Hashable
from decimal import Decimal
from typing import Any


class _Object(dict[str, Any]):
    def __repr__(self) -> str:
        """jsonschema quotes the whole value for each branch of a union that fails."""
        return "{...}"


def _object(pairs: list[tuple[str, Any]]) -> _Object:
    members = _Object(pairs)
    if len(members) < len(pairs):
        raise ValueError("a key is repeated")
    return members


def _number(literal: str) -> Decimal:
    if not math.isfinite(float(literal)):
        raise ValueError("a number is not finite")
    return Decimal(literal)


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_float=_number, parse_constant=_number)


def parse(text: str) -> Any:
    """Raises `ValueError` unless `text` is JSON that means the same to every reader."""
    return _DECODER.decode(text)


def exact(value: Any) -> Any:
    """A value from a schema, with each float as the decimal that its author wrote."""
    if isinstance(value, list):
        return list(map(exact, value))
    if isinstance(value, dict):
        return dict(zip(value, map(exact, value.values()), strict=True))
    return Decimal(repr(value)) if isinstance(value, float) else value


def identity(value: Any) -> Hashable:
    """Equal for the values that JSON Schema calls equal: 1 and 1.0, but not 1 and true."""
    if isinstance(value, list):
        return tuple(map(identity, value))
    if isinstance(value, dict):
        return frozenset(zip(value, map(identity, value.values()), strict=True))
    return (bool, value) if isinstance(value, bool) else value
