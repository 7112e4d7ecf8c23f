import json
from dataclasses import replace

import pytest
from openai import APIError
from openai.types.responses import ResponseErrorEvent, ResponseFailedEvent
from pydantic import BaseModel

from logitgate.errors import EngineError
from tests.server.helpers import HELLO, generic_call
from tests.server.scripted import MODEL

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = [
    {"type": "function", "name": "weather", "parameters": CITY, "strict": False},
    {
        "type": "custom",
        "name": "dial",
        "format": {"type": "grammar", "syntax": "regex", "definition": "[0-9]+"},
    },
]
CALLS = generic_call("weather", '{"city": "Oslo"}') + generic_call("dial", '{"input": "12"}')


class Pet(BaseModel):
    name: str


def without_ids(response):
    return [item.model_dump(exclude={"id", "call_id"}) for item in response.output]


def test_the_sdk_parses_whole_and_streamed(client, engine):
    engine.script = '{"name": "Tom"}'
    request = {"model": MODEL, "input": "Hi", "instructions": "Be brief.", "text_format": Pet}
    whole = client.sdk.responses.parse(**request)
    with client.sdk.responses.stream(**request) as stream:
        assert stream.get_final_response().output_parsed == whole.output_parsed == Pet(name="Tom")
    assert engine.prompt.startswith("system\nBe brief.\n\nAnswer in JSON")
    assert whole.usage.total_tokens == whole.usage.input_tokens + whole.usage.output_tokens


def test_every_kind_of_item_is_streamed_in_order_and_can_be_replayed(client, engine):
    engine.script = f"<think>\nHm.</think>\nWait.{CALLS}"
    request = {"model": MODEL, "input": "Hi", "tools": TOOLS, "reasoning": {"effort": "low"}}
    whole = client.sdk.responses.create(**request)
    kinds = [item.type for item in whole.output]
    assert kinds == ["reasoning", "message", "function_call", "custom_tool_call"]

    events = list(client.sdk.responses.create(**request, stream=True))
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert (events[0].type, events[-1].type) == ("response.created", "response.completed")
    assert without_ids(events[-1].response) == without_ids(whole)
    opened = [e.output_index for e in events if e.type == "response.content_part.added"]
    assert opened == [0, 1]
    deltas = [event for event in events if event.type.endswith(".delta")]
    texts = ["".join(e.delta for e in deltas if e.output_index == index) for index in range(4)]
    assert texts == ["Hm.", "Wait.", '{"city": "Oslo"}', "12"]

    results = [
        {"type": f"{call.type}_output", "call_id": call.call_id, "output": call.name.upper()}
        for call in whole.output[2:]
    ]
    items = [{"role": "user", "content": "Hi"}, *whole.output, *results]
    client.sdk.responses.create(model=MODEL, input=items)
    assert f"assistant\nWait.\n{CALLS}\nuser\nThe tool returned: WEATHER" in engine.prompt


def test_a_call_that_is_cut_off_is_never_done(client, engine):
    engine.script = generic_call("weather", json.dumps({"city": "far " * 60}))
    request = {"model": MODEL, "input": "Hi", "tools": TOOLS, "max_output_tokens": 40}
    whole = client.sdk.responses.create(**request)
    assert (whole.status, whole.incomplete_details.reason) == ("incomplete", "max_output_tokens")
    assert whole.output == []
    kinds = [event.type for event in client.sdk.responses.create(**request, stream=True)]
    assert "response.function_call_arguments.delta" in kinds and kinds[-1] == "response.incomplete"
    assert not any(kind.endswith(".done") for kind in kinds)


def test_verbosity_is_asked_of_the_model(client, engine):
    client.sdk.responses.create(model=MODEL, input="Hi", text={"verbosity": "low"})
    assert engine.prompt.startswith("system\nBe brief.\n")


def test_a_closed_answer_is_valid_and_incomplete(client, engine):
    engine.script = json.dumps({"name": "far " * 60})
    response = client.sdk.responses.parse(
        model=MODEL, input="Hi", text_format=Pet, max_output_tokens=12
    )
    assert response.output_parsed.name.startswith("far")
    assert (response.status, response.closed_at) == ("incomplete", "/name")


IMAGE = [{"role": "user", "content": [{"type": "input_image", "image_url": "x"}]}]


@pytest.mark.parametrize(
    ("fields", "param", "words"),
    [
        ({"previous_response_id": "resp_1"}, "previous_response_id", "stores nothing"),
        ({"background": True}, "background", "stores nothing"),
        ({"top_logprobs": 2}, "top_logprobs", "not supported"),
        ({"input": IMAGE}, "input[0].content[0].image_url", "only text"),
        ({"input": [{"type": "item_reference", "id": "x"}]}, "input[0]", "item_reference"),
        ({"include": ["message.output_text.logprobs"]}, "include[0]", "reasoning"),
        ({"tools": [{"type": "web_search"}]}, "tools[0]", "web_search"),
        ({"tools": [{**TOOLS[0], "parameters": {"required": 1}}]}, "tools[0].parameters", "/req"),
        ({"text": {"format": {"type": "json_object"}}, "regex": "a"}, "regex", "text.format"),
        ({"input": "far " * 600}, "input", "context length"),
    ],
)
def test_what_is_lacking_is_refused(client, fields, param, words):
    error = client.refusal("/v1/responses", **{"input": "Hi", **fields})
    assert error["param"] == param and words in error["message"]


def test_each_event_is_named_by_its_type(client):
    lines = client.http.post("/v1/responses", json={"input": "Hi", "stream": True}).text.split("\n")
    assert lines[0] == "event: response.created"
    assert lines[1].startswith('data: {"type":"response.created"')


def test_a_deep_schema_is_echoed_in_a_whole_reply(client):
    schema = {"type": "null"}
    for _ in range(127):
        schema = {"type": "object", "properties": {"a": schema}}
    text = {"format": {"type": "json_schema", "name": "deep", "schema": schema}}
    reply = client.http.post(
        "/v1/responses", json={"input": "Hi", "text": text, "show_schema": False, "max_tokens": 9}
    )
    assert reply.json()["text"]["format"]["schema"] == schema


REQUIRED = """id object created_at completed_at status incomplete_details model previous_response_id
instructions output error tools tool_choice truncation parallel_tool_calls text top_p
presence_penalty frequency_penalty top_logprobs temperature reasoning usage max_output_tokens
max_tool_calls store background service_tier metadata safety_identifier prompt_cache_key"""


def events_of(client, **body):
    lines = client.http.post("/v1/responses", json={"input": "Hi", "stream": True, **body}).text
    return [json.loads(line[6:]) for line in lines.splitlines() if line.startswith("data: {")]


def test_each_response_has_the_fields_that_the_specification_requires(client):
    events = events_of(client, tools=[{"type": "function", "name": "f"}], prompt_cache_key="k")
    for response in (event["response"] for event in events if "response" in event):
        assert set(REQUIRED.split()) <= response.keys()
        assert {"description", "parameters", "strict"} <= response["tools"][0].keys()
        assert (response["temperature"], response["top_p"]) == (1, 1)
    assert response["completed_at"] >= response["created_at"]
    assert response["prompt_cache_key"] == "k"


def test_a_failure_is_an_error_event_and_then_a_failed_response(client, engine):
    engine.script, engine.failure = "One two", EngineError("It broke.")
    *_, error, failed = events = events_of(client)
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    assert ResponseErrorEvent.model_validate(error).message == "It broke."
    response = ResponseFailedEvent.model_validate(failed).response
    assert (response.status, response.error.code) == ("failed", "server_error")
    with pytest.raises(APIError, match="It broke"):
        list(client.sdk.responses.create(model=MODEL, input="Hi", stream=True))


def test_a_refusal_can_be_replayed(client, engine):
    refused = {"role": "assistant", "content": [{"type": "refusal", "refusal": "I cannot."}]}
    turns = [*HELLO, refused, *HELLO]
    client.sdk.responses.create(model=MODEL, input=turns)
    client.chat(turns)
    assert engine.jobs[0].prompt == engine.jobs[1].prompt
    assert "I cannot." in engine.prompt


@pytest.mark.parametrize("item", [{"type": "item_reference", "id": "msg_1"}, {"id": "msg_1"}])
def test_an_item_reference_gets_advice(client, item):
    assert "store: false" in client.refusal("/v1/responses", input=[*HELLO, item])["message"]


def test_truncation_drops_the_fewest_early_exchanges(client, engine):
    turns = [
        {"role": role, "content": f"{role}{n} " + "word " * 40}
        for n in range(9)
        for role in ("user", "assistant")
    ]
    body = {"instructions": "Be kind.", "input": turns[:-1], "max_output_tokens": 100}
    assert client.refusal("/v1/responses", **body)["code"] == "context_length_exceeded"
    response = client.sdk.responses.create(model=MODEL, truncation="auto", **body)
    assert engine.prompt.startswith("system\nBe kind.\nuser\nuser5 ")
    assert response.warnings == ["truncation dropped the earliest 5 of the exchanges."]


@pytest.mark.parametrize("constraint", [{}, {"regex": "[a-z]+"}, {"choice": ["forced"]}])
def test_prewarming_reads_the_prompt_and_writes_nothing(client, engine, constraint):
    engine.script = "one two three"
    engine.tamper = lambda step: replace(step, cached_tokens=3)
    asked = {"model": MODEL, "input": "Hello", "extra_body": constraint | {"cache_salt": "s"}}
    warming = {"prompt_cache_options": {"prewarm": True, "ttl": "30m"}}
    whole = client.sdk.responses.create(**asked, **warming)
    *_, last = client.sdk.responses.create(**asked, **warming, stream=True)
    answered = client.sdk.responses.create(**asked, prompt_cache_options={"prewarm": False})
    assert answered.output_text
    for response in (whole, last.response):
        assert (response.status, response.output) == ("completed", [])
        assert (
            response.usage.output_tokens,
            response.usage.input_tokens_details.cached_tokens,
        ) == (0, 3)
    job = engine.jobs[0]
    assert (job.max_tokens, job.scheduling.cache_salt) == (1, "s")
    assert len(job.prompt) == answered.usage.input_tokens


def test_other_routes_refuse_to_prewarm(client):
    error = client.refusal(prompt_cache_options={"prewarm": True})
    assert (error["code"], "/v1/responses" in error["message"]) == ("unsupported_parameter", True)
    assert client.chat(prompt_cache_options={"mode": "explicit"}).choices
