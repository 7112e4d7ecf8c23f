"""A class accepts the answers to its schema, and its everyday values can be written."""

from collections import Counter
from decimal import Decimal
from typing import Annotated

import pydantic
import pytest
from pydantic import Field, TypeAdapter

from logitgate_grammar import JsonSchema, compile_constraint, sample

TYPES = [
    (dict[int, bool], '{"-7": true}'),
    (dict[pydantic.PositiveInt, bool], '{"10": true}'),
    (dict[float, bool], '{"1.5": true}'),
    (dict[bool, int], '{"true": 1}'),
    (Counter[int], '{"7": 1}'),
    (dict[Annotated[str, Field(pattern="^a+$")], int], '{"aa": 1}'),
    (pydantic.NaiveDatetime, '"2024-03-05T09:30:00"'),
    (Annotated[Decimal, Field(ge=0, le=100)], "19.99"),
    (Annotated[Decimal, Field(max_digits=5, decimal_places=2)], '"-999.90"'),
    (Annotated[Decimal, Field(gt=0, max_digits=5, decimal_places=2)], "999.99"),
    (pydantic.AnyHttpUrl, '"https://example.com/a"'),
    (pydantic.WebsocketUrl, '"wss://example.com/a"'),
    (pydantic.FileUrl, '"file:///a/b.txt"'),
    (pydantic.PostgresDsn, '"postgresql+asyncpg://me@db.example.com:5432/shop"'),
    (complex, '"1.5-2j"'),
]


@pytest.mark.parametrize(("hint", "usual"), TYPES, ids=[usual for _, usual in TYPES])
def test_a_class_takes_random_answers(vocabulary, hint, usual):
    constraint = compile_constraint(JsonSchema(hint), vocabulary)
    assert constraint.accepts(usual) and not constraint.warnings
    for seed in range(14):
        text = sample(constraint, seed=seed, max_tokens=constraint.min_tokens + 16)
        assert TypeAdapter(hint).validate_json(text) is not None
