"""Other servers' fields, and the routes around tokens."""

import json

import pytest

from tests.server.helpers import HELLO

SEVEN = {"const": 7}


@pytest.mark.parametrize(
    "fields",
    [
        {"structured_outputs": {"json": SEVEN}},
        {"structured_outputs": {"json": json.dumps(SEVEN), "regex": None}},
        {"structured_outputs": {"regex": "7"}},
        {"structured_outputs": {"choice": ["7"]}},
        {"structured_outputs": {"grammar": 'root ::= "7"'}},
        {"guided_json": SEVEN, "guided_decoding_backend": "outlines"},
        {"guided_regex": "7"},
        {"guided_choice": ["7"]},
        {"guided_grammar": 'start: "7"'},
        {"json_schema": json.dumps(SEVEN)},
        {"json_schema": SEVEN, "cache_prompt": True},
        {"ebnf": 'root ::= "7"'},
        {"response_format": {"type": "json_object", "schema": SEVEN}},
        {"response_format": {"type": "json_schema", "schema": SEVEN}},
        {"grammar": "root ::= <[39]>"},
    ],
    ids=json.dumps,
)
def test_each_field_constrains_both_endpoints(client, fields):
    assert client.text(**fields) == client.complete("Say:", **fields).choices[0].text == "7"


def test_logit_bias_takes_text_and_lists(client, engine, vocabulary):
    (cat,), (seven,) = vocabulary.encode(" cat"), vocabulary.encode("7")
    client.chat(logit_bias={" cat": 5, "7": 1, "<|im_end|>": -3})
    client.chat(logit_bias=[[" cat7", False], [7, 1.5]])
    assert [job.sampling.logit_bias for job in engine.jobs] == [
        {cat: 5, 7: 1, vocabulary.eos_token: -3},
        {cat: -100, seven: -100, 7: 1.5},
    ]


def test_tokenize_and_detokenize(client, engine):
    text = "An owl 🦉<|im_end|>"
    for key in ("prompt", "content"):
        reply = client.http.post("/tokenize", json={key: text}).json()
        assert reply["count"] == len(reply["tokens"]) and reply["token_strs"][-1] == "<|im_end|>"
        back = client.http.post("/detokenize", json={"tokens": reply["tokens"]}).json()
        assert back[key] == text
    client.chat()
    reply = client.http.post("/tokenize", json={"messages": HELLO}).json()
    assert tuple(reply["tokens"]) == engine.jobs[0].prompt
    assert client.refusal("/detokenize", tokens=[-1])["param"] == "tokens"
    assert client.refusal("/tokenize")["param"] == "prompt"


def test_a_trace_spells_the_content_in_whole_characters(client, engine):
    engine.script = "The owl says 🦉" + " hoot" * 20
    assert {token["origin"] for token in client.choice(trace=True).tokens} == {"model"}
    fields = {"regex": r"The owl says [^!]+! Bye\.", "max_tokens": 16, "trace": True}
    whole = client.choice(**fields)
    streamed = [token for chunk in client.chunks(**fields) for token in chunk.choices[0].tokens]
    assert streamed == whole.tokens
    assert "".join(token["text"] for token in streamed) == whole.message.content
    origins = {token["text"].strip(): token["origin"] for token in streamed}
    assert (origins["The"], origins["🦉"], origins["!"]) == ("jump", "model", "budget")
    assert not hasattr(client.choice(), "tokens")
