"""A value in which the model was denied its first choice is reported, and nothing else is."""

import json
import random

import pytest
from hypothesis import given, reject
from hypothesis import strategies as st

from logitgate_grammar import (
    Choice,
    Concatenation,
    ConstraintError,
    Gbnf,
    JsonSchema,
    Named,
    Regex,
    Text,
    compile_constraint,
)
from logitgate_grammar.json_schema.recogniser import denials
from tests.grammar import strategies
from tests.grammar.models import allowed, hostile, insist, is_valid, parse_strictly

WORDS = {"type": "array", "items": {"type": "string"}}
FLAG = {"type": "object", "properties": {"on": {"type": "boolean"}}, "required": ["on"]}
CITIES = {"enum": ["London", "Paris", "New York"]}


def holding(value, **style):
    members = {"a": value, "b": {"type": "boolean"}}
    schema = {"type": "object", "properties": members, "required": ["a", "b"]}
    return JsonSchema(schema, **style)


def found(processor):
    return [conflict[:3] for conflict in processor.conflicts]


@pytest.mark.parametrize("jump", [True, False])
@pytest.mark.parametrize(
    ("value", "meant", "pointer", "keyword"),
    [
        ({"type": "integer"}, "19.99", "/a", "type"),
        ({"type": "integer", "maximum": 1000}, "1250", "/a", "maximum"),
        ({"type": "integer", "minimum": 1, "maximum": 5}, "7", "/a", "maximum"),
        ({"type": "integer", "minimum": 1, "maximum": 5}, "10", "/a", "maximum"),
        ({"type": "integer", "exclusiveMaximum": 100}, "100", "/a", "exclusiveMaximum"),
        ({"type": "integer", "minimum": 18, "maximum": 99}, "7", "/a", "minimum"),
        ({"type": "integer", "minimum": 2020, "maximum": 2029}, "1999", "/a", "minimum"),
        ({"type": "number", "minimum": 0}, "-4", "/a", "minimum"),
        ({"type": "integer", "multipleOf": 5}, "12", "/a", "multipleOf"),
        ({"enum": [10, 20]}, "15", "/a", "enum"),
        ({"type": "string"}, "null", "/a", "type"),
        ({"type": "string", "format": "date"}, '"25/12/2026"', "/a", "format"),
        ({"type": "string", "format": "date"}, '"2026-12-25T10:00"', "/a", "format"),
        ({"type": "string", "pattern": "^[A-Z]{2}$"}, '"USA"', "/a", "pattern"),
        ({"type": "string", "maxLength": 9}, '"the infrastructure"', "/a", "maxLength"),
        ({"type": "string", "maxLength": 5}, '"Paris France"', "/a", "maxLength"),
        ({"type": "string", "minLength": 5}, '"Oslo"', "/a", "minLength"),
        (CITIES, '"Lisbon"', "/a", "enum"),
        ({"enum": ["in_progress", "done"]}, '"in_review"', "/a", "enum"),
        ({"enum": ["v1.0", "v2.0"]}, '"v1.5"', "/a", "enum"),
        ({"enum": ["Zürich", "Bern"]}, '"Zürs"', "/a", "enum"),
        ({"type": "string", "format": "date-time"}, '"2026-12-25"', "/a", "format"),
        ({"type": "string", "pattern": r"^\d{3}-\d{4}$"}, '"555 1234"', "/a", "pattern"),
        ({"type": "string", "maxLength": 5}, '"Route 66"', "/a", "maxLength"),
        ({"type": "integer", "minimum": 0}, "-5", "/a", "minimum"),
        ({"items": {"type": "boolean"}, "minItems": 2}, "[true]", "/a", "minItems"),
        ({"items": FLAG, "minItems": 2}, '[{"on": true}]', "/a", "minItems"),
        (CITIES, '"Madrid"', "/a", "enum"),
        (CITIES, '"New Delhi"', "/a", "enum"),
        (WORDS | {"maxItems": 2}, '["x]", "y\\"", "z"]', "/a", "maxItems"),
        ({"items": {"type": "boolean"}, "maxItems": 1}, "[true, false]", "/a", "maxItems"),
        ({"items": {"type": "integer"}, "maxItems": 1}, "[1, 2]", "/a", "maxItems"),
        (WORDS | {"minItems": 2}, '["x"]', "/a", "minItems"),
        (WORDS | {"uniqueItems": True}, '["x", "x"]', "/a/1", "uniqueItems"),
        ({"items": {"type": "integer", "maximum": 9}}, "[1, 25]", "/a/1", "maximum"),
    ],
)
def test_a_changed_value_is_named(any_vocabulary, value, meant, pointer, keyword, jump):
    constraint = compile_constraint(holding(value), any_vocabulary)
    for _ in ("cold", "warm"):
        text, processor = insist(constraint, f'{{"a": {meant}, "b": true}}', jump=jump, mend=True)
        assert json.loads(text)["a"] != json.loads(meant)
        ((at, by, wanted),) = found(processor)
        assert (at, by) == (pointer, keyword)
        assert wanted and wanted in meant
        assert "conflict" in processor.origins


@pytest.mark.parametrize("layout", ["spaced", "compact", "indented", "flexible"])
@pytest.mark.parametrize("indent", [None, 2, "\t"])
@pytest.mark.parametrize(
    ("value", "meant"),
    [
        ({"type": "integer", "maximum": 1000}, 850),
        ({"type": "integer", "minimum": 1, "maximum": 5}, 5),
        ({"type": "string", "maxLength": 5}, "Paris"),
        ({"type": "string", "format": "date"}, "2026-12-25"),
        ({"type": ["string", "null"]}, None),
        (CITIES, "New York"),
        (WORDS | {"maxItems": 2}, ["Boil water", "Add tea"]),
        (WORDS, []),
        ({"type": "array", "items": {"type": "integer"}}, [12, 3]),
        ({"type": "object", "additionalProperties": {"type": "number"}}, {"k": 1.5}),
    ],
)
def test_a_value_that_fits_is_kept_in_any_layout(any_vocabulary, value, meant, layout, indent):
    constraint = compile_constraint(holding(value, layout=layout), any_vocabulary)
    whole = {"a": meant, "b": True}
    for jump in (True, False, True):
        script = json.dumps(whole, indent=indent)
        text, processor = insist(constraint, script, jump=jump, mend=True)
        assert (json.loads(text), found(processor)) == (whole, [])


@pytest.mark.parametrize("jump", [True, False])
@pytest.mark.parametrize(
    ("script", "fallback", "answer"),
    [
        ('{"a": 19.99, "b": true}', "9", '{"a": 19, "b": true}'),
        ('{"a": 12\n}', "0", '{"a": 12, "b": true}'),
        ('{"a": 12}', "0", '{"a": 12, "b": true}'),
        ('{"a": 12 euros', "0", '{"a": 12, "b": true}'),
    ],
)
def test_a_finished_number_gains_no_digit(vocabulary, script, fallback, answer, jump):
    constraint = compile_constraint(holding({"type": "integer"}), vocabulary)
    assert insist(constraint, script, fallback=fallback, jump=jump, mend=True)[0] == answer


@pytest.mark.parametrize("script", ['{"a": "Oslo"}', '{"a": "Oslo"\n}'])
def test_a_finished_string_ends_though_the_object_may_not(any_vocabulary, script):
    constraint = compile_constraint(holding({"type": "string"}), any_vocabulary)
    text, processor = insist(constraint, script, fallback="x")
    assert (json.loads(text)["a"], found(processor)) == ("Oslo", [])


@pytest.mark.parametrize(
    ("value", "script", "fallback"),
    [
        ({"type": "integer"}, 'Sure! {"a": 1}', ""),
        ({"type": "integer"}, '{"a": "12"', ""),
        ({"type": "integer"}, '{"a": 12 years', ""),
        ({"const": "dog"}, '{"a": "cat"', ""),
        ({"const": 7}, '{"a": 8', ""),
        ({"enum": ["card", "voucher"]}, '{"a": "Card"', "c"),
        ({"type": "integer"}, '{"z": 1', ""),
    ],
)
def test_chatter_quotes_constants_case_and_keys_are_no_conflict(
    vocabulary, value, script, fallback
):
    constraint = compile_constraint(holding(value), vocabulary)
    for jump in (True, False):
        assert found(insist(constraint, script, fallback=fallback, jump=jump)[1]) == []


@pytest.mark.parametrize(
    ("source", "script", "fallback", "expected"),
    [
        (Regex(r"\d{1,3}"), "1250", "", [("", "regex", "1250")]),
        (Regex(r"\d{5}"), "123", "", [("", "regex", "123")]),
        (Regex(r"\d+"), "19.99", "9", [("", "regex", "19.")]),
        (Regex(r"[1-5]"), "7", "", [("", "regex", "7")]),
        (Regex(r"\d+"), "19.", "", []),
        (Regex(r"\d+"), "The answer is 19", "", []),
        (Choice(["London", "Paris"]), "Lisbon", "", [("", "choice", "Lis")]),
        (Choice(["London", "Paris"]), "Paris is where", "", []),
        (Choice(["London", "Paris"]), "She lives in Paris", "", []),
        (Gbnf('root ::= "go " ("left" | "right")'), "go up", "", [("", "grammar", "go up")]),
    ],
)
def test_outside_json_the_whole_text_is_the_value(vocabulary, source, script, fallback, expected):
    constraint = compile_constraint(source, vocabulary)
    assert found(insist(constraint, script, fallback=fallback, budget=8)[1]) == expected


def test_a_comma_that_ends_a_number_is_reported_if_a_digit_was_next_best(vocabulary):
    schema = {"properties": {"a": {"type": "integer"}}, "required": ["a"], "type": "object"}
    constraint = compile_constraint(JsonSchema(schema, extra_keys=False), vocabulary)
    assert found(insist(constraint, '{"a": 1,250}', fallback="2")[1]) == [("/a", "type", "1,")]
    assert found(insist(constraint, '{"a": 1, "z": 2}')[1]) == []


def test_a_number_before_a_full_stop_gains_no_digit(vocabulary):
    age = Named(JsonSchema({"type": "integer"}), "age")
    constraint = compile_constraint(Concatenation([Text("Age:"), age, Text(".")]), vocabulary)
    assert insist(constraint, "Age:12\nx", fallback="5")[0] == "Age:12."


def test_a_part_has_its_own_conflicts(vocabulary):
    city, age = Named(Choice(["Paris", "Rome"]), "city"), Named(Regex(r"\d\d"), "age")
    source = Concatenation([Named(Text("City: "), "text"), city, Text(", age "), age, Text(".")])
    constraint = compile_constraint(source, vocabulary)
    assert insist(constraint, "City: Madrid")[1].conflicts == [("", "choice", "Madrid", "city", 6)]
    assert insist(constraint, "City: Rome, age 105")[1].conflicts == [
        ("", "regex", "105", "age", 16)
    ]
    assert insist(constraint, "City: Rome, aged 10")[1].conflicts == []


def test_the_budget_is_named_where_it_narrowed_the_choice(vocabulary):
    constraint = compile_constraint(Choice(["positive", "p", "negative indeed"]), vocabulary)
    _, processor = insist(constraint, "negative indeed", budget=1)
    assert (processor.origins, processor.conflicts) == (["budget"], [])


@given(
    strategies.schemas,
    st.sampled_from(["spaced", "compact", "indented"]),
    st.booleans(),
    st.integers(0, 2**32),
)
def test_no_wish_can_break_the_guarantee(vocabulary, schema, layout, jump, seed):
    try:
        constraint = compile_constraint(JsonSchema(schema, layout), vocabulary)
    except ConstraintError:
        reject()
    chance = random.Random(seed)
    budget, choose = constraint.min_tokens + chance.choice([0, 3, 30]), hostile(vocabulary, chance)
    texts = ["\n", " ", " [", '",', '"}', "]", ".", "7", " null", ' "', "{", "é", "\\u", "-"]
    wishes = [vocabulary.eos_token, *(token for text in texts for token in vocabulary.encode(text))]
    processor, tokens = constraint.processor(budget, jump, mend=True), []
    for _ in range(6 * budget + 6):
        if not processor.finished:
            token = int(choose(allowed(processor, vocabulary), ""))
            tokens += processor.advance(token, chance.choice([token, *wishes]))
    assert processor.finished and len(tokens) - 1 <= budget
    assert is_valid(schema, parse_strictly(vocabulary.decode(tokens)))


@given(st.lists(st.recursive(st.text('"\\[]a'), st.lists)), st.text('"\\[]a'))
def test_a_value_is_found_from_its_end(items, text):
    before = b'{"[\\"": [[], '
    assert denials.array_start(before + json.dumps(items).encode()[:-1]) == len(before)
    assert denials.string_start(before + json.dumps(text).encode()[:-1]) == len(before) + 1
