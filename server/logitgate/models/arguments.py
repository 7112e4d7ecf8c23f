"""The syntaxes in which families write a call's arguments."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

from logitgate_grammar import Arguments, BareJson, JsonSchema, KeyOrder, TaggedJson

Vouch = Callable[[str], str]
"""Takes a format's own text, whose control tokens must be real in a prompt."""


class AsJson:
    raw_input = ('{"input": "', '"}')
    """Around the text of a custom tool's one argument."""

    def source(self, schema: JsonSchema, markers: tuple[str, ...]) -> JsonSchema:
        return schema

    def write(self, arguments: Any, vouch: Vouch) -> str:
        return _json(arguments)


@dataclass(frozen=True)
class InTags:
    """The fields are those of `TaggedJson`."""

    before_key: str
    before_string: str
    closers: tuple[str, ...]
    after_member: str = ""
    before_other: str | None = None

    @property
    def raw_input(self) -> tuple[str, str]:
        return f"{self.before_key}input{self.before_string}", self.closers[0] + self.after_member

    def source(self, schema: JsonSchema, markers: tuple[str, ...]) -> Arguments:
        return TaggedJson(schema, **asdict(self), markers=markers)

    def write(self, arguments: Any, vouch: Vouch) -> str:
        pieces = []
        for key, value in arguments.items():
            is_string = isinstance(value, str)
            before = self.before_string if is_string else self.before_other or self.before_string
            pieces += [vouch(self.before_key), key, vouch(before)]
            pieces += [value if is_string else _json(value), vouch(self.raw_input[1])]
        return "".join(pieces)


@dataclass(frozen=True)
class WithBareKeys:
    quote: str

    @property
    def raw_input(self) -> tuple[str, str]:
        return f"{{input:{self.quote}", f"{self.quote}}}"

    def source(self, schema: JsonSchema, markers: tuple[str, ...]) -> Arguments:
        # The template sorts keys, so the model has never seen them in the schema's order.
        order: KeyOrder = "schema" if schema.key_order == "schema" else "any"
        return BareJson(replace(schema, key_order=order), self.quote)

    def write(self, arguments: Any, vouch: Vouch) -> str:
        match arguments:
            case dict():
                members = (f"{key}:{self.write(value, vouch)}" for key, value in arguments.items())
                return f"{{{','.join(members)}}}"
            case list():
                return f"[{','.join(self.write(item, vouch) for item in arguments)}]"
            case str():
                return vouch(self.quote) + arguments + vouch(self.quote)
        return _json(arguments)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
