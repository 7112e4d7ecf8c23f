"""What arrays and objects have in common while they are written."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import ClassVar, Protocol

from ...passages import Occurrences
from ...work import spend
from ..shapes.containers import Condition, Contains, Key, Unique
from ..shapes.nodes import Node, Shape, all_of
from ..shapes.values import Kind, Value
from .layout import Spacing

_MAX_HINTS = 12
MAX_MASKED_COUNT = 256
"""Masks count up to so many items. Larger bounds are left to the recogniser."""

Instance = tuple[bytes, Value]


class SchemaLookup(Protocol):
    """What cursors and states ask of the compiled schema, which answers by running them."""

    unbegun_quote: Occurrences | None
    """None where there are no passages, and so a quote can be any text."""

    def shapes(self, node: Node, kind: Kind) -> tuple[Shape, ...]: ...

    def judged(self, value: Value) -> Value: ...

    @property
    def is_recursing(self) -> bool: ...

    def grow(self, size_bytes: int) -> None: ...

    def open(self, shape: Shape, depth: int) -> "Cursor": ...

    def shortest(self, node: Node, depth: int) -> bytes | None: ...

    def of_shape(self, shape: Shape, depth: int) -> bytes | None: ...

    def several(self, node: Node, depth: int, count: int, skip: int) -> Iterator[Instance]: ...

    def is_written(self, text: bytes, node: Node, depth: int) -> bool: ...


@dataclass(slots=True, eq=False)
class Cursor(ABC):
    """An immutable position between the members of a container of one shape."""

    bracket: ClassVar[bytes]
    shape: Shape
    schema: SchemaLookup
    spacing: Spacing
    size: int
    conditions: tuple[Condition, ...]

    @property
    @abstractmethod
    def can_close(self) -> bool: ...

    @property
    @abstractmethod
    def is_loosely_masked(self) -> bool:
        """Whether something that the mask leaves out bears on what comes next."""

    @property
    @abstractmethod
    def key(self) -> Hashable | None:
        """All that bears on the rest of the container, or None if conditions do."""

    @abstractmethod
    def node_at(self, key: Key) -> Node | None:
        """What a member with this key must hold, or None if it cannot come next."""

    @abstractmethod
    def after(self, key: Key, value: Value) -> "Cursor | None":
        """The position after a member. The value matters only where there are `hints`."""

    @abstractmethod
    def signature_after(self, key: Key) -> Hashable:
        """All that masks know of the position after a member with this key."""

    @abstractmethod
    def closing(self) -> bytes | None:
        """A short rest of the container, to its closing bracket."""

    def hints(self, key: Key, node: Node) -> list[Node]:
        """Parts of `node` that hold values which the conditions might want, likeliest first."""
        targets = [list(dict.fromkeys(condition.targets(key))) for condition in self.conditions]
        if not any(targets):
            return []
        at_once = all_of([node, *(listed[0] for listed in targets if listed)])
        singly = (all_of([node, target]) for listed in targets for target in listed)
        return list(dict.fromkeys([at_once, *islice(singly, _MAX_HINTS), node]))

    def ways_on(self, key: Key, skip: int = 0) -> Iterator[tuple[bytes, "Cursor"]]:
        """Values for the next member that the conditions allow, each with the position after it."""
        if (node := self.node_at(key)) is None:
            return
        spend(4)
        depth = self.spacing.inner_depth
        if not (hints := self.hints(key, node) if self.conditions else []):
            text = self.schema.shortest(node, depth)
            if text is not None and (following := self.after(key, None)):
                yield text, following
        for hint in hints:
            for text, value in self.schema.several(hint, depth, 2 * self.size + 8, skip):
                following = self.after(key, value)
                if following and (hint is node or self.schema.is_written(text, node, depth)):
                    yield text, following

    def finish_member(self, key: Key) -> bytes | None:
        """A value for the next member, and the rest of the container."""
        for text, following in islice(self.ways_on(key), 2 * _MAX_HINTS):
            if (closing := following.closing()) is not None:
                return text + closing
        return None

    def _enclose(self, members: list[bytes]) -> bytes:
        close = self.spacing.close(self.size + len(members), self.bracket).text
        if not members:
            return close
        return self.spacing.before(self.size).text + self.spacing.comma.text.join(members) + close


def condition_keyword(cursors: Iterable[Cursor]) -> str | None:
    for condition in (condition for cursor in cursors for condition in cursor.conditions):
        if isinstance(condition, Unique):
            return "uniqueItems"
        if isinstance(condition, Contains):
            return "contains" if condition.least else "maxContains"
    return None
