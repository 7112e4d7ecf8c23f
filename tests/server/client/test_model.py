"""The Python API, on the scripted engine."""

import enum
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Literal

import pytest
from jupyter_client.manager import start_new_kernel
from pydantic import BaseModel, Field, NaiveDatetime, ValidationError, field_validator

import logitgate
from logitgate import AnswerWarning, LoadedModel, ReplyError, SomeFailedError
from logitgate.client.servers import Servers
from logitgate.core.generation import Overruled
from logitgate.pipeline.pipeline import Pipeline
from logitgate.settings import Settings
from logitgate_grammar import (
    Choice,
    Concatenation,
    Gbnf,
    JsonSchema,
    LarkGrammar,
    Named,
    Quote,
    Regex,
    Repetition,
    Text,
)
from tests.server.conftest import serving
from tests.server.helpers import HELLO, STORY, wait_until
from tests.server.scripted import MODEL

pytestmark = pytest.mark.filterwarnings("error::logitgate.AnswerWarning")


class Word(BaseModel):
    word: str = Field(json_schema_extra={"x-quote": True})

    @field_validator("word")
    @classmethod
    def _is_polite(cls, word):
        assert word != "rude"
        if word == "odd":
            raise KeyError(word)
        return word


@dataclass
class Visit:
    day: date


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


@pytest.fixture
def url(engine, prompter):
    with serving(Pipeline(Settings(model=MODEL), engine, prompter), is_private=True) as client:
        yield client.url


@pytest.fixture
def model(url):
    with LoadedModel(lambda: Servers([url], 4), lambda: None) as model:
        yield model


@pytest.mark.parametrize(
    ("output", "script", "value"),
    [
        (Word, '{"word": "Hello"}', Word(word="Hello")),
        (Visit, '{"day": "2024-02-29"}', Visit(date(2024, 2, 29))),
        (list[int] | None, "[1, 2]", [1, 2]),
        (Colour, '"blue"', Colour.BLUE),
        (STORY, '{"title": "Tea", "pages": 3}', {"title": "Tea", "pages": 3}),
        (JsonSchema(Visit, "compact"), '{"day":"2024-02-29"}', {"day": "2024-02-29"}),
        (Regex("[0-9]+"), "007", "007"),
        (Choice(["a", "b"]), "b", "b"),
        (Gbnf('root ::= "x"+'), "xx", "xx"),
        (LarkGrammar('start: "y"+'), "yy", "yy"),
        (Concatenation([Text("n="), Repetition(Regex("[0-9]"), 1)]), "n=12", "n=12"),
        (None, "Anything at all", "Anything at all"),
    ],
)
def test_an_answer_has_the_form_that_was_asked_for(model, engine, output, script, value):
    engine.script = script
    assert model.generate("Hello", output) == value
    assert engine.jobs[-1].sampling.temperature == 0


def test_a_class_gets_its_integer_keys_and_naive_datetimes(model, engine):
    engine.script = '{"7": "2024-03-05T09:30:00"}'
    result = model.generate("Hello", dict[int, NaiveDatetime], full=True)
    assert result.value == {7: datetime(2024, 3, 5, 9, 30)} and not result.warnings


def test_a_decimal_is_not_just_any_string(model, engine):
    engine.script = '"19.99"'
    assert model.generate("Hello", Decimal) == Decimal("19.99")
    engine.script, engine.shows_wishes = '"free"', True
    with pytest.raises(ReplyError, match="pattern"):
        model.generate("Hello", Decimal, on_conflict="error")


def test_a_named_part_is_not_lost_after_healed_text(model, engine):
    engine.script = " Paris."
    source = Concatenation([Named(Regex("[A-Z][a-z]+"), "city"), Text(".")])
    assert model.generate("It is ", source, chat=False) == "Paris."


def test_a_public_server_takes_no_dumped_source(client):
    assert client.http.post("/composed/v1/chat/completions", json={}).status_code == 404


def test_a_list_keeps_its_order_under_a_progress_bar(model, capsys):
    words = [f"w{n}" for n in range(20)]
    assert model.generate(iter(words), Word) == [Word(word=word) for word in words]
    assert "20/20" in capsys.readouterr().err
    assert model.generate([HELLO, "Hi"], Word, progress=False) == [
        Word(word="Hello"),
        Word(word="Hi"),
    ]
    assert model.generate(HELLO, Word) == Word(word="Hello")
    assert capsys.readouterr().err == "" and model.generate([], Word) == []


def test_the_whole_result_says_all_that_the_server_does(model, engine):
    result = model.generate(" Lisbon", Word, full=True, system="Quote it.")
    assert (result.value.word, result.quotes) == ("Lisbon", {"/word": Quote(1, 1, 7)})
    assert list(result.confidence) == ["/word"] and result.doubts == []
    engine.script, engine.again, engine.shows_wishes = "19.99", "19.99\n19", True
    result = model.generate("Hello", int, full=True)
    assert (result.value, result.overruled) == (19, [Overruled("", "type", "19.99")])


def test_a_bare_answer_that_was_bent_comes_with_a_warning(model, engine):
    engine.script, engine.again, engine.shows_wishes = "19.99", "19.99\n19", True
    with pytest.warns(AnswerWarning, match="wanted '19.99'") as caught:
        assert model.generate("Hello", int) == 19
    assert caught[0].filename == __file__
    engine.script = '"' + "very " * 50
    with pytest.warns(AnswerWarning, match="budget"):
        assert model.generate("Hello", str, max_tokens=5).startswith("very")


def test_one_bad_prompt_loses_no_other_answer(model):
    with pytest.raises(SomeFailedError, match="3 of 5") as caught:
        model.generate(["a", "far " * 600, "rude", "odd", "b"], Word)
    assert caught.value.results == [Word(word="a"), None, None, None, Word(word="b")]
    assert caught.value.failures[1].code == "context_length_exceeded"
    assert isinstance(caught.value.failures[2], ValidationError)


def test_a_budget_that_only_one_prompts_quote_exceeds_loses_no_other_answer(model):
    with pytest.raises(SomeFailedError, match="that quotes this prompt") as caught:
        model.generate(["龘龘龘龘龘", "a"], Word, max_tokens=6)
    assert caught.value.results == [None, Word(word="a")]
    with pytest.raises(ReplyError) as refused:
        model.generate(["龘龘龘龘龘", "a"], Word, max_tokens=2)
    assert refused.value.param == "max_tokens"


@pytest.mark.parametrize(
    ("arguments", "options", "error", "words"),
    [
        ((["a", "b"], {"type": "strng"}), {}, ReplyError, "strng"),
        (("a", int), {"max_token": 5}, ReplyError, "Did you mean max_tokens"),
        (("a", Gbnf(" ")), {}, ReplyError, "root"),
        (("a", "[0-9]+"), {}, TypeError, "Regex"),
        (("a", int), {"n": 2}, TypeError, "does not take n"),
        (("a", int), {"json_schema": {}}, TypeError, "only one"),
        ((["a", float("nan")], int), {}, TypeError, "Prompt 1 is nan"),
        ((HELLO[0], int), {}, TypeError, "in a list"),
    ],
)
def test_a_bad_call_says_why(model, arguments, options, error, words):
    with pytest.raises(error, match=words):
        model.generate(*arguments, **options)


def test_it_decides(model, engine):
    engine.chance = lambda before, token: (
        0.25 if "sky" in before and token.strip() in ("red", "No") else 1
    )
    for choices in (["red", "blue"], Literal["red", "blue"], {"red": "Warm", "blue": "Cold"}):
        decision = model.decide("sky", "Which colour?", choices)
        assert (decision.choice, decision.confidence) == ("blue", pytest.approx(0.8))
    sky, fog = model.decide(["sky", "fog"], "Which colour?", Colour)
    assert sky.choice is Colour.BLUE and fog.probabilities == {Colour.RED: 0.5, Colour.BLUE: 0.5}
    assert set(model.decide("sky", "How many?", Literal[1, 2]).probabilities) == {1, 2}
    assert model.decide("sky", "Is it up?").probabilities[False] == pytest.approx(0.2)
    assert model.decide("sky", "How cold?", levels=["red", "blue"]).score == pytest.approx(0.8)
    with pytest.raises(ReplyError, match="choices"):
        model.decide("sky", "Which?", ["a", "b"], levels=["c", "d"])


def test_it_closes_once_and_then_refuses():
    closings = []
    with LoadedModel(None, lambda: closings.append(1)) as model:
        model.close()
    assert closings == [1]
    with pytest.raises(logitgate.LogitgateError, match="closed"):
        model.generate("Hello")


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({}, "no such folder"),
        ({"on_length": "never"}, "on_length"),
        ({"port": 80}, "no host or port"),
    ],
)
def test_a_model_that_cannot_load_says_why(tmp_path, settings, words):
    with pytest.raises(logitgate.StartupError, match=words):
        logitgate.load(tmp_path / "nothing", **settings)


def test_a_notebook_goes_on_after_an_interrupt(url, engine):
    """Its kernel already runs an event loop."""
    manager, kernel = start_new_kernel(startup_timeout=120)
    try:
        setup = f"""
import logitgate
from logitgate.client.servers import Servers
model = logitgate.LoadedModel(lambda: Servers([{url!r}], 4), lambda: None)"""
        assert kernel.execute_interactive(setup)["content"]["status"] == "ok"
        engine.script, engine.stalls = "[1, 2]", True
        kernel.execute("model.generate(['a'] * 9, list[int])")
        wait_until(lambda: engine.running == 4)
        manager.interrupt_kernel()
        assert kernel.get_shell_msg(timeout=120)["content"]["ename"] == "KeyboardInterrupt"
        wait_until(lambda: engine.running == 0)
        engine.stalls = False
        again = kernel.execute_interactive("assert model.generate('a', list[int]) == [1, 2]")
        assert again["content"]["status"] == "ok" and len(engine.jobs) == 5
    finally:
        kernel.stop_channels()
        manager.shutdown_kernel(now=True)


def test_a_stream_gives_each_value_and_then_the_instance(model, engine):
    engine.script = '[{"word": "kind"}, {"word": "fair"}]'
    first, item, *_, whole = model.stream("Be kind and fair.", list[Word])
    assert (first.pointer, first.value, first.quote) == ("/0/word", "kind", Quote(0, 3, 7))
    assert 0 < first.confidence <= 1 and item.value == {"word": "kind"}
    assert whole.pointer == "" and whole.value[0] == Word(word="kind")
    with pytest.raises(ReplyError, match="shortest valid"):
        next(model.stream("Be kind.", Word, max_tokens=1))


def test_a_stream_that_is_left_frees_the_engine(model, engine):
    engine.script = '["a\u2028b", "c"]'
    assert next(model.stream("Hi", list[str])).value == "a\u2028b"
    wait_until(lambda: not engine.running)
