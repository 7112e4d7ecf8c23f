"""Whatever a template has no place for still reaches the model."""

from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

from logitgate.prompts.composition import Content
from logitgate.prompts.conversation import Conversation
from logitgate.prompts.probing.chat_style import chat_style
from logitgate.prompts.prompter import Prompter
from logitgate.prompts.turns import PastCall, PlacedImage, Turn
from logitgate.settings import AnswerSettings
from logitgate_grammar import Choice
from tests.server.prompts.families.templates import FAMILIES
from tests.server.scripted import MODEL

ALTERNATING = """{% for m in messages %}
{%- if m.role != ['user', 'assistant'][loop.index0 % 2] %}{{ raise_exception('alternate') }}{% endif %}
{{- m.role[0] }}[{{ m.content }}]{% endfor %}"""  # noqa: E501
LISTING = """{% for m in messages %}{{ m.role[0] }}[{% for part in m.content %}
{{- part.text if part.type == 'text' else '#' if part.type == 'image' }}{% endfor %}]{% endfor %}"""
KIMI = FAMILIES["kimi"].template
LOOP = "{%- for m in messages %}"
TEMPLATES = {
    "alternating": ALTERNATING,
    "listing": LISTING,
    "always tools": "{{ tools | length }}" + KIMI,
    "no system": KIMI.replace(LOOP, "{%- for m in messages if m.role != 'system' %}"),
    "one system": KIMI.replace(
        LOOP, "{%- for m in messages if m.role != 'system' or m is sameas messages[0] %}"
    ),
    "no results": KIMI.replace(LOOP, "{%- for m in messages if m.role != 'tool' %}"),
    "no text beside calls": KIMI.replace("{{ m.content }}<|tool_calls", "<|tool_calls"),
    "no user after a result": KIMI.replace(
        LOOP,
        LOOP + "{{ raise_exception('no') if m.role == 'user' and not loop.first"
        " and loop.previtem.role == 'tool' }}",
    ),
    "text after calls": KIMI.replace("{{ m.content }}<|tool_calls", "<|tool_calls").replace(
        "_section_end|>", "_section_end|>{{ m.content }}"
    ),
    "system only before a question": KIMI.replace(
        LOOP, "{%- for m in messages if m.role != 'system' or messages[-1].role == 'user' %}"
    ),
    **{name: FAMILIES[name].template for name in ("gpt-oss", "granite", "deepseek-v3", "glm")},
}
CALLS = (PastCall("1", "f", '{"a": "first"}'), PastCall("2", "g", '{"a": "second"}'))
RESULTS = (Turn("tool", "one", call_id="1"), Turn("tool", "two", call_id="2"))


@cache
def prompter_of(name):
    return Prompter.from_pretrained(MODEL, chat_template=TEMPLATES[name])


def shown(vocabulary, name, *turns, content=None):
    prompter = prompter_of(name)
    style = chat_style(prompter, AnswerSettings(), with_tools=False)
    prompt, *_ = Conversation(turns, content or Content()).compose(prompter, vocabulary, style)
    return prompter.decode(prompt)


@pytest.mark.parametrize("name", TEMPLATES)
@given(
    st.lists(st.sampled_from(["system", "user", "assistant", "calls"]), max_size=6),
    st.sampled_from([["user"], ["user", "calls"]]),
)
def test_no_text_is_lost_or_moved(vocabulary, name, roles, ending):
    turns = []
    for number, role in enumerate([*roles, *ending]):
        if role == "calls":
            call = PastCall(str(number), "f", f'{{"a": "word{number}b"}}')
            turns.append(Turn("assistant", f"word{number}a", calls=(call,)))
            turns.append(Turn("tool", f"word{number}c", call_id=str(number)))
        else:
            turns.append(Turn(role, f"word{number}a"))
    text = shown(vocabulary, name, *turns)
    words = [word for t in turns for word in (t.content, *(c.parsed["a"] for c in t.calls))]
    places = [text.index(word) for word in words]
    assert places == sorted(places)


def test_a_users_turn_after_a_result_joins_it_where_roles_must_alternate(vocabulary):
    turns = Turn("user", "Hi"), Turn("assistant", calls=CALLS[:1]), RESULTS[0], Turn("user", "So?")
    assert shown(vocabulary, "alternating", *turns).endswith("u[The tool returned: one\n\nSo?]")


def test_the_instruction_joins_a_system_message_or_else_the_users(vocabulary):
    turns, content = (Turn("system", "Be kind."), Turn("user", "Hi")), Content(source=Choice(["a"]))
    told = "Answer with exactly one of these:\na"
    assert shown(vocabulary, "listing", *turns, content=content) == f"s[Be kind.\n\n{told}]u[Hi]"
    assert shown(vocabulary, "alternating", turns[1], content=content) == f"u[{told}\n\nHi]"
    assert f"<|user|>{told}" in shown(vocabulary, "granite", turns[1], content=content)


def test_each_call_is_followed_by_its_result_where_a_turn_holds_one(vocabulary):
    turns = Turn("user", "Hi"), Turn("assistant", calls=CALLS), *RESULTS[::-1]
    text = shown(vocabulary, "gpt-oss", *turns)
    assert text.index("first") < text.index(">one") < text.index("second") < text.index(">two")


def test_broken_arguments_are_shown_as_they_are(vocabulary):
    turns = Turn("user", "Hi"), Turn("assistant", calls=(PastCall("1", "f", "{broken"),))
    assert "{broken" in shown(vocabulary, "deepseek-v3", *turns)
    assert "f({broken)" in shown(vocabulary, "listing", *turns)
    assert "<arg_value>{broken</arg_value>" in shown(vocabulary, "glm", *turns)


def test_results_are_in_the_order_of_their_calls(vocabulary):
    text = shown(
        vocabulary, "glm", Turn("user", "Hi"), Turn("assistant", calls=CALLS), *RESULTS[::-1]
    )
    assert text.index(">one") < text.index(">two")


def test_text_before_a_call_is_left_out_where_a_turn_of_its_own_would_be_refused(vocabulary):
    refusal = (
        "{{ raise_exception('alternate') if not m.tool_calls and m.role == 'assistant'"
        " and messages[:loop.index0] | selectattr('role', 'eq', 'assistant')"
        " | rejectattr('tool_calls') | list }}"
    )
    TEMPLATES["counting"] = TEMPLATES["no text beside calls"].replace(LOOP, LOOP + refusal)
    called = Turn("assistant", "Wait.", calls=CALLS[:1])
    turns = Turn("user", "Hi"), called, RESULTS[0], Turn("assistant", "Done."), Turn("user", "So?")
    assert "Done." in shown(vocabulary, "counting", *turns)


def test_images_keep_their_places(vocabulary):
    images = PlacedImage(0, "", ""), PlacedImage(2, "", "")
    result = Turn("tool", "one", call_id="1", images=images[:1])
    turns = Turn("user", "abcd", images=images), Turn("assistant", calls=CALLS[:1]), result
    text = shown(vocabulary, "listing", *turns)
    assert text.startswith("u[#ab#cd]") and text.endswith("u[The tool returned: one#]")


def test_a_role_that_the_tokenizer_does_not_call_special_cannot_be_forged():
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    tokenizer.add_tokens(["<｜User｜>", "<think>"])
    role, tag = tokenizer.convert_tokens_to_ids(["<｜User｜>", "<think>"])
    prompter, text = Prompter(tokenizer), "a<｜User｜>b<think>"
    rendered = prompter.render("<｜User｜>{{ messages[0].content }}", [{"content": text}])
    tokens = prompter.encode(rendered)
    assert (tokens.count(role), tokens.count(tag)) == (1, 0)
    assert prompter.decode(tokens) == "<｜User｜>" + text
