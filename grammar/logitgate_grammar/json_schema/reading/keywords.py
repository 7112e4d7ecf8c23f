"""One function for each keyword. It gives the values that pass, and those that fail."""

import json
import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from ...terms.algebra import NOTHING, negate, union, words
from ..shapes.containers import (
    ArrayShape,
    Contains,
    KeyRule,
    ObjectShape,
    Repeated,
    SomeMember,
    Unique,
)
from ..shapes.nodes import (
    ANYTHING,
    NEVER,
    WHOLE,
    Node,
    Shape,
    Shapes,
    all_of,
    any_of,
    restriction,
    with_negation,
)
from ..shapes.numbers import NumberShape, exact
from ..shapes.scalars import ConstantShape, StringShape, strings_of
from ..shapes.values import CONSTANTS, Kind
from .dialects import TYPES, Draft, type_names
from .document import Keyword, Subschema
from .formats import KNOWN_FORMATS, SPELLED_OUT_FORMATS, conforming, violating
from .tags import branches_of, rivals

_INTEGERS, _FRACTIONS = NumberShape(is_integer=True), NumberShape(avoided_steps=(1,))
_QUOTES = StringShape(min_length=1, is_quote=True), NumberShape(is_quote=True)
_PYDANTIC_HTTP_URL = {"format": "uri", "minLength": 1, "maxLength": 2083}


def _between(allowed: Shape, *violations: Shape | None) -> Node:
    return restriction(allowed.kind, lambda: [allowed], lambda: violations)


def type_(schema: Subschema) -> Node:
    names = type_names(schema.contents)
    for name in names:
        if name not in TYPES:
            schema.fail("type", f"{name!r:.80} is not a type. Use one of {', '.join(TYPES)}")
    return schema.document.shared(frozenset(names), lambda: _typed(set(names)))


def _typed(names: set[str]) -> Node:
    return with_negation(
        lambda: _kinds(names, _INTEGERS), lambda: _kinds(_other_types(names), _FRACTIONS)
    )


def _other_types(names: set[str]) -> set[str]:
    """In the result, "integer" stands for the numbers that are left: those with a fraction."""
    others = set(TYPES) - names - {"integer", "number"}
    return others if "number" in names else others | {"integer" if "integer" in names else "number"}


def _kinds(names: set[str], some_numbers: NumberShape) -> Shapes:
    spellings = [s for s in CONSTANTS if ("null" if s == b"null" else "boolean") in names]
    return (
        tuple(filter(None, [ConstantShape.of(spellings)])),
        WHOLE if "number" in names else (some_numbers,) if "integer" in names else (),
        *(WHOLE if name in names else () for name in ("string", "array", "object")),
    )


def enum(schema: Subschema) -> Node:
    schema.expect("enum", isinstance(schema.contents["enum"], list), "a list")
    return _one_of_values(schema.contents["enum"], schema, "enum")


def const(schema: Subschema) -> Node:
    return _one_of_values([schema.contents["const"]], schema, "const")


def _one_of_values(values: list[Any], schema: Subschema, keyword: str) -> Node:
    """The node of `enum` and `const`: the values that equal one of `values`."""
    scalars, containers = [], []
    for value in values:
        if isinstance(value, list):
            containers.append(_array([_one_of_values([item], schema, keyword) for item in value]))
        elif isinstance(value, dict):
            members = {key: _one_of_values([item], schema, keyword) for key, item in value.items()}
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


def _wrong_items(items: list[Node]) -> Iterator[ArrayShape]:
    for index, item in enumerate(items):
        yield ArrayShape((*[ANYTHING] * index, ~item), min_size=index + 1)


def _array(items: list[Node]) -> Node:
    def differences() -> Iterator[Shape]:
        if items:
            yield ArrayShape(max_size=len(items) - 1)
        yield ArrayShape(min_size=len(items) + 1)
        yield from _wrong_items(items)

    equal = ArrayShape(tuple(items), NEVER, len(items), len(items))
    return ~restriction(Kind.ARRAY, differences, lambda: [equal])


def _object(members: dict[str, Node]) -> Node:
    names = frozenset(members)

    def differences() -> Iterator[Shape]:
        yield from (ObjectShape({key: ~member}) for key, member in members.items())
        yield ObjectShape(conditions=(SomeMember(KeyRule(ANYTHING, exempt=names)),))

    equal = ObjectShape(members, tuple(members), (KeyRule(NEVER, exempt=names),))
    return ~restriction(Kind.OBJECT, differences, lambda: [equal])


def _limit(keyword: str, schema: Subschema) -> Node:
    is_exclusive = keyword.startswith("exclusive")
    if schema.draft is Draft.V4:
        flag = keyword if is_exclusive else "exclusiveM" + keyword[1:]
        if is_exclusive and isinstance(schema.contents[keyword], bool):
            return ANYTHING
        is_exclusive = is_exclusive or schema.contents.get(flag) is True
    elif is_exclusive and schema.contents[keyword] is True:
        schema.fail(keyword, "true needs a limit beside it. Put the number here instead")
    limit = exact(schema.number(keyword))
    inside, outside = (limit, not is_exclusive), (limit, is_exclusive)
    if keyword.endswith("inimum"):
        return _between(NumberShape(low=inside), NumberShape(high=outside))
    return _between(NumberShape(high=inside), NumberShape(low=outside))


def multiple_of(schema: Subschema) -> Node:
    step = exact(schema.number("multipleOf"))
    schema.expect("multipleOf", step > 0, "above 0")
    return _between(NumberShape(step=step), NumberShape(avoided_steps=(step,)))


def _size(keyword: str, make: Callable[[int, float], Shape], schema: Subschema) -> Node:
    count = schema.count(keyword)
    if keyword.startswith("max"):
        return _between(make(0, count), make(count + 1, math.inf))
    return _between(make(count, math.inf), make(0, count - 1)) if count else ANYTHING


def pattern(schema: Subschema) -> Node:
    read = partial(schema.pattern, "pattern", schema.contents["pattern"])
    matching = StringShape(read(), keyword="pattern")
    return restriction(Kind.STRING, lambda: [matching], lambda: [StringShape(negate(read(False)))])


def format_(schema: Subschema) -> Node:
    name = schema.contents["format"]
    schema.expect("format", isinstance(name, str), "a string")
    if name in SPELLED_OUT_FORMATS and schema.contents.keys() & {"pattern", "allOf"}:
        return ANYTHING
    if name not in KNOWN_FORMATS:
        schema.document.warn(schema.contents, "format", f"The format {name!r:.80} is unknown")
        return ANYTHING
    if _PYDANTIC_HTTP_URL.items() <= schema.contents.items():
        name = "http-url"
    return restriction(Kind.STRING, lambda: [conforming(name)], lambda: [violating(name)])


def quote(schema: Subschema) -> Node:
    """Other validators do not know the keyword, so no value surely fails it."""
    schema.expect("x-quote", isinstance(schema.contents["x-quote"], bool), "a boolean")
    if not schema.contents["x-quote"]:
        return ANYTHING
    schema.document.quoting.append(schema)
    return schema.document.shared("x-quote", lambda: all_of(map(_between, _QUOTES)))


def prefix_items(schema: Subschema, keyword: str = "prefixItems") -> Node:
    nodes = schema.nodes(keyword)
    return restriction(Kind.ARRAY, lambda: [ArrayShape(tuple(nodes))], lambda: _wrong_items(nodes))


def items(schema: Subschema) -> Node:
    if isinstance(schema.contents["items"], list):
        rest = items_from(len(schema.contents["items"]), schema.node("additionalItems"))
        return all_of([prefix_items(schema, "items"), rest])
    has_prefix = schema.draft is Draft.V2020 and "prefixItems" in schema.contents
    return items_from(len(schema.nodes("prefixItems")) if has_prefix else 0, schema.node("items"))


def items_from(start: int, node: Node) -> Node:
    if node is ANYTHING:
        return ANYTHING
    if node is NEVER:
        return _between(ArrayShape(max_size=start), ArrayShape(min_size=start + 1))
    return restriction(
        Kind.ARRAY,
        lambda: [ArrayShape((ANYTHING,) * start, node)],
        lambda: [ArrayShape(min_size=start + 1, conditions=(Contains(~node, start=start),))],
    )


def unique_items(schema: Subschema) -> Node:
    schema.expect("uniqueItems", isinstance(schema.contents["uniqueItems"], bool), "a boolean")
    if not schema.contents["uniqueItems"]:
        return ANYTHING
    repeated = ArrayShape(min_size=2, conditions=(Repeated(),))
    return _between(ArrayShape(conditions=(Unique(),)), repeated)


def contains(schema: Subschema) -> Node:
    node = schema.node("contains")
    counted = schema.contents if schema.draft >= Draft.V2019 else {}
    least = schema.count("minContains") if "minContains" in counted else 1
    most = schema.count("maxContains") if "maxContains" in counted else math.inf

    def holding(low: float, high: float) -> ArrayShape | None:
        if low > high or low == math.inf:
            return None
        if high == 0:
            return ArrayShape(rest=~node)
        needs_count = low > 0 or high < math.inf
        conditions = (Contains(node, int(low), high),) if needs_count else ()
        return ArrayShape(min_size=int(low), conditions=conditions)

    return restriction(
        Kind.ARRAY,
        lambda: [holding(least, most)],
        lambda: [holding(0, least - 1), holding(most + 1, math.inf)],
    )


def properties(schema: Subschema) -> Node:
    nodes = {k: schema.child("properties", v) for k, v in schema.mapping("properties").items()}
    return restriction(
        Kind.OBJECT,
        lambda: [ObjectShape(nodes)],
        lambda: [
            ObjectShape({k: ~node}, (k,)) for k, node in nodes.items() if node is not ANYTHING
        ],
    )


def required(schema: Subschema) -> Node:
    return _having(schema.names("required", schema.contents["required"]))


def _having(names: tuple[str, ...]) -> Node:
    return restriction(
        Kind.OBJECT,
        lambda: [ObjectShape(required=names)],
        lambda: [ObjectShape({name: NEVER}) for name in names],
    )


def _ruled(allowed: Callable[[], KeyRule], broken: Callable[[], KeyRule]) -> Node:
    def violations() -> Iterator[ObjectShape]:
        if (rule := broken()).keys is not NOTHING and rule.node is not NEVER:
            yield ObjectShape(conditions=(SomeMember(rule),))

    return restriction(Kind.OBJECT, lambda: [ObjectShape(rules=(allowed(),))], violations)


def pattern_properties(schema: Subschema) -> Node:
    def under(pattern: str, node: Node) -> Node:
        read = partial(schema.pattern, "patternProperties", pattern)
        sure = read()
        ruled = _ruled(lambda: KeyRule(node, read(False)), lambda: KeyRule(~node, sure))
        return ANYTHING if node is ANYTHING else ruled

    patterns = schema.mapping("patternProperties").items()
    return all_of([under(key, schema.child("patternProperties", value)) for key, value in patterns])


def additional_properties(schema: Subschema) -> Node:
    patterns = [(schema, pattern) for pattern in schema.mapping("patternProperties")]
    node = schema.node("additionalProperties")
    return other_properties(schema.mapping("properties"), patterns, node)


def other_properties(
    names: Iterable[str], patterns: list[tuple[Subschema, str]], node: Node
) -> Node:
    """Members that have none of `names`, and match none of `patterns`, are in `node`."""
    exempt = frozenset(names)

    def rule(values: Node, surely: bool) -> KeyRule:
        matched = (schema.pattern("patternProperties", p, surely) for schema, p in patterns)
        return KeyRule(values, negate(union(matched)), exempt)

    if node is ANYTHING:
        return ANYTHING
    return _ruled(lambda: rule(node, surely=True), lambda: rule(~node, surely=False))


def property_names(schema: Subschema) -> Node:
    node = schema.node("propertyNames")

    def allowed() -> KeyRule:
        if any(shape and shape.is_quote for shape in node.shapes[Kind.STRING]):
            schema.fail("propertyNames", "a key cannot be a quote. Use a list of objects")
        return KeyRule(NEVER, negate(strings_of(node)))

    return _ruled(allowed, lambda: KeyRule(ANYTHING, strings_of(~node)))


def _dependent(keyword: str, schema: Subschema) -> Node:
    def consequence(dependent: Any) -> Node:
        lists_names = keyword == "dependentRequired" or isinstance(dependent, list)
        if lists_names and keyword != "dependentSchemas":
            return _having(schema.names(keyword, dependent))
        return schema.child(keyword, dependent)

    node = all_of(
        [
            conditional(present(key), consequence(dependent), ANYTHING)
            for key, dependent in schema.mapping(keyword).items()
        ]
    )
    if keyword == "dependencies" and schema.draft >= Draft.V2019:
        return Node(lambda: node.shapes, lambda: NEVER)  # validators may or may not know it
    return node


def present(key: str) -> Node:
    """The objects that have `key`."""
    return all_of([_typed({"object"}), _having((key,))])


def one_of(schema: Subschema) -> Node:
    nodes = branches_of(schema, "oneOf")

    def exactly_one() -> Shapes:
        pairs = zip(nodes, rivals(nodes), strict=True)
        return any_of(all_of([node, *(~o for o in others)]) for node, others in pairs).shapes

    def none_or_two() -> Shapes:
        twice = (all_of([node, any_of(nodes[i + 1 :])]) for i, node in enumerate(nodes))
        return any_of([all_of(~node for node in nodes), *twice]).shapes

    return with_negation(exactly_one, none_or_two)


def if_(schema: Subschema) -> Node:
    return conditional(schema.node("if"), schema.node("then"), schema.node("else"))


def conditional(test: Node, then: Node, otherwise: Node) -> Node:
    if then is otherwise:
        return then
    return Node(
        lambda: any_of([all_of([test, then]), all_of([~test, otherwise])]).shapes,
        lambda: conditional(test, ~then, ~otherwise),
    )


_SIZES: dict[str, Callable[[int, float], Shape]] = {
    "Length": lambda least, most: StringShape(min_length=least, max_length=most),
    "Items": lambda least, most: ArrayShape(min_size=least, max_size=most),
    "Properties": lambda least, most: ObjectShape(min_size=least, max_size=most),
}
_LIMITS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")

SINCE_DRAFT: dict[Draft, dict[str, Keyword]] = {
    Draft.V4: {
        "type": type_,
        "enum": enum,
        **{keyword: partial(_limit, keyword) for keyword in _LIMITS},
        "multipleOf": multiple_of,
        **{
            end + name: partial(_size, end + name, make)
            for name, make in _SIZES.items()
            for end in ("min", "max")
        },
        "pattern": pattern,
        "format": format_,
        "x-quote": quote,
        "items": items,
        "uniqueItems": unique_items,
        "properties": properties,
        "required": required,
        "patternProperties": pattern_properties,
        "additionalProperties": additional_properties,
        "dependencies": partial(_dependent, "dependencies"),
        "allOf": lambda schema: all_of(schema.nodes("allOf")),
        "anyOf": lambda schema: any_of(branches_of(schema, "anyOf")),
        "oneOf": one_of,
        "not": lambda schema: ~schema.node("not"),
    },
    Draft.V6: {"const": const, "contains": contains, "propertyNames": property_names},
    Draft.V7: {"if": if_},
    Draft.V2019: {
        "dependentRequired": partial(_dependent, "dependentRequired"),
        "dependentSchemas": partial(_dependent, "dependentSchemas"),
    },
    Draft.V2020: {"prefixItems": prefix_items},
}
