"""An answer depends on its sampled tokens alone, so another process can replay it."""

import math
import random
from unittest import mock

import pytest
from hypothesis import given, reject
from hypothesis import strategies as st

from logitgate_grammar import ConstraintError, JsonSchema, compile_constraint, limit_caches, work
from logitgate_grammar.notations.regex import parse_pattern
from logitgate_grammar.terms import search
from logitgate_grammar.terms.algebra import Term
from tests.grammar import strategies
from tests.grammar.models import allowed, hostile

PATTERNS = [r"^(?=.*\d)(?!.*--)[a-z\d-]+$", r"^(?=.*[A-Z])(?=.*\d)\w+$", r"^(ab|cde|\d+x)+$"]
STRINGS = st.builds(
    lambda form, least: {"type": "string", "minLength": least, **form},
    st.sampled_from([{"format": "uri"}, {"format": "email"}, *({"pattern": p} for p in PATTERNS)]),
    st.integers(0, 30),
)
LISTS = st.builds(
    lambda items, least: {"type": "array", "items": items, "minItems": least, "uniqueItems": True},
    strategies.records | st.just({"type": "integer", "minimum": 0, "maximum": 40}),
    st.integers(0, 12),
)


def forget():
    limit_caches(0)
    limit_caches(1 << 27)


def compiled(schema, vocabulary):
    try:
        return compile_constraint(JsonSchema(schema), vocabulary)
    except ConstraintError:
        reject()


def answer(constraint, slack, seed):
    """Each step's mask and gain, with the witness that decides how the answer would be closed."""
    processor = constraint.processor(constraint.min_tokens + slack)
    choose, record = hostile(constraint.vocabulary, random.Random(seed)), [processor.start()]
    while not processor.finished:
        tokens = allowed(processor, constraint.vocabulary)
        gain = processor.advance(int(choose(tokens, "")))
        record.append((hash(tokens.tobytes()), gain, processor._progress.prefix.witness))
    return record, processor.outcome


@given(STRINGS | LISTS | strategies.schemas, st.integers(0, 12), st.integers(0, 2**32))
def test_an_answer_is_the_same_after_other_answers(vocabulary, schema, slack, seed):
    forget()
    cold = answer(compiled(schema, vocabulary), slack, seed)
    forget()
    constraint = compiled(schema, vocabulary)
    for other in range(1, 5):
        answer(constraint, 4 * other, seed + other)
    assert answer(constraint, slack, seed) == cold


@given(LISTS | strategies.schemas, st.integers(0, 2**32))
def test_the_work_that_steers_is_the_same_when_warm(vocabulary, schema, seed):
    constraint = compiled(schema, vocabulary)
    written = b"".join(
        vocabulary.pieces[t] for step in answer(constraint, 9, seed)[0][1:] for t in step[1]
    )
    written = b"".join(vocabulary.pieces[t] for t in constraint.forced_prefix.tokens) + written
    start = compiled(schema, vocabulary)._start

    def work_for(text):
        before = work.spent_uncached()
        next(start.feed(text).endings(), None)
        return work.spent_uncached() - before

    for end in range(0, len(written), 3):
        assert work_for(written[:end]) == work_for(written[:end])


@pytest.mark.parametrize("room", [0, math.inf])
@pytest.mark.parametrize("pattern", [*PATTERNS, r"^(?!.*-{9})[a-z\d-]+\.$"])
def test_a_step_towards_a_great_length_is_no_long_search(pattern, room):
    term = parse_pattern(pattern, anywhere=True)
    assert search.shortest(term.after("ab"), 2000, 2000 + room)
    with mock.patch.object(Term, "after", autospec=True, side_effect=Term.after) as after:
        assert search.shortest(term.after("ab" * 10), 1982, 1982 + room)
    assert after.call_count < 200
