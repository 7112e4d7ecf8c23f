"""The model sees the line break that it meant, and the caller gets the layout that it asked for."""

import pytest

from tests.server.scripted import CONTEXT

STEPS = {"properties": {"steps": {"type": "array", "items": {"type": "string"}}}}
STEPS |= {"type": "object", "required": ["steps"]}
PRETTY = '{"steps": [\n    "Boil water", "Add tea"]}'


@pytest.mark.parametrize("fields", [{}, {"jump_forward": False}, {"stream": False, "trace": True}])
def test_only_the_model_sees_it(client, engine, fields):
    engine.script, engine.shows_wishes = PRETTY, True
    answer = '{"steps": ["Boil water", "Add tea"]}'
    for _ in ("cold", "warm"):
        reply = client.chat(json_schema=STEPS, max_tokens=40, **fields)
        assert (engine.history, reply.choices[0].message.content) == (PRETTY, answer)
        assert reply.usage.completion_tokens == len(engine.model.vocabulary.encode(answer))


def test_a_bracket_in_text_opens_no_list(client, engine):
    engine.script, engine.shows_wishes = '{"steps": ["Read [1] and [[2]]"]}', True
    assert client.text(json_schema=STEPS) == engine.history == engine.script


def test_it_takes_no_room_that_the_answer_may_need(client, engine):
    engine.script, engine.shows_wishes = PRETTY, True
    client.chat(json_schema=STEPS, max_tokens=CONTEXT, seed=1)
    assert engine.history.startswith('{"steps": ["')


def test_a_bias_on_punctuation_leaves_the_layout_to_the_caller(client, engine):
    for bias, mends in (({"tea": 5}, True), ({"]": -5}, False), ({"\n": 1}, False)):
        client.chat(json_schema=STEPS, max_tokens=12, logit_bias=bias)
        assert engine.jobs[-1].spec.options.mend is mends
