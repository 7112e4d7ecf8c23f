import json

from tests.server.helpers import STORY, as_format


def test_every_form_of_prompt(client, engine, vocabulary):
    ids = vocabulary.encode("Once upon")
    for prompt in ("Once upon", ["Once upon"], ids, [ids]):
        assert client.complete(prompt, token_healing=False).usage.prompt_tokens == len(ids)
        assert engine.jobs[-1].prompt == tuple(ids)


def test_choices_count_through_the_prompts(client, engine):
    reply = client.complete(["a", "b"], n=2, choice=["x", "y"])
    assert [choice.index for choice in reply.choices] == [0, 1, 2, 3]
    assert [job.prompt for job in engine.jobs[::2]] == [job.prompt for job in engine.jobs[1::2]]
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (2, 4)


def test_a_schema_is_enforced_but_not_shown(client, engine):
    reply = client.complete("Book:", response_format=as_format(STORY), max_tokens=20)
    assert list(json.loads(reply.choices[0].text)) == ["title", "pages"]
    assert "pages" not in engine.prompt


def test_logprobs_and_offsets_whole_and_streamed(client, engine):
    engine.script = "café au lait"
    logprobs = client.complete("x", logprobs=0).choices[0].logprobs
    assert engine.script[logprobs.text_offset[-1] :] == logprobs.tokens[-1]
    assert logprobs.top_logprobs == [{token: -0.5} for token in logprobs.tokens]

    reply = client.http.post("/v1/completions", json={"prompt": "x", "logprobs": 0, "stream": True})
    *events, done = (event.removeprefix("data: ") for event in reply.text.strip().split("\n\n"))
    *choices, last = (json.loads(event)["choices"][0] for event in events)
    assert (last["finish_reason"], done) == ("stop", "[DONE]")
    assert "".join(choice["text"] for choice in choices) == engine.script
    assert [at for c in choices for at in c["logprobs"]["text_offset"]] == logprobs.text_offset
