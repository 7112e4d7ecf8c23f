import io

import pytest
from hypothesis import given
from ruamel.yaml import YAML

from logitgate.pipeline.named_constraints import parse_yaml_schema, read_constraint
from logitgate_grammar import Regex
from tests.grammar import strategies


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        ("[0-9]+ \t\r\n \r\n", "[0-9]+"),
        (" \n\n[0-9]+\xa0", "[0-9]+"),
        (" yes| no\n", " yes| no"),
        ("a\\  \n", "a\\ "),
        ("a\\\\ \n", "a\\\\"),
        ("a\\\n", "a\\"),
    ],
)
def test_a_pattern_ends_before_its_trailing_blanks(tmp_path, text, pattern):
    (tmp_path / "a.regex").write_bytes(text.encode())
    assert read_constraint(tmp_path / "a.regex") == Regex(pattern)


@pytest.mark.parametrize(
    ("text", "schema"),
    [
        ("type: [string, null]", {"type": ["string", "null"]}),
        ("anyOf:\n- type: null\n- type: [~]", {"anyOf": [{"type": "null"}, {"type": ["null"]}]}),
        ("properties: {enum: {type: NULL}}", {"properties": {"enum": {"type": "null"}}}),
        ("type:", {"type": None}),
        ("const: {type: null}", {"const": {"type": None}}),
        ("enum: [{required: [1]}]", {"enum": [{"required": [1]}]}),
        (
            "{properties: {1.10: true, True: true, null: true}, required: [1.10, True, null]}",
            {
                "properties": {"1.10": True, "True": True, "null": True},
                "required": ["1.10", "True", "null"],
            },
        ),
        ("dependentRequired: {1: [2]}", {"dependentRequired": {"1": ["2"]}}),
        ("{title: 2024, pattern: 1.0}", {"title": "2024", "pattern": "1.0"}),
        ("required: true", {"required": True}),
        (
            "{type: [string, null], enum: [3.10, true, null]}",
            {"type": ["string", "null"], "enum": ["3.10", "true", None]},
        ),
        ("{type: [string, integer], const: 1}", {"type": ["string", "integer"], "const": 1}),
        (
            "{not: &a {type: null}, items: {<<: *a, title: b}}",
            {"not": {"type": "null"}, "items": {"type": "null", "title": "b"}},
        ),
    ],
)
def test_yaml_is_text_where_a_keyword_takes_only_text(text, schema):
    assert parse_yaml_schema(text) == schema


def test_yaml_that_contains_itself_is_refused():
    with pytest.raises(ValueError, match="Circular"):
        parse_yaml_schema("&a {items: *a}")


@given(strategies.schemas.filter(lambda schema: "'string'" not in repr(schema)))
def test_a_schema_survives_being_saved_as_yaml(schema):
    YAML(typ="safe", pure=True).dump(schema, saved := io.StringIO())
    assert parse_yaml_schema(saved.getvalue().replace("type: 'null'", "type: null")) == schema
