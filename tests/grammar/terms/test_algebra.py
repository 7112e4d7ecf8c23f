"""Terms have one form, whatever came before, and nested counts do not multiply."""

import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from logitgate_grammar import JsonSchema, Regex, compile_constraint, limit_caches
from logitgate_grammar.notations.regex import parse_pattern
from logitgate_grammar.terms.algebra import walk
from tests.grammar.models import hostile, run

COUNTS = st.tuples(st.integers(0, 3), st.integers(0, 3)).map(lambda n: f"{{{n[0]},{sum(n)}}}")
COUNTED = st.recursive(
    st.sampled_from(["a", "b", "[ab]", "b?"]),
    lambda inner: (
        st.builds("({}{}){}".format, inner, inner | st.just(""), COUNTS)
        | st.builds("({}|{})".format, inner, inner)
    ),
    max_leaves=4,
)


@given(COUNTED, st.lists(st.text("ab", max_size=9), min_size=8, max_size=8))
def test_merged_counts_keep_their_language(pattern, texts):
    for text in texts:
        assert parse_pattern(pattern).matches(text) == bool(re.fullmatch(pattern, text))


@pytest.mark.parametrize("pattern", [r"(.{1,80}\n?){1,300}", r"(\S+\s*){50,800}"])
def test_a_state_of_nested_counts_stays_small(pattern):
    assert len(list(walk(parse_pattern(pattern).after("some words in a row\n" * 40)))) < 40


def test_the_order_of_a_union_changes_nothing(vocabulary):
    options, found = ["international", *(f"{n} {n}" for n in range(1, 10))], set()
    for seed in range(6):
        limit_caches(0)  # so that each order is the first to be met
        limit_caches(1 << 27)
        random.Random(seed).shuffle(options)
        constraint = compile_constraint(Regex("|".join(options)), vocabulary)
        found.add((constraint.min_tokens, constraint.shortest))
    assert found == {(1, "international")}


def test_earlier_answers_change_no_compile(vocabulary):
    def summary(least):
        schema = {"type": "string", "pattern": r"^(?=.*\d)(?!.*--)[a-z\d-]+$", "minLength": least}
        constraint = compile_constraint(JsonSchema(schema), vocabulary)
        return constraint, (constraint.min_tokens, constraint.shortest, constraint.forced_prefix)

    before = [summary(least)[1] for least in range(9)]
    limit_caches(0)
    limit_caches(1 << 27)
    for seed in range(9):
        run(summary(12)[0], hostile(vocabulary, random.Random(seed)), 20)
    assert [summary(least)[1] for least in reversed(range(9))] == before[::-1]
