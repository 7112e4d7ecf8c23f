"""Every field of other servers is honoured, of no effect, or refused."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
from openai.types import completion_create_params
from openai.types.chat import completion_create_params as chat_params
from openai.types.responses import response_create_params
from openai.types.shared_params import Reasoning as SdkReasoning
from tokenizers.processors import TemplateProcessing
from transformers import AutoTokenizer

from logitgate.api.openai.requests.chat import ChatRequest
from logitgate.api.openai.requests.completions import CompletionRequest
from logitgate.api.openai.requests.constraints import StructuredOutputs
from logitgate.api.openai.requests.conversation import Reasoning
from logitgate.api.openai.requests.other_fields import NO_EFFECT, REFUSED
from logitgate.api.openai.requests.responses import ResponsesRequest
from logitgate.pipeline.pipeline import Pipeline
from logitgate.prompts.prompter import Prompter
from logitgate.settings import Settings
from tests.server.conftest import serving
from tests.server.helpers import HELLO, STORY, as_format
from tests.server.scripted import CONTEXT, MODEL

MANUAL = Path(__file__).parents[3] / "docs" / "migrating.md"
BODIES = {
    "/v1/chat/completions": (ChatRequest, {"messages": HELLO}),
    "/v1/completions": (CompletionRequest, {"prompt": "Hello"}),
    "/v1/responses": (ResponsesRequest, {"input": "Hello"}),
}


@pytest.fixture(scope="module")
def their_fields():
    from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
    from vllm.entrypoints.openai.completion import protocol as completions
    from vllm.entrypoints.openai.responses import protocol as responses
    from vllm.sampling_params import StructuredOutputsParams

    return [
        (ChatRequest, chat_params.CompletionCreateParamsStreaming.__annotations__),
        (
            CompletionRequest,
            completion_create_params.CompletionCreateParamsStreaming.__annotations__,
        ),
        (ResponsesRequest, response_create_params.ResponseCreateParamsStreaming.__annotations__),
        (Reasoning, SdkReasoning.__annotations__),
        (StructuredOutputs, StructuredOutputsParams.__annotations__),
        (ChatRequest, ChatCompletionRequest.model_fields),
        (CompletionRequest, completions.CompletionRequest.model_fields),
        (ResponsesRequest, responses.ResponsesRequest.model_fields),
    ]


def test_each_field_of_the_installed_sdk_and_vllm_is_sorted(their_fields):
    for ours, theirs in their_fields:
        public = {name for name in theirs if not name.startswith("_")}
        assert len(public) > 3
        assert public - {*ours.honoured(), *ours.NO_EFFECT, *ours.REFUSED} == set(), ours


def test_the_manual_lists_each_field(their_fields):
    listed = set(re.findall(r"`([\w.]+)`", MANUAL.read_text()))
    theirs = {name for _, names in their_fields for name in names if not name.startswith("_")}
    assert {*theirs, *NO_EFFECT, *REFUSED} - listed == set()
    assert NO_EFFECT.isdisjoint(REFUSED)


def test_vllms_defaults_are_accepted(client, their_fields):
    for (path, (_, body)), (_, fields) in zip(BODIES.items(), their_fields[-3:], strict=True):
        optional = {name: field for name, field in fields.items() if not field.is_required()}
        defaults = {n: f.get_default(call_default_factory=True) for n, f in optional.items()}
        reply = client.http.post(path, json=defaults | body)
        assert reply.status_code == 200, reply.text


@pytest.mark.parametrize("path", BODIES)
def test_a_refused_field_is_accepted_only_at_a_neutral_value(client, path):
    model, body = BODIES[path]
    for name in REFUSED.keys() - model.honoured():
        error = client.refusal(path, **body, **{name: "on"})
        assert (error["param"], error["code"]) == (name, "unsupported_parameter")
    neutral = {n: r.neutral[-1] for n, r in REFUSED.items() if r.neutral}
    neutral |= dict.fromkeys(NO_EFFECT, "anything")
    neutral = {name: value for name, value in neutral.items() if name not in model.honoured()}
    assert client.http.post(path, json=body | neutral).status_code == 200


@pytest.mark.parametrize(
    ("fields", "meant"),
    [
        ({"temprature": 0}, "temperature"),
        ({"maxTokens": 5}, "max_tokens"),
        ({"guided_jason": {}}, "guided_json"),
        ({"structured_outputs": {"regexp": "a"}}, "regex"),
        ({"reasoning": {"efort": "low"}}, "effort"),
    ],
)
def test_a_misspelt_field_gets_a_suggestion(client, fields, meant):
    assert client.refusal(**fields)["message"].endswith(f"Did you mean {meant}?")


def test_a_field_may_come_under_two_names_if_they_agree(client, engine):
    client.chat(n_predict=7, repeat_penalty=1.2)
    assert (engine.jobs[-1].max_tokens, engine.jobs[-1].sampling.repetition_penalty) == (7, 1.2)
    client.chat(n_predict=-1, max_tokens=-1)
    assert client.refusal(n_predict=7, max_tokens=8)["param"] == "n_predict"


def test_a_window_for_penalties_is_refused_only_beside_one(client):
    client.chat(repeat_last_n=64, repeat_penalty=1)
    assert client.refusal(repeat_last_n=64, repeat_penalty=1.1)["param"] == "repeat_last_n"


def test_top_p_of_zero_is_greedy(client, engine):
    client.chat(top_p=0, temperature=1.5)
    assert (engine.jobs[-1].sampling.temperature, engine.jobs[-1].sampling.top_p) == (0, 1)


@pytest.mark.parametrize("name", ["max_tokens", "max_completion_tokens"])
def test_a_budget_of_minus_one_is_the_rest_of_the_context(client_with, engine, name):
    client_with(default_max_tokens=8).chat(**{name: -1})
    assert len(engine.jobs[-1].prompt) + engine.jobs[-1].max_tokens == CONTEXT


@pytest.mark.parametrize("constraint", [{}, {"regex": "[a-z]+"}])
def test_priority_and_salt_reach_the_engine(client, engine, constraint):
    client.chat(priority=-3, cache_salt="tenant", **constraint)
    scheduling = engine.jobs[-1].scheduling
    assert (scheduling.priority, scheduling.cache_salt) == (-3, "tenant")


@pytest.mark.parametrize("field", ["grammar", "guided_grammar", "ebnf", "lark"])
def test_an_empty_grammar_is_none(client, engine, field):
    engine.script = "Free."
    assert client.text(**{field: ""}) == "Free."
    assert client.text(choice=["a"], **{field: " \n"}) == "a"


@pytest.mark.parametrize(
    "fields",
    [
        {"response_format": {"type": "json_object"}, "guided_json": STORY},
        {"response_format": {"type": "json_object"}, "structured_outputs": {"json": STORY}},
        {"response_format": {"type": "json_object", "json_schema": {"schema": STORY}}},
        {"response_format": as_format(STORY), "structured_outputs": {"json_object": True}},
        {"response_format": as_format(STORY), "guided_json": STORY},
    ],
)
def test_json_mode_or_a_copy_beside_a_schema_is_that_schema(client, engine, fields):
    engine.script = "{}"
    assert client.text(**fields).startswith('{"title": ')


def test_json_mode_beside_another_notation_is_refused(client):
    assert client.refusal(response_format={"type": "json_object"}, regex="a")["param"] == "regex"


@pytest.mark.parametrize("constraint", [{}, {"regex": "[a-z .]+"}, {"token_healing": True}])
@pytest.mark.parametrize("stream", [False, True])
def test_a_stop_string_can_be_kept(client, engine, constraint, stream):
    engine.script = "one two. three"
    fields = {"stop": "wo", "include_stop_str_in_output": True, **constraint}
    assert ("".join(client.pieces(**fields)) if stream else client.text(**fields)) == "one two"


def test_a_kept_stop_string_counts_only_where_the_answer_is_complete_with_it(client, engine):
    engine.script = "a, b, c, d"
    fields = {"regex": "a, b(, c,( d)?)?", "stop": ","}
    assert client.text(**fields) == "a, b"
    assert client.text(**fields, include_stop_str_in_output=True) == "a, b, c,"


@pytest.mark.parametrize("jump_forward", [True, False])
def test_a_stop_token_counts_only_after_a_complete_answer(client, engine, vocabulary, jump_forward):
    engine.script = "one, two, three"
    fields = {"stop_token_ids": vocabulary.encode(","), "jump_forward": jump_forward}
    assert client.text(**fields) == "one"
    assert client.text(regex="[a-z]+, [a-z, ]+", **fields) == "one, two"
    assert client.text(regex="[a-z]+, [a-z, ]+") == engine.script
    assert client.refusal(stop_token_ids=[10**6])["param"] == "stop_token_ids"


def test_a_prompt_can_be_truncated(client, engine):
    engine.script = " five"
    reply = client.complete("one two three four", truncate_prompt_tokens=2, token_healing=False)
    assert (engine.prompt, reply.usage.prompt_tokens) == (" three four", 2)
    assert client.chat(truncate_prompt_tokens=9).usage.prompt_tokens == 9
    long = [{"role": "user", "content": "word " * CONTEXT}]
    assert client.refusal(messages=long)["code"] == "context_length_exceeded"
    reply = client.chat(long, truncate_prompt_tokens=-1, max_tokens=40, json_schema=STORY)
    assert reply.usage.prompt_tokens == CONTEXT - 41


@pytest.mark.parametrize("path", ["/v1/embeddings", "/v1/audio/transcriptions", "/completion"])
@pytest.mark.parametrize(
    "body", [b"", b"--boundary", b"[1]", b'{"input": "%s"}' % (b"a" * 99_999)], ids=len
)
def test_an_unknown_route_is_a_404_whatever_its_body(client, path, body):
    assert client.http.post(path, content=body).status_code == 404
    assert client.http.post("/health", content=body).status_code == 405


def test_the_model_is_shown_a_repaired_schema(client, engine):
    tags = {"type": "ARRAY", "items": {"type": "STRING"}, "nullable": True}
    client.chat(json_schema={"type": "OBJECT", "properties": {"tags": tags}})
    assert '{"tags"?: [string, ...] | null}' in engine.prompt


def test_a_schemas_pattern_with_its_slashes_gets_a_hint(client):
    schema = {"type": "string", "pattern": "/^[0-9]+$/"}
    assert "slashes" in client.refusal(json_schema=schema)["message"]


@pytest.mark.parametrize("grammar", ['start: "a ::= b"', '# x\n root\n ::= "a ::= b"'])
def test_a_grammars_notation_is_told_by_its_rules(client, grammar):
    assert client.text(structured_outputs={"grammar": grammar}) == "a ::= b"


def test_a_prompt_that_fits_is_not_truncated_for_a_budget_that_nobody_named(client):
    assert client.complete([100] * 400, truncate_prompt_tokens=-1).usage.prompt_tokens == 400


def test_empty_values_mean_nothing(client, engine):
    engine.script = " Free."
    fields = {"stop": [""], "json_schema": "", "logprobs": False, "best_of": 2, "n": 2}
    choice = client.complete("Hi.", token_healing=False, **fields).choices[1]
    assert (choice.text, choice.logprobs) == (" Free.", None)


def test_priority_is_refused_where_the_engine_would_drop_it(client, engine, monkeypatch):
    monkeypatch.setattr(engine, "model", replace(engine.model, heeds_priority=False))
    client.chat(priority=0)
    assert client.refusal(priority=1)["param"] == "priority"


def test_special_tokens_are_added_in_completions_and_on_request_in_chat(engine):
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    framing = TemplateProcessing("<repo_name> $A", special_tokens=[("<repo_name>", 3)])
    tokenizer.backend_tokenizer.post_processor = framing
    with serving(Pipeline(Settings(model=MODEL), engine, Prompter(tokenizer))) as client:
        client.complete("One two")
        client.complete("One two", add_special_tokens=False)
        client.chat(add_special_tokens=True)
        client.chat()
    prompts = [job.prompt for job in engine.jobs]
    assert prompts[::2] == [(3, *prompt) for prompt in prompts[1::2]]
