"""JSON Pointers, by RFC 6901."""

from typing import Any
from urllib.parse import unquote


def json_pointer(*keys: object) -> str:
    return "".join("/" + str(key).replace("~", "~0").replace("/", "~1") for key in keys)


def steps_along(fragment: str, container: Any) -> list[tuple[Any, str, Any]]:
    """Each container on a pointer's way, with a key and its value, if it leads anywhere."""
    steps = []
    try:
        for token in unquote(fragment).split("/")[1:]:
            key = token.replace("~1", "/").replace("~0", "~")
            value = container[int(key) if isinstance(container, list) else key]
            steps.append((container, key, value))
            container = value
    except (LookupError, TypeError, ValueError):
        return []
    return steps
