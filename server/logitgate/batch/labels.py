"""What is asked about each row, and the cells that a reply becomes."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

from pydantic import PydanticUserError

from logitgate.batch.tables.members import members_of
from logitgate.client import bodies
from logitgate.client.picked import Picked
from logitgate.client.results import read_decision, read_result
from logitgate_grammar import JsonSchema, dump_source
from logitgate_grammar.classes import WithDecimalPatterns

_REST = "answer"
_OPENERS = ("allOf", "anyOf", "oneOf", "if", "$ref", "patternProperties", "dependentSchemas")
_OPEN_IF_TRUE = ("additionalProperties", "unevaluatedProperties", "minProperties")


class Label(NamedTuple):
    cells: list[str | None]
    """As JSON text."""
    confidence: Mapping[str, float]
    """By JSON Pointer."""
    doubts: list[str]


class Labeller(Protocol):
    path: str
    source: str | None
    """The constraint in full, since a request may give only its name."""
    columns: list[str]

    def body(self, messages: list[Any]) -> dict[str, Any]: ...

    def objection_to(self, reply: Any) -> str | None: ...

    def label(self, reply: Any) -> Label: ...

    def as_formerly(self) -> "Labeller":
        """As earlier releases made it of the same flags."""


class Extractor:
    """A column for each of a schema's fields, and one for any answer that is not just those."""

    path = bodies.CHAT

    def __init__(self, picked: Picked, fields: Mapping[str, Any]) -> None:
        self._picked, source = picked, picked.source
        self._options = fields
        self._request = {"temperature": 0, **picked.fields, **fields, "confidence": True}
        self.source: str | None = dump_source(source)
        self._is_json = isinstance(source, JsonSchema)
        root = _root_of(source.schema) if isinstance(source, JsonSchema) else {}
        self.fields = _fields_of(root)
        self._has_rest = not (self.fields and _is_closed(root))
        self.columns = [*self.fields, *[_REST] * self._has_rest]

    def body(self, messages: list[Any]) -> dict[str, Any]:
        return {**self._request, "messages": messages}

    def objection_to(self, reply: Any) -> str | None:
        return self._picked.objection_to(read_result(reply, str).text)

    def label(self, reply: Any) -> Label:
        result = read_result(reply, str)
        text = result.text if self._is_json else json.dumps(result.text, ensure_ascii=False)
        members = members_of(text) if text.startswith("{") else {}
        cells = [*map(members.get, self.fields), *[text] * self._has_rest]
        return Label(cells, result.confidence, result.doubts)

    def as_formerly(self) -> Labeller:
        """A class had pydantic's own schema. The class checks each saved answer again."""
        source, adapter = self._picked.source, self._picked.adapter
        if adapter and isinstance(source, JsonSchema):
            with suppress(PydanticUserError):  # then the class writes its schema itself
                schema = adapter.json_schema(schema_generator=WithDecimalPatterns)
                return Extractor(Picked(replace(source, schema=schema)), self._options)
        return self


class Classifier:
    path = bodies.DECISIONS
    source: str | None = None

    def __init__(self, question: dict[str, Any], fields: Mapping[str, Any]) -> None:
        self._request = {**fields, "questions": [question]}
        self.columns = ["decision", "probability"]

    def body(self, messages: list[Any]) -> dict[str, Any]:
        return {**self._request, "input": messages}

    def objection_to(self, reply: Any) -> None:
        """Every option is the user's own."""

    def label(self, reply: Any) -> Label:
        decision = read_decision(reply)
        chance = round(decision.confidence, 4)
        cells: list[str | None] = [json.dumps(decision.choice, ensure_ascii=False), str(chance)]
        return Label(cells, {"": chance}, [])

    def as_formerly(self) -> Labeller:
        return self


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
