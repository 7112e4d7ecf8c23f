"""A quote takes the text's own blanks and punctuation, and that is no conflict."""

import json

import pytest

from tests.grammar.json_schema.test_quotes import QUOTE
from tests.grammar.json_schema.test_typed_quotes import answer

pytestmark = pytest.mark.parametrize("jump", [False, True])
in_any_syntax = pytest.mark.parametrize("is_tagged", [False, True])


def quote(vocabulary, schema, said, meant, text, is_tagged, jump):
    said, meant = (json.dumps(each, ensure_ascii=False) for each in (said, meant))
    return answer(vocabulary, schema, said, text, is_tagged, again=meant, jump=jump)


@in_any_syntax
@pytest.mark.parametrize(
    ("said", "meant"),
    [
        ("12 High Street", "12 High\nStreet"),
        ("12 High Street", "12 High\r\nStreet"),
        ("12 High Street", "12 High \nStreet"),
        ("12 High Street", "12 High\n        Street"),
        ("12 High Street", "12 High\r\n\t\tStreet"),
        ("12 High Street", "12 High  Street"),
        ("Flat 12", "Flat\n  12"),
        ("12 High Street", "12\xa0High\u202fStreet"),
        ("O'Brien's Pub", "O’Brien’s Pub"),
        ("O’Brien’s Pub", "O'Brien's Pub"),
        ('the "Oak" inn', "the “Oak” inn"),
    ],
)
def test_a_quote_is_spelled_as_the_text_has_it(any_vocabulary, said, meant, is_tagged, jump):
    text = f"Go to {meant} today."
    assert quote(any_vocabulary, QUOTE, said, meant, text, is_tagged, jump) == (meant, [])


@in_any_syntax
@pytest.mark.parametrize(
    ("pattern", "said", "meant"),
    [(r"^\d+$", "12 High Street", "12"), (r"^[A-Z]\w+$", "Street, Leeds", "Street")],
)
def test_a_pattern_may_end_a_quote(any_vocabulary, pattern, said, meant, is_tagged, jump):
    schema, text = QUOTE | {"pattern": pattern}, "At 12 High Street, Leeds"
    assert quote(any_vocabulary, schema, said, meant, text, is_tagged, jump) == (meant, [])


@in_any_syntax
@pytest.mark.parametrize(
    ("schema", "said", "meant", "text"),
    [
        (QUOTE, "12 High Road", "12 High", "At 12 High\nStreet"),
        (QUOTE, "Flat 7", "Flat", "At Flat, Leeds"),
        (QUOTE | {"pattern": r"^[\w\s]+$"}, "High Road", "High", "At High\nStreet"),
        (QUOTE, "19", "19.99", "Pay 19.99"),
        (QUOTE | {"pattern": r"^\d+$"}, "123", "12", "At 12 High Street"),
    ],
)
def test_other_words_are_still_reported(vocabulary, schema, said, meant, text, is_tagged, jump):
    assert quote(vocabulary, schema, said, meant, text, is_tagged, jump) == (meant, ["x-quote"])


@in_any_syntax
def test_a_quote_under_a_pattern_crosses_a_line_wrap(vocabulary, is_tagged, jump):
    schema, meant = QUOTE | {"pattern": r"^[\w\s]+$"}, "High\nStreet"
    assert quote(vocabulary, schema, "High Street", meant, meant, is_tagged, jump) == (meant, [])


@pytest.mark.parametrize("meant", ["High\r\nStreet", "High Street"])
def test_an_escaped_line_break_stands_for_any_blanks(any_vocabulary, meant, jump):
    assert quote(any_vocabulary, QUOTE, "High\nStreet", meant, meant, False, jump) == (meant, [])
