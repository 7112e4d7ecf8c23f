"""Forced text can be written in the tokenizer's own tokens, whatever follows it."""

import pytest

from logitgate_grammar import Gbnf, compile_constraint
from tests.grammar.models import produces, run, wanting

CALLS = Gbnf('root ::= "f(" x "))" [);]* " end"\nx ::= "g(" x ")" | [a-z]')


@pytest.mark.parametrize("more", ["", ")", "))", ";", ");"])
def test_a_run_of_brackets_that_may_go_on(any_vocabulary, more):
    constraint = compile_constraint(CALLS, any_vocabulary)
    for depth in range(10):
        text = f"f({'g(' * depth}a{')' * (depth + 2)}{more} end"
        assert produces(constraint, text), text
        assert run(constraint, wanting(any_vocabulary, text), 60)[0] == text
