"""Refuses bodies that Python's parser would let through and later stages would choke on."""

import json
import math
import re
from typing import Any

from logitgate.errors import RequestError

MAX_NESTING = 400
"""A schema takes two levels for each of its own, and sits a few levels down in a body."""

_SURROGATE = re.compile("[\ud800-\udfff]")
_TOO_DEEP = f"nesting more than {MAX_NESTING} deep"


def check_json(body: bytes) -> None:
    """Raises RequestError."""
    for name, value in _parse(body).items():
        if fault := _find_fault([name, value]):
            param = ascii(name[:80])[1:-1]
            raise RequestError(f"In the body, {param} holds {fault}.", param=param)


def _parse(body: bytes) -> dict[str, Any]:
    try:
        parsed = json.loads(body)
    except RecursionError:
        raise _unreadable(f"it holds {_TOO_DEEP}") from None
    except ValueError as error:
        raise _unreadable(str(error).partition(";")[0]) from None
    if not isinstance(parsed, dict):
        raise _unreadable("it is another kind of value")
    return parsed


def _unreadable(reason: str) -> RequestError:
    message = f"The body must be a JSON object: {reason}."
    return RequestError(message, param=None, code="invalid_body")


def _find_fault(level: list[Any]) -> str | None:
    for _ in range(MAX_NESTING):
        below: list[Any] = []
        for value in level:
            if isinstance(value, str):
                if not value.isascii() and _SURROGATE.search(value):
                    return "a lone surrogate"
            elif isinstance(value, dict):
                below += [*value, *value.values()]
            elif isinstance(value, list):
                below += value
            elif isinstance(value, float) and not math.isfinite(value):
                return "a number that is not finite"
        if not (level := below):
            return None
    return _TOO_DEEP
