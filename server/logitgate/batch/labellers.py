"""What is asked about each row, and the cells that a reply becomes."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, Self

from pydantic import PydanticUserError

from logitgate.batch.tables.json_lines import members_of
from logitgate.client import bodies
from logitgate.client.bodies import GivenConstraint
from logitgate.client.results import read_decision, read_result
from logitgate.pipeline.output.flat_schema import FlatSchema
from logitgate_grammar import JsonSchema, Quote
from logitgate_grammar.classes import WithDecimalPatterns
from logitgate_grammar.pointers import json_pointer
from logitgate_grammar.sources import dump_source

_REST = "answer"
_OPENERS = ("allOf", "anyOf", "oneOf", "if", "$ref", "patternProperties", "dependentSchemas")
_OPEN_IF_TRUE = ("additionalProperties", "unevaluatedProperties", "minProperties")


class Label(NamedTuple):
    cells: dict[str, str | None]
    """As JSON text, by their columns."""
    pointers: Mapping[str, str]
    """Of each column's value."""
    confidence: Mapping[str, float]
    """By JSON Pointer."""
    doubts: list[str]
    quotes: Mapping[str, Quote] = {}

    def confidences_in(self, column: str) -> dict[str, float]:
        start = f"{self.pointers[column]}/"
        return {at: chance for at, chance in self.confidence.items() if f"{at}/".startswith(start)}

    def confidence_of(self, column: str) -> float:
        """That of its least likely value. A key that was left out has none, and is never unsure."""
        return min(self.confidences_in(column).values(), default=1)


class Extractor:
    """A column for each of a schema's fields, and one for any answer that is not just those."""

    path = bodies.CHAT

    def __init__(self, given: GivenConstraint, fields: Mapping[str, Any]) -> None:
        self._constraint, source = given, given.source
        self._options = fields
        self._request = {"temperature": 0, **given.fields, **fields, "confidence": True}
        self.source: str | None = dump_source(source)
        """The constraint in full, since a request may give only its name."""
        self._is_json = isinstance(source, JsonSchema)
        root = _root_of(source.schema) if isinstance(source, JsonSchema) else {}
        keys = _fields_of(root)
        self._pointers = {key: json_pointer(key) for key in keys}
        if not (keys and _is_closed(root)):
            self._pointers[f"model_{_REST}" if _REST in keys else _REST] = ""
        self.columns = self.fields = list(self._pointers)
        """`fields` are the columns that have a confidence."""
        self.quoted = list[str]()
        """Those that may hold a quote."""
        if isinstance(source, JsonSchema) and given.has_quotes:
            with suppress(Exception):  # a malformed schema is the server's to refuse
                flat = FlatSchema(source.schema)
                self.quoted = [name for name, at in self._pointers.items() if flat.may_be_quote(at)]

    def body(self, messages: list[Any]) -> dict[str, Any]:
        return {**self._request, "messages": messages}

    def objection_to(self, reply: Any) -> str | None:
        return self._constraint.objection_to(read_result(reply, str).text)

    def label(self, reply: Any) -> Label:
        result = read_result(reply, str)
        text = result.text if self._is_json else json.dumps(result.text, ensure_ascii=False)
        members = members_of(text) if text.startswith("{") else {}
        cells = {name: members.get(name) if at else text for name, at in self._pointers.items()}
        return Label(cells, self._pointers, result.confidence, result.doubts, result.quotes)

    def as_formerly(self) -> "Extractor":
        """As earlier releases made it of the same flags.

        A class had pydantic's own schema. The class checks each saved answer again.
        """
        source, adapter = self._constraint.source, self._constraint.adapter
        if adapter and isinstance(source, JsonSchema):
            with suppress(PydanticUserError):  # then the class writes its schema itself
                schema = adapter.json_schema(schema_generator=WithDecimalPatterns)
                return Extractor(GivenConstraint(replace(source, schema=schema)), self._options)
        return self


class Classifier:
    path = bodies.DECISIONS
    source: str | None = None

    def __init__(
        self, question: dict[str, Any], fields: Mapping[str, Any], shows_scope: bool
    ) -> None:
        self._request = {**fields, "questions": [question]}
        self.columns = ["decision", "probability", *["in_scope"] * shows_scope]
        self.fields = ["decision"]
        self.quoted = list[str]()

    def body(self, messages: list[Any]) -> dict[str, Any]:
        return {**self._request, "input": messages}

    def objection_to(self, reply: Any) -> None:
        """Every option is the user's own."""

    def label(self, reply: Any) -> Label:
        decision = read_decision(reply)
        chance = round(decision.confidence, 4)
        scope = decision.in_scope and float(f"{decision.in_scope:.4g}")
        values = zip(self.columns, (decision.choice, chance, scope), strict=False)
        cells: dict[str, str | None] = {n: json.dumps(v, ensure_ascii=False) for n, v in values}
        return Label(cells, {"decision": ""}, {"": chance}, [])

    def as_formerly(self) -> Self:
        return self


Labeller = Extractor | Classifier


def _root_of(schema: Any) -> dict[str, Any]:
    """pydantic puts a recursive class among the definitions."""
    match schema:
        case {"$ref": str(target), "$defs": dict(table), **rest} if not rest:
            schema = table.get(target.removeprefix("#/$defs/"), schema)
    return schema if isinstance(schema, dict) else {}


def _fields_of(root: dict[str, Any]) -> list[str]:
    """A malformed schema is the server's to refuse."""
    properties = root.get("properties")
    return list(properties) if isinstance(properties, dict) else []


def _is_closed(root: dict[str, Any]) -> bool:
    required = root.get("required")
    undeclared = isinstance(required, list) and set(map(str, required)) - set(root["properties"])
    is_open = any(key in root for key in _OPENERS) or any(
        root.get(key, False) not in (False, 0) for key in _OPEN_IF_TRUE
    )
    return root.get("type") == "object" and not (is_open or undeclared)
