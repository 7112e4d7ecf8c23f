import itertools
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from logitgate_grammar import ConstraintError, Regex, compile_constraint
from logitgate_grammar.notations.regex import pattern_matches
from tests.grammar import strategies
from tests.grammar.models import produces

TEXTS = ["".join(text) for n in range(4) for text in itertools.product("ab1 ", repeat=n)]


@given(strategies.patterns)
def test_a_search_agrees_with_python(pattern):
    for text in TEXTS:
        assert pattern_matches(pattern, text) == bool(re.search(pattern, text)), text


@given(strategies.patterns)
def test_masks_allow_every_whole_match(vocabulary, pattern):
    matches = [text for text in TEXTS if re.fullmatch(pattern, text)]
    try:
        constraint = compile_constraint(Regex(pattern), vocabulary)
    except ConstraintError:
        assert not matches
        return
    assert list(filter(constraint.accepts, TEXTS)) == matches
    assert [text for text in matches[:12] if not produces(constraint, text)] == []


@given(st.text("a1()[]{}|*+?^$\\.,-:=!<>PpuxkdL", max_size=10))
def test_any_text_compiles_or_is_refused(vocabulary, pattern):
    try:
        constraint = compile_constraint(Regex(pattern), vocabulary)
    except ConstraintError as error:
        assert error.column or "unsatisfiable" in str(error)
    else:
        assert constraint.accepts(constraint.shortest)


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (r"^\d+$", "12", "١٢"),
        (r"^\D$", "é", "١"),
        (r"^\w+$", "a_1", "é"),
        ("^a$", "a", "a\n"),
        ("^a.b$", "a🦉b", "a\rb"),
        (r"^[\s\S][^]$", "\n\n", "\n"),
        (r"^\p{Lu}\P{L}$", "É1", "é1"),
        (r"^(?<year>\d{4})(?P<x>-)\u{1F989}\uD83E\uDD89\cJ$", "2024-🦉🦉\n", "2024-"),
        ("(?i)^straße$", "STRAßE", "strase"),
        (r"^[\w-.]{1,1000000}$", "a-.", "a,"),
        (r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$", "-0.5", "-."),
        ("^(a+)+$", "a" * 99, "a" * 99 + "b"),
    ],
)
def test_what_both_dialects_accept(pattern, good, bad):
    assert pattern_matches(pattern, good)
    assert not pattern_matches(pattern, bad)


@pytest.mark.parametrize(
    ("pattern", "words"),
    [
        (r"(a)\1", "backreferences"),
        ("(?<=ab)c", "lookbehind"),
        ("a++", "possessive"),
        ("[a", "closed"),
    ],
)
def test_what_cannot_be_enforced_is_refused(vocabulary, pattern, words):
    with pytest.raises(ConstraintError, match=f"column .*{words}"):
        compile_constraint(Regex(pattern), vocabulary)
