"""`unevaluatedProperties` and `unevaluatedItems`, rewritten as a choice between cases.

What counts as evaluated depends on which subschemas hold. Each case fixes that, and then the
keyword is a plain rule for the remaining members.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from ..shapes.nodes import ANYTHING, Node, all_of, any_of
from .dialects import Draft
from .document import Subschema
from .keywords import items_from, other_properties, present

_MAX_GUARDS = 10
_MAX_DEPTH = 64


@dataclass(slots=True)
class _Evaluated:
    names: list[str] = field(default_factory=list)
    patterns: list[tuple[Subschema, str]] = field(default_factory=list)
    prefix: float = 0  # infinite if every member is evaluated
    contained: list[Node] = field(default_factory=list)

    def __or__(self, other: "_Evaluated") -> "_Evaluated":
        return _Evaluated(
            self.names + other.names,
            self.patterns + other.patterns,
            max(self.prefix, other.prefix),
            self.contained + other.contained,
        )


_Reader = Callable[[Subschema, bool], _Evaluated]


def unevaluated_properties(schema: Subschema) -> Node:
    def rest(seen: _Evaluated, node: Node) -> Node:
        return other_properties(seen.names, seen.patterns, node)

    return _by_cases(schema, "unevaluatedProperties", _evaluated_properties, rest)


def unevaluated_items(schema: Subschema) -> Node:
    def rest(seen: _Evaluated, node: Node) -> Node:
        return items_from(int(seen.prefix), any_of([node, *seen.contained]))

    return _by_cases(schema, "unevaluatedItems", _evaluated_items, rest)


def _evaluated_properties(schema: Subschema, is_outermost: bool) -> _Evaluated:
    inner = not is_outermost and "unevaluatedProperties" in schema.contents
    patterns = [(schema, pattern) for pattern in schema.mapping("patternProperties")]
    everything = inner or "additionalProperties" in schema.contents
    return _Evaluated([*schema.mapping("properties")], patterns, math.inf if everything else 0)


def _evaluated_items(schema: Subschema, is_outermost: bool) -> _Evaluated:
    contents, is_latest = schema.contents, schema.draft is Draft.V2020
    prefix = contents.get("prefixItems", []) if is_latest else []
    everything = "items" in contents
    if isinstance(contents.get("items"), list):
        prefix, everything = contents["items"], "additionalItems" in contents
    everything |= not is_outermost and "unevaluatedItems" in contents
    contained = [schema.node("contains")] if is_latest and "contains" in contents else []
    size = len(prefix) if isinstance(prefix, list) else 0
    return _Evaluated(prefix=math.inf if everything else size, contained=contained)


def _by_cases(
    schema: Subschema, keyword: str, read: _Reader, rest: Callable[[_Evaluated, Node], Node]
) -> Node:
    if (node := schema.node(keyword)) is ANYTHING:
        return ANYTHING
    by_guard: dict[Node, _Evaluated] = {ANYTHING: read(schema, True)}
    for guard, each in _applied(schema, ANYTHING, 0):
        if (evaluated := read(each, False)) != _Evaluated():
            by_guard[guard] = by_guard.get(guard, _Evaluated()) | evaluated
    always = by_guard.pop(ANYTHING)
    if len(by_guard) > _MAX_GUARDS:
        problem = f"over {_MAX_GUARDS} optional subschemas bear on it"
        schema.fail(keyword, f"{problem}. Close each branch by itself instead")

    def cases() -> Iterator[tuple[list[Node], list[Node], Node]]:
        """The guards that hold, those that do not, and what the keyword then means."""
        for holds in itertools.product((False, True), repeat=len(by_guard)):
            held, seen = list(itertools.compress(by_guard, holds)), always
            for guard in held:
                seen = seen | by_guard[guard]
            others = [guard for guard in by_guard if guard not in held]
            yield held, others, ANYTHING if seen.prefix == math.inf else rest(seen, node)

    # More guards holding only evaluates more, so passing needs no proof that the others fail.
    return Node(
        lambda: any_of(all_of([*held, rule]) for held, _, rule in cases()).shapes,
        lambda: any_of(all_of([*(~g for g in others), ~rule]) for _, others, rule in cases()),
    )


def _applied(schema: Subschema, guard: Node, depth: int) -> Iterator[tuple[Node, Subschema]]:
    """The subschemas that apply to the same value, each with the condition under which it does."""
    if depth > _MAX_DEPTH:
        schema.fail("$ref", "it refers to itself before any value is read")
    for condition, each in _applied_directly(schema):
        if isinstance(each, Subschema):
            yield all_of([guard, condition]), each
            yield from _applied(each, all_of([guard, condition]), depth + 1)


def _applied_directly(schema: Subschema) -> Iterator[tuple[Node, Subschema | bool]]:
    contents, document = schema.contents, schema.document
    for keyword in ("$ref", "$dynamicRef", "$recursiveRef"):
        if keyword in contents:
            yield ANYTHING, document.resolve(schema, keyword)
    for keyword in ("allOf", "anyOf", "oneOf"):
        nodes = schema.nodes(keyword) if keyword in contents else []
        for node, branch in zip(nodes, contents.get(keyword, ()), strict=True):
            yield ANYTHING if keyword == "allOf" else node, document.enter(branch, schema)
    if "if" in contents:
        test = schema.node("if")
        for keyword, condition in (("if", test), ("then", test), ("else", ~test)):
            schema.node(keyword)  # checks its form
            yield condition, document.enter(contents.get(keyword, True), schema)
    for key, dependent in schema.mapping("dependentSchemas").items():
        schema.child("dependentSchemas", dependent)
        yield present(key), document.enter(dependent, schema)
