"""Budgets, `on_length` and stop strings, as a caller sees them."""

import json
import re

import openai
import pytest

from tests.server.helpers import STORY, as_format
from tests.server.scripted import CONTEXT

LONG = json.dumps({"title": "a very long tale " * 200, "pages": 3})
TIGHT = {"response_format": as_format(STORY), "max_tokens": 20}


@pytest.mark.parametrize("jump", [True, False])
@pytest.mark.parametrize(("on_length", "reason"), [(None, "length"), ("accept", "stop")])
def test_the_budget_closes_the_answer_and_says_where(client, engine, on_length, reason, jump):
    engine.script = LONG
    fields = {**TIGHT, "on_length": on_length, "jump_forward": jump, "seed": 0}
    reply = client.chat(**fields)
    for choice in (reply.choices[0], client.chunks(**fields)[-1].choices[0]):
        assert (choice.finish_reason, choice.closed_at) == (reason, "/title")
    assert json.loads(reply.choices[0].message.content)["title"].startswith("a very long")
    assert reply.usage.completion_tokens <= 20
    assert client.metric("logitgate_budget_closes_total") == 2


def test_other_grammars_give_an_offset(client, engine):
    engine.script = "<" + "word " * 50
    choice = client.choice(regex="<[a-z ]*>", max_tokens=6)
    assert re.fullmatch("<[a-z ]*>", choice.message.content)
    assert 0 < choice.closed_at <= len(choice.message.content)


def test_truncation_cuts_the_answer_off(client_with, engine):
    engine.script = LONG
    client = client_with(on_length="truncate")
    reply = client.chat(**TIGHT)
    assert LONG.startswith(reply.choices[0].message.content)
    assert (reply.choices[0].finish_reason, reply.usage.completion_tokens) == ("length", 20)
    assert client.chat(**TIGHT | {"max_tokens": 1}).usage.completion_tokens == 1
    assert "pages" in json.loads(client.text(**TIGHT, on_length="close"))


def test_an_answer_that_just_fits_is_untouched(client, engine):
    engine.script = "one two three"
    choice = client.choice(regex="[a-z ]+", max_tokens=3)
    assert (choice.message.content, choice.finish_reason) == (engine.script, "stop")
    assert choice.closed_at is None


def test_the_default_budget_applies_only_without_a_limit(client_with, engine):
    engine.script = "word " * 100
    client = client_with(default_max_tokens=10)
    assert client.chat().usage.completion_tokens == 10
    assert client.chat(max_tokens=30).usage.completion_tokens == 30
    assert client.chat(max_tokens=30, max_completion_tokens=5).usage.completion_tokens == 5


def test_the_context_bounds_the_budget(client, engine):
    engine.script = LONG
    reply = client.chat(**TIGHT | {"max_tokens": 10**30})
    assert "pages" in json.loads(reply.choices[0].message.content)
    assert CONTEXT - 8 < reply.usage.total_tokens < CONTEXT


@pytest.mark.parametrize("param", ["max_tokens", "max_completion_tokens"])
def test_too_small_a_budget_names_one_that_works(client, param):
    with pytest.raises(openai.BadRequestError) as caught:
        client.chunks(response_format=as_format(STORY), **{param: 2})
    assert (caught.value.param, caught.value.code) == (param, "budget_too_small")
    needed = int(re.search(r"at least (\d+)", caught.value.message)[1])
    assert "pages" in json.loads(client.text(response_format=as_format(STORY), **{param: needed}))


@pytest.mark.parametrize(("words", "fields"), [(CONTEXT, {}), (CONTEXT - 50, {"regex": "7{60}"})])
def test_a_prompt_that_leaves_no_room_is_refused(client, words, fields):
    with pytest.raises(openai.BadRequestError) as caught:
        client.chat([{"role": "user", "content": " word" * words}], **fields)
    assert (caught.value.param, caught.value.code) == ("messages", "context_length_exceeded")


def test_a_stop_string_ends_a_free_answer(client, engine):
    engine.script = "one two, two three four"
    assert client.text(stop="o thr") == "one two, tw"
    assert "".join(client.pieces(stop=["zzz", "o thr"])) == "one two, tw"
    assert client.text(stop="two", min_tokens=3) == "one two, "
    assert client.text(stop="four more") == engine.script
    assert engine.running == 0


@pytest.mark.parametrize("jump", [True, False])
def test_a_stop_string_waits_for_a_complete_answer(client, engine, jump):
    engine.script = "a, b. then, more"
    fields = {"regex": r"[a-z, ]+\.[a-z, ]*", "stop": [", "], "jump_forward": jump}
    assert client.text(**fields) == "a, b. then"
    assert "".join(client.pieces(**fields)) == "a, b. then"


def test_min_tokens_and_ignore_eos_yield_to_validity(client):
    assert client.chat(regex="[a-z ]*", min_tokens=4).usage.completion_tokens == 4
    assert client.chat(regex="[a-z ]*", ignore_eos=True, max_tokens=6).usage.completion_tokens == 6
    assert client.text(choice=["yes", "no"], ignore_eos=True) in ("yes", "no")
