"""Key order and undeclared keys, by default, by a request's fields and by the settings."""

import json

import pytest

from tests.server.helpers import as_tool, calls_of, generic_call

NUMBERS = {name: {"type": "integer"} for name in "abc"}
SCHEMA = {"type": "object", "properties": NUMBERS, "required": ["a", "b"]}


def writes(client, engine, keys, schema=SCHEMA, **fields):
    engine.script = json.dumps(dict.fromkeys(keys, 1))
    return client.text(json_schema=schema, max_tokens=40, seed=0, **fields) == engine.script


@pytest.mark.parametrize(
    ("fields", "possible"),
    [
        ({}, ["abc", "cab"]),
        ({"key_order": "schema"}, ["abc"]),
        ({"key_order": "any"}, ["abc", "cab", "bac"]),
        ({"extra_keys": True}, ["abc", "cab", "abz"]),
    ],
)
def test_a_request_or_a_setting_decides(client, client_with, engine, fields, possible):
    tried = ["abc", "cab", "bac", "abz"]
    assert [keys for keys in tried if writes(client, engine, keys, **fields)] == possible
    configured = client_with(**fields)
    assert [keys for keys in tried if writes(configured, engine, keys)] == possible


def test_a_schema_can_welcome_other_keys(client, engine):
    assert writes(client, engine, "abz", SCHEMA | {"additionalProperties": True})


def test_tools_go_by_the_same_fields(client, engine):
    engine.script = generic_call("f", arguments := '{"b": 1, "a": 1}')
    assert calls_of(client.choice(tools=[as_tool("f", SCHEMA)], key_order="any")) == [
        ("f", arguments)
    ]


def test_a_choice_is_shown_unless_it_is_long_or_unwanted(client, engine):
    client.chat(choice=["refund", "exchange"])
    assert "refund\nexchange" in engine.prompt
    client.chat(choice=["refund", "exchange"], show_schema=False)
    assert "exchange" not in engine.prompt
    client.chat(choice=[f"product {number}" for number in range(2000)])
    assert "product 7" not in engine.prompt


def test_a_pattern_and_a_named_grammars_description_are_shown(client, engine):
    client.chat(regex=r"\d{3}-x")
    assert r"regular expression: \d{3}-x" in engine.prompt
    client.chat(constraint="sql-select", max_tokens=20)
    assert "Answer in this form: One SQL SELECT statement" in engine.prompt
