"""However an answer's bytes arrive, its pieces join to what the model wrote."""

import json
from functools import cache, partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer

from logitgate.core.generation import Call, Generation, JsonStyle
from logitgate.engine.base import Step
from logitgate.pipeline.output.answer import Answer
from logitgate.pipeline.planner import Plan
from logitgate.prompts.composition import Composition, Content, Slot, Structure, template_source
from logitgate.prompts.families.registry import CALL_FORMATS
from logitgate.prompts.reasoning import Thinking, ThinkingBudget
from logitgate.prompts.tools import Tool, ToolUse
from logitgate.workers.messages import Notes
from logitgate_grammar import JsonSchema, Outcome, Regex, Vocabulary, compile_constraint
from tests.server.scripted import MODEL

INPUT = {"properties": {"input": {"type": "string"}}}
TOOLS = (
    Tool.function("f", None, INPUT, "f", JsonStyle()),
    Tool.function("ff", None, INPUT, "ff", JsonStyle()),
    Tool.custom("text", None, None, "text"),
)
texts = st.lists(st.sampled_from([*'a <>[{}"\\\n\x01é🦉', "<tool", "</think", "[TOOL"]), max_size=6)
texts = texts.map("".join).filter(lambda text: "</think>" not in text)


@pytest.fixture(scope="module", params=[False, True], ids=["text markers", "special markers"])
def tokenizer(request):
    tokenizer = Tokenizer.from_pretrained(MODEL)
    if request.param:
        markers = [marker for format_ in CALL_FORMATS.values() for marker in format_.markers]
        tokenizer.add_special_tokens([*markers, "<think>", "</think>"])
    return tokenizer


@cache
def vocabulary_of(tokenizer):
    return Vocabulary(tokenizer, eos_tokens=[2])


@cache
def tools_plan(tokenizer, name):
    use, thinking = ToolUse(TOOLS, TOOLS, "auto", True), Thinking(ThinkingBudget(), is_open=False)
    return plan_of(tokenizer, Composition(Content(), None, thinking, use, CALL_FORMATS[name]))


def plan_of(tokenizer, composition):
    generation = composition.apply(Generation((1,), trace=True))
    constraint = compile_constraint(generation.source, vocabulary_of(tokenizer))
    return Plan(generation, "close", (), Outcome()), constraint


def read(tokenizer, planned, text, data):
    """Tokens and spans come in batches of their own, so that either may be ahead."""
    (plan, constraint), vocabulary = planned, vocabulary_of(tokenizer)
    answer, tokens, deltas = Answer(0, plan, vocabulary), tokenizer.encode(text).ids, []
    processor = constraint.processor(10_000, jump=False)
    steps = [processor.step(token) for token in [*tokens, vocabulary.eos_token]]
    assert all(step.tokens for step in steps), text
    spans = [span for step in steps for span in step.spans]
    while tokens or spans:
        size, count = data.draw(st.integers(1, 9)), data.draw(st.integers(1, 9))
        deltas += answer.add(Step(tuple(tokens[:size]), notes=Notes(spans=spans[:count])))
        tokens, spans = tokens[size:], spans[count:]
    channels = {}
    for delta in deltas + answer.add(Step((), end="stop", outcome=Outcome())):
        channels[delta.channel] = channels.get(delta.channel, "") + delta.text
        if delta.channel == "content":
            assert "".join(token.text for token in delta.trace) == delta.text
    return channels, answer.finish


@pytest.mark.parametrize("name", CALL_FORMATS)
@settings(max_examples=30)
@given(texts, texts, st.lists(st.tuples(st.sampled_from(TOOLS), texts), max_size=3), st.data())
def test_thinking_content_and_calls(tokenizer, name, thought, content, calls, data):
    format_ = CALL_FORMATS[name]
    calls = calls if format_.separators else calls[:1]
    content = content.lstrip("\n") if format_.follows_text or not calls else ""
    written = [(t.name, {"input": text}) for t, text in calls]
    text = f"<think>\n{thought}</think>\n\n{content}{format_.write(written) if calls else ''}"
    channels, finish = read(tokenizer, tools_plan(tokenizer, name), text, data)
    assert (channels.get("reasoning", ""), channels.get("content", "")) == (thought, content)
    said = [(call, text) for call, text in channels.items() if isinstance(call, Call)]
    assert [(c.name, {"input": t} if c.is_custom else json.loads(t)) for c, t in said] == written
    assert finish.calls == len(calls)


@cache
def template_plan(tokenizer):
    free, digits = Slot("free", "", stop=(";",)), Slot("digits", "", Regex("[0-9]*"))
    template = ("A: ", free, digits, "0", Slot("json", "", JsonSchema({"type": "string"})), "!")
    return plan_of(
        tokenizer,
        Composition(Content(structure=Structure("template", partial(template_source, template)))),
    )


@given(texts, st.text("012", max_size=4), texts, st.data())
def test_slots(tokenizer, free, digits, value, data):
    rest = f"{digits}0{json.dumps(value, ensure_ascii=False)}!"
    channels, finish = read(tokenizer, template_plan(tokenizer), f"A: {free};{rest}", data)
    assert channels == {"content": f"A: {free}{rest}"}
    assert finish.slots == {"free": free, "digits": digits, "json": value}
