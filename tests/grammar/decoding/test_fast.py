"""Looking ahead, shared masks and remembered steps save time, and change nothing else."""

import random
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle, islice
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

from logitgate_grammar import (
    Concatenation,
    ConstraintError,
    FreeText,
    Gbnf,
    Input,
    JsonSchema,
    Named,
    Regex,
    Repetition,
    Respelling,
    Text,
    compile_constraint,
    limit_caches,
)
from logitgate_grammar.decoding import plain
from logitgate_grammar.decoding.interface import Options
from logitgate_grammar.decoding.plain import choices_mask
from logitgate_grammar.decoding.transitions import TransitionCache
from logitgate_grammar.masks.matcher import MaskCache
from logitgate_grammar.masks.rows import allowed_tokens, allows, as_row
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
    steady, curious = (
        constraint.processor(constraint.min_tokens + slack, jump, stop=["a"]) for _ in range(2)
    )
    for step in range(seed, seed + 20):
        with curious.lookahead() as fork:
            wander(fork, vocabulary, -step, 4)
        with curious.lookahead() as fork:
            foreseen = wander(fork, vocabulary, step, 2)
        assert foreseen == wander(curious, vocabulary, step, 2)
        assert foreseen == wander(steady, vocabulary, step, 2)
    assert (curious.outcome, curious.origins) == (steady.outcome, steady.origins)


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
    def walks():
        constraint = compiled(source, vocabulary)
        processors = (constraint.processor(constraint.min_tokens + 30) for _ in range(4))
        return [wander(each, vocabulary, seed + n, 25) for n, each in enumerate(processors)]

    with mock.patch.object(MaskCache, "put"), mock.patch.object(TransitionCache, "add_mask"):
        alone = walks()
    assert walks() == alone


LONG = {"type": "string", "maxLength": 270}
RECORDS = st.dictionaries(
    strategies.KEYS,
    st.sampled_from(
        [
            *({"type": kind} for kind in ("string", "integer", "number", "boolean", "object")),
            {"type": "number", "minimum": 0},
            {"type": "string", "minLength": 3, "maxLength": 12},
            {"type": "string", "pattern": "^[a-z ]{2,30}$"},
            {"type": "array", "items": LONG, "maxItems": 3},
            {"enum": ["red wine", "red wool", "tea"]},
            LONG,
        ]
    ),
    min_size=1,
).map(lambda members: {"type": "object", "properties": members, "required": [*members][:2]})
LAYOUTS = st.sampled_from(["spaced", "compact", "indented", "flexible"])
LAID_OUT = st.builds(JsonSchema, RECORDS, LAYOUTS, strategies.KEY_ORDERS, st.booleans())
IN_PARTS = (SIMPLE | LAID_OUT).map(
    lambda inner: Concatenation(
        [
            Named(FreeText(without=["<a>"]), "free"),
            Repetition(
                Concatenation([Named(Text("<a>"), "tag"), Named(inner, "inner"), Text(";")])
            ),
        ]
    )
)
OPTIONS = st.fixed_dictionaries(
    {"jump": st.booleans(), "slack": st.sampled_from([0, 3, 12, 40, 200])},
    optional={
        "mend": st.booleans(),
        "close": st.booleans(),
        "min_tokens": st.integers(0, 9),
        "stop": st.sampled_from([["a"], [" the", "e "], ['",']]),
        "part_limits": st.dictionaries(st.sampled_from(["free", "inner"]), st.integers(1, 9)),
        "unclosed_parts": st.just(["inner"]),
    },
)
ANSWERS = st.lists(st.tuples(OPTIONS, st.integers(0, 3)), min_size=2, max_size=5)
WORDS = ["<a>", " the", "e", " information", "é", "7", "0", ".", '"', '",', "-", "\\n", "=" * 64]
WORDS += ["\n", " [", "{", "]", " null"]


def decode(constraint, options, seed, *, is_plain):
    """Every mask and gain of a model with few words, so that its answers cross often."""
    vocabulary, options, chance = constraint.vocabulary, {**options}, random.Random(seed)
    words = [token for word in WORDS for token in vocabulary.encode(word)]
    processor = constraint.processor(constraint.min_tokens + options.pop("slack"), **options)
    progress = processor._progress
    record = [plain.jump(progress) if is_plain else processor.start()]
    while not processor.finished and len(record) < 60:
        mask = choices_mask(progress) if is_plain else processor.mask()
        tokens = allowed_tokens(np.frombuffer(mask, np.int32))
        liked = [token for token in words if token in tokens]
        token = int(chance.choice(liked if liked and chance.random() < 0.9 else tokens))
        wanted = chance.choice([token, token, chance.choice(words)])
        gain = (partial(plain.advance, progress) if is_plain else processor.advance)(token, wanted)
        record.append((hash(mask), token, gain))
    return (
        record,
        processor.outcome,
        processor.origins,
        processor._progress.spans,
        processor.conflicts,
    )


@given(SOURCES | LAID_OUT | IN_PARTS, ANSWERS)
def test_the_fast_path_is_the_plain_one_cold_and_warm(vocabulary, source, answers):
    constraint = compiled(source, vocabulary)
    for options, seed in answers * 2:
        fast = decode(constraint, options, seed, is_plain=False)
        assert fast == decode(constraint, options, seed, is_plain=True)


@given(LAID_OUT | IN_PARTS, OPTIONS, st.booleans(), st.integers(0, 99))
def test_a_free_run_gains_just_its_tokens_and_keeps_the_mask(
    vocabulary, source, options, respells, seed
):
    constraint, chance = compiled(source, vocabulary), random.Random(seed)
    decode(constraint, options | {"slack": 200}, seed, is_plain=False)
    options = {**options, "respelling": Respelling(999, Input(["C:\\ 1,2"])) if respells else None}
    budget = constraint.min_tokens + options.pop("slack")
    processor = constraint.processor_with(Options(budget, **options, is_streamed=False))
    words = [token for word in WORDS for token in vocabulary.encode(word)]
    while not processor.finished and len(processor.answer) < 80:
        mask, run = processor.mask(), processor.free_run()
        free = allowed_tokens(as_row(run.tokens)) if run else ()
        for _ in range(run.length if len(free) else 0):
            token, wanted = int(chance.choice(free)), int(chance.choice(free))
            assert allows(as_row(mask), token)
            assert (processor.advance(token, wanted), processor.mask()) == ([token], mask)
        tokens = allowed_tokens(as_row(processor.mask()))
        processor.advance(int(chance.choice([t for t in words if t in tokens] or tokens)))


@pytest.mark.parametrize(
    ("source", "options", "length"),
    [
        (JsonSchema({"type": "string"}), {}, 95),
        (JsonSchema({"type": "string", "maxLength": 400}), {}, 8),
        (Named(FreeText(without=["</think>"]), "thought"), {"part_limits": {"thought": 20}}, 15),
    ],
)
def test_a_free_run_ends_before_any_limit(vocabulary, source, options, length):
    constraint = compile_constraint(source, vocabulary)
    processor = constraint.processor_with(Options(100, False, **options, is_streamed=False))
    for token in vocabulary.encode('"one two three'):
        processor.advance(token)
    mask, run, (word,) = processor.mask(), processor.free_run(), vocabulary.encode(" information")
    assert run.length >= length - 1 and allows(as_row(run.tokens), word)
    for _ in range(run.length):
        assert (processor.advance(word), processor.mask()) == ([word], mask)


@settings(max_examples=25)
@given(LAID_OUT | IN_PARTS, ANSWERS, st.sampled_from([30_000, 1 << 27]))
def test_threads_can_share_a_constraint_even_while_it_forgets(vocabulary, source, answers, room):
    constraint = compiled(source, vocabulary)
    expected = [decode(constraint, *answer, is_plain=True) for answer in answers]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    limit_caches(room)
    try:
        with ThreadPoolExecutor(3) as pool:
            found = pool.map(lambda a: decode(constraint, *a, is_plain=False), answers * 3)
            assert list(found) == expected * 3
    finally:
        limit_caches(1 << 27)
        sys.setswitchinterval(interval)


@pytest.mark.parametrize(
    ("source", "options"),
    [
        (JsonSchema({"type": "array", "items": {"type": "string"}}), {"stop": ["\nUser:"]}),
        (JsonSchema({"type": "array", "items": {"type": "string", "maxLength": 900}}), {}),
        (Named(FreeText(without=["</think>"]), "thought"), {"part_limits": {"thought": 99}}),
    ],
)
def test_words_that_no_answer_has_used_take_no_work(vocabulary, source, options):
    constraint = compile_constraint(source, vocabulary)

    def worked_out(text):
        processor = constraint.processor(200, jump=False, **options)
        missed = []
        for token in vocabulary.encode(text):
            if processor.known_mask() is None or processor.known_step(token) is None:
                missed.append(vocabulary.decode([token]))
                processor.mask(), processor.advance(token)
        return missed

    assert worked_out('["one two three", "four five six", "seven eight nine"]')
    assert worked_out('["one quite different sentence", "four naïve words", "seven"]') == []


BOUNDED = st.fixed_dictionaries(
    {"type": st.just("string"), "maxLength": st.integers(250, 330)},
    optional={
        "pattern": st.sampled_from(["^[a-z]+( [a-z]+)*$", "^[^0-9]*$", "z$", "^(\\S+\\s*)+$"]),
        "minLength": st.sampled_from([2, 40]),
    },
)
PHRASES = st.lists(
    st.sampled_from([" ", "ab", " information", "z", "é", "\\n"]), min_size=1, max_size=4
)


@settings(max_examples=40)
@given(st.lists(BOUNDED, min_size=1, max_size=2), st.lists(PHRASES, min_size=2, max_size=3))
def test_a_distant_limit_is_not_forgotten(vocabulary, strings, answers):
    """The cache leaves the count out of its keys while the limit is far away."""
    constraint = compiled(JsonSchema({"anyOf": strings}), vocabulary)
    for phrase in answers:
        fast, slow = (constraint.processor(900, jump=False) for _ in range(2))
        words = [token for word in ["ab", *phrase] for token in vocabulary.encode(word)]
        for token in [*vocabulary.encode('"'), *islice(cycle(words), 340)]:
            assert fast.mask() == choices_mask(slow._progress)
            if allows(as_row(fast.mask()), token):
                assert fast.advance(token) == plain.advance(slow._progress, token)
