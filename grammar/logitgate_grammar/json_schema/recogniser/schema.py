"""A compiled schema: short instances of its nodes, from which endings are put together."""

import math
import threading
from collections.abc import Hashable, Iterator
from itertools import islice

from ...memory import Cache
from ...passages import Occurrences, Passages
from ...sources import KeyOrder
from ...terms.quotes import quote_endings
from ...terms.search import shortest
from ...work import spend
from ..shapes.containers import ArrayShape, ObjectShape
from ..shapes.nodes import Node, Shape
from ..shapes.numbers import NumberShape, finish_number
from ..shapes.scalars import ConstantShape, StringShape
from ..shapes.values import Kind, Object, Unquoted, Value, escape, parse
from .arrays import ArrayCursor
from .closure import Closure
from .cursor import Cursor, Instance
from .keys import KeyTable
from .layout import Layout
from .objects import ObjectCursor
from .stack import shapes_of
from .states import start_of

_ENTRY_BYTES = 300
_Spot = tuple[Node, int]


class CompiledSchema(Cache):
    """The caches of one compiled schema. A `depth` indexes its layout."""

    def __init__(self, layout: Layout, key_order: KeyOrder, extra_keys: bool) -> None:
        super().__init__()
        self.layout = layout
        self.key_order = key_order
        self._closure = None if extra_keys else Closure()
        self.unbegun_quote: Occurrences | None = None
        self._lock = threading.RLock()
        self._shortest: dict[_Spot, bytes | None] = {}
        self._several: dict[_Spot, tuple[float, list[Instance]]] = {}
        self._written: dict[tuple[bytes, Node, int], bool] = {}
        self._quotes: dict[Hashable, str | None] = {}
        self._tables: dict[ObjectShape, KeyTable] = {}
        self._searching: dict[_Spot, bool] = {}  # True once the search has come back to it
        self._failed_so_far: set[_Spot] = set()

    def quoting(self, passages: Passages) -> "CompiledSchema":
        """The same schema with nothing remembered, since its instances depend on the passages."""
        schema = CompiledSchema(self.layout, self.key_order, extra_keys=True)
        schema._closure = self._closure
        schema.unbegun_quote = Occurrences(passages, passages.starts)
        return schema

    def judged(self, value: Value) -> Value:
        """The value as conditions must see it: with each string marked that is no quote."""
        if self.unbegun_quote is None:
            return value
        if isinstance(value, list):
            return list(map(self.judged, value))
        if isinstance(value, dict):
            return Object(zip(value, map(self.judged, value.values()), strict=True))
        if isinstance(value, str) and not self.unbegun_quote.passages.find(value):
            return Unquoted(value)
        return value

    def _forget(self) -> None:
        """The shortest instances stay: there are only as many as the schema has nodes."""
        self._several, self._written = {}, {}
        for table in list(self._tables.values()):
            table.closings = {}

    def table(self, shape: ObjectShape) -> KeyTable:
        if shape not in self._tables:
            self._tables[shape] = KeyTable(shape, self.key_order, self._closure)
        return self._tables[shape]

    def open(self, shape: Shape, depth: int) -> Cursor:
        """The position just inside an array or an object."""
        if isinstance(shape, ObjectShape):
            return ObjectCursor(self.table(shape), self, self.layout[depth])
        assert isinstance(shape, ArrayShape)
        return ArrayCursor(shape, self, self.layout[depth], 0, shape.conditions)

    @property
    def is_searching(self) -> bool:
        """Whether a failure may be due only to a recursion that has not come back yet."""
        return bool(self._searching)

    def shortest(self, node: Node, depth: int) -> bytes | None:
        spot = node, depth
        if spot in self._shortest:
            return self._shortest[spot]
        with self._lock:
            if spot in self._searching:
                self._searching[spot] = True
            if spot in self._searching or spot in self._failed_so_far:
                return None
            self._searching[spot] = False
            try:
                text = self._search(node, depth)
            finally:
                was_needed = self._searching.pop(spot)
            self._record(spot, text, was_needed)
            return text

    def _record(self, spot: _Spot, text: bytes | None, was_needed: bool) -> None:
        if text is None and any(self._searching.values()):
            self._failed_so_far.add(spot)
            return
        self._shortest[spot] = text
        if was_needed:
            self._failed_so_far.clear()

    def _search(self, node: Node, depth: int) -> bytes | None:
        best = None
        for kind in Kind:
            for shape in shapes_of(node, kind):
                text = self.of_shape(shape, depth)
                if text is not None and (best is None or len(text) < len(best)):
                    best = text
            if best is not None and len(best) <= 2:
                break
        return best

    def of_shape(self, shape: Shape, depth: int) -> bytes | None:
        spend(1)
        if isinstance(shape, ConstantShape):
            return shape.spellings[0]
        if isinstance(shape, NumberShape):
            number = finish_number(shape, "")
            return None if number is None else number.encode()
        if isinstance(shape, StringShape):
            text = self._shortest_string(shape)
            return None if text is None else b'"' + escape(text) + b'"'
        closing = self.open(shape, depth).closing()
        return None if closing is None else (b"[" if shape.kind is Kind.ARRAY else b"{") + closing

    def _shortest_string(self, shape: StringShape) -> str | None:
        bounds = shape.term, shape.min_length, shape.max_length
        if not (shape.is_quote and self.unbegun_quote):
            return shortest(*bounds)
        if bounds not in self._quotes:
            self._quotes[bounds] = next(quote_endings(self.unbegun_quote, *bounds), None)
        return self._quotes[bounds]

    def several(self, node: Node, depth: int, count: int, skip: int) -> Iterator[Instance]:
        """Up to `count` different instances, the shortest first. More are made only on demand."""
        for index in range(skip, count):
            asked, found = self._several.get((node, depth), (0, []))
            if index >= asked:
                found = self._find_several(node, depth, 2 * index + 1, found)
            if index >= len(found):
                return
            yield found[index]

    def _find_several(
        self, node: Node, depth: int, count: int, known: list[Instance]
    ) -> list[Instance]:
        if (first := self.shortest(node, depth)) is None:
            return []
        found = known or [(first, self.judged(parse(first)))]
        self._several[node, depth] = math.inf, found  # all that a recursive search gets
        try:
            others = start_of(node, self, depth).variations(4 * count + 60) if count > 1 else ()
            texts = dict.fromkeys([first, *islice(others, count)])
        finally:
            self._several[node, depth] = len(found), found
        found = [(text, self.judged(parse(text))) for text in texts]
        self.grow(sum(_ENTRY_BYTES + 8 * len(text) for text, _ in found[len(known) :]))
        self._several[node, depth] = (count if len(found) >= count else math.inf), found
        return found

    def is_written(self, text: bytes, node: Node, depth: int) -> bool:
        """Whether the recogniser takes `text`. A subset's instance may have keys out of order."""
        if (is_written := self._written.get((text, node, depth))) is None:
            state = start_of(node, self, depth).feed(text)
            is_written = self._written[text, node, depth] = state is not None and state.accepting
            self.grow(_ENTRY_BYTES + len(text))
        return is_written
