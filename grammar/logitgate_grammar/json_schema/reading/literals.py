"""The nodes of `enum` and `const`."""

import json
import math
from collections.abc import Iterator
from typing import Any

from ...terms.algebra import negate, words
from ..shapes.containers import ArrayShape, KeyRule, ObjectShape, SomeMember
from ..shapes.nodes import (
    ANYTHING,
    NEVER,
    WHOLE,
    Node,
    Shape,
    Shapes,
    any_of,
    restriction,
    with_negation,
)
from ..shapes.numbers import NumberShape, exact
from ..shapes.scalars import ConstantShape, StringShape
from ..shapes.values import CONSTANTS, Kind
from .document import Subschema


def one_of_values(values: list[Any], schema: Subschema, keyword: str) -> Node:
    """The values that equal one of `values`."""
    scalars, containers = [], []
    for value in values:
        if isinstance(value, list):
            containers.append(_array([one_of_values([item], schema, keyword) for item in value]))
        elif isinstance(value, dict):
            members = {key: one_of_values([item], schema, keyword) for key, item in value.items()}
            containers.append(_object(members))
        elif _is_scalar(value):
            scalars.append(value)
        else:
            schema.fail(keyword, f"{value!r:.80} is not a JSON value")
    return any_of([_scalars(scalars, schema) if scalars else NEVER, *containers])


def _is_scalar(value: object) -> bool:
    is_finite = isinstance(value, float) and math.isfinite(value)
    return is_finite or value is None or isinstance(value, str | int)


def _union(*shapes: Shape | None, others: tuple[Any, ...] = ()) -> Shapes:
    """Kinds for which no shape is given, not even None, get `others`."""
    return (*((shape,) if shape else () for shape in shapes), *[others] * (5 - len(shapes)))


def _scalars(values: list[Any], schema: Subschema) -> Node:
    constants = [json.dumps(v).encode() for v in values if v is None or isinstance(v, bool)]
    numbers = [v for v in values if isinstance(v, int | float) and not isinstance(v, bool)]
    strings = [v for v in values if isinstance(v, str)]
    spellable = [text for text in strings if schema.document.can_spell(text)]

    def equal() -> Shapes:
        return _union(
            ConstantShape.of(constants),
            NumberShape.listing([text for n in numbers for text in NumberShape.spell(n)]),
            StringShape(words(spellable), keyword="enum") if spellable else None,
        )

    def different() -> Shapes:
        shapes = _union(
            ConstantShape.of([spelling for spelling in CONSTANTS if spelling not in constants]),
            NumberShape(excluded=frozenset(map(exact, numbers))),
            StringShape(negate(words(strings))),
            others=WHOLE,
        )
        present = (constants, numbers, strings, True, True)
        return tuple(union if any_ else WHOLE for union, any_ in zip(shapes, present, strict=True))

    return with_negation(equal, different)


def wrong_items(items: list[Node]) -> Iterator[ArrayShape]:
    for index, item in enumerate(items):
        yield ArrayShape((*[ANYTHING] * index, ~item), min_size=index + 1)


def _array(items: list[Node]) -> Node:
    def differences() -> Iterator[Shape]:
        if items:
            yield ArrayShape(max_size=len(items) - 1)
        yield ArrayShape(min_size=len(items) + 1)
        yield from wrong_items(items)

    equal = ArrayShape(tuple(items), NEVER, len(items), len(items))
    return ~restriction(Kind.ARRAY, differences, lambda: [equal])


def _object(members: dict[str, Node]) -> Node:
    names = frozenset(members)

    def differences() -> Iterator[Shape]:
        yield from (ObjectShape({key: ~member}) for key, member in members.items())
        yield ObjectShape(conditions=(SomeMember(KeyRule(ANYTHING, exempt=names)),))

    equal = ObjectShape(members, tuple(members), (KeyRule(NEVER, exempt=names),))
    return ~restriction(Kind.OBJECT, differences, lambda: [equal])
