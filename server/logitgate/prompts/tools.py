"""A request's tools, and the constraint that their calls meet in a family's format."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from logitgate.core.generation import JsonStyle
from logitgate.core.parts import Part, Parts, as_json
from logitgate.errors import RequestError
from logitgate.prompts.families.formats import AsJson, CallFormat, spell
from logitgate_grammar import (
    Alternatives,
    Concatenation,
    FreeText,
    JsonSchema,
    LarkGrammar,
    Regex,
    Repetition,
    Source,
)
from logitgate_grammar.json_schema.reading.repairs import repair

_NO_ARGUMENTS = {"type": "object", "properties": {}, "additionalProperties": False}
_OF_NO_ARGUMENTS = {"$schema", "description", "properties", "required", "title", "type"}
"""With only these, an empty list of properties means a function that takes nothing."""


@dataclass(frozen=True)
class Tool:
    name: str
    description: str | None
    source: JsonSchema | Regex | LarkGrammar
    """Of a function's arguments, or of a custom tool's input."""
    param: str
    is_custom: bool = False
    is_dispensable: bool = False
    """Whether the request goes on without it if its schema cannot be read."""

    @staticmethod
    def function(
        name: str, description: str | None, parameters: Any, param: str, style: JsonStyle
    ) -> "Tool":
        """Raises RequestError."""
        schema = _arguments(parameters or _NO_ARGUMENTS, param)
        return Tool(name, description, style.source(schema), param)

    @staticmethod
    def custom(
        name: str, description: str | None, grammar: Regex | LarkGrammar | None, param: str
    ) -> "Tool":
        return Tool(name, description, grammar or JsonSchema({"type": "string"}), param, True)

    def shown(self) -> dict[str, Any]:
        """Models know only functions, so a custom tool is one with the argument `input`."""
        match self.source:
            case JsonSchema(schema):
                parameters = schema
            case Regex(pattern):
                parameters = {"type": "string", "pattern": pattern}
            case LarkGrammar(text):
                about = (
                    f"Raw text with real line breaks and no escapes, in this Lark grammar: {text}"
                )
                parameters = {"type": "string", "description": about}
        if self.is_custom:
            properties = {"input": parameters}
            parameters = {"type": "object", "properties": properties, "required": ["input"]}
        return {"name": self.name, "description": self.description or "", "parameters": parameters}


def _arguments(schema: Any, param: str) -> dict[str, Any]:
    """The schema, narrowed to an object. Repairs are left to the compiler, which warns of them."""
    if not isinstance(schema, dict):
        raise RequestError(f"{param} must be a JSON Schema, not {schema!r:.80}.", param=param)
    root = _root_of(schema)
    # Up to draft 7, a keyword beside `$ref` is ignored.
    if root.get("type") is None and not {"$ref", "$schema"} <= schema.keys():
        root = _root_of(schema := {**schema, "type": "object"})
    kind = root.get("type", "object")
    if "object" not in (kind if isinstance(kind, list) else [kind]):
        message = f"{param} must describe an object, but its type is {kind!r:.80}."
        raise RequestError(message, param=param)
    if root.get("type") != "object" and "$ref" not in root:  # a generator has let it be null
        schema = repair(schema).schema | {"type": "object"}
    if schema.get("properties", True) in ({}, [], None) and root.keys() <= _OF_NO_ARGUMENTS:
        return {**schema, "additionalProperties": "required" in root and bool(schema["required"])}
    return dict(schema)


def _root_of(schema: dict[str, Any]) -> dict[str, Any]:
    """Repaired, and without its subschemas: those of many tools would take long."""
    root: dict[str, Any] = repair(
        {k: {} if type(v) is dict else v for k, v in schema.items()}
    ).schema
    return root


@dataclass(frozen=True)
class ToolUse:
    shown: tuple[Tool, ...]
    """Narrowing the choice leaves these alone, and so keeps the prompt in the prefix cache."""
    allowed: tuple[Tool, ...]
    mode: Literal["auto", "required"]
    parallel: bool


@dataclass(frozen=True)
class Calls:
    format: CallFormat
    parts: Parts
    beside_json: bool
    """Whether a JSON answer could be written in their place."""

    def source(self, use: ToolUse) -> Source:
        """One call or more."""
        format_ = self.format
        calls: Source = Alternatives([self._call(tool) for tool in use.allowed])
        if use.parallel and format_.separators:
            another = Concatenation([self._syntax(format_.separators), calls])
            calls = Concatenation([calls, Repetition(another)])
        opening, closing = self._syntax(format_.openings), self._syntax(format_.closings)
        return Concatenation([opening, calls, closing])

    def _syntax(self, texts: Sequence[str]) -> Source:
        return self.parts.add(spell(texts, self.format.markers), Part("syntax"))

    def _call(self, tool: Tool) -> Source:
        format_, parts = self.format, self.parts
        source: Source
        before, source, after = self._input(tool) if tool.is_custom else ("", tool.source, "")
        schema, written = as_json(source), None
        if schema and not tool.is_custom:
            source = written = format_.arguments.source(schema, format_.markers)
        heads = [head + before for head in format_.heads]
        naming = spell(heads, format_.markers, tool.name, self.beside_json)
        syntax = None if isinstance(written, JsonSchema) else written
        arguments = Part("arguments", tool.name, schema, syntax, is_custom=tool.is_custom)
        parts.given.append((tool.param, written or tool.source))
        return Concatenation(
            [
                parts.add(naming, Part("call", tool.name, is_custom=tool.is_custom)),
                parts.add(source, arguments),
                self._syntax([after + tail for tail in format_.tails]),
            ]
        )

    def _input(self, tool: Tool) -> tuple[str, Source, str]:
        """A custom tool's one argument. Only a grammar's text could run on into the next call."""
        source, (before, after) = tool.source, self.format.arguments.raw_input
        if isinstance(source, LarkGrammar):
            return before, source, after
        if isinstance(self.format.arguments, AsJson):
            if isinstance(source, Regex):
                source = JsonSchema({"type": "string", "pattern": f"^(?:{source.pattern})$"})
            return before.removesuffix('"'), source, after.removeprefix('"')
        closer = after.removesuffix("}").rstrip()
        if isinstance(source, Regex):
            return before, Regex(rf"(?![\s\S]*{_escaped(closer)})(?:{source.pattern})"), after
        return before, FreeText([closer]), after


def _escaped(text: str) -> str:
    return re.sub(r"[|\n]", lambda found: rf"\x{ord(found[0]):02x}", text)
