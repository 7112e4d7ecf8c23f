import json
from typing import Literal

import pytest
from pydantic import BaseModel

from logitgate.core.generation import Sampling
from tests.server.helpers import HELLO, STORY, as_format
from tests.server.scripted import MODEL


class Pet(BaseModel):
    name: str
    kind: Literal["cat", "dog"]


def test_a_free_answer_with_its_usage(client, engine, vocabulary):
    engine.script = "Hello there, friend."
    reply = client.chat()
    assert reply.choices[0].message.content == engine.script
    assert reply.choices[0].finish_reason == "stop"
    assert reply.usage.prompt_tokens == len(engine.jobs[0].prompt)
    assert reply.usage.completion_tokens == len(vocabulary.encode(engine.script))


def test_the_sdk_parses_whole_and_streamed(client, engine):
    engine.script = '{"name": "Tom", "kind": "cat"}'
    request = {"model": MODEL, "messages": HELLO, "response_format": Pet}
    whole = client.sdk.chat.completions.parse(**request)
    with client.sdk.chat.completions.stream(**request, n=2) as stream:
        streamed = stream.get_final_completion()
    parsed = [choice.message.parsed for choice in (*whole.choices, *streamed.choices)]
    assert parsed == [Pet(name="Tom", kind="cat")] * 3


@pytest.mark.parametrize(
    ("fields", "answer"),
    [
        ({"regex": "[0-9]{3}-[a-z]+"}, "123-abc"),
        ({"choice": ["red", "green"]}, "green"),
        ({"grammar": 'root ::= "(" root ")" | "x"'}, "((x))"),
        ({"response_format": {"type": "json_object"}}, '{"a": [1, null]}'),
        ({"response_format": as_format(True)}, "[true]"),
        ({"lark": 'start: "(" start ")" | "x"'}, "(x)"),
        ({"response_format": {"type": "text"}, "choice": ["a", "b"]}, "b"),
        ({"response_format": as_format(STORY), "json_layout": "compact"}, '{"title":"","pages":1}'),
    ],
)
@pytest.mark.parametrize("jump", [True, False])
def test_each_constraint_lets_a_valid_answer_through(client, engine, fields, answer, jump):
    engine.script = answer
    assert client.text(**fields, jump_forward=jump) == answer
    assert "".join(client.pieces(**fields, jump_forward=jump)) == answer
    assert all(job.spec.options.jump == jump for job in engine.jobs)


def test_the_forced_opening_rides_in_the_prompt(client, engine):
    assert client.text(regex="The answer is [0-9]").startswith("The answer is ")
    assert engine.prompt.rstrip().endswith("The answer is")


def test_a_fully_forced_answer_needs_no_engine(client, engine):
    reply = client.chat(choice=["only this"])
    assert reply.choices[0].message.content == "only this"
    assert reply.usage.completion_tokens == 2
    assert engine.jobs == []


def test_property_order_is_part_of_a_schema(client):
    for order in ("ab", "ba"):
        schema = {
            "type": "object",
            "properties": {key: {"const": 1} for key in order},
            "required": ["a", "b"],
            "additionalProperties": False,
        }
        assert list(json.loads(client.text(response_format=as_format(schema)))) == list(order)


def test_a_stream_opens_choices_in_order_and_ends_with_usage(client, engine):
    engine.script = "One two"
    *chunks, last = client.chunks(n=3, stream_options={"include_usage": True})
    assert [(c.choices[0].index, c.choices[0].delta.role) for c in chunks[:3]] == [
        (index, "assistant") for index in range(3)
    ]
    assert sum(chunk.choices[0].finish_reason == "stop" for chunk in chunks) == 3
    assert sum(hasattr(chunk.choices[0], "closed_at") for chunk in chunks) == 3
    assert (last.choices, last.usage.completion_tokens) == ([], 6)
    assert len({chunk.id for chunk in (*chunks, last)}) == 1


def test_a_stream_never_shows_half_a_character(client, engine):
    engine.script = "🦉 and 🪴"
    assert "".join(client.pieces()) == engine.script
    assert client.text(max_tokens=1) == ""


def test_sampling_fields_reach_the_engine(client, engine):
    fields = {
        "temperature": 0.5,
        "top_p": 0.9,
        "top_k": 7,
        "min_p": 0.1,
        "presence_penalty": 1,
        "frequency_penalty": -1,
        "repetition_penalty": 1.2,
        "seed": 3,
        "logit_bias": {17: -100},
    }
    client.chat(**fields)
    assert engine.jobs[0].sampling == Sampling(**fields)


def test_choices_get_distinct_repeatable_seeds(client, engine):
    for seed in (1, 1, 2):
        client.chat(n=3, seed=seed)
    first, again, other = ({job.sampling.seed for job in engine.jobs[i : i + 3]} for i in (0, 3, 6))
    assert first == again
    assert len(first | other) == 6


@pytest.mark.parametrize(
    "fields", [{"logprobs": True}, {"presence_penalty": 1}, {"frequency_penalty": 1}]
)
def test_logprobs_and_penalties_turn_jumps_off(client, engine, fields):
    client.chat(regex="The answer is [0-9]", **fields)
    assert not engine.jobs[0].spec.options.jump


def test_logprobs_spell_the_answer(client, engine):
    engine.script = "🦉 hoots"
    entries = client.choice(logprobs=True, top_logprobs=1).logprobs.content
    assert b"".join(bytes(entry.bytes) for entry in entries).decode() == engine.script
    assert all(entry.top_logprobs[0].token == entry.token for entry in entries)
    choices = [chunk.choices[0] for chunk in client.chunks(logprobs=True, top_logprobs=1)]
    assert [e for choice in choices if choice.logprobs for e in choice.logprobs.content] == entries


def test_the_schema_is_shown_unless_declined(client, engine):
    answer_format = as_format(STORY, description="A short book.")
    client.chat(response_format=answer_format, max_tokens=20)
    assert engine.prompt.index("A short book.") < engine.prompt.index('"pages": integer')
    assert engine.prompt.index("pages") < engine.prompt.index("Hello")
    client.chat(response_format=answer_format, max_tokens=20, show_schema=False)
    assert "pages" not in engine.prompt


def test_warnings_come_once(client):
    fields = {"response_format": as_format({"type": "string", "format": "shoe"}), "max_tokens": 5}
    assert "shoe" in client.chat(**fields).warnings[0]
    first, *rest = client.chunks(**fields)
    assert "shoe" in first.warnings[0]
    assert not any(chunk.warnings for chunk in rest)


def test_what_clients_replay_is_accepted(client, engine):
    messages = [
        {"role": "developer", "content": [{"type": "text", "text": "Be brief."}]},
        {"role": "assistant", "content": "Hi", "parsed": {"a": 1}, "tool_calls": [], "audio": None},
        *HELLO,
    ]
    client.chat(messages, user="u", store=False, tools=[], temperature=None, stop=None, n=None)
    assert engine.prompt.startswith("system\nBe brief.\nassistant\nHi")


def test_an_earlier_refusal_reaches_the_model(client, engine):
    client.chat([*HELLO, {"role": "assistant", "refusal": "I would rather not."}, *HELLO])
    assert "I would rather not." in engine.prompt


def test_min_tokens_holds_off_a_stop_string_alike_under_a_constraint(client, engine):
    engine.script, fields = "a b. c d. e", {"stop": ".", "min_tokens": 3}
    assert client.text(**fields) == client.text(**fields, regex=".*") == "a b. c d"


def test_only_streams_and_stop_strings_need_every_step(client, engine):
    client.chat(), client.chat(stop="."), client.chunks()
    assert [job.is_watched for job in engine.jobs] == [False, True, True]
