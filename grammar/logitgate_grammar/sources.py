"""What a caller can ask for. Sources are plain data; `compile_constraint` checks them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal, get_args

from .classes import schema_of

JsonLayout = Literal["spaced", "compact", "indented", "flexible"]
KeyOrder = Literal["schema", "optional", "any"]

_MODULES_OF_HINTS = ("types", "typing", "typing_extensions")
"""Hints such as `list[int]` and `int | None` are no classes."""


class _WithTuples:
    """Lists become tuples, so that a source equals its copy from `load_source`."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, list):
                object.__setattr__(self, name, tuple(value))


@dataclass(frozen=True)
class JsonSchema:
    """JSON that is valid under `schema`. `JsonSchema(True)` is any JSON."""

    schema: Any
    """A pydantic class, or any type that pydantic knows, becomes its schema."""
    layout: JsonLayout = "spaced"
    key_order: KeyOrder = "schema"
    """Which keys may leave the schema's order: none, the optional ones, or any."""
    extra_keys: bool = True
    """If not, an object that lists `properties` and does not speak of others gets no others."""

    def __post_init__(self) -> None:
        if isinstance(self.schema, type) or type(self.schema).__module__ in _MODULES_OF_HINTS:
            object.__setattr__(self, "schema", schema_of(self.schema))


@dataclass(frozen=True)
class TaggedJson(_WithTuples):
    """An object that meets `source`, with each member in tags and no braces around them.

    A string stands there raw, and any other value as JSON. `Transcriber` gives the object as JSON.
    """

    source: JsonSchema
    before_key: str
    before_string: str
    """Between a key and its value."""
    closers: Sequence[str]
    """A value ends at the first of these. The first is the usual one."""
    after_member: str = ""
    before_other: str | None = None
    """If the tags tell a string from other values. If not, the schema does."""
    markers: Sequence[str] = ()
    """What is written as a special token, where the vocabulary has one."""


@dataclass(frozen=True)
class BareJson:
    """An object that meets `source`, as JSON with bare keys, no blanks and raw strings."""

    source: JsonSchema
    quote: str
    """Around a string. It is written as a special token, where the vocabulary has one."""


@dataclass(frozen=True)
class Regex:
    """Text that an ECMA-262 pattern matches whole."""

    pattern: str


@dataclass(frozen=True)
class Choice(_WithTuples):
    """Exactly one of `options`."""

    options: Sequence[str]


@dataclass(frozen=True)
class Gbnf:
    """A sentence of a grammar in llama.cpp's notation, from its rule `root`."""

    text: str


@dataclass(frozen=True)
class LarkGrammar:
    """A sentence of a grammar in Lark's notation, from its rule `start`."""

    text: str
    extra_keys: bool = True
    """As in `JsonSchema`, for the schemas after `%json`."""


@dataclass(frozen=True)
class SqlQuery:
    """One read-only query that SQLite compiles against `tables`."""

    tables: str
    """CREATE TABLE statements, which are read and never executed, or `*` for any names."""

    @property
    def takes_any_name(self) -> bool:
        return "".join(line.partition("--")[0] for line in self.tables.splitlines()).strip() == "*"


@dataclass(frozen=True)
class Text:
    """Exactly this text."""

    text: str


@dataclass(frozen=True)
class JsonText:
    """Exactly this piece of JSON. Unlike `Text`, it may begin as a `JsonSchema` beside it does."""

    text: str


@dataclass(frozen=True)
class FreeText(_WithTuples):
    """Any text, even none. Put it last, or before one of the strings that it is `without`."""

    without: Sequence[str] = ()
    not_starting_with: Sequence[str] = ()


@dataclass(frozen=True)
class Marker:
    """The token of this name if it is a special one, which adds no text, and else this text."""

    name: str


@dataclass(frozen=True)
class Concatenation(_WithTuples):
    sources: Sequence["Source"]


@dataclass(frozen=True)
class Alternatives(_WithTuples):
    """One of `sources`. If one is JSON, any other that begins as JSON does must be JSON too.

    `JsonText` counts as JSON.
    """

    sources: Sequence["Source"]


@dataclass(frozen=True)
class Repetition:
    source: "Source"
    at_least: int = 0
    at_most: int | None = None


@dataclass(frozen=True)
class Named:
    """A part that can be limited while it is written, and picked out afterwards."""

    source: "Source"
    name: str


Notation = Regex | Choice | Gbnf | LarkGrammar | Text | FreeText | Marker
Composite = Concatenation | Alternatives | Repetition | Named
Arguments = TaggedJson | BareJson
Source = JsonSchema | JsonText | Arguments | SqlQuery | Notation | Composite
_KINDS = {kind.__name__: kind for kind in get_args(Source)}


def dump_source(source: Source) -> str:
    """`source` as ASCII text. It keeps the order of properties, so it can be a cache key."""
    return json.dumps(_as_list(source), separators=(",", ":"))


def load_source(text: str) -> Source:
    return _from_list(json.loads(text))


def _as_list(source: Source) -> list[Any]:
    values = [getattr(source, field.name) for field in fields(source)]
    if isinstance(source, Concatenation | Alternatives):
        values[0] = [_as_list(inner) for inner in source.sources]
    elif isinstance(source, Repetition | Named | Arguments):
        values[0] = _as_list(source.source)
    return [type(source).__name__, *values]


def _from_list(listed: list[Any]) -> Source:
    kind, values = _KINDS[listed[0]], listed[1:]
    if kind in (Concatenation, Alternatives):
        values[0] = [_from_list(inner) for inner in values[0]]
    elif kind in (Repetition, Named, TaggedJson, BareJson):
        values[0] = _from_list(values[0])
    source: Source = kind(*values)
    return source
