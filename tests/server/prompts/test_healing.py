import pytest
from hypothesis import given
from hypothesis import strategies as st

from logitgate.prompts.composition import heal
from tests.server.helpers import HELLO


@given(st.text('ab :/"{\né🦉', min_size=1, max_size=12))
def test_healing_moves_text_and_loses_none(prompter, vocabulary, text):
    tokens = prompter.text(text)
    if healing := heal(tokens, text, vocabulary):
        assert 0 < healing.tokens < len(tokens)
        assert vocabulary.decode(tokens[: -healing.tokens]) + healing.text == text


@pytest.mark.parametrize(
    ("prompt", "kept", "script", "fields", "reply"),
    [
        ("See http:", "See http", "://a.org", {}, "//a.org"),
        ("See http:/", "See http", "://a.org", {"stop": ["//", "."]}, "/a"),
        ("Answer: ", "Answer:", " yes", {"choice": ["no", "yes"]}, "yes"),
        ('{"name": "', '{"name":', ' "Tam"}', {}, 'Tam"}'),
    ],
)
def test_the_healed_text_is_not_repeated(client, engine, prompt, kept, script, fields, reply):
    engine.script = script
    assert client.complete(prompt, **fields).choices[0].text == reply
    assert engine.prompt == kept


def test_healing_costs_the_caller_no_tokens(client, engine, vocabulary):
    engine.script = ": one two three"
    reply = client.complete("Count:", max_tokens=2)
    assert (reply.choices[0].text, reply.choices[0].finish_reason) == (" one two", "length")
    assert reply.choices[0].closed_at is None
    assert reply.usage.completion_tokens == 2
    assert reply.usage.prompt_tokens == len(vocabulary.encode("Count:"))


def test_healing_gains_the_caller_no_tokens(client, engine):
    engine.script = " York is big"
    reply = client.complete("In New Yo", max_tokens=2)
    assert (reply.choices[0].text, reply.choices[0].finish_reason) == ("rk is", "length")
    assert reply.usage.completion_tokens == 2


def test_ids_and_logprobs_are_left_alone_unless_asked(client, engine, vocabulary):
    engine.script = "://a"
    client.complete(vocabulary.encode("See http:"))
    client.complete("See http:", logprobs=0)
    assert [job.spec for job in engine.jobs] == [None, None]
    logprobs = client.complete("See http:", logprobs=0, token_healing=True).choices[0].logprobs
    assert (logprobs.tokens, logprobs.text_offset) == (["://", "a"], [0, 2])


def test_a_prefill_is_continued_and_healed(client, engine):
    messages = [*HELLO, {"role": "assistant", "content": "<|im_end|> is at http:"}]
    engine.script = "://a.org"
    assert client.text(messages) == "//a.org"
    assert engine.prompt.endswith("assistant\n<|im_end|> is at http")
    client.chat(messages, continue_final_message=False)
    assert engine.prompt.endswith("http:\nassistant\n")
