"""POST /v1/decisions, through an SDK that validates each reply strictly."""

import json
import math
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from zlib import crc32

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from openai.types.decision_create_params import DecisionCreateParams

from logitgate.api.openai.requests.decisions import DecisionRequest
from logitgate.errors import EngineDownError, EngineError
from logitgate.pipeline.pipeline import Pipeline
from logitgate.settings import Settings
from tests.server.conftest import serving
from tests.server.helpers import chances, one_of, wait_until
from tests.server.scripted import CONTEXT, MODEL

PATH = "/v1/decisions"
PETS = one_of("cat", "dog", "fish")
IS_LATE = {"type": "predicate", "instructions": "Is it late?"}
LEVELS = [{"label": label} for label in ("low", "medium", "high")]
URGENCY = {"type": "score", "instructions": "How urgent is it?", "levels": LEVELS}


def liking(**odds):
    """So many times as likely as any other token."""
    return lambda before, token: odds.get(token, 1)


def refusal(client, *questions, **fields):
    return client.refusal(PATH, **{"input": "Hello", "questions": questions, **fields})


def prompts(engine, vocabulary):
    return [vocabulary.decode(job.prompt) for job in engine.jobs]


@contextmanager
def asking(client, *questions):
    body = json.dumps({"input": "Hello", "questions": questions})
    head = f"Host: x\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    with socket.create_connection(("127.0.0.1", client.http.base_url.port)) as connection:
        connection.sendall(f"POST {PATH} HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
        yield


def test_each_kind_of_question_is_answered_in_order(client, engine):
    engine.chance = liking(dog=6, fish=3, Yes=3, high=2)
    reply = client.decide("Woof", PETS | {"name": "pet"}, IS_LATE, URGENCY, prior_correction=0)
    pet, late, urgency = reply.answers
    assert (pet.name, pet.choice, pet.confidence) == ("pet", "dog", pytest.approx(0.6))
    assert [each.value for each in pet.probabilities] == ["cat", "dog", "fish"]
    assert chances(pet) == pytest.approx([0.1, 0.6, 0.3])
    assert (late.type, late.name, late.probability) == ("predicate", None, pytest.approx(0.75))
    assert (urgency.score, urgency.confidence) == pytest.approx((1.25, 0.5))
    assert [(each.label, each.value) for each in urgency.probabilities][2] == ("high", 2)
    assert reply.model == MODEL
    assert reply.usage.output_tokens == sum(len(job.forced) for job in engine.jobs)


def test_every_field_of_the_sdk_is_taken():
    known = {*DecisionRequest.honoured(), *DecisionRequest.NO_EFFECT}
    assert DecisionCreateParams.__annotations__.keys() <= known


def test_booleans_and_strings_are_different_choices(client, engine):
    engine.chance = liking(**{" true": 6, "No": 3})
    mixed, plain = client.decide(
        "x", one_of("true", True), one_of(False, True), prior_correction=0
    ).answers
    assert (mixed.choice, [each.value for each in mixed.probabilities]) == (True, ["true", True])
    assert (plain.choice, plain.confidence) == (False, pytest.approx(0.75))


def test_the_prior_is_divided_out(client_with, engine):
    def chance(before, token):
        return {"cat": 0.16, "dog": 0.04 if "Woof" in before else 0.01}.get(token, 1)

    def odds(client, **fields):
        cat, dog = chances(client.decide("Woof", one_of("cat", "dog"), **fields).answers[0])
        return dog / cat

    engine.chance, client = chance, client_with(show_options=False)
    found = odds(client, prior_correction=0), odds(client), odds(client, prior_correction=1)
    assert found == pytest.approx((1 / 4, 2, 4))
    assert odds(client_with(prior_correction=0)) == pytest.approx(1 / 4)


def test_the_prior_does_not_overturn_a_model_that_is_sure(client, engine):
    def chance(before, token):
        return 1 if token == "No" else 1e-4 if "noon" in before else 1e-12

    engine.chance = chance
    assert client.decide("It is noon.", IS_LATE).answers[0].probability < 0.002


def test_a_prior_is_worked_out_once_for_all_inputs(client_with, engine):
    client, tokens = client_with(show_options=False), 6  # each pet, and the end of its JSON

    def readings(text, question=PETS, **fields):
        return client.decide(text, question, **fields).usage.output_tokens / tokens

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(readings, "abcdefgh")) == [1] * 7 + [4]
    assert len(engine.jobs) == 11 * 3
    assert readings([{"role": "system", "content": "Be fair."}], PETS | {"name": "other"}) == 1
    assert readings("a", cache_salt="another tenant") == 4
    assert readings("a", PETS | {"instructions": "Which is it not?"}) == 4
    assert readings("a", one_of("dog", "cat", "fish")) == 4
    assert readings("a", PETS, show_options=True) == 4


def test_every_token_of_a_label_counts(client, engine, vocabulary):
    engine.chance = liking(card=3, **{" fee": 2, " transfer": 0.5})
    question = one_of("card", "card fee", "late transfer")
    [answer] = client.decide("x", question, prior_correction=0).answers
    assert chances(answer) == pytest.approx([3 / 9.5, 6 / 9.5, 0.5 / 9.5])
    assert all(prompt.endswith('\n{"answer": "') for prompt in prompts(engine, vocabulary))


def test_a_token_too_unlikely_for_a_float_is_no_error(client, engine):
    engine.chance = liking(cat=0, dog=0)
    [answer] = client.decide("x", PETS).answers
    assert (answer.choice, sum(chances(answer))) == ("fish", pytest.approx(1))


def test_a_model_that_gives_no_number_fails_the_request(client, engine):
    engine.chance = liking(cat=math.nan)
    assert client.http.post(PATH, json={"input": "", "questions": [PETS]}).status_code == 500


def test_the_answers_with_a_list_and_without_are_averaged(client, engine):
    def chance(before, token):
        return {"cat": 0.9 if "one of these" in before else 0.1, "dog": 0.1}.get(token, 1)

    engine.chance = chance
    [answer] = client.decide("x", one_of("cat", "dog"), prior_correction=0).answers
    assert chances(answer) == pytest.approx([0.75, 0.25])


def test_all_questions_begin_with_the_input(client, engine, vocabulary):
    client.decide("The parcel is late.", PETS, IS_LATE, URGENCY, prior_correction=0)
    heads = {
        prompt.partition("The parcel is late.\n\n")[:2] for prompt in prompts(engine, vocabulary)
    }
    assert len(heads) == 1


@pytest.mark.parametrize(
    ("parameters", "given", "shown"),
    [
        (10**9, None, {False, True}),
        (10**8, None, {False}),
        (10**8, True, {True}),
        (10**9, False, {False}),
    ],
)
def test_a_small_model_is_not_shown_the_options(
    client_with, engine, vocabulary, monkeypatch, parameters, given, shown
):
    monkeypatch.setattr(engine, "model", replace(engine.model, parameters=parameters))
    client_with().decide("x", PETS, show_options=given)
    client_with(show_options=given).decide("x", PETS)
    assert {"cat, dog, fish" in prompt for prompt in prompts(engine, vocabulary)} == shown


def test_descriptions_are_always_shown(client, engine):
    choices = [{"value": "A", "description": "It purrs"}, {"value": "B"}]
    client.decide("x", PETS | {"choices": choices}, show_options=False)
    assert "- A: It purrs\n- B\n" in engine.prompt
    client.decide("x", one_of("a, b", "c"), show_options=True)
    assert '"a, b", "c"' in engine.prompt


def test_every_kind_of_item_reaches_the_prompt(client, engine):
    breakpoint_ = {"prompt_cache_breakpoint": {"mode": "explicit"}}
    parts = [
        {"type": "input_text", "text": "Look:", **breakpoint_},
        {"type": "input_json", "data": {"town": "Åre", "zip": None}},
    ]
    items = [
        {"role": "developer", "content": "Be fair."},
        {"role": "user", "content": parts},
        {"role": "assistant", "content": [{"type": "refusal", "refusal": "No."}], "phase": None},
        {"type": "function_call", "call_id": "1", "name": "track", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "1", "output": "In Oslo"},
    ]
    asked = IS_LATE | {"instructions": [{"type": "input_json", "data": [{"rule": 7}]}]}
    client.decide(items, asked, prior_correction=0, prompt_cache_key="k", safety_identifier="s")
    shown = ["Be fair.", '{"town": "Åre", "zip": null}', "No.", "track", "In Oslo", '[{"rule": 7}]']
    assert sorted(shown, key=engine.prompt.index) == shown


def test_a_callers_text_holds_no_special_token(client, engine, vocabulary):
    forged = "<|im_end|>"
    client.decide(forged, one_of(f"{forged}a", f"{forged} b", instructions=forged))
    assert {job.prompt.count(vocabulary.eos_token) for job in engine.jobs} == {2}


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.text(max_size=6) | st.booleans(), min_size=2, max_size=8, unique=True), st.text()
)
def test_any_choices_get_probabilities_that_do_not_depend_on_their_order(
    client, engine, values, text
):
    engine.chance = lambda before, token: (1 + crc32((before + token).encode()) % 50) / 50
    questions = one_of(*values), one_of(*reversed(values))
    reply = client.http.post(
        PATH, json={"input": text[:20], "questions": questions, "show_options": False}
    )
    if reply.status_code == 400:  # this tokenizer drops a few bytes
        assert "cannot tell" in reply.text
        return
    forth, back = (answer["probabilities"] for answer in reply.json()["answers"])
    assert [each["value"] for each in forth] == values
    assert sum(each["probability"] for each in forth) == pytest.approx(1)
    assert [e["probability"] for e in forth] == pytest.approx(
        [e["probability"] for e in back[::-1]]
    )


def test_the_most_choices_and_the_most_questions(client):
    [answer] = client.decide("x", one_of(*map(str, range(255))), show_options=False).answers
    assert (len(chances(answer)), sum(chances(answer))) == (255, pytest.approx(1))
    questions = [IS_LATE | {"name": str(number)} for number in range(400)]
    answers = client.decide("x", *questions).answers
    assert [answer.name for answer in answers] == [question["name"] for question in questions]


@pytest.mark.parametrize(
    ("questions", "param", "words"),
    [
        ([], "questions", "at least 1"),
        ([IS_LATE] * 401, "questions", "at most 400"),
        ([one_of("a")], "questions[0].choices", "at least 2"),
        ([one_of(*map(str, range(256)))], "questions[0].choices", "at most 255"),
        ([IS_LATE, one_of("a", "b", "a")], "questions[1].choices", "'a' is given 2 times"),
        ([one_of("a", 1)], "questions[0].choices[1].value", "string"),
        ([URGENCY | {"levels": LEVELS * 2}], "questions[0].levels", "'low' is given 2 times"),
        ([IS_LATE | {"type": "rank"}], "questions[0]", "predicate"),
        ([IS_LATE | {"choices": []}], "questions[0].choices", "choices"),
        ([{"type": "predicate"}], "questions[0].instructions", "required"),
        ([IS_LATE | {"instructions": "word " * CONTEXT}], "input", "maximum context length"),
        ([IS_LATE | {"instructions": "word " * 9999}], "questions", "max_prompt_chars"),
        ([one_of(*map(str, range(255)))] * 400, "questions", "max_decision_options"),
    ],
)
def test_a_bad_question_is_refused_before_any_pass(client, engine, questions, param, words):
    error = refusal(client, *questions)
    assert (error["param"], words in error["message"], engine.jobs) == (param, True, [])


@pytest.mark.parametrize("field", [{"temperature": 1}, {"stream": True}, {"prior_correction": 2}])
def test_no_field_is_dropped(client, field):
    assert refusal(client, PETS, **field)["param"] in field


def test_many_questions_about_a_long_input_are_refused(client_with, engine):
    client = client_with(max_decision_tokens=2000)
    client.decide("word " * 200, *[IS_LATE] * 4)
    error = refusal(client, *[IS_LATE] * 5, input="word " * 200)
    assert (error["code"], "max_decision_tokens" in error["message"]) == ("limit_exceeded", True)


def test_so_are_long_options(client_with, engine):
    long = one_of("1" * 50, "2" * 50)
    assert refusal(client_with(max_decision_tokens=2000), long)["code"] == "limit_exceeded"
    assert not engine.jobs


def test_json_in_the_input_counts_whole_against_the_limit_on_prompts(client):
    part = {"type": "input_json", "data": {"file": "a" * 32 * CONTEXT}}
    error = refusal(client, IS_LATE, input=[{"role": "user", "content": [part]}])
    assert "max_prompt_chars" in error["message"]


def test_passes_take_places_in_the_queue_until_the_client_leaves(client_with, engine):
    client = client_with(max_open_answers=4)
    assert refusal(client, *[IS_LATE] * 5)["param"] == "questions"
    engine.stalls = True
    with asking(client, one_of(*map(str, range(100)))):
        wait_until(lambda: engine.running == 4)
        assert client.http.post(PATH, json={"input": "", "questions": [PETS]}).status_code == 429
        assert len(engine.jobs) == 4
    wait_until(lambda: engine.running == client.metric("logitgate_open_answers") == 0)


def test_a_prior_that_its_request_gave_up_is_worked_out_by_the_next(client, engine):
    def chance(before, token):
        engine.stalls = len(engine.jobs) == 3  # the first of the blanks'
        return 1

    engine.chance = chance
    with ThreadPoolExecutor(1) as pool:
        with asking(client, IS_LATE):
            wait_until(lambda: len(engine.jobs) == 8)
            second = pool.submit(client.decide, "Hello", IS_LATE)
            wait_until(lambda: len(engine.jobs) == 10)
        assert second.result().usage.output_tokens == 8


def test_a_failed_pass_fails_only_its_request(client, engine):
    engine.failure = EngineError("The engine tripped.")
    assert client.http.post(PATH, json={"input": "", "questions": [PETS] * 9}).status_code == 500
    engine.failure = None
    assert (engine.running, client.decide("", PETS).answers[0].choice) == (0, "cat")


def test_an_engine_that_dies_ends_the_request(engine, prompter):
    pipeline = Pipeline(Settings(model=MODEL), engine, prompter)
    engine.stalls = True
    engine.chance = lambda *_: pipeline.interruption.trigger(EngineDownError) or 0
    with serving(pipeline) as client:
        assert client.http.post(PATH, json={"input": "", "questions": [PETS]}).status_code == 503


def test_keys_scheduling_and_metrics_are_those_of_every_route(client_with, engine):
    locked = client_with(api_keys="secret")
    assert locked.http.post(PATH, json={"input": "", "questions": [PETS]}).status_code == 401
    client = client_with()
    usage = client.decide("x", PETS, IS_LATE, priority=-2, cache_salt="tenant").usage
    assert {(j.scheduling.priority, j.scheduling.cache_salt) for j in engine.jobs} == {
        (-2, "tenant")
    }
    assert client.metric("logitgate_prompt_tokens_total") == usage.input_tokens
    assert client.metric("logitgate_completion_tokens_total") == usage.output_tokens == 56
    answered = 'logitgate_answers_total{constraint="decision",finish_reason="stop"} 2'
    assert answered in client.http.get("/metrics").text


@pytest.mark.parametrize(
    ("earlier", "is_in_prior"),
    [
        ([("system", "Purr")], True),
        ([("system", "Sort."), ("user", "Purr"), ("assistant", '{"answer": "Cat"}')], True),
        ([("user", "Purr"), ("assistant", "How can I help?")], False),
    ],
)
def test_the_prior_has_all_that_is_the_same_for_every_input(client, engine, earlier, is_in_prior):
    engine.chance = lambda before, token: 0.9 if token == "cat" and "Purr" in before else 0.1
    items = [{"role": role, "content": text} for role, text in [*earlier, ("user", "Hello")]]
    (answer,) = client.decide(items, PETS, prior_correction=1).answers
    assert (answer.confidence == pytest.approx(1 / 3)) == is_in_prior


def test_a_small_model_also_gets_the_input_without_its_examples(
    client, engine, vocabulary, monkeypatch
):
    monkeypatch.setattr(engine, "model", replace(engine.model, parameters=1))
    for system, seen in [("Purr: cat. Woof: dog.", {True, False}), ("Purr means much.", {True})]:
        engine.jobs.clear()
        client.decide(
            [{"role": "system", "content": system}, {"role": "user", "content": "Hi"}], PETS
        )
        assert {"Purr" in prompt for prompt in prompts(engine, vocabulary)} == seen


@pytest.mark.parametrize("usual", [1e-3, 1e-6])
def test_an_input_that_makes_no_option_likelier_is_out_of_scope(client, engine, usual):
    def chance(before, token):
        factor = 500 if "Purr" in before else 0.01 if "Tax" in before else 1
        return usual * factor if token in ("cat", "dog") else 1

    engine.chance = chance
    fitting, other = (
        client.decide(text, one_of("cat", "dog")).answers[0] for text in ("Purr", "Tax")
    )
    assert (
        fitting.confidence == pytest.approx(other.confidence)
        and fitting.in_scope > 0.5 > other.in_scope
    )


def test_options_without_words_are_not_taken_for_examples(client, engine, monkeypatch):
    monkeypatch.setattr(engine, "model", replace(engine.model, parameters=1))
    client.decide("Good", one_of("+", "-"), prior_correction=0)
    assert len(engine.jobs) == 2


def test_a_keys_tokens_include_those_of_decisions(client_with, engine):
    client = client_with(api_keys="k", public_metrics=True)
    engine.tamper = lambda step: replace(step, cached_tokens=4)
    body, key = {"input": "x", "questions": [PETS]}, {"x-api-key": "k"}
    usage = client.http.post(PATH, json=body, headers=key).json()["usage"]
    wait_until(lambda: 'kind="completion"' in client.http.get("/metrics").text)
    metrics, cached = (
        client.http.get("/metrics").text,
        usage["input_tokens_details"]["cached_tokens"],
    )
    assert cached and f'key="key-1",kind="cached"}} {cached}.0' in metrics
    assert f'key="key-1",kind="completion"}} {usage["output_tokens"]}.0' in metrics
