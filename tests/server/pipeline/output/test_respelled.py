"""Respelled and declined values, whole and streamed, with logprobs, confidence and calls."""

import json
import math

import pytest

from tests.server.helpers import as_tool, calls_of, generic_call

MEMBERS = {
    "born": {"type": "string", "format": "date"},
    "note": {"type": "string"},
    "zip": {"type": "integer"},
    "age": {"type": ["integer", "null"], "minimum": 18},
}
PERSON = {"type": "object", "properties": MEMBERS, "required": [*MEMBERS]}
SAID = (
    r'{"born": "March 4, 1987", "note": "Malm\u00f6 is one of many towns", "zip": 02134, "age": 2}'
)
MEANT = '{"born": "1987-03-04", "note": "Malmö is one of many towns", "zip": 2134, "age": null}'
GIVEN = [{"role": "user", "content": "Born on March 4, 1987. Zip 02134. Her cat is 2."}]
REPORT = {"pointer": "/age", "keyword": "minimum", "wanted": "2"}
TOTAL = {"properties": {"total": {"type": "integer", "minimum": 0}}, "required": ["total"]}
TOTAL["type"] = "object"


@pytest.fixture(autouse=True)
def telling(engine):
    engine.shows_wishes, engine.script = True, SAID


@pytest.mark.parametrize("jump", [True, False])
def test_the_answer_has_the_values_and_the_model_its_own_text(client, engine, jump):
    for _ in ("cold", "warm"):
        reply = client.chat(GIVEN, json_schema=PERSON, jump_forward=jump, trace=True)
        (choice,) = reply.choices
        assert (choice.message.content, choice.overruled, engine.history) == (MEANT, [REPORT], SAID)
        assert "".join(token["text"] for token in choice.tokens) == MEANT
        assert reply.usage.completion_tokens <= len(engine.model.vocabulary.encode(MEANT)) + 4


def test_a_stream_holds_back_only_what_may_change(client):
    pieces = client.pieces(GIVEN, json_schema=PERSON)
    assert "".join(pieces) == MEANT
    assert {" one", " of", " many"} <= set(pieces)


def test_a_respelled_value_keeps_the_probability_of_what_the_model_wrote(client, engine):
    engine.script = '{"total": 007}'
    choice = client.choice(json_schema=TOTAL, logprobs=True, top_logprobs=1, confidence=True)
    entries = choice.logprobs.content
    assert "".join(entry.token for entry in entries) == choice.message.content == '{"total": 7}'
    assert [entry.logprob for entry in entries if entry.token in "7}"] == [-2, 0]
    assert all(entry.top_logprobs[0].token == entry.token for entry in entries)
    assert math.isclose(choice.confidence["/total"], 0.5**5), "the blank, three digits, the brace"


def test_a_value_that_the_budget_emptied_has_no_confidence(client, engine):
    engine.script = '{"note": "one of many"}'
    schema = {"type": "object", "properties": {"note": MEMBERS["note"]}, "required": ["note"]}
    choice = client.choice(json_schema=schema, confidence=True, max_tokens=5)
    assert (choice.message.content, choice.confidence) == ('{"note": ""}', {"/note": 0})


@pytest.mark.parametrize("role", ["system", "user"])
def test_a_value_of_the_input_that_cannot_be_held_fails_the_request(client, engine, role):
    engine.script = '{"total": -250}'
    messages = [{"role": role, "content": "The total is -250."}, {"role": "user", "content": "Go"}]
    reply = client.http.post(
        "/v1/chat/completions", json={"messages": messages, "json_schema": TOTAL}
    )
    assert (reply.status_code, reply.json()["error"]["code"]) == (422, "overruled")
    assert reply.json()["error"]["message"].startswith(
        "The input has '-250' for /total, which minimum forbids. Widen minimum"
    )
    assert client.choice(messages, json_schema=TOTAL, on_conflict="force").overruled


def test_a_value_that_only_the_model_has_said_fails_nothing(client, engine):
    engine.script = '{"total": -250}'
    messages = [{"role": "assistant", "content": "-250"}, {"role": "user", "content": "Again"}]
    assert client.choice(messages, json_schema=TOTAL).overruled[0]["wanted"] == "-250"


@pytest.mark.parametrize("streams", [False, True])
def test_the_arguments_of_calls_are_respelled(client, engine, streams):
    engine.script = generic_call("add", SAID) * 2
    choice = (client.streamed if streams else client.choice)(GIVEN, tools=[as_tool("add", PERSON)])
    assert [json.loads(text) for _, text in calls_of(choice)] == [json.loads(MEANT)] * 2
