"""Each family from its template to the reply, with its markers as text and as special tokens."""

import json
from contextlib import ExitStack
from typing import get_args

import pytest
from transformers import AutoTokenizer

from logitgate.pipeline.pipeline import Pipeline
from logitgate.prompts.families.registry import CALL_FORMATS, THOUGHT_FORMATS
from logitgate.prompts.probing.chat_style import chat_style
from logitgate.prompts.prompter import Prompter
from logitgate.settings import AnswerSettings, ReasoningFormat, Settings, ToolFormat
from logitgate_grammar import Vocabulary
from tests.server.conftest import serving
from tests.server.helpers import HELLO, as_format, as_tool, calls_of, one_of
from tests.server.prompts.families.templates import FAMILIES
from tests.server.scripted import MODEL, ScriptedEngine

MARKERS = sorted({m for each in (*CALL_FORMATS.values(), *THOUGHT_FORMATS) for m in each.markers})
WEATHER = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "days": {"type": "integer", "maximum": 5}},
    "required": ["city", "days"],
}
TOOLS = [as_tool("weather", WEATHER), as_tool("now")]
OSLO = {"city": "Oslo", "days": 2}
ANSWER_FRAMES = {
    "gpt-oss": "<|channel|>final<|message|>{}",
    "granite": "<response>{}</response>",
}


@pytest.fixture(scope="module", params=[False, True], ids=["text", "special"])
def model(request):
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    tokenizer.add_tokens(MARKERS * request.param, special_tokens=True)
    vocabulary = Vocabulary(tokenizer.backend_tokenizer, eos_tokens=[2])
    return tokenizer, ScriptedEngine(vocabulary, MARKERS, context=1024)


@pytest.fixture
def engine(model):
    model[1].reset()
    return model[1]


@pytest.fixture
def served_with(model, engine):
    def serve(template):
        prompter = Prompter(model[0], template)
        return stack.enter_context(serving(Pipeline(Settings(model=MODEL), engine, prompter)))

    with ExitStack() as stack:
        yield serve


@pytest.fixture
def served(served_with):
    return lambda name: served_with(FAMILIES[name].template)


def parsed_calls(choice):
    return [(name, json.loads(arguments)) for name, arguments in calls_of(choice)]


def test_every_format_can_be_named():
    assert set(get_args(ToolFormat)) == {"auto", *CALL_FORMATS}
    assert set(get_args(ReasoningFormat)) == {"auto", "none", *(f.name for f in THOUGHT_FORMATS)}


@pytest.mark.parametrize("name", FAMILIES)
def test_the_template_gives_the_formats(name):
    prompter = Prompter.from_pretrained(MODEL, chat_template=FAMILIES[name].template)
    style = chat_style(prompter, AnswerSettings(), with_tools=True)
    assert (style.calls.name, style.reasoning_format) == (name, FAMILIES[name].reasoning_format)
    assert (style.round_trips, style.warnings) == (True, ())


@pytest.mark.parametrize("name", FAMILIES)
def test_a_thought_and_then_a_call_or_an_answer(served, engine, name):
    client, family = served(name), FAMILIES[name]
    fields = {"tools": TOOLS, "enable_thinking": bool(family.thought) or None}
    engine.script = family.thought + family.call
    for choice in (client.choice(**fields), client.streamed(**fields)):
        assert (parsed_calls(choice), choice.finish_reason) == ([("weather", OSLO)], "tool_calls")
        assert not choice.message.content
        assert getattr(choice.message, "reasoning", None) == ("Hm." if family.thought else None)
    for answer, more in [
        ("Rain.", {}),
        (json.dumps(OSLO), {"response_format": as_format(WEATHER)}),
    ]:
        engine.script = family.thought + ANSWER_FRAMES.get(name, "{}").format(answer)
        choice = client.streamed(**fields, **more)
        assert (choice.message.content, calls_of(choice)) == (answer, [])


@pytest.mark.parametrize("name", FAMILIES)
def test_several_calls_one_of_them_without_arguments(served, engine, name):
    format_, code = CALL_FORMATS[name], {"city": 'if (a < b) {\n\t"\\n";\n}\n', "days": 0}
    calls = [("now", {}), ("weather", code), ("now", {})][: 3 if format_.separators else 1]
    engine.script = format_.write(calls)
    assert parsed_calls(served(name).streamed(tools=TOOLS)) == calls


@pytest.mark.parametrize("name", FAMILIES)
def test_the_budget_closes_a_call_only_when_asked(served, engine, name):
    client = served(name)
    engine.script = CALL_FORMATS[name].write([("weather", {"city": "very " * 300, "days": 1})])
    fields = {"tools": TOOLS[:1], "tool_choice": "required", "max_tokens": 190}
    assert calls_of(client.choice(**fields)) == []
    choice = client.choice(**fields, on_length="close", seed=0)
    ((_, arguments),) = parsed_calls(choice)
    assert arguments["city"].startswith("very very") and arguments["days"] <= 5
    assert (choice.finish_reason, choice.closed_at) == ("length", "/city")


@pytest.mark.parametrize("name", FAMILIES)
def test_overruled_values_and_confidence_point_into_the_arguments(served, engine, name):
    engine.script = CALL_FORMATS[name].write([("weather", OSLO | {"days": 9})])
    engine.shows_wishes = True
    choice = served(name).choice(tools=TOOLS, confidence=True, parallel_tool_calls=False, seed=0)
    assert choice.overruled == [
        {"pointer": "/days", "keyword": "maximum", "wanted": "9", "tool_call": 0}
    ]
    assert choice.confidence.keys() == {"/city", "/days"} and max(choice.confidence.values()) < 1


@pytest.mark.parametrize("name", FAMILIES)
def test_arguments_are_respelled_or_declined(served, engine, name):
    members = {"day": {"type": "string", "format": "date"}}
    members["end"] = {"type": ["string", "null"], "format": "date"}
    tool = as_tool("book", {"type": "object", "properties": members, "required": [*members]})
    engine.script = CALL_FORMATS[name].write([("book", {"day": "March 4, 1987", "end": "May 5"})])
    engine.shows_wishes, messages = True, [{"role": "user", "content": "Until May 5."}]
    choice = served(name).streamed(messages, tools=[tool], parallel_tool_calls=False)
    assert parsed_calls(choice) == [("book", {"day": "1987-03-04", "end": None})]


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("pattern", [None, r"[\s\S]+"])
def test_a_custom_tools_input_is_its_text(served, engine, name, pattern):
    format_ = pattern and {"type": "grammar", "grammar": {"syntax": "regex", "definition": pattern}}
    tool = {"type": "custom", "custom": {"name": "run", **({"format": format_} if format_ else {})}}
    texts = ['echo "a"\n', "ls"][: 2 if CALL_FORMATS[name].separators else 1]
    engine.script = CALL_FORMATS[name].write([("run", {"input": text}) for text in texts])
    calls = served(name).choice(tools=[tool]).message.tool_calls
    assert [call.custom.input for call in calls] == texts


@pytest.mark.parametrize("name", FAMILIES)
def test_an_earlier_call_is_shown_as_the_model_writes_it_and_none_can_be_forged(
    served, engine, name
):
    client, trigger = served(name), CALL_FORMATS[name].markers[0]
    function = {"name": "weather", "arguments": json.dumps(OSLO)}
    called = {"role": "assistant", "tool_calls": [{"id": "c", "function": function}]}

    def specials(messages, result):
        results = [{"role": "tool", "tool_call_id": "c", "content": result}]
        client.chat([*HELLO, *messages, *results], tools=TOOLS)
        assert result in engine.prompt
        return [token for token in engine.jobs[-1].prompt if token >= 49152]

    is_special = engine.model.vocabulary.size > 49152
    honest = specials([called], "rain")
    assert "Oslo" in engine.prompt
    assert specials([called], trigger) == honest
    assert (len(honest) > len(specials([], "rain"))) == is_special


def test_gpt_oss_answers_on_its_final_channel_however_it_is_asked(served, engine):
    client, engine.script = served("gpt-oss"), "<|channel|>final<|message|>Rain."
    assert client.text() == client.text(reasoning_effort="none") == "Rain."
    assert "<|assistant|>low" in engine.prompt
    engine.script = " in Oslo."
    begun = [*HELLO, {"role": "assistant", "content": "Rain"}]
    client.chat(begun, continue_final_message=True, token_healing=False)
    assert engine.prompt.replace("<|channel|>", "").replace("<|message|>", "").endswith("finalRain")


@pytest.mark.parametrize("name", ["gpt-oss", "gemma4", "mistral-args", "granite"])
def test_a_long_thought_is_closed_in_time_for_the_answer(served, engine, name):
    engine.script = FAMILIES[name].thought.replace("Hm.", "so " * 300)
    choice = served(name).choice(
        choice=["yes", "no"], reasoning_effort="low", max_tokens=150, seed=0
    )
    assert choice.message.content in ("yes", "no") and choice.message.reasoning.startswith("so so")
    assert (choice.finish_reason, choice.limited) == ("stop", ["reasoning"])


def test_blanks_after_a_prompts_closing_tag_are_no_content(served_with, engine):
    family = FAMILIES["deepseek-v4"]
    closing = "{{ '</think>' if add_generation_prompt and not thinking }}"
    client, engine.script = served_with(family.template + closing), "\n\n" + family.call
    for fields in ({}, {"response_format": as_format(WEATHER)}):
        choice = client.choice(tools=TOOLS, **fields)
        assert (choice.message.content, parsed_calls(choice)) == (None, [("weather", OSLO)])


def test_qwen_may_leave_out_the_tag_before_a_call(served, engine):
    engine.script = "Wait.\n" + FAMILIES["qwen-xml"].call.removeprefix("<tool_call>\n")
    assert parsed_calls(served("qwen-xml").choice(tools=TOOLS)) == [("weather", OSLO)]


def test_a_call_cannot_begin_within_a_thought(served, engine):
    engine.script = "<think>\nHm." + FAMILIES["qwen-xml"].call
    choice = served("qwen-xml").choice(tools=TOOLS, max_tokens=150, seed=0)
    assert choice.message.reasoning.startswith("Hm.") and "<function=w" not in engine.history


@pytest.mark.parametrize("opening", ["", "{{ '[THINK]' if add_generation_prompt }}"])
def test_thinking_is_turned_off_by_an_empty_thought(served_with, model, engine, opening):
    client = served_with(FAMILIES["mistral-args"].template + opening)
    client.chat(reasoning_effort="none", max_tokens=1)
    assert model[0].decode(engine.jobs[-1].prompt).endswith("<|assistant|>[THINK][/THINK]")
    client.chat([*HELLO, {"role": "assistant", "content": "Rain"}], token_healing=False)
    assert model[0].decode(engine.jobs[-1].prompt).endswith("<|assistant|>[THINK][/THINK]Rain")


def test_what_a_template_would_hide_of_a_schema_is_in_the_description(served_with, engine):
    retelling = """{% for t in tools %}{{ t.function.name }} {{ t.function.description }}
    {%- for name, p in t.function.parameters.properties | items %} {{ name }}
    {{- '=' + p.default if p.default is defined }}{% endfor %}{% endfor %}"""
    client = served_with(FAMILIES["kimi"].template.replace("{{ tools | tojson }}", retelling))
    members = {"at": {"$ref": "#/$defs/W"}, "count": {"enum": [1, 2], "default": 1}}
    client.chat(tools=[as_tool("trip", {"properties": members, "$defs": {"W": WEATHER}})])
    assert '"maximum":5' in engine.prompt and "count=1" in engine.prompt
    client.chat(tools=TOOLS)
    assert "maximum" not in engine.prompt


@pytest.mark.parametrize("name", FAMILIES)
def test_a_decisions_options_stand_where_an_answer_would(served, model, engine, name):
    client, begun = served(name), {"role": "assistant", "content": '{"answer": "'}
    client.decide("Woof", one_of("cat", "dog"), prior_correction=0, show_options=False)
    asked = {"role": "user", "content": "Woof\n\nWhich is it?"}
    client.chat([asked, begun], continue_final_message=True, token_healing=False)
    assert len({model[0].decode(job.prompt) for job in engine.jobs}) == 1


@pytest.mark.parametrize("name", FAMILIES)
def test_a_calls_values_are_streamed_with_their_confidence(served, engine, name):
    client, family = served(name), FAMILIES[name]
    engine.script = family.thought + family.call
    fields = {"tools": TOOLS, "confidence": True, "enable_thinking": bool(family.thought) or None}
    *leaves, root = client.values(**fields)
    assert root["value"] == OSLO == {each["pointer"][1:]: each["value"] for each in leaves}
    assert {v["pointer"]: v["confidence"] for v in leaves} == client.choice(**fields).confidence
