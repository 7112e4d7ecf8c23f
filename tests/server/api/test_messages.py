"""Anthropic's Messages API, through its SDK with strict validation."""

import json
from dataclasses import replace

import anthropic
import pytest
from pydantic import BaseModel

from logitgate.api.anthropic import routes
from logitgate.errors import EngineError
from logitgate.pipeline.pipeline import Pipeline
from logitgate.prompts.prompter import Prompter
from logitgate.settings import Settings
from tests.server.conftest import serving
from tests.server.helpers import HELLO, STORY, generic_call
from tests.server.scripted import MODEL

PATH = "/v1/messages"
TOOLS = [
    {"name": "write", "description": "Writes.", "input_schema": STORY},
    {"name": "now", "input_schema": {}},
]
ARGUMENTS = {"title": "Owls", "pages": 3}
CALL = generic_call("write", json.dumps(ARGUMENTS))
USE = {"type": "tool_use", "id": "toolu_1", "name": "write", "input": ARGUMENTS}
both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


class Story(BaseModel):
    title: str
    pages: int


def result(content, **more):
    return {"type": "tool_result", "tool_use_id": "toolu_1", "content": content, **more}


def events(client, **body):
    lines = client.http.post(PATH, json={"messages": HELLO, "stream": True, **body}).text
    pairs = [block.split("\n") for block in lines.strip().split("\n\n")]
    parsed = [json.loads(data.removeprefix("data: ")) for _, data in pairs]
    assert [name for name, _ in pairs] == [f"event: {event['type']}" for event in parsed]
    return parsed


@both_ways
def test_text_ends_by_itself_at_a_stop_sequence_or_at_the_limit(client, engine, stream):
    engine.script = "one two three"
    for fields, expected in [
        ({}, ("one two three", "end_turn", None)),
        ({"stop_sequences": ["x", " thr"]}, ("one two", "stop_sequence", " thr")),
        ({"max_tokens": 1}, ("one", "max_tokens", None)),
        ({"stop_sequences": ["one"]}, ("", "stop_sequence", "one")),
    ]:
        message = client.message(stream=stream, **fields)
        assert (message.content[0].text, message.stop_reason, message.stop_sequence) == expected


def test_a_class_is_parsed_and_our_own_fields_work(client, engine):
    engine.script = json.dumps(ARGUMENTS)
    asked = {"model": "m", "max_tokens": 99, "messages": HELLO, "output_format": Story}
    message = client.anthropic.messages.parse(**asked, extra_body={"confidence": True})
    assert message.parsed_output == Story(**ARGUMENTS)
    assert set(message.confidence) == {"/title", "/pages"}
    assert client.message(choice=["yes"]).content[0].text == "yes"
    *_, last, _ = events(client, json_schema=STORY, max_tokens=13)
    assert last["delta"]["stop_reason"] == "max_tokens" and last["closed_at"] is not None


@both_ways
def test_text_and_calls_are_blocks(client, engine, stream):
    engine.script = f"Sure.{CALL}{generic_call('now', '{}')}"
    message = client.message(stream=stream, tools=TOOLS)
    text, *calls = message.content
    assert (text.text, message.stop_reason) == ("Sure.", "tool_use")
    assert [(call.name, call.input) for call in calls] == [("write", ARGUMENTS), ("now", {})]


@pytest.mark.parametrize(
    ("choice", "names"),
    [
        ({"type": "any", "disable_parallel_tool_use": True}, ["write"]),
        ({"type": "tool", "name": "now"}, ["now"]),
        ({"type": "none"}, []),
    ],
)
def test_tool_choice(client, engine, choice, names):
    engine.script = CALL * 2
    blocks = client.message(tools=TOOLS, tool_choice=choice).content
    assert [block.name for block in blocks if block.type == "tool_use"] == names


@both_ways
def test_a_call_that_is_cut_off_never_shows(client, engine, stream):
    engine.script, counts = CALL * 2, set()
    for budget in range(14, 60, 3):
        message = client.message(stream=stream, tools=TOOLS, max_tokens=budget)
        calls = [block.input for block in message.content if block.type == "tool_use"]
        assert calls == [ARGUMENTS] * len(calls)
        counts.add((len(calls), message.stop_reason))
    assert {(0, "max_tokens"), (1, "max_tokens")} <= counts


@both_ways
@pytest.mark.parametrize("display", ["summarized", "omitted"])
def test_thinking_has_a_signature_and_can_be_sent_back(engine, stream, display):
    template = "{% for m in messages %}{{ m.reasoning_content }}|{{ m.content }}\n{% endfor %}"
    prompter = Prompter.from_pretrained(MODEL, chat_template=template)
    engine.script = "<think>\nHm, é.</think>\n\nHi"
    with serving(Pipeline(Settings(model=MODEL), engine, prompter)) as client:
        thinking = {"type": "enabled", "budget_tokens": 1024, "display": display}
        message = client.message(stream=stream, thinking=thinking)
        thought, text = message.content
        assert thought.signature and text.text == "Hi"
        assert thought.thinking == ("" if display == "omitted" else "Hm, é.")
        assert message.usage.output_tokens_details.thinking_tokens > 0
        client.message([*HELLO, message.to_param(), *HELLO])
        assert "Hm, é.|Hi" in engine.prompt


def test_a_model_thinks_only_if_asked_and_adaptive_forces_none(client_with, engine):
    engine.script = "<think>Hm</think>\n\nHi"
    adaptive = {"thinking": {"type": "adaptive"}, "output_config": {"effort": "high"}}
    thinker = client_with(reasoning_format="think")
    assert [block.type for block in thinker.message(**adaptive).content] == ["thinking", "text"]
    assert [block.type for block in thinker.message().content] == ["text"]
    engine.script = "Hi"
    for client in (client_with(), client_with(reasoning_format="none")):
        assert [block.text for block in client.message(**adaptive).content] == ["Hi"]


def test_a_warning_about_the_effort_names_the_field_that_was_sent(client_with):
    adaptive = {"thinking": {"type": "adaptive"}, "output_config": {"effort": "high"}}
    [warning] = client_with(reasoning_format="think").message(max_tokens=1, **adaptive).warnings
    assert warning.startswith("output_config.effort is not used")


def agents_request(messages, attribution):
    cached = {"cache_control": {"type": "ephemeral"}}
    return {
        "model": "claude",
        "max_tokens": 32_000,
        "system": [
            {
                "type": "text",
                "text": f"x-anthropic-billing-header: cc_version=2; cch={attribution};",
            },
            {"type": "text", "text": "You code.", **cached},
        ],
        "messages": messages,
        "tools": [TOOLS[0] | cached, {"type": "web_search_20250305", "name": "web_search"}],
        "thinking": {"type": "adaptive", "novel": 1},
        "output_config": {"effort": "high", "task_budget": {}},
        "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
        "metadata": {"user_id": "u"},
    }


@pytest.mark.parametrize(
    "template",
    [
        None,
        "{% for m in messages if m.role == 'system' %}{{ m.content }}{% endfor %}"
        "{% for m in messages if m.role != 'system' %}\n{{ m.role }}: {{ m.content }}{% endfor %}"
        "\nassistant:",
    ],
    ids=["own", "hoisting"],
)
def test_an_agents_turns_each_go_on_from_the_last_prompt(engine, template):
    prompter = Prompter.from_pretrained(MODEL, chat_template=template)
    messages, last = [*HELLO], ""
    with serving(Pipeline(Settings(model=MODEL), engine, prompter)) as client:
        for turn in range(3):
            messages += [{"role": "system", "content": f"Rule {turn}."}]
            reply = client.http.post(f"{PATH}?beta=true", json=agents_request(messages, turn))
            assert reply.is_success, reply.text
            assert engine.prompt.startswith(last) and f"Rule {turn}." in engine.prompt[len(last) :]
            last = engine.prompt
            messages += [
                {"role": "assistant", "content": [{"type": "redacted_thinking", "data": "x"}, USE]},
                {"role": "user", "content": [result("Done.")]},
            ]
    assert "billing" not in last and "You code." in last
    warnings = " ".join(reply.json()["warnings"])
    for name in ("context_management", "thinking.novel", "task_budget", "web_search", "redacted"):
        assert name in warnings


def test_results_documents_and_examples_reach_the_model(client, engine):
    source = {"type": "text", "media_type": "text/plain", "data": "Owls hoot."}
    document = {"type": "document", "title": "Birds", "source": source}
    told = [result([{"type": "text", "text": "No disk."}], is_error=True), document]
    messages = [*HELLO, {"role": "assistant", "content": [USE]}, {"role": "user", "content": told}]
    client.message(messages, tools=[TOOLS[0] | {"input_examples": [{"title": "Bats"}]}])
    for text in ("Bats", json.dumps(ARGUMENTS), "Error:\n\nNo disk.", "Birds\nOwls hoot."):
        assert text in engine.prompt


def test_a_last_message_from_the_assistant_is_continued(client, engine):
    client.message([*HELLO, {"role": "assistant", "content": "Well,"}], token_healing=False)
    assert engine.prompt.endswith("Well,")


@both_ways
def test_usage_agrees_with_the_count_and_sets_cache_reads_apart(client, engine, stream):
    engine.tamper = lambda step: replace(step, cached_tokens=16)
    asked = {"messages": HELLO, "system": "Be kind.", "tools": TOOLS}
    usage = client.message(stream=stream, **asked).usage
    count = client.anthropic.messages.count_tokens(model="m", **asked).input_tokens
    assert (usage.input_tokens, usage.cache_read_input_tokens) == (count - 16, 16)


PDF = {"type": "document", "source": {"type": "base64", "data": "JVBERi0="}}


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"messages": [{"role": "user", "content": "word " * 600}]}, "Prompt is too long"),
        ({"system": "word " * 6000}, "Prompt is too long"),
        ({"messages": [{"role": "user", "content": [PDF]}]}, "PDFs"),
        ({"messages": [{"role": "user", "content": [USE]}]}, "needs the role assistant"),
        ({"messages": [{"role": "user", "content": [{"type": "text"}]}]}, "content[0].text"),
        ({"tools": [{"name": "a"}]}, "tools[0].input_schema"),
        ({"tools": TOOLS, "tool_choice": {"type": "tool", "name": "x"}}, "not among the tools"),
        ({"output_config": {"format": {"type": "json_schema", "schema": {"type": "x"}}}}, "format"),
        ({"thread": {"type": "continue"}}, "stores nothing"),
    ],
)
def test_errors_have_anthropics_shape(client, body, words):
    reply = client.http.post(PATH, json={"messages": HELLO, **body})
    error = anthropic.types.ErrorResponse.model_validate(reply.json())
    assert (reply.status_code, error.error.type) == (400, "invalid_request_error")
    assert words in error.error.message and error.request_id == reply.headers["x-request-id"]


def test_the_key_may_come_in_either_header(client_with):
    client = client_with(api_keys="k")
    with pytest.raises(anthropic.AuthenticationError) as caught:
        client.message()
    assert caught.value.body["error"]["type"] == "authentication_error"
    for headers in ({"x-api-key": "k"}, {"x-api-key": "dummy", "authorization": "Bearer k"}):
        assert client.http.post(PATH, json={"messages": HELLO}, headers=headers).is_success


def test_a_late_failure_is_an_error_event(client, engine):
    engine.script, engine.failure = "a b", EngineError("It broke.")
    with pytest.raises(anthropic.APIStatusError, match="api_error"):
        client.message(stream=True)


def test_a_silent_stream_has_pings(client, engine, monkeypatch):
    monkeypatch.setattr(routes, "PING_SECONDS", 0.01)
    engine.script, engine.stalls = "a b", True
    with client.http.stream("POST", PATH, json={"messages": HELLO, "stream": True}) as reply:
        assert any(line == "event: ping" for line in reply.iter_lines())
