"""The final check reads each dialect's forms as the compiler does, by a translation of its own."""

import itertools

import pytest
from hypothesis import given, reject
from hypothesis import strategies as st

from logitgate.pipeline.output.patterns import Deadline, Patterns
from logitgate_grammar import ConstraintError
from logitgate_grammar.notations.classes import POSIX_CLASSES
from logitgate_grammar.notations.regex import pattern_matches
from tests.grammar.dialects import READINGS, jumbles

TEXTS = ["".join(text) for n in range(3) for text in itertools.product("[]^-*)abB1", repeat=n)]


def search(pattern, text):
    return Patterns(Deadline(60)).search(pattern, text)


@pytest.mark.parametrize(("pattern", "good", "bad"), READINGS)
def test_a_plain_meaning_is_read(pattern, good, bad):
    assert search(f"^(?:{pattern})$", good)
    assert not search(f"^(?:{pattern})$", bad)


@pytest.mark.parametrize("name", POSIX_CLASSES)
def test_it_agrees_on_posix_classes(name):
    for pattern in (f"[[:{name}:]]", f"[^[:{name}:]]", f"(?i)[[:^{name}:]]"):
        for char in map(chr, range(256)):
            assert search(pattern, char) == pattern_matches(pattern, char), (pattern, char)


@given(st.sampled_from(["{}", "^{}$", "^[{}]$", "^[^{}]$"]), jumbles)
def test_it_agrees_on_whatever_the_compiler_takes(frame, jumble):
    pattern = frame.format(jumble)
    try:
        expected = [text for text in TEXTS if pattern_matches(pattern, text)]
    except ConstraintError:
        reject()
    assert [text for text in TEXTS if search(pattern, text)] == expected
