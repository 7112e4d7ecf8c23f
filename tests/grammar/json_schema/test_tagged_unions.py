"""Unions whose branches are told apart by their tags."""

import itertools
import json
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field, TypeAdapter

from logitgate_grammar import JsonSchema, compile_constraint, sample, work
from tests.grammar.json_schema.test_keys import ORDERS, masks_allow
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
        before = work._current.meter.spent
        compile_constraint(JsonSchema(union(size)), vocabulary)
        return work._current.meter.spent - before

    assert work_for(300) < 11 * work_for(30)


class Cat(BaseModel):
    lives: int = 9
    kind: Literal["cat"] = "cat"


class Dog(BaseModel):
    good: bool
    tricks: int = 0
    kind: Literal["dog"] = "dog"


class Wolf(BaseModel):
    size: Literal["big"] = "big"
    kind: Literal["wild"] = "wild"


class Fox(BaseModel):
    size: Literal["small"] = "small"
    kind: Literal["wild"] = "wild"


Pet = Annotated[Cat | Dog, Field(discriminator="kind")]
Wild = Annotated[Wolf | Fox, Field(discriminator="size")]
Animal = Annotated[Cat | Dog | Wild, Field(discriminator="kind")]
PET = TypeAdapter(Pet).json_schema()
PETS = {
    "oneOf": PET,
    "anyOf": {"anyOf" if key == "oneOf" else key: value for key, value in PET.items()},
    "nullable": PET | {"nullable": True},
}


@pytest.mark.parametrize("schema", PETS.values(), ids=PETS)
@pytest.mark.parametrize("order", ORDERS)
def test_a_tag_comes_first_and_no_key_of_another_branch_follows(vocabulary, order, schema):
    source = JsonSchema(schema, key_order=order, extra_keys=False)
    constraint = compile_constraint(source, vocabulary)
    dog = {"kind": "dog", "good": True, "tricks": 1, "lives": 1}
    written = [("kind", "good"), ("kind", "good", "tricks")]
    written += [("kind", "tricks", "good")] * (order != "schema")
    for keys in (keys for size in range(5) for keys in itertools.permutations(dog, size)):
        text = json.dumps({key: dog[key] for key in keys})
        assert constraint.accepts(text) == masks_allow(constraint, text) == (keys in written), text


@pytest.mark.parametrize("extra_keys", [True, False])
@pytest.mark.parametrize("order", ORDERS)
def test_the_class_takes_every_answer_of_nested_unions(vocabulary, order, extra_keys):
    source = JsonSchema(Animal, key_order=order, extra_keys=extra_keys)
    constraint = compile_constraint(source, vocabulary)
    for seed in range(12):
        text = sample(constraint, seed=seed, max_tokens=constraint.min_tokens + 2 * seed)
        assert TypeAdapter(Animal).validate_json(text) and text.startswith('{"kind": ')
    assert constraint.accepts('{"kind": "wild", "size": "small"}')


def test_a_branch_gets_no_tag_that_it_does_not_declare(vocabulary):
    plain = {"properties": {"size": {}}, "required": ["size"], "additionalProperties": False}
    schema = union(1, plain) | {"discriminator": {"propertyName": "kind"}}
    assert compile_constraint(JsonSchema(schema), vocabulary).accepts('{"size": 1}')


def test_a_missing_tag_is_no_way_to_fail_a_union(vocabulary):
    schema = {"$defs": PET["$defs"], "not": {k: v for k, v in PET.items() if k != "$defs"}}
    constraint = compile_constraint(JsonSchema(schema, key_order="any"), vocabulary)
    assert not constraint.accepts('{"lives": 1}') and constraint.accepts('{"kind": "cow"}')
