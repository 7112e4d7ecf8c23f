"""Forms that JavaScript, Python, PCRE, Rust and Java do not all read alike."""

import re
import shutil
import subprocess

import pytest
import regex
from hypothesis import given, reject
from hypothesis import strategies as st

from logitgate_grammar import ConstraintError, JsonSchema, LarkGrammar, Regex, compile_constraint
from logitgate_grammar.notations.classes import POSIX_CLASSES
from logitgate_grammar.notations.regex import pattern_matches
from tests.grammar.dialects import READINGS
from tests.grammar.models import produces

ASCII = [chr(code) for code in range(128)]


@pytest.mark.parametrize(("pattern", "good", "bad"), READINGS)
def test_a_plain_meaning_is_read(pattern, good, bad):
    assert pattern_matches(f"^(?:{pattern})$", good)
    assert not pattern_matches(f"^(?:{pattern})$", bad)


@pytest.mark.parametrize(
    ("source", "good", "bad"),
    [
        (Regex("[[:digit:]]{4}"), "1969", "d]]]]"),
        (Regex(r"\[[^]]{1,12}\]"), "[Hi]", "[H]]"),
        (Regex(r"a\Q+"), "a+", "aa"),
        (JsonSchema({"pattern": "^[[:upper:]][^]]$"}), '"Ab"', '"u]b]"'),
        (JsonSchema({"patternProperties": {"^[[:digit:]]$": False}}), '{"d]": 1}', '{"1": 1}'),
        (LarkGrammar('start: /[[:digit:]]+/ "[" /[^]]+/ "]"'), "12[ab]", "d][a]]"),
    ],
)
def test_each_notation_reads_them(vocabulary, source, good, bad):
    constraint = compile_constraint(source, vocabulary)
    assert produces(constraint, good)
    assert not produces(constraint, bad)


@pytest.mark.skipif(not shutil.which("perl"), reason="needs Perl")
@pytest.mark.parametrize("name", POSIX_CLASSES)
def test_posix_classes_hold_what_they_do_in_perl(name):
    for pattern in (f"[[:{name}:]]", f"(?i)[[:^{name}:]]"):
        program = f"print grep {{ /{pattern}/a }} map {{ chr }} 0..127"
        expected = subprocess.run(["perl", "-e", program], capture_output=True, check=True).stdout
        assert "".join(c for c in ASCII if pattern_matches(pattern, c)) == expected.decode()


_members = st.sampled_from(
    [*"a_-^[:. ", "c-f", r"\]", r"\d", r"\101", r"\7", "[:digit:]", "[:^alpha:]", "[:punct:]"]
)


@given(st.sampled_from(["", "^", "]", "^]"]), st.lists(_members, min_size=1, max_size=4))
def test_a_class_is_refused_or_agrees_with_the_regex_package(opening, members):
    pattern = f"^[{opening}{''.join(members)}]$"
    try:
        theirs = regex.compile(pattern, regex.ASCII)
        ours = [char for char in ASCII if pattern_matches(pattern, char)]
    except (ConstraintError, regex.error):
        reject()
    assert ours == [char for char in ASCII if theirs.fullmatch(char)]


@pytest.mark.parametrize(
    ("pattern", "advice"),
    [
        ("[:digit:]+", "write [[:digit:]]"),
        ("[^:space:]", "write [^[:space:]]"),
        ("[[:number:]]", "none of the classes alnum"),
        ("[[:<:]]a", "none of the classes"),
        ("[[:digit:]", "not closed"),
        ("[[.a.]]", "in one pair"),
        ("[[=e=]]", "in one pair"),
        ("[a-z[0-9]]", "in one pair"),
        ("[[a-z][0-9]]+", "in one pair"),
        ("[a-z-[aeiou]]", "in one pair"),
        ("[a-z&&[^aeiou]]", "(?![aeiou])[a-z]"),
        (r"[\w--\d]", "-- for an operator"),
        ("[a-z--b]", "-- for an operator"),
        ("[a-g~~b-h]", r"write \~"),
        (r"[\d-a-f]", r"write \-"),
        ("[^]*]", r"[\s\S] for any character"),
        ("[^][a-z]", r"write \]"),
        ("[]|[a]", "(?!) for no character"),
        ("a{,3}", "write {0,n}"),
        ("a{,}", "write {0,n}"),
        ("a{1, 3}", "spaces in a count"),
        ("a{1234567890}", "too large"),
        ("a*+", "leave out the +"),
        ("(?>a)", "write (?:...)"),
        ("(?m)^a", "only i, s and u"),
        (r"\b{start}a", r"write \b"),
        (r"\h", r"write [ \t]"),
        (r"\R", r"\r\n"),
        (r"\e", r"write \x1b"),
        (r"\x4", r"\x41"),
        (r"[\Qa\E]", "within one, escape"),
        (r"\y", "leave the backslash out"),
        (r"(a)\g1", "backreferences"),
    ],
)
def test_a_doubtful_form_is_refused_with_advice(pattern, advice):
    with pytest.raises(ConstraintError, match=f"^At column .*{re.escape(advice)}"):
        pattern_matches(pattern, "")


@pytest.mark.parametrize(
    ("pattern", "advice"),
    [
        (r"/^\d+$/", r"write ^\d+$ instead"),
        ("/^https?://.*/gi", "write (?i)^https?://.* instead"),
        ("/[a-z]+$/", "write [a-z]+$ instead"),
        (r"/(a)\1/", "backreferences"),
    ],
)
def test_slashes_that_leave_no_match_are_an_error(vocabulary, pattern, advice):
    with pytest.raises(ConstraintError, match="slashes") as caught:
        compile_constraint(Regex(pattern), vocabulary)
    assert advice in str(caught.value)


@pytest.mark.parametrize(
    ("pattern", "answer", "advice"),
    [
        ("/abc/i", "/abc/i", "write (?i)abc instead"),
        ("/usr/", "/usr/", "write usr instead"),
        (r"/[^/]\/b/", "/a/b/", "slashes"),
        (r"\<b\>", "<b>", r"write \b"),
        ("/usr/lib/", "/usr/lib/", None),
        ("/usr/bin", "/usr/bin", None),
        (r"\\<[\<]", r"\<<", None),
    ],
)
def test_a_fair_pattern_that_may_be_a_slip_gets_a_warning(vocabulary, pattern, answer, advice):
    constraint = compile_constraint(Regex(pattern), vocabulary)
    assert constraint.accepts(answer)
    assert [advice in warning for warning in constraint.warnings] == ([True] if advice else [])
