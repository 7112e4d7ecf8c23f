"""The shapes of arrays and objects, and conditions: what a grammar cannot say about one.

A condition sees each member once its value is whole, and turns into what remains to be met. The
search for an ending goes through the same conditions, so a token after which they cannot be met
has no witness and is refused.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property

from ...terms.algebra import ANY_TEXT, Term
from ...work import spend
from .nodes import ANYTHING, Node, Shape, all_of
from .values import Kind, Value, identity

Key = str | int
_MAX_BRANCHES = 256
_MAX_CASES = 4


class Condition(ABC):
    __slots__ = ()

    @abstractmethod
    def after(self, key: Key, value: Value) -> tuple["Condition", ...] | None:
        """What remains after a member, or None if that member breaks the condition."""

    def is_met(self, size: int) -> bool:
        """Whether the container may close now, with `size` members."""
        return False

    def targets(self, key: Key) -> Iterator[Node]:
        """Where to look for a value that helps. With no target, `after` must ignore the value."""
        yield ANYTHING

    def names(self) -> Iterator[str]:
        """The keys that it speaks of."""
        return iter(())

    def follows_from(self, shape: Shape, depth: int) -> bool:
        """Whether every value of `shape` plainly meets it."""
        return False


def advance(
    conditions: tuple[Condition, ...], key: Key, value: Value
) -> tuple[Condition, ...] | None:
    remaining: tuple[Condition, ...] = ()
    for condition in conditions:
        if (left := condition.after(key, value)) is None:
            return None
        remaining += left
    return remaining


@dataclass(frozen=True, slots=True)
class Unique(Condition):
    seen: frozenset[Hashable] = frozenset()

    def after(self, key: Key, value: Value) -> tuple[Condition, ...] | None:
        item = identity(value)
        return None if item in self.seen else (Unique(self.seen | {item}),)

    def is_met(self, size: int) -> bool:
        return True


@dataclass(frozen=True, slots=True)
class Repeated(Condition):
    """The opposite of `Unique`."""

    seen: frozenset[str] = frozenset()

    def after(self, key: Key, value: Value) -> tuple[Condition, ...] | None:
        return () if repr(value) in self.seen else (Repeated(self.seen | {repr(value)}),)


@dataclass(frozen=True, slots=True)
class Contains(Condition):
    """From the index `start` on, `least` to `most` more items are in `node`."""

    node: Node
    least: int = 1
    most: float = math.inf
    start: int = 0

    def after(self, key: Key, value: Value) -> tuple[Condition, ...] | None:
        if int(key) < self.start:
            return (self,)
        if not self.node.admits(value):
            return (self,) if self.most == math.inf or (~self.node).admits(value) else None
        if self.most == 0:
            return None
        left = replace(self, least=max(self.least - 1, 0), most=self.most - 1)
        return () if (left.least, left.most) == (0, math.inf) else (left,)

    def is_met(self, size: int) -> bool:
        return self.least == 0

    def targets(self, key: Key) -> Iterator[Node]:
        if int(key) >= self.start:
            yield self.node if self.least else ~self.node

    def follows_from(self, shape: Shape, depth: int) -> bool:
        items = (node for index, node in shape.certain_members() if int(index) >= self.start)
        sure = sum(node.implies(self.node, depth) for node in items)
        return self.most == math.inf and sure >= self.least


@dataclass(frozen=True, eq=False)
class ArrayShape(Shape):
    kind = Kind.ARRAY
    prefix: tuple[Node, ...] = ()
    rest: Node = ANYTHING
    min_size: int = 0
    max_size: float = math.inf
    conditions: tuple[Condition, ...] = ()

    def node_at(self, index: int) -> Node:
        return self.prefix[index] if index < len(self.prefix) else self.rest

    def meet(self, other: "ArrayShape") -> "ArrayShape | None":
        least, most = max(self.min_size, other.min_size), min(self.max_size, other.max_size)
        if least > most:
            return None
        indices = range(max(len(self.prefix), len(other.prefix)))
        prefix = tuple(all_of([self.node_at(i), other.node_at(i)]) for i in indices)
        conditions = tuple(dict.fromkeys(self.conditions + other.conditions))
        return ArrayShape(prefix, all_of([self.rest, other.rest]), least, most, conditions)

    def admits(self, value: list[Value]) -> bool:
        conditions: tuple[Condition, ...] | None = self.conditions
        for index, item in enumerate(value):
            if conditions is None or not self.node_at(index).admits(item):
                return False
            conditions = advance(conditions, index, item)
        fits = self.min_size <= len(value) <= self.max_size
        return fits and conditions is not None and all(c.is_met(len(value)) for c in conditions)

    def implies(self, other: "ArrayShape", depth: int) -> bool:
        indices = range(max(len(self.prefix), len(other.prefix)) + 1)
        return (
            other.min_size <= self.min_size
            and self.max_size <= other.max_size
            and all(c in self.conditions or c.follows_from(self, depth) for c in other.conditions)
            and all(self.node_at(i).implies(other.node_at(i), depth) for i in indices)
        )

    def certain_members(self) -> Iterator[tuple[Key, Node]]:
        indices = range(min(self.min_size, len(self.prefix) + 1))
        return ((index, self.node_at(index)) for index in indices)


@dataclass(frozen=True, eq=False)
class KeyRule:
    """Members whose key matches `keys`, and is not `exempt`, have a value in `node`."""

    node: Node
    keys: Term = ANY_TEXT
    exempt: frozenset[str] = frozenset()

    def covers(self, key: str) -> bool:
        return key not in self.exempt and (self.keys is ANY_TEXT or self.keys.matches(key))


class OtherKeys(IntEnum):
    """What a schema says of keys that it does not declare. Of two, the greater holds."""

    UNSPOKEN = 0
    LISTED = 1  # it lists `properties`, and says nothing of others
    WELCOME = 2


@dataclass(frozen=True, eq=False)
class ObjectShape(Shape):
    kind = Kind.OBJECT
    members: Mapping[str, Node] = field(default_factory=dict)
    required: tuple[str, ...] = ()
    rules: tuple[KeyRule, ...] = ()
    min_size: int = 0
    max_size: float = math.inf
    conditions: tuple[Condition, ...] = ()
    other_keys: OtherKeys = OtherKeys.UNSPOKEN
    """It is set only where extra keys are unwanted, and has no bearing on what is valid."""
    tags: tuple[str, ...] = ()
    """Required keys that are written before any other, since they choose a union's branch."""

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Every key that it speaks of, in the order in which they are written."""
        conditional = (name for condition in self.conditions for name in condition.names())
        return tuple(dict.fromkeys([*self.tags, *self.members, *self.required, *conditional]))

    def node_at(self, key: str) -> Node:
        node = self.members.get(key, ANYTHING)
        covering = [rule.node for rule in self.rules if rule.covers(key)]
        return all_of([node, *covering]) if covering else node

    def meet(self, other: "ObjectShape") -> "ObjectShape | None":
        spend(4 + (len(self.members) + len(other.members)) // 8)
        required = tuple(dict.fromkeys(self.required + other.required))
        least, most = max(self.min_size, other.min_size), min(self.max_size, other.max_size)
        if max(least, len(required)) > most:
            return None
        members = {**self.members, **other.members}
        for key in self.members.keys() & other.members.keys():
            members[key] = all_of([self.members[key], other.members[key]])
        rules = tuple(dict.fromkeys(self.rules + other.rules))
        conditions = tuple(dict.fromkeys(self.conditions + other.conditions))
        other_keys = max(self.other_keys, other.other_keys)
        tags = tuple(dict.fromkeys(self.tags + other.tags))
        return ObjectShape(members, required, rules, least, most, conditions, other_keys, tags)

    def admits(self, value: dict[str, Value]) -> bool:
        left: ObjectShape | None = self
        for key, member in value.items():
            left = left and left.after(key, member)
        return left is not None and left.is_complete(len(value))

    def after(self, key: str, value: Value) -> "ObjectShape | None":
        """What is left to satisfy once a member is written."""
        node = self.node_at(key)
        if node is not ANYTHING and not node.admits(value):
            return None
        if (conditions := advance(self.conditions, key, value)) is None:
            return None
        if key not in self.required and conditions == self.conditions:
            return self
        if (change := (key, conditions)) not in self._residuals:  # so that plans can be cached
            required = tuple(name for name in self.required if name != key)
            self._residuals[change] = replace(self, required=required, conditions=conditions)
        return self._residuals[change]

    @cached_property
    def _residuals(self) -> dict[tuple[str, tuple[Condition, ...]], "ObjectShape"]:
        return {}

    def is_complete(self, size: int) -> bool:
        fits = not self.required and self.min_size <= size <= self.max_size
        return fits and all(condition.is_met(size) for condition in self.conditions)

    def implies(self, other: "ObjectShape", depth: int) -> bool:
        return (
            all(key in self.required for key in other.required)
            and other.min_size <= max(self.min_size, len(self.required))
            and self.max_size <= other.max_size
            and all(rule in self.rules for rule in other.rules)
            and self._declares_as_much(other)
            and all(self.node_at(key).implies(node, depth) for key, node in other.members.items())
            and all(c in self.conditions or c.follows_from(self, depth) for c in other.conditions)
        )

    def _declares_as_much(self, other: "ObjectShape") -> bool:
        """What is implied gets dropped, which must not lose the keys that it declares."""
        if not other.other_keys or self.other_keys is OtherKeys.WELCOME:
            return True
        return self.other_keys >= other.other_keys and other.members.keys() <= self.members.keys()

    def certain_members(self) -> Iterator[tuple[Key, Node]]:
        return ((key, self.node_at(key)) for key in self.required)

    def clashes(self, other: "ObjectShape") -> bool:
        """Whether a key that one of them requires has no value that suits both."""
        spend(1 + len(self.required))
        keys = [*other.required, *(k for k in self.required if k in other.members or other.rules)]
        return any(all_of([self.node_at(k), other.node_at(k)]).is_plainly_empty for k in keys)

    @classmethod
    def intersect(
        cls, left: Sequence["ObjectShape"], right: Sequence["ObjectShape"]
    ) -> Sequence["ObjectShape"]:
        """Multiplies two unions out while that stays small, and else decides while decoding."""
        if len(left) == len(right) == 1 and not right[0].conditions:
            return [*filter(None, [left[0].meet(right[0])])]
        choices = [(shape, shape._compatible(right)) for shape in left]
        are_mere_tests = all(len(other.members) <= 1 for other in right)
        limit = _MAX_CASES if are_mere_tests else max(_MAX_BRANCHES, len(right))
        if sum(len(options) for _, options in choices) > max(limit, len(left)):
            choices = [(shape, _as_one(options)) for shape, options in choices]
        met = (shape.meet(other) for shape, options in choices for other in options)
        return [*filter(None, met)]

    def _compatible(self, others: Sequence["ObjectShape"]) -> list["ObjectShape"]:
        spend(len(others))
        if any(self.implies(other, 0) for other in others):
            declaring = (each for each in others if each.other_keys and not self.implies(each, 0))
            return [ANY_OBJECT, *(each for each in declaring if not self.clashes(each))]
        return [other for other in others if not self.clashes(other)]


ANY_OBJECT = ObjectShape()


def _as_one(options: list[ObjectShape]) -> list[ObjectShape]:
    if len(options) < 2:
        return options
    marks = [option.other_keys for option in options]
    mark = OtherKeys.WELCOME if OtherKeys.WELCOME in marks else min(marks)
    return [ObjectShape(conditions=(OneOfShapes(tuple(options)),), other_keys=mark)]


@dataclass(frozen=True, slots=True)
class OneOfShapes(Condition):
    """The object has at least one of these shapes."""

    options: tuple[ObjectShape, ...]

    def after(self, key: Key, value: Value) -> tuple[Condition, ...] | None:
        left = tuple(filter(None, (option.after(str(key), value) for option in self.options)))
        return None if not left else (self,) if left == self.options else (OneOfShapes(left),)

    def is_met(self, size: int) -> bool:
        return any(option.is_complete(size) for option in self.options)

    def targets(self, key: Key) -> Iterator[Node]:
        for option in self.options:
            if (node := option.node_at(str(key))) is not ANYTHING:
                yield node
            for condition in option.conditions:
                yield from condition.targets(key)

    def names(self) -> Iterator[str]:
        return (name for option in self.options for name in option.names)

    def follows_from(self, shape: Shape, depth: int) -> bool:
        is_object = isinstance(shape, ObjectShape)
        return is_object and any(shape.implies(option, depth) for option in self.options)


@dataclass(frozen=True, slots=True)
class SomeMember(Condition):
    """At least one member falls under `rule`, and obeys it."""

    rule: KeyRule

    def after(self, key: Key, value: Value) -> tuple[Condition, ...] | None:
        return () if self.rule.covers(str(key)) and self.rule.node.admits(value) else (self,)

    def targets(self, key: Key) -> Iterator[Node]:
        if self.rule.node is not ANYTHING and self.rule.covers(str(key)):
            yield self.rule.node

    def follows_from(self, shape: Shape, depth: int) -> bool:
        return any(
            self.rule.covers(str(key)) and node.implies(self.rule.node, depth)
            for key, node in shape.certain_members()
        )
