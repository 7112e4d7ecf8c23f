import pytest

from tests.server.helpers import STORY

CARD = [
    "Name: ",
    {"name": "name"},
    "\nAge: ",
    {"name": "age", "regex": "[0-9]+"},
    "\nClass: ",
    {"name": "class", "choice": ["bard", "monk"]},
    "\nBook: ",
    {"name": "book", "json_schema": STORY},
    "\nMotto: ",
    {"name": "motto", "stop": "."},
]
TEXT = 'Name: Tam\nAge: 30\nClass: monk\nBook: {"title": "Tea", "pages": 3}\nMotto: Go slowly'
SLOTS = {
    "name": "Tam",
    "age": "30",
    "class": "monk",
    "book": {"title": "Tea", "pages": 3},
    "motto": "Go slowly",
}


def test_the_reply_has_the_text_and_each_slot(client, engine):
    engine.script = TEXT + ". And more."
    choice = client.choice(template=CARD)
    assert (choice.message.content, choice.slots, choice.finish_reason) == (TEXT, SLOTS, "stop")
    assert "".join(client.pieces(template=CARD)) == TEXT
    assert client.chunks(template=CARD)[-1].choices[0].slots == SLOTS
    assert client.complete("Card:\n", template=CARD, token_healing=False).choices[0].slots == SLOTS


def test_fixed_text_is_jumped_over_and_the_trace_says_so(client, engine):
    engine.script = "The colour of the sky is blue, they say."
    template = [
        "The colour of the sky is ",
        {"name": "c", "choice": ["blue", "red"]},
        ", they say.",
    ]
    tokens = client.choice(template=template, trace=True).tokens
    assert "".join(token["text"] for token in tokens) == engine.script
    assert [token["text"] for token in tokens if token["origin"] == "model"] == [" blue"]


def test_a_slot_has_its_own_limit_and_the_budget_closes_the_rest(client, engine):
    engine.script = "A: " + "on " * 50
    choice = client.choice(template=["A:", {"name": "a", "max_tokens": 3}, "\nB"])
    assert (choice.message.content, choice.limited) == ("A: on on on\nB", ["a"])
    choice = client.choice(template=["A:", {"name": "a"}, "\nB"], max_tokens=8)
    assert (choice.message.content, choice.finish_reason) == ("A: on on on on\nB", "length")
    assert choice.closed_at == len("A: on on on on")
    choice = client.choice(
        template=["A:", {"name": "a"}, "\nB"], max_tokens=8, on_length="truncate"
    )
    assert choice.slots == {"a": None}


@pytest.mark.parametrize(
    ("template", "param"),
    [
        ([{"name": "a"}, {"name": "b"}], "template[0].stop"),
        ([{"name": "a", "regex": "a", "stop": "."}], "template[0].stop"),
        ([{"name": "a"}, ".", {"name": "a"}], "template[2].name"),
        (["x", {"name": "a", "regex": "("}], "template[1].regex"),
        ([{"name": "a", "regex": "a", "choice": ["a"]}], "template[0].choice"),
        ([{"name": "a", "temperature": 1}], "template[0].temperature"),
    ],
)
def test_a_bad_slot_is_named(client, template, param):
    assert client.refusal(template=template)["param"] == param


def test_an_empty_slot_before_the_cut_keeps_its_value(client, engine):
    engine.script = "A: \nB: " + "on " * 40
    template = [
        "A: ",
        {"name": "a", "regex": "[a-z]*"},
        "\nB: ",
        {"name": "b", "regex": "[a-z ]*!"},
    ]
    choice = client.choice(template=template, max_tokens=12, on_length="truncate")
    assert choice.slots == {"a": "", "b": None}
