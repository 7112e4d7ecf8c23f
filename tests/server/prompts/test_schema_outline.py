from typing import Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from logitgate.prompts.schema_outline import outline

KEYWORDS = ["type", "properties", "required", "items", "enum", "anyOf", "$ref", "$defs", "title"]
KEYWORDS += ["additionalProperties", "patternProperties", "propertyNames"]
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["array", "object", "#"]),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(KEYWORDS), inner),
    max_leaves=12,
)


class Part(BaseModel):
    serial_number: str = Field(pattern="^P", description="as stamped on it")


class Machine(BaseModel):
    """A thing to repair."""

    state: Literal["new", "worn"]
    parts: list[Part] = Field(max_length=3)
    age: int | None = None


def test_an_outline_keeps_descriptions_bounds_and_definitions():
    assert outline(Machine.model_json_schema()) == (
        '{"state": "new" | "worn", "parts": [Part, ...] (maxItems 3), '
        '"age"?: integer | null (default null)} (A thing to repair., title "Machine")\n'
        'Part = {"serial_number": string (as stamped on it, pattern "^P")}'
    )


def test_a_quote_is_drawn_as_a_type():
    assert outline({"type": ["string", "null"], "x-quote": True}) == "quote | null"
    assert outline({"enum": ["string"], "x-quote": True}) == '"string" (x-quote true)'


@pytest.mark.parametrize(
    ("keywords", "drawn"),
    [
        ({"additionalProperties": {"type": "integer"}}, "{string: integer, ...}"),
        (
            {"additionalProperties": True, "maxProperties": 2},
            "{string: any, ...} (maxProperties 2)",
        ),
        ({"propertyNames": {"enum": ["a", "b"]}}, '{"a" | "b": any, ...}'),
        ({"propertyNames": {"$ref": "#/$defs/Day"}}, "{Day: any, ...}"),
        ({"patternProperties": {"^a": {"const": 1}}}, '{string (pattern "^a"): 1, ...}'),
        (
            {"properties": {"a": {}}, "additionalProperties": {"type": "null"}},
            '{"a"?: any, string: null, ...}',
        ),
        ({"additionalProperties": False}, "{}"),
        ({}, "object"),
    ],
)
def test_a_map_is_drawn_as_a_map(keywords, drawn):
    assert outline({"type": "object", **keywords}) == drawn


def test_what_cannot_be_drawn_is_quoted():
    schema = {"type": "array", "prefixItems": [{"const": 1}], "not": {"maxItems": 1}}
    assert outline(schema) == 'array (prefixItems [{"const":1}], not {"maxItems":1})'


@settings(derandomize=True, database=None, deadline=None)
@given(ANY_JSON)
def test_a_malformed_schema_is_outlined_too_and_left_unchanged(schema):
    before = repr(schema)
    assert isinstance(outline(schema), str)
    assert repr(schema) == before
