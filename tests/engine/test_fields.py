"""The fields that only the real engine can honour."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.server.helpers import STORY, one_of, wait_until
from tests.server.scripted import MODEL

pytestmark = pytest.mark.engine

LONG = [{"role": "user", "content": "Tell me of the sea. " * 20}]


@pytest.fixture(scope="module")
def tokenizer():
    return AutoTokenizer.from_pretrained(MODEL)


@pytest.mark.parametrize(
    "fields", [{"max_tokens": 0}, {"max_tokens": 1}, {"max_tokens": 2, "regex": "[0-9]{2}"}]
)
def test_a_prompts_logprobs_are_the_models(client, tokenizer, fields):
    tokens = tokenizer.encode("Grass is green, and the sky is blue. " * 12)  # over two steps
    with torch.no_grad():
        model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
        rows = model(torch.tensor([tokens])).logits[0].log_softmax(-1)
    expected = [rows[place, token].item() for place, token in enumerate(tokens[1:])]
    body = {"prompt": tokens, "echo": True, "logprobs": 2, **fields}
    logprobs = client.http.post("/v1/completions", json=body).json()["choices"][0]["logprobs"]
    assert logprobs["token_logprobs"][1 : len(tokens)] == pytest.approx(expected, abs=0.01)
    assert max(logprobs["top_logprobs"][1].values()) == pytest.approx(
        rows[0].max().item(), abs=0.01
    )


def test_an_echo_lists_the_end_token(client):
    body = {"prompt": "Hi", "echo": True, "logprobs": 0, "max_tokens": 1, "logit_bias": {"2": 100}}
    logprobs = client.http.post("/v1/completions", json=body).json()["choices"][0]["logprobs"]
    assert logprobs["tokens"] == ["Hi", "<|im_end|>"]


@pytest.mark.parametrize("constraint", [{}, {"json_schema": STORY}])
def test_a_salt_keeps_the_prefix_cache_apart(client, constraint):
    def usage(salt, **fields):
        return client.chat(LONG, max_tokens=20, cache_salt=salt, **constraint, **fields).usage

    ours, theirs = uuid.uuid4().hex, uuid.uuid4().hex
    first, second, other = usage(ours, n=2), usage(ours), usage(theirs)
    assert (
        first.prompt_tokens_details.cached_tokens == other.prompt_tokens_details.cached_tokens == 0
    )
    assert 0 <= second.prompt_tokens - second.prompt_tokens_details.cached_tokens <= 32
    fields = {"cache_salt": theirs, **constraint}
    response = client.sdk.responses.create(
        model=MODEL, input=LONG, max_output_tokens=20, extra_body=fields
    )
    assert (
        response.usage.input_tokens_details.cached_tokens
        == second.prompt_tokens_details.cached_tokens
    )


@pytest.mark.parametrize(
    "fields",
    [{"token_healing": False}, {"regex": "[ 0-9,]+"}, {"regex": "[ 0-9,]+", "logprobs": 1}],
)
def test_a_stop_token_ends_the_answer(client, tokenizer, fields):
    fields = {"temperature": 0, "max_tokens": 12, **fields}
    whole = client.complete("Count: 1, 2, 3, 4,", **fields).choices[0].text
    (choice,) = client.complete(
        "Count: 1, 2, 3, 4,", stop_token_ids=tokenizer.encode("7"), **fields
    ).choices
    assert whole.startswith(" 5, 6, 7, 8")
    assert (choice.text, choice.finish_reason) == (" 5, 6, ", "stop")


def test_a_special_stop_token_ends_a_constrained_answer_once_it_is_complete(client):
    fields = {"stop_token_ids": [1], "logit_bias": {"1": 100}, "max_tokens": 20}
    assert len(client.text(regex="[0-9]{2,9}", **fields)) == 2


def test_an_urgent_request_passes_those_that_wait(client):
    ended = []

    def ask(name, **fields):
        client.complete(f"{name}:", ignore_eos=True, **fields)
        ended.append(name)

    with ThreadPoolExecutor(2) as pool:
        crowd = pool.submit(ask, "crowd", n=64, max_tokens=24)
        wait_until(lambda: client.metric("vllm:num_requests_waiting") > 16)
        ask("urgent", max_tokens=1, priority=-1)
        assert client.metric("vllm:num_requests_waiting") > 0
        crowd.result()
    assert ended == ["urgent", "crowd"]


def test_a_decisions_input_is_read_once_for_all_its_options(client):
    def computed():
        hits = client.metric("vllm:prefix_cache_hits_total")
        return client.metric("vllm:prefix_cache_queries_total") - hits

    questions = [one_of("sea", "land", instructions=each) for each in ("Where?", "About what?")]
    before = computed()
    reply = client.decide(LONG, *questions, prior_correction=0, cache_salt=uuid.uuid4().hex)
    length = reply.usage.input_tokens / 2
    wait_until(lambda: computed() - before >= length)
    assert computed() - before < length + 4 * 32 < 2 * length


def test_a_message_that_fits_an_option_is_in_scope(client):
    question = one_of("passcode forgotten", "exchange rate", instructions="What is the intent?")
    fitting, other = (
        client.decide(text, question).answers[0].in_scope
        for text in ("I have forgotten my passcode.", "Which birds fly south in winter?")
    )
    assert fitting > 0.5 > other
