"""Tells which strings of an answer are quotes, and where they stand in the passages."""

import json
from functools import cache
from typing import Any, cast

from logitgate.answers.leaves import leaves
from logitgate_grammar import Passages, Quote
from logitgate_grammar.pointers import json_pointer


class _Placed(str):
    """Equal strings can be one object, and only some of them quotes."""

    pointer: str


class Quotes:
    def __init__(self, text: str, passages: Passages) -> None:
        """Looks up every string of the JSON text. Blocks."""
        strings = (leaf for leaf in leaves(text.encode()) if leaf.text.startswith(b'"'))
        find = cache(passages.find)
        places = ((leaf.pointer, find(json.loads(leaf.text))) for leaf in strings)
        self._found = {pointer: quote for pointer, quote in places if quote}
        self._asked_for: set[str] | None = None

    @property
    def by_pointer(self) -> dict[str, Quote]:
        """All that stand in the passages, unless validation has said which are quotes."""
        asked = self._found if self._asked_for is None else self._asked_for
        return {pointer: quote for pointer, quote in self._found.items() if pointer in asked}

    def keep(self, pointers: set[str]) -> None:
        self._asked_for = pointers

    def pointer_of(self, value: str) -> str | None:
        """Takes a string from the result of `placed`. None if it is no quote, as no key is."""
        is_found = isinstance(value, _Placed) and value.pointer in self._found
        return cast("_Placed", value).pointer if is_found else None


def placed(instance: Any) -> Any:
    """Changes a parsed answer, so that each string knows its pointer."""
    root = [instance]
    stack: list[tuple[Any, Any, str]] = [(root, 0, "")]
    while stack:
        holder, key, pointer = stack.pop()
        if isinstance(value := holder[key], str):
            holder[key] = string = _Placed(value)
            string.pointer = pointer
        elif isinstance(value, dict | list):
            keys = value if isinstance(value, dict) else range(len(value))
            stack += [(value, inner, pointer + json_pointer(inner)) for inner in keys]
    return root[0]
