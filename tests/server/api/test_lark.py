import json
from dataclasses import replace

import pytest

from logitgate.settings import Limits
from logitgate.workers.limits import LimitError, check_source
from logitgate_grammar import JsonSchema, LarkGrammar, Named
from tests.grammar.notations.test_lark import PATCH, PATCHES
from tests.server.helpers import HELLO, generic_call

VERDICT = {"properties": {"why": {"type": "string", "format": "excuse"}}, "required": ["why"]}
GRAMMAR = f'start: "RESULT " body "."\nbody: %json {json.dumps({"type": "object", **VERDICT})}'


def test_an_answer_with_inline_json_is_all_content(client, engine):
    engine.script = 'RESULT {"why": "it is late and we are all very tired"}.'
    assert client.text(lark=GRAMMAR) == engine.script
    assert client.streamed(structured_outputs={"grammar": GRAMMAR}).message.content == engine.script
    text = client.text(lark=GRAMMAR, max_tokens=12)
    assert json.loads(text.removeprefix("RESULT ").removesuffix("."))["why"].startswith("it")


def test_the_warnings_of_inline_json_reach_the_caller(client):
    reply = client.http.post("/v1/chat/completions", json={"messages": HELLO, "lark": GRAMMAR})
    (warning,) = reply.json()["warnings"]
    assert "%json at line 2" in warning and "excuse" in warning


def test_an_undefined_rule_is_refused_with_its_line(client):
    body = {"messages": HELLO, "lark": 'start: a\na: "x" b'}
    error = client.http.post("/v1/chat/completions", json=body).json()["error"]
    assert error["message"] == "Invalid lark: At line 2, column 8: the rule 'b' is not defined."


@pytest.mark.parametrize(
    ("limit", "schema"),
    [
        ({"max_members": 1}, {"enum": [1, 2]}),
        ({"max_pattern_chars": 1}, {"pattern": "ab"}),
        ({"max_schema_bytes": 5}, {"title": "a"}),
        ({"max_schema_depth": 1}, {"items": {"items": {}}}),
    ],
)
def test_the_limits_on_schemas_cover_inline_json(limit, schema):
    text, limits = json.dumps(schema), Limits(**limit)
    check_source(LarkGrammar(f'start: "%json"  # %json {text}'), limits)
    with pytest.raises(LimitError) as alone:
        check_source(JsonSchema(schema), limits)
    with pytest.raises(LimitError) as inline:
        check_source(Named(LarkGrammar(f"start: a\na: %json {text}"), "a"), limits)
    assert str(inline.value) == f"In the %json at line 2: {alone.value}"


@pytest.mark.parametrize(
    ("definition", "text"), [(PATCHES, PATCH), (GRAMMAR, 'RESULT {"why": "a \\"b\\""}.')]
)
def test_a_custom_tools_input_keeps_its_quotes_and_line_breaks(client, engine, definition, text):
    grammar = {"type": "grammar", "grammar": {"syntax": "lark", "definition": definition}}
    tools = [{"type": "custom", "custom": {"name": "edit", "format": grammar}}]
    engine.script = generic_call("edit", f'{{"input": "{text}"}}') * 2
    calls = client.choice(tools=tools, max_tokens=300).message.tool_calls
    assert [call.custom.input for call in calls] == [text, text]


def test_inline_json_gets_undeclared_keys_only_on_request(client, engine):
    engine.script = 'RESULT {"why": "a", "how": 1}.'
    assert "how" not in client.text(lark=GRAMMAR, max_tokens=40)
    assert client.text(lark=GRAMMAR, extra_keys=True) == engine.script


@pytest.mark.parametrize("field", ["lark", "template"])
def test_inline_json_has_the_final_check(client, engine, vocabulary, field):
    grammar = 'start: <file_sep> (%json {"type": "integer", "maximum": 5} ";")+'
    asked = {"lark": grammar, "template": ["n=", {"name": "n", "lark": grammar}]}[field]
    body = {"messages": HELLO, field: asked, "logit_bias": {"2": 100}, "jump_forward": False}
    body["seed"] = 0  # an answer of only negative numbers would stay valid
    assert client.http.post("/v1/chat/completions", json=body).is_success
    digits, (nine,) = set(vocabulary.encode("012345")), vocabulary.encode("9")
    engine.tamper = lambda step: replace(
        step, tokens=tuple(nine if token in digits else token for token in step.tokens)
    )
    reply = client.http.post("/v1/chat/completions", json=body)
    assert (reply.status_code, reply.json()["error"]["code"]) == (500, "invalid_answer")
