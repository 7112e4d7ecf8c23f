"""Large tagged unions, whose branches are told apart by their tags."""

import json

import pytest

from logitgate_grammar import JsonSchema, compile_constraint, work
from tests.grammar.models import is_valid


def branch(tag, **more):
    return {"type": "object", "properties": {"kind": tag, **more}, "required": ["kind"]}


def union(size, *more):
    return {"oneOf": [*(branch({"const": f"k{number}"}) for number in range(size)), *more]}


@pytest.mark.parametrize(
    "overlapping",
    [
        branch({"enum": ["k1", "new"]}, size={"type": "integer"}),
        branch({"pattern": "^k[12]$", "type": "string"}),
        {"required": ["size"]},
        {"properties": {"kind": {"const": "k1"}}, "required": ["kind"]},
    ],
)
def test_branches_that_overlap_still_exclude_each_other(vocabulary, overlapping):
    schema = union(12, overlapping)
    constraint = compile_constraint(JsonSchema(schema), vocabulary)
    for kind in ("k0", "k1", "k2", "new", "none"):
        for more in ({}, {"size": 1}, {"size": "a"}):
            orders = ({"kind": kind, **more}, {**more, "kind": kind})
            accepted = any(constraint.accepts(json.dumps(value)) for value in orders)
            assert accepted == is_valid(schema, orders[0]), orders[0]


def test_the_work_grows_in_proportion(vocabulary):
    def work_for(size):
        before = work.spent()
        compile_constraint(JsonSchema(union(size)), vocabulary)
        return work.spent() - before

    assert work_for(300) < 11 * work_for(30)
