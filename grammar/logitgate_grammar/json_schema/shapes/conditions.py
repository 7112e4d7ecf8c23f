"""What a grammar cannot say about an array or an object.

A condition sees each member once its value is whole, and turns into what remains to be met. The
search for an ending goes through the same conditions, so a token after which they cannot be met
has no witness and is refused. The conditions on objects live beside their shape, in `containers`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace

from .nodes import ANYTHING, Node, Shape
from .values import Value, identity

Key = str | int


class Condition(ABC):
    __slots__ = ()

    @abstractmethod
    def after(self, key: Key, value: Value) -> tuple["Condition", ...] | None:
        """What remains after a member, or None if that member breaks the condition."""

    @abstractmethod
    def is_met(self, size: int) -> bool:
        """Whether the container may close now, with `size` members."""

    @abstractmethod
    def targets(self, key: Key) -> Iterator[Node]:
        """Where to look for a value that helps. With no target, `after` must ignore the value."""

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

    def targets(self, key: Key) -> Iterator[Node]:
        yield ANYTHING


@dataclass(frozen=True, slots=True)
class Repeated(Condition):
    """The opposite of `Unique`."""

    seen: frozenset[str] = frozenset()

    def after(self, key: Key, value: Value) -> tuple[Condition, ...] | None:
        return () if repr(value) in self.seen else (Repeated(self.seen | {repr(value)}),)

    def is_met(self, size: int) -> bool:
        return False

    def targets(self, key: Key) -> Iterator[Node]:
        yield ANYTHING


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
