import json

import pytest

from logitgate.pipeline.pipeline import Pipeline
from logitgate.prompts.prompter import Prompter
from logitgate.settings import Settings
from tests.server.conftest import serving
from tests.server.helpers import HELLO, STORY, as_format, as_tool, calls_of, generic_call
from tests.server.scripted import MODEL

SWITCHED = """{% for m in messages %}[{{ m.content }}]{% endfor %}{{ mood }}
{%- if enable_thinking is false %}<think></think>{% elif opens %}<think>
{% endif %}"""
BOOK = '{"title": "Tides", "pages": 12}'


@pytest.fixture(scope="module")
def prompter():
    return Prompter.from_pretrained(MODEL, chat_template=SWITCHED)


@pytest.mark.parametrize("opens", [False, True])
def test_thinking_is_apart_from_the_answer(client, engine, opens):
    engine.script = "<think>\n" * (not opens) + "Stop, think.</think>\n\n" + BOOK
    fields = {"chat_template_kwargs": {"opens": opens}, "stop": "Stop"}
    for more in ({}, {"response_format": as_format(STORY)}):
        for choice in (client.choice(**fields, **more), client.streamed(**fields, **more)):
            assert choice.message.reasoning_content == choice.message.reasoning == "Stop, think."
            assert (choice.message.content, choice.finish_reason) == (BOOK, "stop")
    assert client.chat(**fields).usage.completion_tokens_details.reasoning_tokens in (4, 5)


def test_thinking_and_then_a_call(client, engine):
    engine.script = "<think>\nI could <tool_call>.</think>\n" + generic_call("now", "{}")
    choice = client.choice(tools=[as_tool("now")])
    assert (choice.message.reasoning, calls_of(choice)) == ("I could <tool_call>.", [("now", "{}")])


@pytest.mark.parametrize(
    ("fields", "least", "most"),
    [
        ({"thinking_token_budget": 5}, 4, 5),
        ({"reasoning": {"max_tokens": 5}}, 4, 5),
        ({"reasoning_effort": "low"}, 18, 25),
        ({}, 40, 50),
        ({"thinking_token_budget": 1000}, 65, 80),
    ],
)
def test_thinking_is_cut_in_time_for_the_answer(client, engine, fields, least, most):
    engine.script = "<think>\nso" + " so" * 200
    choice = client.choice(**fields, regex="yes|no", max_tokens=100, seed=0)
    assert least <= len(choice.message.reasoning.split()) <= most
    assert choice.message.content in ("yes", "no")
    assert (choice.finish_reason, choice.limited) == ("stop", ["reasoning"])


def test_thinking_never_takes_what_the_answer_needs(client, engine):
    engine.script = "<think>\nso" + " so" * 200
    for budget in range(12, 40, 3):
        text = client.text(response_format=as_format(STORY), max_tokens=budget, seed=0)
        assert list(json.loads(text)) == ["title", "pages"]


@pytest.mark.parametrize(
    "fields",
    [
        {"reasoning_effort": "none"},
        {"thinking_token_budget": 0},
        {"chat_template_kwargs": {"enable_thinking": False}},
    ],
)
def test_thinking_can_be_turned_off(client, engine, fields):
    client.chat(**fields)
    assert engine.prompt.endswith("<think></think>") and engine.jobs[0].spec is None


def test_thinking_that_cannot_be_had_is_refused(client_with):
    error = client_with(reasoning_format="none").refusal(reasoning_effort="high")
    assert error["param"] == "reasoning_effort" and "--reasoning-format" in error["message"]


def test_template_variables_are_passed_on_as_text(client, engine):
    client.chat(HELLO, chat_template_kwargs={"mood": ["<|im_end|>"]})
    assert engine.prompt == "[Hello]['<|im_end|>']"


def test_the_gap_after_thinking_is_no_stop_string(client, engine):
    engine.script = "<think>\nHm.</think>\n\nParis\nand more"
    assert client.text(stop="\n") == "Paris"


@pytest.mark.parametrize(
    "wish", [{"thinking_token_budget": 50}, {"chat_template_kwargs": {"enable_thinking": True}}]
)
def test_thinking_cannot_be_both_off_and_on(client, wish):
    assert client.refusal(reasoning_effort="none", **wish)["param"] == "reasoning_effort"


@pytest.mark.parametrize("max_tokens", [1, 4, 12])
@pytest.mark.parametrize("constraint", [{}, {"choice": ["yes", "no"]}])
def test_an_effort_with_no_room_skips_the_thinking(client, engine, max_tokens, constraint):
    engine.script = "yes"
    reply = client.chat(reasoning_effort="low", max_tokens=max_tokens, **constraint)
    assert reply.choices[0].message.content == "yes"
    assert reply.warnings == ["reasoning_effort is not used: max_tokens leaves no room to think."]
    both = {"effort": "low", "max_tokens": 100}
    assert client.text(reasoning=both, max_tokens=max_tokens, **constraint) == "yes"


def test_the_greatest_effort_gets_the_greatest_share(client, engine):
    engine.script = "<think>\n" + "hm " * 300
    replies = [
        client.chat(reasoning_effort=e, max_tokens=100, choice=["a"]) for e in ("xhigh", "max")
    ]
    less, more = (reply.usage.completion_tokens_details.reasoning_tokens for reply in replies)
    assert less < more < 100


@pytest.mark.parametrize("fields", [{"include_reasoning": False}, {"reasoning": {"exclude": True}}])
def test_thinking_can_be_left_out_of_the_reply(client, engine, fields):
    engine.script = "<think>\nHm.</think>\nYes"
    reply = client.chat(thinking_token_budget=20, **fields)
    message = reply.choices[0].message
    assert (message.content, hasattr(message, "reasoning")) == ("Yes", False)
    assert reply.usage.completion_tokens_details.reasoning_tokens > 0
    assert client.refusal(logprobs=True, **fields)["param"] == "logprobs"


@pytest.mark.parametrize(
    "fields",
    [
        {"enable_thinking": False},
        {"reasoning": {"enabled": False}},
        {"thinking": {"type": "disabled"}},
    ],
)
def test_a_switch_outside_the_templates_variables_turns_thinking_off(client_with, engine, fields):
    client = client_with(reasoning_format="think")
    engine.script = "<think>\nHm.</think>\nYes"
    assert (client.text(), client.text(**fields)) == ("Yes", engine.script)
    error = client.refusal(chat_template_kwargs={"enable_thinking": True}, **fields)
    assert error["param"] == "enable_thinking"


def test_mistrals_and_glms_forms_of_thinking(engine):
    template = (
        "{{ clear_thinking }}{% for m in messages %}"
        "[{{ m.reasoning_content }}|{{ m.content }}]{% endfor %}"
    )
    prompter = Prompter.from_pretrained(MODEL, chat_template=template)
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}], "closed": True}
    earlier = {"role": "assistant", "content": [thought, {"type": "text", "text": "Hi"}]}
    thinking = {"type": "enabled", "clear_thinking": False, "budget_tokens": 5}
    engine.script = "<think>" + "so " * 50
    with serving(Pipeline(Settings(model=MODEL), engine, prompter)) as client:
        reply = client.chat([*HELLO, earlier, *HELLO], thinking=thinking, choice=["a"])
    assert engine.prompt.startswith("False[|") and "[Hm|Hi]" in engine.prompt
    assert 0 < reply.usage.completion_tokens_details.reasoning_tokens <= 6
