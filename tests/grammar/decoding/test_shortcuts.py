"""Looking ahead and sharing masks save time, and change nothing that a model can see."""

import random
from unittest import mock

from hypothesis import given, reject
from hypothesis import strategies as st

from logitgate_grammar import (
    Concatenation,
    ConstraintError,
    FreeText,
    Gbnf,
    JsonSchema,
    Regex,
    Repetition,
    Text,
    compile_constraint,
)
from logitgate_grammar.masks.cache import MaskCache
from tests.grammar import strategies
from tests.grammar.models import allowed, hostile, wanting

SIMPLE = st.one_of(
    strategies.schemas.map(JsonSchema),
    strategies.patterns.map(Regex),
    strategies.grammars.map(Gbnf),
)
SOURCES = SIMPLE | SIMPLE.map(
    lambda inner: Concatenation(
        [FreeText(without=["a"]), Repetition(Concatenation([Text("a"), inner]))]
    )
)


def compiled(source, vocabulary):
    try:
        return compile_constraint(source, vocabulary)
    except ConstraintError:
        reject()


def wander(processor, vocabulary, seed, steps):
    """Each step's mask and gain."""
    choose, record = hostile(vocabulary, random.Random(seed)), []
    while len(record) < steps and not processor.finished:
        tokens = allowed(processor, vocabulary)
        record.append((tokens.tobytes(), processor.advance(int(choose(tokens, "")))))
    return record


@given(SOURCES, st.integers(0, 12), st.booleans(), st.integers(0, 2**32))
def test_a_lookahead_foresees_and_changes_nothing(vocabulary, source, slack, jump, seed):
    constraint = compiled(source, vocabulary)
    plain, curious = (
        constraint.processor(constraint.min_tokens + slack, jump, stop=["a"]) for _ in range(2)
    )
    for step in range(seed, seed + 20):
        with curious.lookahead() as twin:
            wander(twin, vocabulary, -step, 4)
        with curious.lookahead() as twin:
            foreseen = wander(twin, vocabulary, step, 2)
        assert foreseen == wander(curious, vocabulary, step, 2)
        assert foreseen == wander(plain, vocabulary, step, 2)
    assert (curious.outcome, curious.origins) == (plain.outcome, plain.origins)


def test_each_token_has_its_origin(vocabulary):
    processor = compile_constraint(Regex(r"[ab] is \d+ apples"), vocabulary).processor(6)
    choose, tokens = wanting(vocabulary, "a is 123456 apples"), []
    while not processor.finished:
        tokens += processor.advance(
            choose(allowed(processor, vocabulary), vocabulary.decode(tokens))
        )
    assert vocabulary.decode(tokens) == "a is 12 apples"
    assert processor.origins == ["model", "jump", "jump", "model", "model", "budget"]


@given(SOURCES, st.integers(0, 2**32))
def test_shared_masks_are_those_that_each_sequence_would_compute(vocabulary, source, seed):
    constraint = compiled(source, vocabulary)

    def walks():
        processors = (constraint.processor(constraint.min_tokens + 30) for _ in range(4))
        return [wander(each, vocabulary, seed + n, 25) for n, each in enumerate(processors)]

    with mock.patch.object(MaskCache, "put"):
        alone = walks()
    assert walks() == alone
