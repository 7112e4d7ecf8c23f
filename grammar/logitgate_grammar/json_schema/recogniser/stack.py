"""The stack of open containers.

All readings of a text agree on where its values begin and end. So one stack serves all the
branches of a schema: each level holds the positions that are still possible there.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import compress

from ...pointers import json_pointer
from ...work import CacheFill
from ..shapes.containers import ANY_OBJECT, ArrayShape, Key
from ..shapes.nodes import WHOLE, Node, Shape
from ..shapes.numbers import NumberShape
from ..shapes.scalars import ConstantShape, StringShape
from ..shapes.values import KINDS, Kind, Object, Value
from .cursor import Cursor, SchemaLookup

Members = tuple[tuple[Key, Value], "Members"] | None
"""The members so far, last first. They are kept only where a condition will look at them."""

_WHOLE_SHAPES = (ConstantShape(), NumberShape(), StringShape(), ArrayShape(), ANY_OBJECT)
_MAX_SIGNED_LEVEL = 16
"""Deeper down, a signature would cost more to compare at each step than it saves."""


def shapes_of(node: Node, kind: Kind) -> tuple[Shape, ...]:
    shapes = node.shapes[kind]
    return _WHOLE_SHAPES[kind : kind + 1] if shapes is WHOLE else shapes


@dataclass(slots=True, eq=False)
class Frame:
    """Where a value is being written, and what each enclosing branch wants of it.

    A frame is judged if conditions look at its value. How the answer goes on from there then
    depends on that value, so endings are known in advance only as far as the nearest `judge`.
    """

    schema: SchemaLookup
    depth: int
    nodes: list[Node]
    parent: "Frame | None" = None
    level: int = 0
    key: Key = ""
    slots: Sequence[tuple[Cursor, Node]] = ()
    members: Members = None  # those before it in its container
    judge: "Frame | None" = None
    signature: Hashable | None = ()  # all that masks know of what follows its value
    _rests: dict[Shape, bytes] | None = None
    _context: Hashable | None = None

    def inside(self, cursors: list[Cursor], key: Key, members: Members) -> "Frame | None":
        """The frame of the next member of the container that is being written here."""
        slots = [(cursor, node) for cursor in cursors if (node := cursor.node_at(key))]
        if not slots:
            return None
        depth = cursors[0].spacing.inner_depth
        frame = Frame(self.schema, depth, [slots[0][1]], self, self.level + 1, key, slots, members)
        positions = ((cursor.signature_after(key), node) for cursor, node in slots)
        frame.signature = (self.signature, *positions) if self.level < _MAX_SIGNED_LEVEL else None
        hints = [g for cursor, node in slots if cursor.conditions for g in cursor.hints(key, node)]
        frame.judge = frame if hints else self.judge
        if hints or len(slots) > 1:
            frame.nodes = list(dict.fromkeys([*(node for _, node in slots), *hints]))
        self.rests()  # or a deep stack would recurse for it later
        return frame

    def shapes(self, kind: Kind) -> tuple[Shape, ...]:
        if len(self.nodes) == 1:
            return self.schema.shapes(self.nodes[0], kind)
        return tuple({s: None for node in self.nodes for s in self.schema.shapes(node, kind)})

    @property
    def context(self) -> Hashable | None:
        """All that bears on its value and on what follows, or None if conditions do."""
        if self.parent is None:
            return ()
        if self._context is None and not self.judge and self.level <= _MAX_SIGNED_LEVEL:
            cursors = (cursor.after(self.key, None) for cursor, _ in self.slots)
            keys = [cursor and cursor.key for cursor in cursors]
            if (outer := self.parent.context) is not None and None not in keys:
                self._context = outer, *keys, *(node for _, node in self.slots)
        return self._context

    def rests(self) -> dict[Shape, bytes]:
        """For each shape that leads anywhere, the text from after its value to the judge's end."""
        if self._rests is None:
            rests: dict[Shape, bytes] = {}
            with CacheFill():
                node_rests = self.node_rests()
            for node, rest in node_rests:
                for kind in compress(KINDS, node.shapes):
                    for shape in self.schema.shapes(node, kind):
                        if shape not in rests or len(rest) < len(rests[shape]):
                            rests[shape] = rest
            self._rests = rests
        return self._rests

    def node_rests(self) -> list[tuple[Node, bytes]]:
        if self.parent is None or self.judge is self:
            return [(node, b"") for node in self.nodes]
        found, outer = [], self.parent.rests()
        for cursor, node in self.slots:
            following = cursor.after(self.key, None) if cursor.shape in outer else None
            if following and (closing := following.closing()) is not None:
                found.append((node, closing + outer[cursor.shape]))
        return found

    def cursors_after(self, matched: list[Shape], value: Value) -> list[Cursor]:
        """The positions in the container, once its value is whole and has the `matched` shapes."""
        slots = self.slots
        if len(self.nodes) > 1:
            kind, found = matched[0].kind, set(matched)
            slots = [s for s in slots if not found.isdisjoint(self.schema.shapes(s[1], kind))]
        return [following for cursor, _ in slots if (following := cursor.after(self.key, value))]

    @property
    def pointer(self) -> str:
        keys, frame = [], self
        while frame.parent is not None:
            keys.append(frame.key)
            frame = frame.parent
        return json_pointer(*reversed(keys))


def assemble(members: Members, kind: Kind) -> Value:
    pairs = []
    while members is not None:
        pair, members = members
        pairs.append(pair)
    if kind is Kind.ARRAY:
        return [value for _, value in reversed(pairs)]
    return Object((str(key), value) for key, value in reversed(pairs))
