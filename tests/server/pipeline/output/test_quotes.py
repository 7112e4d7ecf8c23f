"""Quotes in each place that takes a schema, and the offsets that come with them."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from logitgate.pipeline.output.patterns import Deadline
from logitgate.pipeline.output.quotes import Quotes
from logitgate.pipeline.output.validation import find_fault
from logitgate_grammar import Passages
from tests.grammar.json_schema.test_quotes import QUOTE, TEXTS, record
from tests.grammar.json_schema.test_typed_quotes import DATE, INTEGER, NUMBER, TOWN
from tests.server.helpers import as_format, as_tool, generic_call
from tests.server.scripted import MODEL

CITY = record(city=QUOTE)
TRIP = [
    {"role": "system", "content": "We are in Oslo."},
    {"role": "user", "content": "🦉 Fly to Paris"},
    {"role": "assistant", "content": "Or Rome?"},
    {"role": "user", "content": [{"type": "text", "text": t} for t in ("No.", "Lima then")]},
]


def span(message, start, end):
    return {"message": message, "start": start, "end": end}


def test_only_quotes_get_offsets_and_those_count_code_points(client, engine):
    engine.script = '{"city": "Paris", "note": "Paris", "a/b": ["Lima", null]}'
    items = {"type": "array", "items": QUOTE | {"type": ["string", "null"]}}
    asked = as_format(record(city=QUOTE, note={"type": "string"}, **{"a/b": items}))
    choice = client.choice(TRIP, response_format=asked)
    assert choice.message.content == engine.script
    assert choice.quotes == {"/city": span(1, 9, 14), "/a~1b/0": span(3, 4, 8)}
    assert client.chunks(TRIP, response_format=asked)[-1].choices[0].quotes == choice.quotes
    assert "quotes" not in client.choice(TRIP, response_format=as_format({})).model_extra


@pytest.mark.parametrize(
    ("sources", "cities"),
    [
        (None, {"Paris", "Lima"}),
        ([-1], {"Lima"}),
        ([0, "assistant"], {"Oslo", "Rome"}),
    ],
)
def test_a_request_names_the_messages_to_quote_from(client, engine, sources, cities):
    def can_quote(city):
        engine.script = json.dumps({"city": city})
        return client.text(TRIP, json_schema=CITY, quote_from=sources) == engine.script

    assert set(filter(can_quote, ["Oslo", "Paris", "Rome", "Lima"])) == cities


def test_the_schema_is_compiled_once_for_all_texts(client):
    for text in ("one", "two", "three"):
        answer = client.text([{"role": "user", "content": text}], json_schema=CITY)
        assert json.loads(answer) == {"city": text}
    assert client.metric("logitgate_compile_seconds_count") == 1


def test_in_calls_and_slots(client, engine):
    tools = [as_tool("fly", CITY)]
    engine.script = generic_call("fly", '{"city": "Lima"}')
    assert client.choice(TRIP, tools=tools).quotes == {"/city": span(3, 4, 8)}
    engine.script += generic_call("fly", '{"city": "Paris"}')
    assert client.choice(TRIP, tools=tools).quotes == {
        "/0/city": span(3, 4, 8),
        "/1/city": span(1, 9, 14),
    }
    engine.script = "Hello"
    assert client.choice(TRIP, tools=tools).quotes == {}
    engine.script = 'To: "Lima".'
    choice = client.choice(TRIP, template=["To: ", {"name": "to", "json_schema": QUOTE}, "."])
    assert (choice.slots, choice.quotes) == ({"to": "Lima"}, {"/to": span(3, 4, 8)})


def test_in_responses_and_completions(client, engine):
    engine.script = '{"city": "Paris"}'
    format_ = {"type": "json_schema", "name": "trip", "schema": CITY}
    reply = client.sdk.responses.create(
        model=MODEL, instructions="Go", input=TRIP[:2], text={"format": format_}
    )
    assert reply.quotes == {"/city": span(1, 9, 14)}
    [choice] = client.complete("To Paris\n", json_schema=CITY, token_healing=False).choices
    assert choice.quotes == {"/city": span(0, 3, 8)}


def test_a_value_that_the_text_lacks_is_reported_as_overruled(client, engine):
    engine.script, engine.shows_wishes = '{"city": "London"}', True
    [overruled] = client.choice(TRIP, json_schema=CITY).overruled
    assert (overruled["pointer"], overruled["keyword"]) == ("/city", "x-quote")


def test_refusals_say_why(client, engine):
    error = client.refusal(json_schema=record(n=QUOTE | {"pattern": "^[0-9]+$"}))
    assert error["code"] == "quote_not_found" and "/properties/n/x-quote" in error["message"]
    assert "There is no text" in client.refusal(json_schema=CITY, quote_from=["tool"])["message"]
    assert client.refusal(json_schema=CITY, quote_from=[1])["param"] == "quote_from"
    assert client.refusal(json_schema=CITY, max_tokens=2)["code"] == "budget_too_small"
    assert not engine.jobs


def test_a_tool_whose_quote_cannot_be_had_is_not_called(client, engine):
    tools = [as_tool("dial", record(n=QUOTE | {"pattern": "^[0-9]+$"})), as_tool("fly", CITY)]
    engine.script = generic_call("dial", '{"n": "1"}')
    reply = client.chat(TRIP, tools=tools, tool_choice="required", parallel_tool_calls=False)
    assert reply.choices[0].message.tool_calls[0].function.name == "fly"
    assert "/properties/n/x-quote" in reply.warnings[0]


def test_the_final_validation_knows_the_keyword():
    def fault(text):
        return find_fault(CITY, text, Deadline(60), Quotes(text, Passages(["to Paris"])))

    assert (fault('{"city": "Paris"}'), fault('{"city": "Par"}')) == (
        None,
        "x-quote fails at $.city",
    )


@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [(INTEGER, 48300, 300), (NUMBER, 19.99, 19), (DATE, "1987-03-04", "1987-04-03")],
)
def test_the_final_validation_knows_numbers_and_dates(schema, valid, invalid):
    def fault(text):
        return find_fault(schema, text, Deadline(60), Quotes(text, Passages([TOWN])))

    assert (fault(json.dumps(valid)), fault(json.dumps(invalid))) == (None, "x-quote fails at $")


def test_numbers_and_dates_are_typed_and_have_their_spans(client, engine):
    engine.script = '{"since": "1987-03-04", "people": 48300, "low": -5, "day": 4, "rank": 4}'
    schema = record(since=DATE, people=INTEGER, low=NUMBER, day=INTEGER, rank={"type": "integer"})
    choice = client.choice([{"role": "user", "content": TOWN}], json_schema=schema)
    assert choice.message.content == engine.script
    assert {at: TOWN[q["start"] : q["end"]] for at, q in choice.quotes.items()} == {
        "/since": "March 4, 1987",
        "/people": "48,300",
        "/low": "-5",
        "/day": "4",
    }


@pytest.mark.parametrize(
    ("marked", "answer"),
    [
        ("^Paris, ^Rome, ^Paris, ^Paris", {"x": ["Paris", "Rome", "Paris", "Paris"]}),
        ("Ann is 30. ^Bob is ^30. Cy is 30.", {"x": "Bob", "y": 30}),
        ("30 for Ann. ^30 for ^Bob. 30 for Cy.", {"x": 30, "y": "Bob"}),
        ("Subtotal: 9.00\nTotal: ^9.00\nCash: 9.00", {"total": 9}),
        ("Billing city: Oslo\nShipping city: ^Oslo", {"shippingCity": "Oslo"}),
        ("2 rooms, ^2 adults, 2 children", {"adults": 2}),
        ("Sent 4 May 2020, due ^May 4, 2020", {"due_date": "2020-05-04"}),
        ("Ann is ^30|Bob is 30", {"ann": 30}),
        ("Oslo|^Oslo or Oslo", {"x": "Oslo"}),
        ("1 " * 50 + "^Ann ^1" + " 1" * 50, {"x": "Ann", "y": 1}),
    ],
    ids=lambda value: str(value)[:24],
)
def test_repeated_words_get_the_place_that_was_meant(client, engine, marked, answer):
    """`^` marks those places, and `|` divides the messages."""
    texts, engine.script = marked.split("|"), json.dumps(answer)
    kinds = {int: INTEGER, str: QUOTE, list: {"type": "array", "items": QUOTE}}
    members = {key: DATE if "date" in key else kinds[type(v)] for key, v in answer.items()}
    messages = [{"role": "user", "content": text.replace("^", "")} for text in texts]
    quotes = client.choice(messages, json_schema=record(**members)).quotes
    assert [(quote["message"], quote["start"]) for quote in quotes.values()] == [
        (number, len(text[:at].replace("^", "")))
        for number, text in enumerate(texts)
        for at, char in enumerate(text)
        if char == "^"
    ]


def test_keys_outweigh_order_and_other_values_count_as_neighbours(client, engine):
    def starts(text, answer, **members):
        engine.script = json.dumps(answer)
        choice = client.choice([{"role": "user", "content": text}], json_schema=record(**members))
        return [quote["start"] for quote in choice.quotes.values()]

    assert starts("Net: 9\nGross: 9", {"gross": 9, "net": 9}, gross=NUMBER, net=NUMBER) == [14, 5]
    assert starts("Ann 30, Bob 30", {"x": "Bob", "y": 30}, x={"type": "string"}, y=NUMBER) == [12]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(TEXTS, min_size=1, max_size=3), st.integers(24, 60), st.integers(0, 2**31))
def test_offsets_are_right_for_hostile_texts(client, texts, budget, seed):
    schema = record(**dict.fromkeys("ab", QUOTE | {"type": ["string", "null"]}))
    messages = [{"role": "user", "content": text} for text in texts]
    for choice in client.chat(
        messages, json_schema=schema, max_tokens=budget, seed=seed, n=2
    ).choices:
        values = {
            f"/{k}": v for k, v in json.loads(choice.message.content).items() if v is not None
        }
        assert values == {
            p: texts[q["message"]][q["start"] : q["end"]] for p, q in choice.quotes.items()
        }
