"""The keys that an object may have: its named ones, the order that they keep, and others."""

from bisect import bisect_left
from collections.abc import Hashable, Iterable, Iterator
from functools import cached_property

from ...sources import KeyOrder
from ...terms.algebra import ANY_TEXT, Term, intersect, negate
from ...terms.search import is_proven_empty
from ...work import CacheFill, spend
from ..shapes.containers import ArrayShape, KeyRule, ObjectShape, OtherKeys
from ..shapes.nodes import EVERY_KIND, NEVER, Node, Shapes, all_of, only
from ..shapes.values import Kind, escape

_MAX_NESTED_ARRAYS = 4
_MAX_ORDERED_OPTIONS = 512
MASK_BITS = 64
"""How much llguidance can remember of an object's keys."""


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
