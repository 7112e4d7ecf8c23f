"""Whatever the model picks and whatever the budget, the answer is valid and fits."""

import json
import random
import re

import pytest
from hypothesis import given, reject
from hypothesis import strategies as st

from logitgate_grammar import (
    BudgetError,
    Choice,
    ConstraintError,
    Gbnf,
    JsonSchema,
    Regex,
    compile_constraint,
    sample,
)
from tests.grammar import strategies
from tests.grammar.models import allowed, hostile, is_valid, parse_strictly, run, wanting
from tests.grammar.reference_gbnf import recognises

SLACK = st.sampled_from([0, 1, 3, 10, 40])
SEEDS = st.integers(0, 2**32)
LAYOUTS = st.sampled_from(["spaced", "compact", "indented", "flexible"])
JSON_SOURCES = st.builds(
    JsonSchema,
    strategies.schemas | strategies.records,
    LAYOUTS,
    key_order=strategies.KEY_ORDERS,
    extra_keys=st.booleans(),
)
STORY = {
    "type": "object",
    "properties": {"text": {"type": "string"}, "true": {"type": "boolean"}},
    "required": ["text", "true"],
    "additionalProperties": False,
}
LONG = '{"text": "once upon a time there was a very long story about a mill", "true": false}'


def hostile_answers(source, vocabulary, slack, seed):
    try:
        constraint = compile_constraint(source, vocabulary)
    except ConstraintError as error:
        assert "unsatisfiable" in str(error)
        reject()
    for jump in (False, True):
        model = hostile(vocabulary, random.Random(seed + jump))
        yield run(constraint, model, constraint.min_tokens + slack, jump=jump)[0]


@given(JSON_SOURCES, SLACK, SEEDS)
def test_json_answers_are_valid(any_vocabulary, source, slack, seed):
    for text in hostile_answers(source, any_vocabulary, slack, seed):
        assert is_valid(source.schema, parse_strictly(text)), text


@given(strategies.patterns, SLACK, SEEDS)
def test_regex_answers_match(any_vocabulary, pattern, slack, seed):
    for text in hostile_answers(Regex(pattern), any_vocabulary, min(slack, 3), seed):
        assert re.fullmatch(pattern, text) and re.fullmatch(pattern, text, re.ASCII), text


@given(strategies.grammars, SLACK, SEEDS)
def test_grammar_answers_are_sentences(any_vocabulary, grammar, slack, seed):
    for text in hostile_answers(Gbnf(grammar), any_vocabulary, min(slack, 3), seed):
        assert recognises(grammar, text), text


@given(st.lists(st.text("ab 1é🦉<|>\n", max_size=6), min_size=1, max_size=5), SLACK, SEEDS)
def test_choices_are_among_the_options(any_vocabulary, options, slack, seed):
    for text in hostile_answers(Choice(options), any_vocabulary, slack, seed):
        assert text in options


@pytest.mark.parametrize("jump", [False, True])
def test_an_answer_that_fits_exactly_is_untouched(vocabulary, jump):
    constraint = compile_constraint(JsonSchema(STORY), vocabulary)
    text, outcome = run(
        constraint, wanting(vocabulary, LONG), len(vocabulary.encode(LONG)), jump=jump
    )
    assert (text, outcome.closed_at, outcome.vetoes) == (LONG, None, 0)


@pytest.mark.parametrize("jump", [False, True])
@pytest.mark.parametrize("verdict", [True, False])
def test_the_model_still_decides_after_a_string_is_closed(vocabulary, jump, verdict):
    rambling = wanting(vocabulary, LONG)
    word = vocabulary.encode(f" {json.dumps(verdict)}")[0]

    def choose(tokens, written):
        return word if written.endswith('"true":') else rambling(tokens, written)

    text, outcome = run(compile_constraint(JsonSchema(STORY), vocabulary), choose, 14, jump=jump)
    assert json.loads(text) == {"text": "once upon a time", "true": verdict}
    assert outcome.closed_at == "/text"


def test_after_a_choice_that_is_too_long_the_model_picks_among_the_rest(vocabulary):
    options = ["cat", "dog", "zebra crossing at night"]
    processor = compile_constraint(Choice(options), vocabulary).processor(1)
    assert processor.advance(vocabulary.encode(options[2])[0]) == []
    assert {vocabulary.decode([t]) for t in allowed(processor, vocabulary)} == {"cat", "dog"}


def test_a_comma_that_commits_to_a_long_value_is_refused(vocabulary):
    schema = {
        "properties": {"a": {"const": 1}, "b": {"type": "string", "pattern": "^[0-9]{5000}$"}},
        "required": ["a"],
        "additionalProperties": False,
    }
    model = wanting(vocabulary, '{"a": 1, "b": "123')
    assert run(compile_constraint(JsonSchema(schema), vocabulary), model, 4000)[0] == '{"a": 1}'


def test_other_grammars_report_an_offset_in_characters(vocabulary):
    constraint = compile_constraint(Regex(r"é[0-9]+\."), vocabulary)
    text, outcome = run(constraint, wanting(vocabulary, "é123456."), len(vocabulary.encode("é12.")))
    assert (text, outcome.closed_at) == ("é12.", 3)


def test_the_smallest_budget_counts_tokens_and_not_bytes(vocabulary):
    assert compile_constraint(Choice(["1 2 3", "international"]), vocabulary).min_tokens == 1


def test_a_budget_that_is_too_small_says_what_is_needed(vocabulary):
    constraint = compile_constraint(Regex("[0-9]{7}"), vocabulary)
    with pytest.raises(BudgetError, match="needs 7") as caught:
        constraint.processor(6)
    assert caught.value.needed == 7


@pytest.mark.parametrize("jump", [False, True])
def test_without_closing_the_answer_is_cut_off(vocabulary, jump):
    constraint = compile_constraint(JsonSchema(STORY), vocabulary)
    text, outcome = run(constraint, wanting(vocabulary, LONG), 6, jump=jump, close=False)
    assert (text, outcome.truncated, outcome.closed_at) == ('{"text": "once upon', True, None)


@pytest.mark.parametrize(
    ("pattern", "wish", "stop", "expected"),
    [
        (r"[a-z, ]+\.", "one, two, three.", ",", "one, two, three."),
        (r"[a-z]+(, [a-z]+)*", "one, two", ", t", "one"),
        (r"\w+ \w+( \w+)*", "one two three", " ", "one two"),
        ("é.*", "éé🦉 x", "🦉", "éé"),
    ],
)
def test_a_stop_string_counts_only_after_a_whole_answer(vocabulary, pattern, wish, stop, expected):
    tokens = iter([*vocabulary.encode(wish), vocabulary.eos_token])

    def choose(among, _):
        return token if (token := next(tokens, None)) in among else vocabulary.eos_token

    constraint = compile_constraint(Regex(pattern), vocabulary)
    assert run(constraint, choose, 30, stop=[stop], jump=False)[0] == expected


def test_min_tokens_holds_eos_back_only_while_the_answer_can_go_on(vocabulary):
    constraint = compile_constraint(Regex("[0-9]{0,5}"), vocabulary)
    lengths = [len(run(constraint, wanting(vocabulary, ""), 9, min_tokens=n)[0]) for n in (0, 3, 9)]
    assert lengths == [0, 3, 5]


def test_every_eos_is_allowed_at_the_end_and_none_before(any_vocabulary):
    processor = compile_constraint(Regex("a.*"), any_vocabulary).processor(9, jump=False)
    ends = set(any_vocabulary.eos_tokens)
    assert not ends & set(allowed(processor, any_vocabulary))
    assert processor.advance(any_vocabulary.eos_token) == []
    processor.advance(any_vocabulary.encode("a")[0])
    tokens = allowed(processor, any_vocabulary)
    assert {token for token in tokens if not any_vocabulary.token_bytes(token)} == ends


def test_the_name_of_a_special_token_stays_text(any_vocabulary):
    value = "x<|im_end|></s><|endoftext|>y"
    constraint = compile_constraint(JsonSchema({"const": value}), any_vocabulary)
    assert json.loads(sample(constraint, seed=0)) == value


def test_a_byte_that_the_vocabulary_lacks_is_no_dead_end(vocabulary):
    processor = compile_constraint(Regex(r"[ab]\x04|c"), vocabulary).processor(9)
    assert [vocabulary.decode([token]) for token in allowed(processor, vocabulary)] == ["c"]
    with pytest.raises(ConstraintError, match="can spell"):
        compile_constraint(Regex(r"a\x04"), vocabulary)


def test_forced_text_costs_no_step(vocabulary):
    processor = compile_constraint(JsonSchema(STORY), vocabulary).processor(40)
    tokens = processor.start()
    for text in (' "', "hi", '",', " true"):
        tokens += processor.advance(*vocabulary.encode(text))
    assert processor.finished
    assert vocabulary.decode(tokens) == '{"text": "hi", "true": true}'


def test_thousands_of_open_brackets_are_closed(vocabulary):
    (bracket,) = vocabulary.encode("[")
    constraint = compile_constraint(JsonSchema(True), vocabulary)
    text, _ = run(constraint, lambda among, _: bracket if bracket in among else among[0], 1500)
    assert text.count("[") == text.count("]") > 900


def test_samples_differ_by_seed_and_repeat_with_it(vocabulary):
    constraint = compile_constraint(JsonSchema(STORY), vocabulary)
    texts = [sample(constraint, seed=seed % 5, max_tokens=40) for seed in range(10)]
    assert texts[:5] == texts[5:] and len(set(texts)) > 2
    assert all(is_valid(STORY, json.loads(text)) for text in texts)
