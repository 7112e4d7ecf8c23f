"""What a caller can ask for. Sources are plain data; `compile_constraint` checks them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal, get_args

JsonLayout = Literal["spaced", "compact", "indented", "flexible"]


@dataclass(frozen=True, slots=True)
class JsonSchema:
    """JSON that is valid under `schema`. `JsonSchema(True)` is any JSON."""

    schema: Any
    layout: JsonLayout = "spaced"


@dataclass(frozen=True, slots=True)
class Regex:
    """Text that an ECMA-262 pattern matches whole."""

    pattern: str


@dataclass(frozen=True, slots=True)
class Choice:
    """Exactly one of `options`."""

    options: Sequence[str]

    def __post_init__(self) -> None:
        if isinstance(self.options, list):
            object.__setattr__(self, "options", tuple(self.options))


@dataclass(frozen=True, slots=True)
class Gbnf:
    """A sentence of a grammar in llama.cpp's notation, from its rule `root`."""

    text: str


Source = JsonSchema | Regex | Choice | Gbnf
_KINDS = {kind.__name__: kind for kind in get_args(Source)}


def dump_source(source: Source) -> str:
    """`source` as ASCII text. It keeps the order of properties, so it can be a cache key."""
    values = [getattr(source, field.name) for field in fields(source)]
    return json.dumps([type(source).__name__, *values], separators=(",", ":"))


def load_source(text: str) -> Source:
    kind, *values = json.loads(text)
    source: Source = _KINDS[kind](*values)
    return source
