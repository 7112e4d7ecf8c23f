"""The order in which an object's keys may come, and whether undeclared ones may."""

import itertools
import json

import pytest
from hypothesis import given, reject
from hypothesis import strategies as st

from logitgate_grammar import ConstraintError, JsonSchema, compile_constraint
from logitgate_grammar.json_schema.compiler import compile_json_schema
from logitgate_grammar.masks.lark_writer import LarkWriter
from logitgate_grammar.terms.chars import ASCII
from tests.grammar import strategies
from tests.grammar.models import allowed, is_valid, produces, run, wanting

ORDERS = ["schema", "optional", "any"]


def record(names, required="", value=None, **more):
    properties = {name: value or {} for name in names}
    return {"type": "object", "properties": properties, "required": [*required], **more}


def written(keys):
    return "{" + ", ".join(f'"{key}": 0' for key in keys) + "}"


def masks_allow(constraint, text):
    """Asks llguidance alone, with no trials and no vetoes."""
    matcher = constraint.processor(10_000)._progress.prefix.matcher
    return matcher.allows(tuple(constraint.vocabulary.encode(text)))


def is_in_order(keys, order):
    """For `record("abcd", "bd")`, to which x is unknown."""
    if len(set(keys)) < len(keys) or not {"b", "d"} <= set(keys):
        return False
    fixed = [key for key in keys if key in {"schema": "abcdx", "optional": "bdx", "any": ""}[order]]
    return fixed == sorted(fixed)


@pytest.mark.parametrize("extra_keys", [True, False])
@pytest.mark.parametrize("order", ORDERS)
def test_each_sequence_of_keys_is_taken_or_refused(vocabulary, order, extra_keys):
    source = JsonSchema(record("abcd", "bd"), key_order=order, extra_keys=extra_keys)
    constraint = compile_constraint(source, vocabulary)
    for size in range(6):
        for keys in itertools.product("abcdx", repeat=size):
            expected = is_in_order(keys, order) and (extra_keys or "x" not in keys)
            assert constraint.accepts(written(keys)) == expected, keys
            if keys.count("x") < 2:
                assert masks_allow(constraint, written(keys)) == expected, keys
            assert not expected or produces(constraint, written(keys)), keys


@given(strategies.records, st.lists(strategies.values, min_size=12, max_size=12))
def test_in_any_order_a_value_is_written_as_it_stands(vocabulary, schema, values):
    try:
        constraint = compile_constraint(JsonSchema(schema, key_order="any"), vocabulary)
    except ConstraintError:
        reject()
    for value in values:
        text = json.dumps(value, ensure_ascii=False)
        assert produces(constraint, text) == is_valid(schema, value), text


def test_an_unknown_order_is_refused(vocabulary):
    with pytest.raises(ConstraintError, match="Unknown key order 'sorted'"):
        compile_constraint(JsonSchema(True, key_order="sorted"), vocabulary)


def test_required_keys_have_the_same_grammar_when_optional_ones_may_move():
    def grammar(order):
        writer = LarkWriter()
        source = JsonSchema(record("abc", "abc", record("xy", "xy")), key_order=order)
        return writer.grammar(compile_json_schema(source, ASCII, writer).rule)

    assert grammar("optional") == grammar("schema") != grammar("any")


@pytest.mark.parametrize(
    ("order", "picks", "expected"),
    [
        ("optional", ["note", " true", "city", " true"], "note city name"),
        ("optional", ["name", " true", ",", "note", " true", ","], "name note city"),
        ("any", ["city", " true", "note", " true"], "city note name"),
    ],
)
def test_the_last_key_that_is_left_costs_no_step(vocabulary, order, picks, expected):
    schema = record(["name", "city", "note"], ["name"], {"type": "boolean"})
    source = JsonSchema(schema, key_order=order, extra_keys=False)
    processor = compile_constraint(source, vocabulary).processor(40)
    tokens = processor.start()
    for text in [*picks, " true"]:
        tokens += processor.advance(*vocabulary.encode(text))
    assert processor.finished and processor.outcome.vetoes == 0
    assert vocabulary.decode(tokens) == json.dumps(dict.fromkeys(expected.split(), True))


@pytest.mark.parametrize("jump", [False, True])
@pytest.mark.parametrize("order", ["optional", "any"])
def test_a_budget_leaves_room_for_the_keys_that_were_put_off(vocabulary, order, jump):
    schema = record(["name", "note"], ["name"], {"type": "string"})
    constraint = compile_constraint(JsonSchema(schema, key_order=order), vocabulary)
    wish = '{"note": "once upon a time there was a mill", "name": "Ann"}'
    cut = '{"note": "once upon", "name": ""}'
    for expected, closed_at in [(wish, None), (cut, "/note")]:
        budget = len(vocabulary.encode(expected))
        text, outcome = run(constraint, wanting(vocabulary, wish), budget, jump=jump)
        assert (text, outcome.closed_at) == (expected, closed_at)


@pytest.mark.parametrize("order", ["optional", "any"])
def test_more_keys_than_masks_can_track_are_neither_repeated_nor_missed(vocabulary, order):
    names = [f"k{number}" for number in range(140)]
    source = JsonSchema(record(names, names[:70]), key_order=order, extra_keys=False)
    constraint = compile_constraint(source, vocabulary)
    assert produces(constraint, written([*reversed(names[70:]), *names[:70]]))
    assert produces(constraint, written(reversed(names))) == (order == "any")
    assert not produces(constraint, written(["k139", *names]))
    assert not produces(constraint, written(names[:69]))


def test_answers_that_took_other_keys_do_not_share_a_mask(vocabulary):
    source = JsonSchema(record("abc", "", {"type": "string"}), key_order="any", extra_keys=False)
    constraint, comma = compile_constraint(source, vocabulary), vocabulary.encode('",')[0]
    for keys, has_room in [("ac", True), ("abc", False), ("bc", True), ("bac", False)]:
        processor = constraint.processor(99, jump=False)
        for token in vocabulary.encode(json.dumps(dict.fromkeys(keys, "hi"))[:-2]):
            assert processor.advance(token) == [token]
        assert (comma in allowed(processor, vocabulary)) == has_room


A, B = record("a"), record("b")
DRAFT_7 = "http://json-schema.org/draft-07/schema#"
REFERRING = {"$ref": "#/definitions/a", "definitions": {"a": A}}


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        (A, "a", "ax"),
        ({"type": "object"}, "x", "xx"),
        (record(""), "x", "xx"),
        ({**A, "additionalProperties": True}, "ax", "xx"),
        ({**A, "additionalProperties": {}}, "ax", "xx"),
        ({**A, "patternProperties": {"^y": {}}}, "axy", "xx"),
        ({**A, "unevaluatedProperties": True}, "ax", "xx"),
        ({**A, "propertyNames": {"maxLength": 1}}, "ax", ["xy"]),
        (REFERRING, "a", "ax"),
        ({**REFERRING, "additionalProperties": True}, "ax", "xx"),
        ({**REFERRING, "additionalProperties": True, "$schema": DRAFT_7}, "ax", "xx"),
        ({**REFERRING, **B}, "ab", "abx"),
        ({"allOf": [A, B]}, "ab", "abx"),
        ({"allOf": [A, {"additionalProperties": True}]}, "ax", "xx"),
        ({"anyOf": [A, B]}, "b", "ab"),
        ({**A, "anyOf": [B, record("c")]}, "ac", "ax"),
        ({**A, "anyOf": [B, {}]}, "ab", "ax"),
        ({**A, "if": {"required": ["a"]}, "then": B}, "ab", "b"),
        ({**A, "dependentSchemas": {"a": B}}, "ab", "ax"),
        ({**A, "required": ["b"]}, "ab", "abx"),
        ({**A, "dependentRequired": {"a": ["b"]}}, "ab", "abx"),
        ({**A, "minProperties": 1}, "a", "x"),
        ({**A, "minProperties": 2}, "ax", "a"),
        ({**A, "not": {"propertyNames": {"const": "a"}}}, "ax", "a"),
    ],
)
def test_which_keys_count_as_declared(vocabulary, schema, good, bad):
    source = JsonSchema(schema, key_order="optional", extra_keys=False)
    constraint = compile_constraint(source, vocabulary)
    assert produces(constraint, written(good))
    assert not produces(constraint, written(bad))


def holding(inner):
    return {"properties": {"p": inner}}


ALIKE = record("a", "a", {"const": None})


@pytest.mark.parametrize(
    ("schema", "text"),
    [
        (holding({"items": A, "contains": {"required": ["x"]}}), '{"p": [{"x": 0}]}'),
        (
            holding({"items": ALIKE, "minItems": 2, "uniqueItems": True}),
            '{"p": [{"a": null}, {"a": null, "x": 0}]}',
        ),
        ({**holding(A), "anyOf": [holding(record(k, k)) for k in "bcdef"]}, '{"p": {"f": 0}}'),
    ],
)
def test_no_declared_key_is_lost_for_want_of_others(vocabulary, schema, text):
    assert produces(compile_constraint(JsonSchema(schema, extra_keys=False), vocabulary), text)
