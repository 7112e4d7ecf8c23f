"""`overruled`, `on_conflict` and `confidence` on every endpoint, whole and streamed."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from logitgate.pipeline.output.json_scanner import leaves
from logitgate.workers.decoder import chance_of
from logitgate_grammar.pointers import json_pointer
from tests.server.helpers import HELLO, STORY, as_format, as_tool, calls_of, generic_call
from tests.server.pipeline.test_drift import by_schema

TOTAL = {"type": "object", "properties": {"total": {"type": "integer", "maximum": 1000}}}
TOTAL["required"] = ["total"]
TOO_MUCH, ENOUGH = '{"total": 1250}', '{"total": 85}'
AGAIN = '{"total": 1250, "total": 999}'
REPORT = {"pointer": "/total", "keyword": "maximum", "wanted": "1250"}
TOOLS = [as_tool("pay", TOTAL), as_tool("refund", TOTAL)]
BODIES = {
    "/v1/chat/completions": {"messages": HELLO},
    "/v1/completions": {"prompt": "Total:\n", "token_healing": False},
    "/v1/responses": {"input": "Hello"},
}


@pytest.fixture(autouse=True)
def telling(engine):
    engine.shows_wishes, engine.script, engine.again = True, TOO_MUCH, AGAIN


def events(reply):
    lines = (line for line in reply.text.splitlines() if line.startswith("data: {"))
    return [json.loads(line.removeprefix("data: ")) for line in lines]


def ending(reply, stream):
    last = events(reply)[-1] if stream else reply.json()
    return last["choices"][0] if "choices" in last else last.get("response", last)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("path", BODIES)
def test_every_endpoint_reports_at_the_end(client, engine, path, stream):
    body = BODIES[path] | {"json_schema": TOTAL, "stream": stream}
    end = ending(client.http.post(path, json=body), stream)
    assert end["overruled"] == [REPORT] and "confidence" not in end
    engine.script = ENOUGH
    end = ending(client.http.post(path, json=body | {"confidence": True}), stream)
    assert "overruled" not in end
    assert end["confidence"] == {"/total": 0.5**4}, "the blank, two digits and the brace"


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("path", BODIES)
def test_an_error_can_take_its_place(client, path, stream):
    body = BODIES[path] | {"json_schema": TOTAL, "stream": stream, "on_conflict": "error"}
    reply = client.http.post(path, json=body)
    error = (events(reply)[-1] if stream else reply.json())["error"]
    assert reply.status_code == (200 if stream else 422)
    assert (error["code"], error["overruled"]) == ("overruled", [REPORT])
    assert error["message"] == "The model wanted '1250' for /total, which maximum forbids."


def test_a_request_overrides_the_servers_default(client_with, engine):
    client = client_with(on_conflict="error")
    body = {"messages": HELLO, "json_schema": TOTAL}
    assert client.http.post("/v1/chat/completions", json=body).status_code == 422
    assert client.text(json_schema=TOTAL, on_conflict="force") == '{"total": 999}'
    engine.script = ENOUGH
    assert client.text(json_schema=TOTAL) == ENOUGH


def test_a_call_is_named_by_its_index(client, engine):
    engine.script = generic_call("pay", ENOUGH) + generic_call("refund", TOO_MUCH)
    engine.again = engine.script.replace(TOO_MUCH, AGAIN)
    choice = client.choice(tools=TOOLS, confidence=True, seed=0)
    assert calls_of(choice) == [("pay", ENOUGH), ("refund", '{"total": 999}')]
    assert choice.overruled == [REPORT | {"tool_call": 1}]
    assert choice.confidence == {"/0/total": 0.5**4, "/1/total": 0}
    assert by_schema(client, "overruled") == {"tool:pay": 0, "tool:refund": 1}


def test_a_call_that_fails_can_never_be_run(client, engine):
    engine.script = generic_call("pay", TOO_MUCH)
    fields = {"on_conflict": "error", "stream": True}
    chat = client.http.post(
        "/v1/chat/completions", json={"messages": HELLO, "tools": TOOLS} | fields
    )
    choices = [choice for event in events(chat) for choice in event.get("choices", ())]
    calls = [call for choice in choices for call in choice["delta"].get("tool_calls", ())]
    assert "1" not in "".join(call["function"]["arguments"] for call in calls)
    assert not any(choice["finish_reason"] for choice in choices)
    tool = {"type": "function", "name": "pay", "parameters": TOTAL}
    response = client.http.post("/v1/responses", json={"input": "Pay", "tools": [tool]} | fields)
    assert not any(event.get("type", "").endswith(".done") for event in events(response))
    assert "/total in tool call 0" in events(response)[-1]["error"]["message"]
    assert by_schema(client, "overruled") == {"tool:pay": 2}


def test_a_slot_is_named(client, engine):
    engine.script = f"Bill: {TOO_MUCH}"
    slots = [{"name": "bill", "json_schema": TOTAL}, {"name": "a/b", "choice": ["x", "y"]}]
    choice = client.choice(template=["Bill: ", slots[0], " for ", slots[1]], confidence=True)
    assert choice.overruled == [REPORT | {"slot": "bill"}]
    assert list(choice.confidence) == ["/bill/total", "/a~1b"]


def test_thinking_is_no_value(client, engine):
    engine.script = f"<think>\nHm.</think>\n\n{TOO_MUCH}"
    engine.again = engine.script.replace(TOO_MUCH, AGAIN)
    choice = client.choice(json_schema=TOTAL, reasoning_effort="low", confidence=True)
    assert (choice.overruled, choice.confidence) == ([REPORT], {"/total": 0})


def test_a_trace_marks_the_narrowed_token(client):
    tokens = client.choice(json_schema=TOTAL, trace=True).tokens
    assert [token["text"] for token in tokens if token["origin"] == "conflict"] == ["9"]


def test_drift_counts_constraints_that_have_no_name(client):
    client.chat(json_schema=TOTAL)
    client.chat(json_schema=TOTAL | {"title": "Bill"})
    client.chat(structured_outputs={"json": STORY}, max_tokens=20)
    for options in (["a", "b"], ["c", "d"]):
        client.chat(choice=options)
    expected = {"(json_schema)": 1, "Bill": 1, "(structured_outputs.json)": 0, "(choice)": 0}
    assert by_schema(client, "overruled") == expected
    assert by_schema(client, "answers")["(choice)"] == 2
    assert not any(by_schema(client, "changes").values())
    assert client.metric("logitgate_overruled_values_total") == 2


def test_confidence_needs_a_whole_constrained_answer(client, engine):
    assert client.refusal(confidence=True)["param"] == "confidence"
    engine.script = "yes"
    assert client.choice(choice=["yes", "no"], confidence=True).confidence == {"": 0.5}
    fields = {"response_format": as_format(STORY), "on_length": "truncate", "max_tokens": 5}
    assert not hasattr(client.choice(confidence=True, **fields), "confidence")


def test_tokens_that_differ_in_layout_pool_their_probability(engine):
    vocabulary = engine.model.vocabulary
    texts = ['",', '"}', " more", ",", "\n", "0", " [", ' ["']
    comma, brace, more, end, line, zero, bracket, healed = (vocabulary.encode(t)[0] for t in texts)
    top_probs = {comma: 0.25, brace: 0.125, more: 0.0625, end: 0.03125, line: 0.5, zero: 0.01}
    chances = [chance_of(token, token, top_probs, vocabulary) for token in (comma, more, end, zero)]
    assert chances == [0.375, 0.0625, 0.53125, 0.01]
    assert chance_of(end, zero, top_probs, vocabulary) == 0.53125
    assert chance_of(healed, bracket, {bracket: 0.9, healed: 0.1}, vocabulary) == 0.9


JSON = st.recursive(
    st.none() | st.booleans() | st.floats(-1e30, 1e30) | st.text('"\\[{,:/~é\n'),
    lambda inner: st.lists(inner) | st.dictionaries(st.text('"\\[{,:/~é'), inner),
)


@given(JSON, st.sampled_from([None, 0, 2]))
def test_every_leaf_is_found_where_it_is(value, indent):
    def expected(value, *path):
        if not value or not isinstance(value, dict | list):
            return [(json_pointer(*path), value)]
        members = value.items() if isinstance(value, dict) else enumerate(value)
        return [leaf for key, member in members for leaf in expected(member, *path, key)]

    text = json.dumps(value, indent=indent, ensure_ascii=False).encode()
    found = [(leaf.pointer, json.loads(text[leaf.start : leaf.end])) for leaf in leaves(text)]
    assert found == expected(value)
