"""A string with `x-quote` is a run of whole words from the passages, whatever the model does."""

import json
import random
import re
from functools import cache

import pytest
from hypothesis import given, reject
from hypothesis import strategies as st

from logitgate_grammar import ConstraintError, JsonSchema, Passages, Quote, compile_constraint
from tests.grammar.arguments.test_arguments import SYNTAXES, tokens_with, transcribed, written
from tests.grammar.models import allowed, hostile, is_valid, parse_strictly, produces, run

QUOTE = {"type": "string", "x-quote": True}
BITS = [
    '"',
    "\\",
    "\\n",
    "\n",
    "\t",
    " ",
    " ",
    "a",
    "ab",
    "a a",
    "12",
    "é",
    "e\u0301",
    "🦉",
    "}",
    ",",
]
BITS += [
    "👩‍👩‍👧",
    "東京",
    "ไทย",
    "\0",
    "\x7f",
    "\u2028",
    "<|im_end|>",
    "null",
    "/",
    "-",
    "</p>",
    "</v>",
    "<|q|>",
    "<",
]
TEXTS = st.lists(st.sampled_from(BITS) | st.text(max_size=3), max_size=10).map("".join)
PASSAGES = st.lists(TEXTS, max_size=3)
LIMITS = st.fixed_dictionaries(
    {},
    optional={
        "minLength": st.integers(0, 4),
        "maxLength": st.integers(4, 8),
        "pattern": st.sampled_from(["^[0-9]+$", "a", '"', "^[^a]*$", "b$"]),
    },
)
STRINGS = st.builds(
    lambda kind, limits: QUOTE | kind | limits,
    st.sampled_from([{}, {"type": ["string", "null"]}]),
    LIMITS,
)
VALUES = STRINGS | st.builds(
    lambda item, least, unique: {
        "type": "array",
        "items": item,
        "minItems": least,
        "uniqueItems": unique,
    },
    STRINGS,
    st.integers(0, 3),
    st.booleans(),
)


def record(**properties):
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }


def strings_in(value):
    if isinstance(value, dict | list):
        inner = value.values() if isinstance(value, dict) else value
        return [string for each in inner for string in strings_in(each)]
    return [value] if isinstance(value, str) else []


@cache
def any_quote(vocabulary):
    return compile_constraint(JsonSchema(QUOTE), vocabulary)


@given(VALUES, VALUES, PASSAGES, st.sampled_from([0, 1, 3, 30]), st.integers(0, 2**32))
def test_any_walk_under_any_budget_gives_only_spans(any_vocabulary, a, b, texts, slack, seed):
    schema = record(a=a, b=b)
    try:
        constraint = compile_constraint(JsonSchema(schema), any_vocabulary).quoting(*texts)
    except ConstraintError as error:
        assert "No valid answer can be quoted" in str(error)
        reject()
    for jump in (False, True):
        model = hostile(any_vocabulary, random.Random(seed + jump))
        value = parse_strictly(run(constraint, model, constraint.min_tokens + slack, jump=jump)[0])
        assert is_valid(schema, value)
        for string in strings_in(value):
            passage, start, end = Passages(texts).find(string)
            assert texts[passage][start:end] == string != ""


@pytest.mark.parametrize("name", SYNTAXES)
@given(VALUES, PASSAGES, st.booleans(), st.sampled_from([0, 3, 30]), st.integers(0, 2**32))
def test_so_does_a_walk_through_tagged_arguments(name, a, texts, special, slack, seed):
    source, (_, vocabulary) = SYNTAXES[name](JsonSchema(record(a=a))), tokens_with(special)
    try:
        constraint = compile_constraint(source, vocabulary).quoting(*texts)
    except ConstraintError as error:
        assert "No valid answer can be quoted" in str(error)
        reject()
    model, tokens = hostile(vocabulary, random.Random(seed)), []
    processor = constraint.processor(constraint.min_tokens + slack, jump=seed % 2)
    while not processor.finished:
        tokens += processor.advance(int(model(allowed(processor, vocabulary), "")))
    value = transcribed(source, vocabulary, tokens[:-1])
    assert is_valid(record(a=a), value) and all(map(Passages(texts).find, strings_in(value)))


@pytest.mark.parametrize("name", SYNTAXES)
def test_tagged_arguments_hold_a_quote_without_escapes(name, vocabulary):
    source = SYNTAXES[name](JsonSchema(record(a=QUOTE)))
    constraint = compile_constraint(source, vocabulary).quoting('say "a\\b" <i>\nnow')
    values = ['"a\\b" <i>\nnow', "say", "sa", "now say"]
    verdicts = [produces(constraint, written(name, {"a": value})) for value in values]
    assert verdicts == [True, True, False, False]


@given(st.text('ab1 ;"\\\n', max_size=12), LIMITS)
def test_exactly_the_runs_of_whole_words_can_be_written(vocabulary, text, limits):
    words = list(re.finditer(r"\w+|\S", text))
    spans = {text[a.start() : b.end()] for a in words for b in words if a.start() <= b.start()}
    wanted = {span for span in spans if is_valid(limits, span)}
    unbound = compile_constraint(JsonSchema(QUOTE | limits), vocabulary)
    if not wanted:
        with pytest.raises(ConstraintError, match="No valid answer can be quoted"):
            unbound.quoting(text)
        return
    constraint = unbound.quoting(text)
    pieces = {text[a:b] for a in range(len(text)) for b in range(a, len(text) + 1)}
    assert {piece for piece in pieces if constraint.accepts(json.dumps(piece))} == wanted
    assert all(produces(constraint, json.dumps(span)) for span in sorted(wanted)[:5])


@pytest.mark.parametrize(
    ("text", "whole", "broken"),
    [
        ("Fly to Paris, France.", ["Paris", "Paris, France."], ["Par", "aris", " Paris", "paris"]),
        ("Pay 19.99 or 48,300.", ["19.99", "48,300"], ["19", "99", "19.", "48", "300", ",300"]),
        ("It is -5, -$6 or .7", ["-5", "-$6", ".7"], ["5", "-", "$6", "6", "7"]),
        ("1.234,56, 12,50, 1'000, 2\xa0000", ["12,50"], ["1.234", "56", "12", "000", "2"]),
        ("v1.2.3 and 5e-5", ["v1.2.3", "5e-5"], ["v1", "2.3", "5e", "5"]),
        ("aged 19. Or 20, 21", ["19", "19.", "20", "21"], []),
        ("10-20, No.5, A-3, $4, 6%", ["10", "20", "5", "3", "4", "6"], []),
        ("Ann,34,120,x 1,2,3 [7,8] 9 100", ["34", "120", "1", "2", "3", "7", "9", "100"], []),
        ("明天飞往东京的航班", ["东京", "明天"], ["京东"]),
        ("พรุ่งนี้ไปกรุงเทพ", ["กรุงเทพ"], ["กร"]),
        ("iPhone15を買った", ["iPhone15", "買った"], ["iPhone"]),
        ("co\xadoperate", ["co\xadoperate"], ["co", "operate"]),
        ("서울에서 만나요", ["서울"], ["서울 에서"]),
        ("cafe\u0301 👩‍👩‍👧 ok", ["cafe\u0301", "👩‍👩‍👧"], ["cafe", "👩"]),
        ('He said "a\\b"\r\nthen', ['"a\\b"', '"\r\nthen'], ["\r\nthen", "a\b"]),
    ],
)
def test_a_quote_begins_and_ends_with_a_word(any_vocabulary, text, whole, broken):
    constraint = any_quote(any_vocabulary).quoting(text)
    assert all(produces(constraint, json.dumps(each, ensure_ascii=False)) for each in whole)
    assert not any(produces(constraint, json.dumps(each, ensure_ascii=False)) for each in broken)


def test_a_quote_stays_within_one_passage_and_is_found_in_the_last(vocabulary):
    texts = ["cat dog", "a catalogue, a cat"]
    assert not any_quote(vocabulary).quoting(*texts).accepts('"dog a"')
    assert Passages(texts).find("cat") == Quote(1, 15, 18)
    assert Passages(texts).find("dog") == Quote(0, 4, 7)


def test_a_union_with_other_strings_keeps_them(vocabulary):
    schema = {"anyOf": [QUOTE, {"enum": ["unknown"]}]}
    constraint = compile_constraint(JsonSchema(schema), vocabulary).quoting("an uncle")
    answers = ['"unknown"', '"uncle"', '"unk"', '"aunt"']
    assert [produces(constraint, answer) for answer in answers] == [True, True, False, False]


def test_an_enum_of_quotes_keeps_the_members_that_the_text_has(vocabulary):
    schema = QUOTE | {"enum": ["red", "green"]}
    constraint = compile_constraint(JsonSchema(schema), vocabulary).quoting("a green, not reddish")
    assert (constraint.shortest, constraint.accepts('"red"')) == ('"green"', False)


def test_a_quote_that_cannot_be_had_is_an_error_or_else_a_warning(vocabulary):
    digits = QUOTE | {"pattern": "^[0-9]+$"}
    with pytest.raises(ConstraintError, match=r"No span .* /properties/n/x-quote"):
        compile_constraint(JsonSchema(record(n=digits)), vocabulary).quoting("room a1")
    nullable = record(n=digits | {"type": ["string", "null"]})
    constraint = compile_constraint(JsonSchema(nullable), vocabulary).quoting("")
    assert constraint.shortest == '{"n": null}'
    assert constraint.warnings == ("There is no text for /properties/n/x-quote.",)


def test_without_passages_there_is_no_answer(vocabulary):
    assert any_quote(vocabulary).needs_passages
    with pytest.raises(ConstraintError, match="no text to quote from"):
        any_quote(vocabulary).processor(10)


@pytest.mark.parametrize(
    ("schema", "reason"),
    [
        ({"type": "array", "x-quote": True}, "put it in items"),
        ({"type": "string", "x-quote": "yes"}, "a boolean"),
        ({"type": "object", "propertyNames": QUOTE}, "a key cannot be a quote"),
    ],
)
def test_a_misplaced_keyword_is_refused(vocabulary, schema, reason):
    with pytest.raises(ConstraintError, match=reason):
        compile_constraint(JsonSchema(schema), vocabulary)


def test_a_keyword_that_a_list_would_escape_gets_a_warning(vocabulary):
    either = QUOTE | {"type": ["string", "array"]}
    [warning] = compile_constraint(JsonSchema(either), vocabulary).warnings
    assert "only for a string" in warning and not any_quote(vocabulary).warnings


def test_a_quote_is_not_begun_far_ahead_of_what_its_pattern_needs(vocabulary):
    unbound = compile_constraint(JsonSchema(QUOTE | {"pattern": "@"}), vocabulary)
    constraint, taken = unbound.quoting("far " + "word " * 1000 + "near a@b"), []
    for word in ("far", "near"):
        processor = constraint.processor(5000, jump=False)
        taken.append(all(map(processor.advance, vocabulary.encode(f'"{word}'))))
    assert taken == [False, True]


def test_a_quote_that_occurs_once_tells_how_it_goes_on(vocabulary):
    processor = any_quote(vocabulary).quoting('to be or to see "it"').processor(20, jump=False)
    told = []
    for piece in ['"', "to", " see"]:
        processor.advance(*vocabulary.encode(piece))
        told.append(processor.quoted_text(10))
    assert told == ["", "", ' \\"it\\"']
