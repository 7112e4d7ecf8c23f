"""The stack of open containers.

All readings of a text agree on where its values begin and end. So one stack serves all the
branches of a schema: each level holds the positions that are still possible there.
"""

from collections.abc import Hashable
from typing import TYPE_CHECKING

from .conditions import Key
from .cursor import Cursor
from .nodes import Node, Shape
from .values import Kind, Object, Value

if TYPE_CHECKING:
    from .examples import Examples

Members = tuple[tuple[Key, Value], "Members"] | None
"""The members so far, last first. They are kept only where a condition will look at them."""

_MAX_SIGNED_LEVEL = 16
"""Deeper down, a signature would cost more to compare at each step than it saves."""


class Place:
    """Where a value is being written, and what each enclosing branch wants of it.

    A place is judged if conditions look at its value. How the answer goes on from there then
    depends on that value, so endings are known in advance only as far as the nearest `judge`.
    """

    __slots__ = (
        "_rests",
        "depth",
        "examples",
        "judge",
        "key",
        "level",
        "members",
        "nodes",
        "parent",
        "signature",
        "slots",
    )

    def __init__(self, root: Node, examples: "Examples", depth: int) -> None:
        self.examples = examples
        self.depth = depth
        self.nodes = [root]
        self.level = 0
        self.key: Key = ""
        self.parent: Place | None = None
        self.judge: Place | None = None
        self.members: Members = None  # those before it in its container
        self.slots: list[tuple[Cursor, Node]] = []
        self.signature: Hashable | None = ()  # all that masks know of what follows its value
        self._rests: dict[Shape, bytes] | None = None

    def inside(self, cursors: list[Cursor], key: Key, members: Members) -> "Place | None":
        """The place of the next member of the container that is being written here."""
        slots = [(cursor, node) for cursor in cursors if (node := cursor.node_at(key))]
        if not slots:
            return None
        place = Place(slots[0][1], self.examples, cursors[0].spacing.inner_depth)
        place.parent, place.level, place.key = self, self.level + 1, key
        place.slots, place.members = slots, members
        positions = ((cursor.signature_after(key), node) for cursor, node in slots)
        place.signature = (self.signature, *positions) if self.level < _MAX_SIGNED_LEVEL else None
        guides = [
            g for cursor, node in slots if cursor.conditions for g in cursor.guides(key, node)
        ]
        place.judge = place if guides else self.judge
        if guides or len(slots) > 1:
            place.nodes = list(dict.fromkeys([*(node for _, node in slots), *guides]))
        self.rests()  # or a deep stack would recurse for it later
        return place

    def shapes(self, kind: Kind) -> tuple[Shape, ...]:
        if len(self.nodes) == 1:
            return self.examples.shapes(self.nodes[0], kind)
        return tuple({s: None for node in self.nodes for s in self.examples.shapes(node, kind)})

    def rests(self) -> dict[Shape, bytes]:
        """For each shape that leads anywhere, the text from after its value to the judge's end."""
        if self._rests is None:
            rests: dict[Shape, bytes] = {}
            for node, rest in self.node_rests():
                for kind in Kind:
                    for shape in self.examples.shapes(node, kind):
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
            slots = [s for s in slots if not found.isdisjoint(self.examples.shapes(s[1], kind))]
        return [following for cursor, _ in slots if (following := cursor.after(self.key, value))]

    @property
    def pointer(self) -> str:
        keys, place = [], self
        while place.parent is not None:
            keys.append(str(place.key).replace("~", "~0").replace("/", "~1"))
            place = place.parent
        return "".join(f"/{key}" for key in reversed(keys))


def assemble(members: Members, kind: Kind) -> Value:
    pairs = []
    while members is not None:
        pair, members = members
        pairs.append(pair)
    if kind is Kind.ARRAY:
        return [value for _, value in reversed(pairs)]
    return Object((str(key), value) for key, value in reversed(pairs))
