"""Drafts save steps on real vLLM, and change no answer."""

import math
from concurrent.futures import ThreadPoolExecutor

import pytest

from logitgate_grammar import Vocabulary
from tests.server.scripted import MODEL

pytestmark = pytest.mark.engine

ECHO = "the old mill turns in the wind and the rain. " * 3 + "the old"
NOTHING_FORCED = r"[a-z .]{100,}"


def ask(client, jump, **fields):
    """Without jumps, a request gets no drafts either."""
    reply = client.complete(ECHO, regex=NOTHING_FORCED, max_tokens=40, jump_forward=jump, **fields)
    return reply.choices[0]


def test_a_copy_takes_fewer_steps_than_tokens(client):
    before = client.metric("logitgate_steps_total")
    drafted = ask(client, True, temperature=0).text
    assert client.metric("logitgate_steps_total") - before < 20
    assert drafted == ask(client, False, temperature=0).text


def test_drafts_keep_a_seeds_answer_beside_logprobs_and_under_a_bias(client):
    (wind,) = Vocabulary.from_pretrained(MODEL).encode(" wind")
    fields = {"temperature": 0.9, "min_p": 0.02, "logit_bias": {wind: -100}}

    def texts(jump):
        with ThreadPoolExecutor(4) as pool:
            scored = pool.submit(ask, client, jump, logprobs=1, temperature=0)
            choices = list(pool.map(lambda seed: ask(client, jump, seed=seed, **fields), range(3)))
        logprobs = scored.result().logprobs
        assert "".join(logprobs.tokens) == scored.result().text
        for chosen, top in zip(logprobs.token_logprobs, logprobs.top_logprobs, strict=True):
            assert math.isclose(chosen, max(top.values()))
        return [choice.text for choice in choices]

    drafted = texts(True)
    assert drafted == texts(False)
    assert len(set(drafted)) > 1


def test_a_seeded_answer_takes_the_same_steps_under_a_new_constraint_and_a_hot_one(client):
    def answer():
        before = client.metric("logitgate_steps_total")
        fields = {"regex": r"[a-z .]{9,}", "max_tokens": 16, "temperature": 0.9, "seed": 1}
        text = client.complete(ECHO, **fields).choices[0].text
        return text, client.metric("logitgate_steps_total") - before

    assert len({answer() for _ in range(10)}) == 1


def test_the_blank_before_a_number_takes_no_step_of_its_own(client):
    """It is left out of the jump, to see whether the model wants a minus sign there."""
    digit = {"type": "integer", "minimum": 1, "maximum": 9}
    schema = {"properties": dict.fromkeys("abc", digit), "required": [*"abc"], "type": "object"}
    before = client.metric("logitgate_steps_total")
    client.text(
        [{"role": "user", "content": "a is 1, b is 2 and c is 3."}],
        json_schema=schema,
        temperature=0,
    )
    # One for each digit and for what ends it, and one for the first blank, after the prompt.
    assert client.metric("logitgate_steps_total") - before <= 7
