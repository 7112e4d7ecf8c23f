"""A number or a date with `x-quote` is one that stands in the passages, in whatever spelling."""

import json
import random
from datetime import date
from decimal import Decimal

import pytest
from hypothesis import given, reject
from hypothesis import strategies as st

from logitgate_grammar import ConstraintError, JsonSchema, Passages, compile_constraint
from logitgate_grammar.sources import TaggedJson
from logitgate_grammar.spellings import date_readings
from tests.grammar.decoding.test_respelling import DATE_STYLES, TAGS, holding, transcribed, write
from tests.grammar.json_schema.test_quotes import QUOTE, record
from tests.grammar.models import hostile, is_valid, parse_strictly, run

INTEGER, NUMBER = (QUOTE | {"type": kind} for kind in ("integer", "number"))
DATE = QUOTE | {"format": "date"}
TOWN = "Founded March 4, 1987, it has 48,300 people. On 25/12/2018 it was -5, and tea cost $19.99."


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("19.99, aged 19. Then 20, 21", "19.99 19 20 21"),
        ("48,300 and 1,234,567.5 and 12,50 and 1.234,56", "48300 1234567.5 12.5 1234.56"),
        ("-5, −6, -$7, 气温-8 and .5", "-5 -6 -7 -8 0.5"),
        ("10-20, No.5, A-3, RM9.00, 4kg, 007", "10 20 5 3 9 4 7"),
        ("48 300, 1.500, $2.5 million", "48300 48 300 1.5 1500 2.5 2500000"),
        ("1,2,3 and Ann,34,19.99", "1 2 3 34 19.99"),
        ("5e-5 in version 1.2.3", "0.00005"),
    ],
)
def test_the_numbers_of_a_text(text, numbers):
    assert set(Passages([text]).numbers) == set(map(Decimal, numbers.split()))


@given(
    st.dates(date(1970, 1, 1), date(2060, 1, 1)),
    st.sampled_from([*DATE_STYLES, "{:%d/%m/%Y}", "{:%m/%d/%y}", "{:%-d.%-m.%Y}", "{:%b. %d %Y}"]),
)
def test_a_date_is_read_in_the_text_as_it_is_when_the_model_copies_it(day, style):
    text = f"Paid 12 on {style.format(day)} 10:30."
    passages = Passages([text])
    _, start, end = passages.find(day.isoformat())
    assert set(passages.dates) == {each[0].text for each in date_readings(text[start:end])}


@pytest.mark.parametrize(
    ("schema", "taken", "refused"),
    [
        (NUMBER, [48300, 19.99, -5, 1987], [48, 300, 19, 99, 5, 7]),
        (INTEGER | {"minimum": 10}, [48300, 25], [4, 19.99, 19, 11]),
        (INTEGER | {"enum": [4, 7]}, [4], [7, 25]),
        ({"anyOf": [INTEGER | {"enum": [4, 7]}, {"const": 0}]}, [4, 0], [7]),
        ({"type": "array", "contains": INTEGER}, [[7, 4]], [[7]]),
        (DATE, ["1987-03-04", "2018-12-25"], ["1987-04-03", "March 4, 1987"]),
        (DATE | {"pattern": "^2"}, ["2018-12-25"], ["1987-03-04"]),
        (
            {"x-quote": True, "anyOf": [{"type": "string", "format": "date"}, {"const": "tea"}]},
            ["1987-03-04", "tea"],
            ["2000-01-01"],
        ),
        (QUOTE, ["March 4, 1987"], ["1987-03-04"]),
    ],
)
def test_only_the_values_of_the_text_can_be_written(vocabulary, schema, taken, refused):
    constraint = compile_constraint(JsonSchema(schema), vocabulary).quoting(TOWN)
    assert [value for value in taken + refused if constraint.accepts(json.dumps(value))] == taken


@pytest.mark.parametrize("schema", [INTEGER, DATE])
def test_a_text_without_such_a_value_is_an_error(vocabulary, schema):
    with pytest.raises(ConstraintError, match=r"No span .* /properties/a/x-quote"):
        compile_constraint(JsonSchema(record(a=schema)), vocabulary).quoting("It is 1.5 in May")


def answer(vocabulary, value, said, text, is_tagged, again="", **options):
    """Of a model that means to write `said`, and `again` once it has seen something else."""
    source = TaggedJson(holding(value), **TAGS) if is_tagged else holding(value)

    def script(literal):
        if not is_tagged:
            return f'{{"a": {literal}, "b": true}}'
        bare = json.loads(literal) if literal.startswith('"') else literal
        return f"<parameter=a>\n{bare}\n</parameter>\n<parameter=b>\ntrue\n</parameter>\n"

    constraint = compile_constraint(source, vocabulary).quoting(text)
    done = write(constraint, script(said), text, again=script(again), **options)
    members = transcribed(source, done) if is_tagged else json.loads(done.text)
    return members["a"], [report[1] for report in done.reports]


@pytest.mark.parametrize("is_tagged", [False, True])
@pytest.mark.parametrize("jump", [False, True])
@pytest.mark.parametrize(
    ("value", "said", "meant"),
    [
        (INTEGER, "48300", 48300),
        (INTEGER, "48,300", 48300),
        (INTEGER, "-5", -5),
        (NUMBER, "$19.99", 19.99),
        (NUMBER, "19.990", 19.99),
        (DATE, '"March 4, 1987"', "1987-03-04"),
        (DATE, '"25/12/2018"', "2018-12-25"),
        (DATE, '"2018-12-25"', "2018-12-25"),
    ],
)
def test_the_model_may_spell_it_as_it_would(any_vocabulary, value, said, meant, is_tagged, jump):
    assert answer(any_vocabulary, value, said, TOWN, is_tagged, jump=jump) == (meant, [])


@pytest.mark.parametrize("is_tagged", [False, True])
@pytest.mark.parametrize(
    ("value", "said", "text", "meant", "keyword"),
    [
        (INTEGER, "7", "Buy 3", 3, "x-quote"),
        (NUMBER, "19", "Pay 19.99", 19.99, "x-quote"),
        (INTEGER | {"type": ["integer", "null"]}, "7", "Buy some", None, "x-quote"),
        (INTEGER | {"type": ["integer", "null"], "maximum": 99}, "48,300", TOWN, None, "maximum"),
        (DATE, '"1987-03-05"', "On 4 March 1987", "1987-03-04", "x-quote"),
    ],
)
def test_another_value_is_reported(vocabulary, value, said, text, meant, keyword, is_tagged):
    assert answer(vocabulary, value, said, text, is_tagged) == (meant, [keyword])


BITS = ["1", "20", "300", ",", ".", "-", " ", " ", "e", "4 May 2020", "3/4/18", "k"]
SCALARS = st.sampled_from([INTEGER, NUMBER, NUMBER | {"minimum": 2}, DATE])
LISTS = SCALARS.map(lambda item: {"type": "array", "items": item, "uniqueItems": True})


@given(
    SCALARS | LISTS | LISTS.map(lambda schema: schema | {"minItems": 2}),
    st.lists(st.sampled_from(BITS), min_size=2, max_size=12).map("".join),
    st.sampled_from([0, 2, 30]),
    st.integers(0, 2**32),
)
def test_any_walk_gives_only_values_of_the_text(any_vocabulary, schema, text, slack, seed):
    text += " 7 on 1 June 2001"
    try:
        constraint = compile_constraint(JsonSchema(record(a=schema)), any_vocabulary).quoting(text)
    except ConstraintError:
        reject()
    model = hostile(any_vocabulary, random.Random(seed))
    written = run(constraint, model, constraint.min_tokens + slack, jump=seed % 2)[0]
    assert is_valid(record(a=schema), parse_strictly(written))
    value = json.loads(written, parse_int=Decimal, parse_float=Decimal)["a"]
    assert all(map(Passages([text]).find, value if isinstance(value, list) else [value]))
