"""Where llguidance cannot follow a constraint exactly, the model still gets its way."""

import json

import pytest

from logitgate_grammar import Concatenation, Gbnf, JsonSchema, Regex, Text, compile_constraint
from logitgate_grammar.masks import matcher
from tests.grammar.models import produces, run, wanting

SUMS = Gbnf('root ::= e\ne ::= e "+" e | e "*" e | "(" e ")" | [0-9]+')


@pytest.mark.parametrize(
    ("source", "text"),
    [
        (JsonSchema({"pattern": r"^(\S+\s*){1,800}$"}), json.dumps("a few more words " * 150)),
        (Regex(r"(.{1,80}\n?){1,300}"), "a line of some length, as people write them\n" * 60),
    ],
    ids=["words", "lines"],
)
def test_nested_counts_do_not_close_an_answer_early(vocabulary, source, text):
    assert produces(compile_constraint(source, vocabulary), text)


def test_their_limits_still_hold(vocabulary):
    constraint = compile_constraint(Regex(r"(\S+\s*){1,20}"), vocabulary)
    text, _ = run(constraint, wanting(vocabulary, "go " * 30), 60)
    assert text.split() == ["go"] * 20


def test_an_answer_goes_on_when_llguidance_gives_up(vocabulary, monkeypatch):
    monkeypatch.setattr(matcher, "_MAX_PARSER_ITEMS", 60)
    constraint = compile_constraint(Concatenation([Text("x="), SUMS]), vocabulary)
    wanted, processor = "x=" + "+".join(["12*(3+4)"] * 8), constraint.processor(200, jump=False)
    for token in vocabulary.encode(wanted):
        assert processor.mask()[token >> 3] >> (token & 7) & 1
        assert processor.advance(token) == [token]
    assert processor._progress.prefix.matcher._native.is_error()
    assert processor.advance(*vocabulary.encode("+")) and not processor.advance(
        *vocabulary.encode("+")
    )
    assert processor.outcome.closed_at is None
