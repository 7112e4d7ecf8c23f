"""A position in an array, and how to close it from there."""

import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

from ...state import MAX_ENDING
from ..shapes.containers import ArrayShape, Contains, Key, advance
from ..shapes.nodes import Node, all_of
from ..shapes.values import Value
from .cursor import MAX_MASKED_COUNT, Cursor, condition_keyword

_MAX_DETOURS = 60
_MAX_PLANNED_ITEMS = 2000


@dataclass(slots=True, eq=False)
class ArrayCursor(Cursor):
    bracket = b"]"
    shape: ArrayShape

    @property
    def can_close(self) -> bool:
        enough = self.size >= self.shape.min_size
        return enough and all(condition.is_met(self.size) for condition in self.conditions)

    @property
    def is_loosely_masked(self) -> bool:
        is_bound = self.size < self.shape.min_size or self.size >= self.shape.max_size
        return bool(self.conditions) or (is_bound and self.size >= MAX_MASKED_COUNT)

    @property
    def key(self) -> Hashable | None:
        shape = self.shape
        settled = max(len(shape.prefix), shape.min_size, 1)
        size = self.size if shape.max_size < math.inf else min(self.size, settled)
        return None if self.conditions else (shape, size)

    @property
    def is_open_ended(self) -> bool:
        """Whether it is a list, and not a tuple or a constant."""
        return self.shape.max_size > len(self.shape.prefix)

    def obstacle(self, is_closing: bool) -> str | None:
        """The keyword by which it cannot close here, or cannot go on."""
        if is_closing:
            return "minItems" if self.size < self.shape.min_size else "contains"
        if self.size >= self.shape.max_size:
            return "maxItems" if self.is_open_ended else None
        return condition_keyword([self]) or "items"

    def node_at(self, key: Key) -> Node | None:
        return self.shape.node_at(self.size) if self.size < self.shape.max_size else None

    def after(self, key: Key, value: Value) -> Cursor | None:
        if (conditions := advance(self.conditions, key, value)) is None:
            return None
        return ArrayCursor(self.shape, self.schema, self.spacing, self.size + 1, conditions)

    def signature_after(self, key: Key) -> Hashable:
        shape = self.shape
        is_counted = shape.max_size <= MAX_MASKED_COUNT
        settled = len(shape.prefix) + shape.min_size
        return shape, self.size if is_counted else min(self.size, settled)

    def closing(self) -> bytes | None:
        if self.can_close:
            return self._enclose([])
        items = self._search() if self.conditions else self._missing_items()
        return None if items is None else self._enclose(items)

    def _missing_items(self) -> list[bytes] | None:
        shape, depth = self.shape, self.spacing.inner_depth
        items = []
        for node in shape.prefix[self.size : shape.min_size]:
            if (text := self.schema.shortest(node, depth)) is None:
                return None
            items.append(text)
        if (count := shape.min_size - self.size - len(items)) == 0:
            return items
        text = self.schema.shortest(shape.rest, depth)
        if text is None or len(text) * count > MAX_ENDING:
            return None
        return [*items, text + (self.spacing.comma.text + text) * (count - 1)]

    def _search(self) -> list[bytes] | None:
        """Depth first, through the conditions themselves."""
        counted = [condition for condition in self.conditions if isinstance(condition, Contains)]
        if not all(self._could_find(condition) for condition in counted if condition.least):
            return None
        settled = max(self.size, len(self.shape.prefix), *(c.start for c in counted))
        longest = max(self.shape.min_size, settled + sum(c.least for c in counted) + 2) - self.size
        items: list[bytes] = []
        choices = [self.ways_on(self.size)]
        for _ in range(min(longest, _MAX_PLANNED_ITEMS) + _MAX_DETOURS):
            if not choices:
                break
            if (way := next(choices[-1], None)) is None:
                choices.pop()
                del items[-1:]
                continue
            text, cursor = way
            if cursor.can_close:
                return [*items, text]
            if len(choices) < longest:
                items.append(text)
                choices.append(_few_ways(cursor, len(items)))
        return None

    def _could_find(self, wanted: Contains) -> bool:
        nodes = [*self.shape.prefix[max(self.size, wanted.start) :], self.shape.rest]
        depth = self.spacing.inner_depth
        return any(self.schema.shortest(all_of([node, wanted.node]), depth) for node in nodes)


def _few_ways(cursor: Cursor, planned: int) -> Iterator[tuple[bytes, Cursor]]:
    """In a long run of unique items, the examples that are already used are best skipped."""
    fresh = cursor.ways_on(cursor.size, skip=planned) if planned > 8 else iter(())
    return islice(chain(fresh, cursor.ways_on(cursor.size)), 3)
