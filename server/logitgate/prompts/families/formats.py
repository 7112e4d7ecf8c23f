"""What there is to say about a family's calls, their arguments, and its thinking.

Where a field lists texts, the model may write any of them. The first is the usual one.
"""

import hashlib
import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

from logitgate_grammar import (
    Alternatives,
    Arguments,
    Concatenation,
    JsonSchema,
    JsonText,
    Marker,
    Regex,
    Source,
    Text,
)
from logitgate_grammar.sources import BareJson, KeyOrder, TaggedJson

NAME, INDEX, ID = "@name@", "@index@", "@id@"
"""These stand for a tool's name, a call's number, and an id that the model makes up."""
_MADE_UP = {INDEX: Regex("[0-9]{1,4}"), ID: Regex("[A-Za-z0-9]{9}")}
Vouch = Callable[[str], str]
"""Takes a format's own text, whose control tokens must be real in a prompt."""


def spell(
    texts: Sequence[str], markers: Sequence[str], name: str = "", beside_json: bool = False
) -> Source:
    """Any of `texts`. `beside_json` says that a JSON answer could be written in their place."""
    special = re.compile(f"({'|'.join(map(re.escape, [*markers, *_MADE_UP]))})")

    def source(piece: str) -> Source:
        if piece in markers or piece in _MADE_UP:
            return _MADE_UP.get(piece) or Marker(piece)
        kind = JsonText if beside_json and piece.startswith("{") else Text
        return kind(piece.replace(NAME, name))

    options = [Concatenation([*map(source, filter(None, special.split(text)))]) for text in texts]
    return Alternatives(options) if len(options) > 1 else options[0]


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


_AS_JSON = AsJson()


@dataclass(frozen=True)
class CallFormat:
    """A turn's calls are an opening, a head, arguments and a tail for each, and a closing."""

    name: str
    heads: tuple[str, ...]
    tails: tuple[str, ...]
    triggers: tuple[str, ...]
    """Text that can only be the beginning of the calls."""
    markers: tuple[str, ...]
    """What is written as a special token, where the vocabulary has one."""
    arguments: AsJson | InTags | WithBareKeys = _AS_JSON
    openings: tuple[str, ...] = ("",)
    separators: tuple[str, ...] = ("",)
    """Empty if a turn holds one call at most."""
    closings: tuple[str, ...] = ("",)
    follows_text: bool = True
    """Whether calls may come after some text, and not only in its place."""
    interrupts_thoughts: bool = False
    """Whether its models may begin a call before they have closed a thought, where it is lost."""
    signs: tuple[str, ...] = ()
    """What gives away a template that cannot be made to write a call. By default, the markers."""
    call_id: str = ID
    result: str | None = "<tool_response>\n{}\n</tool_response>"
    """How a user's message carries a result, where the template cannot write calls.

    None if the result keeps its own role there.
    """

    def id_of(self, name: str, number: int) -> str:
        """For an earlier call. Some templates insist on a form, and some show it to the model."""
        return _filled(self.call_id, name, number)

    def write(self, calls: Sequence[tuple[str, Any]], vouch: Vouch = str) -> str:
        """Calls as the model would have written them. Arguments that are text stay as they are."""
        written = []
        for number, (name, arguments) in enumerate(calls):
            head, tail = (_filled(t[0], name, number, vouch) for t in (self.heads, self.tails))
            is_object = isinstance(arguments, dict)
            written.append(
                head
                + (self.arguments.write(arguments, vouch) if is_object else str(arguments))
                + tail
            )
        separator = vouch(self.separators[0]) if self.separators else "\n"
        return vouch(self.openings[0]) + separator.join(written) + vouch(self.closings[0])

    def instruction(self, tools: Sequence[object], vouch: Vouch = str) -> str:
        """For a chat template that does not show tools."""
        listed = (json.dumps(tool, ensure_ascii=False, separators=(",", ":")) for tool in tools)
        arguments = "{...}" if self.arguments is _AS_JSON else {"KEY": "VALUE"}
        example = self.write([("NAME", arguments)], vouch)
        return "\n".join(["You can call these tools:", *listed, "To call one, write:", example])


def _filled(text: str, name: str, number: int, vouch: Vouch = str) -> str:
    made_up = hashlib.sha256(f"{name}{number}".encode()).hexdigest()[:9]
    return name.join(map(vouch, text.replace(INDEX, str(number)).replace(ID, made_up).split(NAME)))


@dataclass(frozen=True)
class ThoughtFormat:
    """A thought is: an opening, free text, the closing and a gap. The answer or calls follow."""

    name: str
    openings: tuple[str, ...]
    closing: str
    markers: tuple[str, ...]
    sign: str
    """What gives away a template that cannot be made to write a thought."""
    gaps: tuple[str, ...] = ("",)
    """The longest come first."""
    answer_openings: tuple[str, ...] = ("",)
    """Before the content, even where there is no thought."""
    answer_closing: str = ""
    """It may follow the content, where there may be a thought."""
    efforts: Mapping[str, str] = field(default_factory=dict)
    """The template's `reasoning_effort` for each of ours, if it has one."""

    @property
    def tag(self) -> str:
        return self.openings[0].strip()

    @cached_property
    def answer_opening(self) -> Source | None:
        return spell(self.answer_openings, self.markers) if any(self.answer_openings) else None
