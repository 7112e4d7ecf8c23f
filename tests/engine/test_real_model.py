"""Every feature once, through the OpenAI SDK, on real vLLM."""

import json
import math
import re
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import jsonschema
import pytest
from pydantic import BaseModel, Field

from loadtests.workloads import SPEED, VARIED, ticket
from logitgate_grammar import JsonSchema, Vocabulary, compile_constraint
from tests.server.helpers import HELLO, STORY, as_format, wait_until
from tests.server.scripted import MODEL

pytestmark = pytest.mark.engine


class Review(BaseModel):
    sentiment: Literal["positive", "negative"]
    stars: int = Field(ge=1, le=5)


@pytest.fixture(scope="module")
def vocabulary():
    return Vocabulary.from_pretrained(MODEL)


def user(text):
    return [{"role": "user", "content": text}]


def at_once(function, items):
    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(function, items))


def test_the_sdk_parses_whole_and_streamed(client):
    request = {"model": MODEL, "messages": HELLO, "response_format": Review, "temperature": 0}
    whole = client.sdk.chat.completions.parse(**request).choices[0].message.parsed
    with client.sdk.chat.completions.stream(**request) as stream:
        assert stream.get_final_completion().choices[0].message.parsed == whole
    assert isinstance(whole, Review)


def test_constrained_and_free_requests_share_a_batch(client):
    cases = [
        ({"regex": r"\d{3}-[A-Z]{2}"}, r"\d{3}-[A-Z]{2}"),
        ({"choice": ["🦉 owl", "🪴 plant"]}, "🦉 owl|🪴 plant"),
        ({"grammar": 'root ::= "<" [a-z]+ ">"'}, "<[a-z]+>"),
        ({"regex": r"[ab]<\|im_end\|>c"}, r"[ab]<\|im_end\|>c"),
        ({"response_format": {"type": "json_object"}}, r"\{.*\}"),
        ({"response_format": as_format({"enum": [2**64, 2**65]})}, f"{2**64}|{2**65}"),
        ({"temperature": 0}, "(?s)[A-Z].+"),
    ]
    texts = at_once(lambda case: "".join(client.pieces(**case[0], max_tokens=24)), cases)
    for (_, pattern), text in zip(cases, texts, strict=True):
        assert re.fullmatch(pattern, text)


def test_jumps_change_no_greedy_answer_even_under_preemption(client):
    def ask(number, jump):
        task, schema = SPEED["extraction" if number % 3 else "ticket"]
        # A jump passes over a label's rest and a forced `[`, where the model might go its own way.
        schema = json.loads(json.dumps(schema).replace('"minItems": 1', '"minItems": 0'))
        fields = {"response_format": as_format(schema), "show_schema": False, "temperature": 0}
        fields |= {"jump_forward": jump, "on_conflict": "force"}
        return client.text(user(f"{ticket(number)}\n{task}"), **fields)

    before = client.metric("vllm:num_preemptions_total")
    jumped = at_once(lambda number: ask(number, True), range(10))
    assert client.metric("vllm:num_preemptions_total") > before
    assert jumped == at_once(lambda number: ask(number, False), range(10))


def test_hot_answers_end_valid_within_tight_budgets(client, vocabulary):
    def check(index):
        schema = VARIED[index]
        budget = compile_constraint(JsonSchema(schema), vocabulary).min_tokens + index
        fields = {"temperature": 1.5, "seed": index, "n": 2, "show_schema": False}
        reply = client.chat(response_format=as_format(schema), max_tokens=budget, **fields)
        assert reply.usage.completion_tokens <= 2 * budget
        for choice in reply.choices:
            jsonschema.validate(json.loads(choice.message.content), schema)

    at_once(check, range(len(VARIED)))


def test_on_length(client):
    long_title = {**STORY["properties"], "title": {"type": "string", "pattern": "^[a-z]+$"}}
    fields = {
        "response_format": as_format({**STORY, "properties": long_title}),
        "logit_bias": {"81": 100},  # "a", for ever
        "max_tokens": 16,
        "temperature": 0,
    }
    modes = ("close", "accept", "truncate")
    closed, accepted, cut = at_once(lambda mode: client.choice(**fields, on_length=mode), modes)
    assert [c.finish_reason for c in (closed, accepted, cut)] == ["length", "stop", "length"]
    assert closed.closed_at == accepted.closed_at == "/title"
    assert json.loads(closed.message.content)["title"].startswith("aaa")
    assert cut.message.content.endswith("aaaaaa")


def test_an_answer_can_fill_the_context(client):
    reply = client.complete([100] * 500, regex=r"[a-z ]*\.", logit_bias={"81": 100})
    assert re.fullmatch(r"a+\.", reply.choices[0].text)
    assert reply.usage.total_tokens == 511


def test_a_seed_repeats_even_when_the_prompt_takes_several_steps(client):
    messages = user("Tell me more. " * 50)
    first, again, other = (
        [c.message.content for c in client.chat(messages, seed=seed, n=2, max_tokens=8).choices]
        for seed in (1, 1, 2)
    )
    assert first == again != other
    assert first[0] != first[1]


def test_narrow_sampling_is_greedy(client):
    settings = [{"temperature": 0}, {"top_k": 1}, {"top_p": 1e-6}, {"min_p": 1}]
    assert len(set(at_once(lambda fields: client.text(**fields, max_tokens=6), settings))) == 1


def test_logit_bias_alone_and_across_jumps(client, vocabulary):
    (seven,) = vocabulary.encode("7")
    assert client.text(logit_bias={seven: 100}, max_tokens=3) == "777"
    assert client.text(logit_bias={seven: 100}, regex=r"\d and then \d") == "7 and then 7"
    assert client.text(logit_bias={seven: -100}, regex="7[78]") == "78"


def test_validity_wins_over_what_holds_off_the_end(client, vocabulary):
    banned = dict.fromkeys(vocabulary.eos_tokens, -100)
    for fields in ({"logit_bias": banned}, {"ignore_eos": True}, {"min_tokens": 9}):
        assert client.text(choice=["yes", "no"], **fields) in ("yes", "no")
    assert re.fullmatch(r"\d, \d", client.text(regex=r"\d, \d", stop=[","]))


def test_free_answers_stop_where_asked(client, vocabulary):
    eager = {"logit_bias": {vocabulary.eos_token: 100}, "max_tokens": 5}
    assert client.chat(**eager).usage.completion_tokens == 0
    assert client.chat(**eager, min_tokens=3).usage.completion_tokens == 3
    assert client.choice(**eager, ignore_eos=True).finish_reason == "length"
    reply = client.complete("1, 2, 3, 4,", temperature=0, stop="7", max_tokens=20)
    assert (reply.choices[0].text, reply.choices[0].finish_reason) == (" 5, 6, ", "stop")


def test_logprobs_belong_to_their_own_tokens(client):
    def check(word):
        fields = {"logprobs": True, "top_logprobs": 5, "max_tokens": 8}
        choice = client.choice(regex=f"{word}: [a-z ]+!", **fields)
        entries = choice.logprobs.content
        assert "".join(entry.token for entry in entries) == choice.message.content
        for entry in entries:
            assert 0 < sum(math.exp(top.logprob) for top in entry.top_logprobs) < 1.001

    at_once(check, ["one", "two", "three"])


def test_penalties_survive_vetoes(client, vocabulary):
    """The bias asks for "x" at every position, where it never fits."""

    def digits(regex, penalty):
        bias = dict.fromkeys(vocabulary.encode("0123456789"), 1)  # or they would give way to "."
        bias |= dict.fromkeys(vocabulary.encode("x"), 100)
        fields = {"max_tokens": 12, "temperature": 0, "frequency_penalty": penalty}
        return client.complete("77777777", regex=regex, logit_bias=bias, **fields).choices[0].text

    before = client.metric("logitgate_vetoes_total")
    vetoed = digits(r"(x{200}|\d){12}", 2)
    assert client.metric("logitgate_vetoes_total") >= before + 8
    assert vetoed == digits(r"\d{12}", 2) != digits(r"\d{12}", 0)


def test_a_client_that_leaves_frees_its_slot(client):
    before = client.metric("vllm:generation_tokens_total")
    body = {"prompt": "x", "stream": True, "regex": "[a-z ]*", "ignore_eos": True}
    with client.http.stream("POST", "/v1/completions", json=body) as reply:
        next(reply.iter_lines())

    def is_idle():
        client.complete("x", max_tokens=1)  # vLLM reports its gauges only after a step
        return client.metric("vllm:num_requests_running") == 0

    wait_until(is_idle)
    assert client.metric("vllm:generation_tokens_total") - before < 400


def test_a_large_constraint_is_used_again_by_its_digest(client):
    options = [f"option number {n}" for n in range(400)]
    assert all(client.text(choice=options) in options for _ in range(2))


def extract(client, text, name, value, **fields):
    schema = {"type": "object", "properties": {name: value}, "required": [name]}
    messages = [
        {"role": "system", "content": "Extract the fields from the text."},
        {"role": "user", "content": text},
    ]
    fields = {"temperature": 0, "max_tokens": 30, "show_schema": False, **fields}
    return client.choice(messages, json_schema=schema, confidence=True, **fields)


@pytest.mark.parametrize("jump", [True, False], ids=["jumps", "no-jumps"])
@pytest.mark.parametrize(
    ("text", "name", "tight", "roomy", "keyword", "wanted"),
    [
        ("The price is 19.99 euros.", "price", {"type": "integer"}, "number", "type", "19.99"),
        (
            "The total is 4300.",
            "total",
            {"maximum": 999, "type": "integer"},
            "integer",
            "maximum",
            "4300",
        ),
        ("He lives in Madrid.", "city", {"enum": ["Rome", "Oslo"]}, "string", "enum", "Mad"),
    ],
)
def test_an_overruled_value_is_reported_and_improbable(
    client, text, name, tight, roomy, keyword, wanted, jump
):
    forced = extract(client, text, name, tight, jump_forward=jump, on_conflict="force")
    assert [(each["pointer"], each["keyword"]) for each in forced.overruled] == [
        (f"/{name}", keyword)
    ]
    assert forced.overruled[0]["wanted"].startswith(wanted)
    free = extract(client, text, name, {"type": roomy}, jump_forward=jump)
    assert str(json.loads(free.message.content)[name]) in text and not hasattr(free, "overruled")
    assert free.confidence[f"/{name}"] > 0.1 > forced.confidence[f"/{name}"]


@pytest.mark.parametrize("fields", [{}, {"logprobs": True}, {"jump_forward": False}])
@pytest.mark.parametrize(
    ("text", "name", "schema", "meant"),
    [
        ("It is dated 25/12/2026.", "date", {"type": "string", "format": "date"}, "2026-12-25"),
        ("The zip code is 02134.", "zip", {"type": "integer"}, 2134),
        ("The total is 4300.", "total", {"type": ["integer", "null"], "maximum": 999}, None),
    ],
)
def test_a_right_value_is_never_made_wrong(client, text, name, schema, meant, fields):
    choice = extract(client, text, name, schema, **fields)
    assert json.loads(choice.message.content)[name] == meant
    assert hasattr(choice, "overruled") == (meant is None)
    if choice.logprobs:
        assert "".join(entry.token for entry in choice.logprobs.content) == choice.message.content


@pytest.mark.parametrize("fields", [{}, {"json_layout": "compact"}, {"logprobs": True}])
def test_a_list_has_the_items_that_the_model_meant(client, fields):
    steps = {"type": "array", "items": {"type": "string"}}
    schema = {"type": "object", "properties": {"steps": steps}, "required": ["steps"]}
    messages = [{"role": "user", "content": "List the steps to make tea."}]
    text = client.text(messages, json_schema=schema, temperature=0, max_tokens=24, **fields)
    assert "\n" not in text and len(json.loads(text)["steps"][0].split()) > 2
