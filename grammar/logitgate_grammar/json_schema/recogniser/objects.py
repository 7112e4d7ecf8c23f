"""A position in an object, and how to close it from there.

`KeyTable` holds the keys that an object may have: named ones, the order that they keep, and others.
"""

import math
from bisect import bisect_left
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice

from ...sources import KeyOrder
from ...state import MAX_ENDING
from ...terms.algebra import ANY_TEXT, Term, chars, concat, intersect, negate
from ...terms.chars import CharSet
from ...terms.search import distinct_matches, is_proven_empty
from ...work import CacheFill, spend
from ..shapes.containers import (
    ArrayShape,
    Condition,
    Key,
    KeyRule,
    ObjectShape,
    OneOfShapes,
    OtherKeys,
    SomeMember,
    advance,
)
from ..shapes.nodes import EVERY_KIND, NEVER, Node, Shapes, all_of, only
from ..shapes.values import Kind, Value, escape
from .cursor import Cursor

_MAX_NESTED_ARRAYS = 4
_MAX_ORDERED_OPTIONS = 512
MASK_BITS = 64
"""How much llguidance can remember of an object's keys."""
_CLOSING_BYTES = 200
_MAX_ATTEMPTS = 300
_MAX_RULES_PER_KEY = 4
_MAX_PLANNED_KEYS = 10_000


class Closure:
    def __init__(self) -> None:
        self._welcome = Node(self._welcoming, lambda: NEVER)

    def _welcoming(self) -> Shapes:
        """Every value, with other keys welcome at any depth."""
        objects = [ObjectShape(rules=(KeyRule(self._welcome),), other_keys=OtherKeys.WELCOME)]
        arrays = [ArrayShape(rest=self._welcome)]
        return only(Kind.OBJECT, objects, only(Kind.ARRAY, arrays, EVERY_KIND))

    def closes(self, shape: ObjectShape) -> bool:
        if shape.other_keys is not OtherKeys.LISTED:
            return False
        return shape.min_size <= sum(shape.node_at(name) is not NEVER for name in shape.names)

    def node_at(self, shape: ObjectShape, key: str) -> Node:
        """A condition sees a value only once it is whole, too late to admit keys within it."""
        node = shape.node_at(key)
        targets = (target for condition in shape.conditions for target in condition.targets(key))
        return all_of([node, self._welcome]) if any(map(_declares_keys, targets)) else node


def _declares_keys(node: Node, depth: int = 0) -> bool:
    if depth > _MAX_NESTED_ARRAYS:
        return False
    arrays = filter(None, node.shapes[Kind.ARRAY])
    items = (item for array in arrays for item in (*array.prefix, array.rest))
    is_marked = any(shape and shape.other_keys for shape in node.shapes[Kind.OBJECT])
    return is_marked or any(_declares_keys(item, depth + 1) for item in items)


class KeyTable:
    """A named key either keeps its place in `names`, or is free to come anywhere.

    A position is an index into `names`: that of the first key in order which can still be written.
    A set of free keys is an integer, with a bit for each index.
    """

    def __init__(self, shape: ObjectShape, order: KeyOrder, closure: Closure | None) -> None:
        self.shape = shape
        self.names = shape.names
        self.index = {name: index for index, name in enumerate(self.names)}
        self.nodes = [
            closure.node_at(shape, n) if closure else shape.node_at(n) for n in self.names
        ]
        self.required = sorted(self.index[name] for name in shape.required)
        self.lead = len(shape.tags)
        """How many of the names come before every other key, even a free one."""
        free = [i for i in _free_keys(order, self.required, len(self.names)) if i >= self.lead]
        self.free = frozenset(free)
        self.ordered = [index for index in self.required if index not in self.free]
        """The required keys that keep their order. Other keys come only after the last."""
        self.free_required = _bits(self.free.intersection(self.required))
        room = MASK_BITS - len(self.ordered).bit_length()
        self.tracked = _bits([index for index in free if self.nodes[index] is not NEVER][:room])
        """The free keys that masks keep track of. They let the rest be repeated or left out."""
        self.is_closed = closure is not None and closure.closes(shape)
        self.is_wide = not free and len(self.names) - len(self.required) > _MAX_ORDERED_OPTIONS
        """If so, masks leave the order of keys to the recogniser. Each would cost at every step."""
        self.closings: dict[Hashable, bytes | None] = {}

    def next_required(self, position: int) -> int:
        """The furthest that a key can skip ahead. Past the names, other keys are allowed."""
        at = bisect_left(self.ordered, position)
        return self.ordered[at] if at < len(self.ordered) else len(self.names)

    def beginning_with(self, written: bytes) -> Iterator[int]:
        for at in range(bisect_left(self._spelled, (written,)), len(self._spelled)):
            spelling, index = self._spelled[at]
            if not spelling.startswith(written):
                return
            yield index

    @cached_property
    def _spelled(self) -> list[tuple[bytes, int]]:
        return sorted((escape(name), index) for index, name in enumerate(self.names))

    @cached_property
    def regions(self) -> list[tuple[Term, Node]]:
        """The other keys, divided by the rules that cover them, each with its values."""
        regions: list[tuple[Term, list[Node]]] = [] if self.is_closed else [(ANY_TEXT, [])]
        with CacheFill():
            for rule in sorted(self.shape.rules, key=lambda rule: rule.node is not NEVER):
                regions = [part for region in regions for part in _divide(*region, rule)]
        return [(keys, all_of(nodes)) for keys, nodes in regions]


def _free_keys(order: KeyOrder, required: list[int], count: int) -> list[int]:
    """The required ones come first, since masks gain the most by tracking those."""
    if order == "schema":
        return []
    optional = sorted(set(range(count)).difference(required))
    return required + optional if order == "any" else optional


def _bits(indices: Iterable[int]) -> int:
    return sum(1 << index for index in indices)


def _divide(keys: Term, nodes: list[Node], rule: KeyRule) -> Iterator[tuple[Term, list[Node]]]:
    spend(1 if rule.keys is ANY_TEXT else 2000)
    inside, outside = intersect(keys, rule.keys), intersect(keys, negate(rule.keys))
    if is_proven_empty(outside):
        inside = keys
    elif is_proven_empty(inside):
        yield keys, nodes
        return
    else:
        yield outside, nodes
    if rule.node is not NEVER:
        yield inside, [*nodes, rule.node]


@dataclass(slots=True, eq=False)
class ObjectCursor(Cursor):
    bracket = b"}"
    shape: ObjectShape
    table: KeyTable
    position: int = 0
    used: int = 0  # the free keys so far
    others: frozenset[str] = frozenset()  # the unnamed keys so far

    @property
    def can_close(self) -> bool:
        has_required = self._is_past_ordered and not self.table.free_required & ~self.used
        enough = self.size >= self.shape.min_size and has_required
        return enough and all(condition.is_met(self.size) for condition in self.conditions)

    @property
    def is_loosely_masked(self) -> bool:
        shape, table = self.shape, self.table
        is_bound = self.size < shape.min_size or shape.max_size < MAX_ENDING
        is_untracked = table.is_wide or (self.used | table.free_required) & ~table.tracked
        return bool(is_bound or is_untracked or self.conditions or (self.others and shape.rules))

    @property
    def key(self) -> Hashable | None:
        shape = self.shape
        size = self.size if shape.max_size < math.inf else min(self.size, shape.min_size + 1)
        return None if self.conditions else (shape, self.position, self.used, size, self.others)

    @property
    def _is_past_ordered(self) -> bool:
        return not self.table.ordered or self.table.ordered[-1] < self.position

    def is_left(self, index: int) -> bool:
        """Whether a named key can still be written, now or later."""
        return not self.used >> index & 1 if index in self.table.free else index >= self.position

    def names_left(self) -> list[str]:
        return [name for index, name in enumerate(self.table.names) if self.is_left(index)]

    def _is_due(self, index: int) -> bool:
        if index in self.table.free:
            return self.position >= self.table.lead and self.is_left(index)
        return self.position <= index <= self.table.next_required(self.position)

    def _place_after(self, index: int | None) -> tuple[int, int]:
        if index is None:
            return self.position, self.used
        if index in self.table.free:
            return self.position, self.used | 1 << index
        return index + 1, self.used

    def node_at(self, key: Key) -> Node | None:
        if self.size >= self.shape.max_size:
            return None
        if (index := self.table.index.get(str(key))) is None:
            is_new = self._is_past_ordered and not self.table.is_closed and key not in self.others
            return self.shape.node_at(str(key)) if is_new else None
        return self.table.nodes[index] if self._is_due(index) else None

    def after(self, key: Key, value: Value) -> Cursor | None:
        if (conditions := advance(self.conditions, key, value)) is None:
            return None
        index = self.table.index.get(str(key))
        others = self.others | {str(key)} if index is None else self.others
        common = self.shape, self.schema, self.spacing, self.size + 1, conditions
        return ObjectCursor(*common, self.table, *self._place_after(index), others)

    def signature_after(self, key: Key) -> Hashable:
        position, used = self._place_after(self.table.index.get(str(key)))
        return self.shape, position, used & self.table.tracked

    def keys_from(self, written: bytes, text: str, pending: CharSet | None) -> Iterator[str]:
        """Keys that might come next and begin as `written`, the cheapest first.

        `text` holds the whole characters written, and `pending` what a started one may become.
        """
        table = self.table
        due = table.next_required(self.position)
        if due < len(table.names) and escape(table.names[due]).startswith(written):
            yield table.names[due]
        fitting = [i for i in table.beginning_with(written) if i != due and self._is_due(i)]
        yield from (table.names[i] for i in fitting if table.free_required >> i & 1)
        named = (table.names[i] for i in fitting if not table.free_required >> i & 1)
        others = self._others_from(text, pending) if self._is_past_ordered else ()
        yield from sorted(chain(named, others), key=self._cost)

    def _others_from(self, text: str, pending: CharSet | None) -> Iterator[str]:
        for keys, _ in self.table.regions:
            rest = keys if keys is ANY_TEXT else keys.after(text)
            if pending is not None:
                rest = intersect(rest, concat(chars(pending), ANY_TEXT))
            yield from islice(self.unused_keys(rest, text), 3 if self.conditions else 1)

    def unused_keys(self, keys: Term, prefix: str = "") -> Iterator[str]:
        limit = len(self.others) + len(self.table.names) + _MAX_PLANNED_KEYS
        found = (prefix + rest for rest in distinct_matches(keys, limit))
        return (key for key in found if key not in self.others and key not in self.table.index)

    def _cost(self, key: str) -> int:
        index = self.table.index.get(key)
        node = self.shape.node_at(key) if index is None else self.table.nodes[index]
        value = self.schema.shortest(node, self.spacing.inner_depth)
        return MAX_ENDING if value is None else len(key) + len(value)

    def closing(self) -> bytes | None:
        if self.can_close:
            return self._enclose([])
        table, shape = self.table, self.shape
        context: tuple[object, ...] = (id(self.spacing), self.size > 0)
        if self.conditions or shape.min_size or shape.max_size < MAX_ENDING:
            context += self.position, self.used, self.size, self.others, self.conditions
        else:
            context += table.next_required(self.position), table.free_required & ~self.used
        if (closing := table.closings.get(context, False)) is False:
            with CacheFill():
                members = _Planner(self).plan([], self.conditions)
            closing = None if members is None else self._enclose(members)
            if not self.schema.is_recursing:
                table.closings[context] = closing
                self.schema.grow(_CLOSING_BYTES * (1 + len(self.others)) + len(closing or b""))
        return closing if isinstance(closing, bytes) else None


class _Planner:
    """Finds members that close an object, choosing for each condition a shape that meets it."""

    def __init__(self, cursor: ObjectCursor) -> None:
        self._cursor = cursor
        self._table = cursor.table
        self._attempts = 0

    def plan(self, chosen: list[ObjectShape], left: tuple[Condition, ...]) -> list[bytes] | None:
        self._attempts += 1
        spend(4 + len(chosen))
        members = self._members(chosen)
        if members is None or not left:
            return members
        for way in self._ways(left, chosen):
            if self._attempts > _MAX_ATTEMPTS + len(self._cursor.conditions):
                break
            if (members := self.plan([*chosen, way], way.conditions + left[1:])) is not None:
                return members
        return None

    def _ways(
        self, left: tuple[Condition, ...], chosen: list[ObjectShape]
    ) -> Iterator[ObjectShape]:
        """Shapes that meet the first of the conditions."""
        condition = left[0]
        if isinstance(condition, OneOfShapes):
            yield from sorted(condition.options, key=self._burden)
        elif isinstance(condition, SomeMember):
            rules = [each.rule for each in left if isinstance(each, SomeMember)]
            for key in filter(condition.rule.covers, self._keys_for(rules, chosen)):
                yield ObjectShape({key: condition.rule.node}, (key,))

    def _burden(self, shape: ObjectShape) -> int:
        """About how many members `shape` adds to those that are needed anyway."""
        added = sum(key not in self._table.shape.required for key in shape.required)
        return added + len(shape.conditions)

    def _keys_for(self, rules: list[KeyRule], chosen: list[ObjectShape]) -> Iterator[str]:
        """Keys that are written anyway, other named ones, then new ones for many rules."""
        named = self._cursor.names_left()
        needed = dict.fromkeys(k for shape in (self._table.shape, *chosen) for k in shape.required)
        yield from needed
        yield from (key for key in named if key not in needed)
        banned = [rule.keys for shape in chosen for rule in shape.rules if rule.node is NEVER]
        for count in range(min(len(rules), _MAX_RULES_PER_KEY), 0, -1):
            wanted = intersect(*(rule.keys for rule in rules[:count]))
            for keys, _ in self._table.regions:
                usable = intersect(keys, wanted, *map(negate, banned))
                yield from islice(self._cursor.unused_keys(usable), 3 + len(needed))

    def _members(self, chosen: list[ObjectShape]) -> list[bytes] | None:
        cursor, table = self._cursor, self._table
        keys = [table.names[index] for index in table.required if cursor.is_left(index)]
        keys += [key for shape in chosen for key in shape.required]
        members: dict[str, bytes] = {}
        for key in dict.fromkeys(keys):
            if (member := self._member(key, chosen)) is None:
                return None
            members[key] = member
        shapes = [table.shape, *chosen]
        missing = max(shape.min_size for shape in shapes) - cursor.size - len(members)
        if missing > 0:
            members |= self._fillers(missing, members, chosen)
        size = cursor.size + len(members)
        fits = all(shape.min_size <= size <= shape.max_size for shape in shapes)
        if not fits or sum(map(len, members.values())) > MAX_ENDING:
            return None
        order = sorted(members, key=lambda key: table.index.get(key, len(table.names)))
        return [members[key] for key in order]

    def _fillers(
        self, count: int, taken: dict[str, bytes], chosen: list[ObjectShape]
    ) -> dict[str, bytes]:
        """Members that only make up a number. Named keys come before invented ones."""

        def members(keys: Iterator[str]) -> Iterator[tuple[str, bytes]]:
            written = ((key, self._member(key, chosen)) for key in keys if key not in taken)
            return ((key, member) for key, member in written if member is not None)

        named = members(iter(self._cursor.names_left()))
        tries = count + len(taken) + 8
        others = (
            member
            for keys, _ in self._table.regions
            for member in members(islice(self._cursor.unused_keys(keys), tries))
        )
        return dict(islice(chain(sorted(named, key=lambda pair: len(pair[1])), others), count))

    def _member(self, key: str, chosen: list[ObjectShape]) -> bytes | None:
        cursor, index = self._cursor, self._table.index.get(key)
        if key in cursor.others or (index is not None and not cursor.is_left(index)):
            return None
        declared = self._table.shape.node_at(key) if index is None else self._table.nodes[index]
        node = all_of([declared, *(shape.node_at(key) for shape in chosen)]) if chosen else declared
        schema, depth = cursor.schema, cursor.spacing.inner_depth
        value = schema.shortest(node, depth)
        if value is None or not (node is declared or schema.is_written(value, declared, depth)):
            return None
        return b'"' + escape(key) + b'"' + cursor.spacing.colon.text + value
