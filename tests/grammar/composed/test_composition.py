import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from logitgate_grammar import (
    Alternatives,
    Choice,
    Concatenation,
    FreeText,
    JsonSchema,
    Marker,
    Named,
    Regex,
    Repetition,
    Text,
    compile_constraint,
)
from logitgate_grammar.sources import dump_source, load_source
from tests.grammar.models import hostile, produces, run, wanting

ARGUMENTS = JsonSchema(
    {"type": "object", "properties": {"q": {"type": "string"}}, "required": ["q"]}
)
CALL = Named(Concatenation([Marker("<call>"), ARGUMENTS, Text("</call>")]), "call")
TOOLS = Concatenation([FreeText(without=["<call>"]), Repetition(CALL, 0, 2)])
THINKING = Named(Concatenation([FreeText(without=["</think>"]), Text("</think>")]), "thinking")
CALLED = 'Let me see.<call>{"q": "what is the weather like in the north today"}</call>'


def test_free_text_then_calls(vocabulary):
    constraint = compile_constraint(TOOLS, vocabulary)
    twice = 'a < b<call>{"q": "</call>"}</call><call>{"q": ""}</call>'
    assert produces(constraint, "no call") and produces(constraint, twice)
    assert not produces(constraint, "<call>{}</call>")
    assert [text[:14] for _, text in constraint.parts(vocabulary.encode(twice))] == [
        '<call>{"q": "<',
        '<call>{"q": ""',
    ]


def test_masks_let_calls_of_several_kinds_follow_text_and_each_other(vocabulary):
    calls = [
        Concatenation([Text(f"<call>{name}("), arguments, Text(")</call>")])
        for name, arguments in [("a", ARGUMENTS), ("b", ARGUMENTS), ("c", Regex("[0-9]+"))]
    ]
    source = Concatenation([FreeText(without=["<call>"]), Repetition(Alternatives(calls))])
    text = 'So <call>a({"q": ""})</call><call>c(1)</call><call>b({"q": ""})</call>'
    assert produces(compile_constraint(source, vocabulary), text)


def test_an_unclosed_part_is_cut_off_and_others_are_closed(vocabulary):
    constraint, model = compile_constraint(TOOLS, vocabulary), wanting(vocabulary, CALLED)
    text, outcome = run(constraint, model, 16, unclosed_parts=["call"])
    assert CALLED.startswith(text) and "what" in text and outcome.truncated
    text, outcome = run(constraint, model, 16)
    assert text.endswith('"}</call>') and outcome.closed_at == "/q"


@pytest.mark.parametrize("jump", [False, True])
def test_a_part_is_closed_at_its_own_limit_and_the_model_goes_on(vocabulary, jump):
    constraint = compile_constraint(Concatenation([THINKING, Choice(["no", "yes"])]), vocabulary)
    musing = wanting(vocabulary, "one two three four five six")

    def choose(tokens, written):
        return vocabulary.encode("yes")[0] if written.endswith(">") else musing(tokens, written)

    text, outcome = run(constraint, choose, 50, jump=jump, part_limits={"thinking": 3})
    assert text == "one two three</think>yes"
    assert (outcome.closed_at, outcome.limited_parts) == (None, ("thinking",))


def test_slots_side_by_side_do_not_swallow_each_other(vocabulary):
    slots = [Named(Regex("[0-9]+"), "a"), Text("0"), Named(JsonSchema({"type": "array"}), "b")]
    constraint = compile_constraint(Concatenation(slots), vocabulary)
    assert produces(constraint, "120[1]")
    assert constraint.parts(vocabulary.encode("120[1]")) == [("a", "12"), ("b", "[1]")]


def test_a_marker_that_is_a_special_token_is_written_as_one(vocabulary):
    source = Concatenation([Marker("<file_sep>"), Text("x")])
    assert compile_constraint(source, vocabulary).processor(5).start()[0] == 5


compositions = st.recursive(
    st.sampled_from([Text("a"), Regex("[ab]*"), Choice(["", "1"]), ARGUMENTS, THINKING]),
    lambda inner: st.one_of(
        st.lists(inner, max_size=3).map(Concatenation),
        st.lists(inner, min_size=1, max_size=3).map(Alternatives),
        st.builds(Repetition, inner, st.integers(0, 2), st.sampled_from([None, 2])),
        st.builds(Named, inner, st.just("part")),
    ),
    max_leaves=5,
)


@given(compositions, st.integers(0, 12), st.booleans())
def test_any_composition_ends_valid(vocabulary, source, slack, jump):
    assert load_source(dump_source(source)) == source
    constraint = compile_constraint(source, vocabulary)
    model = hostile(vocabulary, random.Random(slack))
    assert constraint.accepts(run(constraint, model, constraint.min_tokens + slack, jump=jump)[0])


def test_the_token_before_a_part_does_not_count_against_its_limit(vocabulary):
    source = Concatenation([Text("Say"), Named(Regex("( [a-z]+)+"), "words"), Text(".")])
    model = wanting(vocabulary, "Say one two three four.")
    text, _ = run(compile_constraint(source, vocabulary), model, 50, part_limits={"words": 3})
    assert text == "Say one two three."
