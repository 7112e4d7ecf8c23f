"""`stream_options.include_values`."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from logitgate.pipeline.output.json_scanner import JsonScanner
from logitgate.pipeline.pipeline import Pipeline
from logitgate.settings import Settings
from logitgate_grammar.pointers import json_pointer
from tests.server.conftest import serving
from tests.server.helpers import HELLO, STORY, as_tool, generic_call, values_of
from tests.server.scripted import MODEL

OPTIONS = {"stream_options": {"include_values": True}}
TEXTS = st.text('a/~"\\\n é🦉', max_size=4)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-99, 999) | st.sampled_from([0.5, -12.25]) | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=8,
)


def in_order(value, pointer=""):
    """Each value with its pointer, after those that it holds."""
    keys = value if isinstance(value, dict) else range(len(value)) if type(value) is list else ()
    inner = [each for key in keys for each in in_order(value[key], pointer + json_pointer(key))]
    return [*inner, (pointer, value)]


def pairs(values):
    return [(each["pointer"], each["value"]) for each in values]


@pytest.fixture(scope="module")
def served(shared_engine, prompter):
    with serving(Pipeline(Settings(model=MODEL), shared_engine, prompter)) as client:
        yield client


@given(JSON, st.sampled_from([None, 1]), st.integers(1, 5))
def test_the_scanner_finds_each_value_however_the_text_is_cut(value, indent, size):
    text, scanner = json.dumps(value, indent=indent, ensure_ascii=False).encode(), JsonScanner()
    found = [v for at in range(0, len(text), size) for v in scanner.read(text[at : at + size])]
    found += scanner.read(b"", is_last=True)
    assert [(each.pointer, json.loads(each.text)) for each in found] == in_order(value)


@given(JSON, st.integers(2, 60), st.sampled_from(["close", "truncate"]), st.booleans())
def test_the_values_are_the_whole_answer_under_any_budget(
    served, shared_engine, value, budget, on_length, is_call
):
    shared_engine.reset()
    shared_engine.script, fields = json.dumps(value, ensure_ascii=False), {"json_schema": True}
    if is_call:
        shared_engine.script = generic_call("f", f'{{"a": {shared_engine.script}}}')
        tool = as_tool("f", {"type": "object", "properties": {"a": {}}})
        fields, budget = {"tools": [tool], "tool_choice": "required"}, budget + 12
    fields |= {"max_tokens": budget, "on_length": on_length, "confidence": True, "seed": 0}
    sent, whole = served.values(**fields), served.choice(**fields)
    assert len({each["pointer"] for each in sent}) == len(sent)
    calls = [call.function.arguments for call in whole.message.tool_calls or ()]
    is_cut_off = whole.finish_reason == "length" and whole.closed_at is None
    if calls or not (is_call or is_cut_off):
        assert pairs(sent) == in_order(json.loads(calls[0] if calls else whole.message.content))
        assert {
            v["pointer"]: v["confidence"] for v in sent if "confidence" in v
        } == whole.confidence
    else:
        assert pairs(sent) == in_order({"a": value} if is_call else value)[:-1][: len(sent)]


def test_a_value_comes_with_the_chunk_that_ends_it(client, engine):
    engine.script, text = '["ab cd", "ef gh"]', ""
    for chunk in client.chunks(json_schema=True, **OPTIONS):
        text += chunk.choices[0].delta.content or ""
        if ("/0", "ab cd") in pairs(values_of([chunk])):
            break
    assert text.startswith('["ab cd"') and "ef" not in text


def test_a_value_has_its_conflict_and_its_quote(client, engine):
    name = {"type": "string", "x-quote": True}
    row = {"properties": {"who": {"$ref": "#/$defs/N"}, "note": {"type": "string"}}}
    row["properties"]["age"] = {"type": ["integer", "null"], "maximum": 99}
    schema = {"type": "array", "items": row, "$defs": {"N": name}}
    engine.shows_wishes = True
    engine.script = '[{"who": "Ann", "note": "Ann"}, {"who": "Ann", "age": 250}]'
    messages = [{"role": "user", "content": "Ann met Ann, and Ann is 250."}]
    chunks = client.chunks(messages, json_schema=schema, **OPTIONS)
    sent = {each["pointer"]: each for each in values_of(chunks)}
    quotes = {pointer: each["quote"] for pointer, each in sent.items() if "quote" in each}
    assert quotes == chunks[-1].choices[0].quotes and list(quotes) == ["/0/who", "/1/who"]
    assert quotes["/0/who"]["start"] < quotes["/1/who"]["start"]
    assert (sent["/1/age"]["value"], sent["/1/age"]["overruled"]["wanted"]) == (None, "250")


def test_values_name_their_call_or_slot(client, engine):
    engine.script = "So." + generic_call("f", '{"title": "a", "pages": 1}') * 2
    sent = client.values(tools=[as_tool("f", STORY)])
    expected = [(call, pointer) for call in (0, 1) for pointer in ("/title", "/pages", "")]
    assert [(each["tool_call"], each["pointer"]) for each in sent] == expected
    engine.script = "n=12, w=ab"
    slots = [{"name": "n", "json_schema": {"type": "integer"}}, {"name": "w", "regex": "[a-z]+"}]
    sent = client.values(template=["n=", slots[0], ", w=", slots[1]])
    assert [(each["slot"], each["value"]) for each in sent] == [("n", 12), ("w", "ab")]


@pytest.mark.parametrize("is_call", [False, True])
def test_responses_and_messages_have_them_too(client, engine, is_call):
    story = {"title": "a", "pages": 1}
    engine.script = generic_call("f", json.dumps(story)) if is_call else json.dumps(story)
    tool = {"name": "f", "parameters": STORY, "input_schema": STORY}
    body = OPTIONS | (
        {"tools": [tool | {"type": "function"}]} if is_call else {"json_schema": STORY}
    )
    events = client.sdk.responses.create(model="m", input="Hi", stream=True, extra_body=body)
    assert pairs(values_of(events)) == in_order(story)
    body |= {"tools": [tool]} if is_call else {}
    asked = {"model": "m", "max_tokens": 99, "messages": HELLO, "stream": True}
    assert pairs(values_of(client.anthropic.messages.create(**asked, extra_body=body))) == in_order(
        story
    )


def test_free_text_has_none(client):
    assert client.refusal(stream=True, **OPTIONS)["param"] == "stream_options.include_values"


def test_a_custom_tools_input_has_one_confidence_whatever_it_escapes(client, engine):
    engine.script = generic_call("f", json.dumps({"input": 'a\n"b"\n\\ c d e'}))
    tool = {"type": "custom", "custom": {"name": "f"}}
    fields = {"tools": [tool], "tool_choice": "required", "confidence": True}
    body = {"messages": HELLO, "stream": True, **fields, **OPTIONS}
    lines = client.http.post("/v1/chat/completions", json=body).text.split("\n\n")[:-2]
    chunks = [json.loads(line.removeprefix("data: ")) for line in lines]
    [sent] = [value for chunk in chunks for value in chunk.get("values", ())]
    assert {"": sent["confidence"]} == chunks[-1]["choices"][0]["confidence"]
