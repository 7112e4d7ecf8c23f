"""Maps whose `propertyNames` give the type that the keys have in the caller's program."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from logitgate_grammar import JsonSchema, compile_constraint
from logitgate_grammar.json_schema.reading.repairs import as_strings
from tests.grammar.models import is_valid

LIMITS = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]
NUMBERS = st.integers(-30, 30) | st.integers(-(10**5), 10**5) | st.floats(-200, 200)


@pytest.mark.parametrize(
    ("keys", "taken", "refused"),
    [
        ({"type": "integer"}, ["0", "-12", "2024"], ["a", "01", "-0", "1.5", ""]),
        ({"type": "integer", "minimum": 1, "maximum": 12}, ["1", "12"], ["0", "13"]),
        ({"type": "number"}, ["1", "-1.5"], ["a", "1."]),
        ({"type": "boolean"}, ["true", "false"], ["1"]),
        ({"$ref": "#/$defs/Level"}, ["1", "20"], ["2"]),
    ],
)
@pytest.mark.parametrize("is_encoded", [False, True])
def test_a_key_is_the_spelling_of_its_value(vocabulary, keys, taken, refused, is_encoded):
    schema = {
        "$defs": {"Level": {"type": "integer", "enum": [1, 20]}},
        "items": {"propertyNames": {"contentSchema": keys} if is_encoded else keys},
    }
    constraint = compile_constraint(JsonSchema(schema), vocabulary)
    accepted = [key for key in taken + refused if constraint.accepts(json.dumps([{key: 0}]))]
    assert accepted == taken
    assert len(constraint.warnings) == (not is_encoded)


@given(st.dictionaries(st.sampled_from(LIMITS), NUMBERS), st.lists(NUMBERS))
def test_a_key_meets_the_limits_of_its_number(limits, others):
    schema = {"type": "integer", **limits}
    spelled = as_strings(schema)
    for number in (int(n) + step for n in [0, *limits.values(), *others] for step in (-1, 0, 1)):
        assert bool(spelled and re.search(spelled["pattern"], str(number))) == is_valid(
            schema, number
        )


@pytest.mark.parametrize(
    "keys", [{"type": ["integer", "string"]}, {"enum": [1, "a"]}, {"minimum": 1}, True]
)
def test_keys_that_may_be_strings_are_left_alone(keys):
    assert as_strings(keys) is None
