"""A compiled schema: short instances of its nodes, from which endings are put together."""

import threading
from collections.abc import Hashable, Iterator
from decimal import Decimal
from itertools import compress, islice

from ...memory import Cache
from ...passages import Occurrences, Passages
from ...sources import KeyOrder
from ...terms.search import quote_endings, shortest
from ...work import CacheFill, spend
from ..shapes.containers import ArrayShape, ObjectShape
from ..shapes.nodes import Node, Shape
from ..shapes.numbers import NumberShape, finish_number
from ..shapes.scalars import ConstantShape, StringShape
from ..shapes.values import (
    KINDS,
    Kind,
    Number,
    Object,
    Unquoted,
    UnquotedNumber,
    Value,
    escape,
    parse,
)
from .arrays import ArrayCursor
from .cursor import Cursor, Instance
from .layout import Layout
from .objects import Closure, KeyTable, ObjectCursor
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
        self._several: dict[tuple[Node, int, int], list[Instance]] = {}
        self._varying: set[_Spot] = set()  # a recursive search gets only the earlier rounds
        self._written: dict[tuple[bytes, Node, int], bool] = {}
        self._quotes: dict[Hashable, str | None] = {}
        self._bound: dict[Shape, Shape] = {}
        self._tables: dict[ObjectShape, KeyTable] = {}
        self._searching: dict[_Spot, bool] = {}  # True once the search has come back to it
        self._failed_so_far: set[_Spot] = set()

    def quoting(self, passages: Passages) -> "CompiledSchema":
        """The same schema with nothing remembered, since its instances depend on the passages."""
        schema = CompiledSchema(self.layout, self.key_order, extra_keys=True)
        schema._closure = self._closure
        schema.unbegun_quote = Occurrences(passages, passages.starts)
        return schema

    def shapes(self, node: Node, kind: Kind) -> tuple[Shape, ...]:
        shapes = shapes_of(node, kind)
        return tuple(map(self.bound, shapes)) if self.unbegun_quote else shapes

    def bound(self, shape: Shape) -> Shape:
        """A quoted number or date becomes a list of those that stand in the passages."""
        if self.unbegun_quote is None or shape in self._bound:
            return self._bound.get(shape, shape)
        passages = self.unbegun_quote.passages
        match shape:
            case NumberShape(is_quote=True):
                return self._bound.setdefault(shape, shape.among(passages.numbers))
            case StringShape(is_quote=True, is_date=True):
                return self._bound.setdefault(shape, shape.among(passages.dates))
        return shape

    def judged(self, value: Value) -> Value:
        """The value as conditions must see it: with each scalar marked that is no quote."""
        if self.unbegun_quote is None:
            return value
        if isinstance(value, list):
            return list(map(self.judged, value))
        if isinstance(value, dict):
            return Object(zip(value, map(self.judged, value.values()), strict=True))
        if isinstance(value, str) and not self.unbegun_quote.passages.find(value):
            return Unquoted(value)
        if isinstance(value, Number) and not self.unbegun_quote.passages.find(Decimal(value.text)):
            return UnquotedNumber(value.text)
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
            return ObjectCursor(
                shape, self, self.layout[depth], 0, shape.conditions, self.table(shape)
            )
        assert isinstance(shape, ArrayShape)
        return ArrayCursor(shape, self, self.layout[depth], 0, shape.conditions)

    @property
    def is_recursing(self) -> bool:
        """Whether a result may be due only to a recursion that has not come back yet."""
        return any(self._searching.copy().values())  # another thread may be searching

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
                with CacheFill():
                    text = self._search(node, depth)
            except BaseException:
                self._failed_so_far.clear()  # or they would fail for good
                raise
            finally:
                was_needed = self._searching.pop(spot)
            self._record(spot, text, was_needed)
            return text

    def _record(self, spot: _Spot, text: bytes | None, was_needed: bool) -> None:
        if text is None and self.is_recursing:
            self._failed_so_far.add(spot)
            return
        self._shortest[spot] = text
        if was_needed:
            self._failed_so_far.clear()

    def _search(self, node: Node, depth: int) -> bytes | None:
        best = None
        for kind in compress(KINDS, node.shapes):
            for shape in self.shapes(node, kind):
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
        found: list[Instance] = []
        asked = 0
        for index in range(skip, count):
            while index >= asked == len(found):
                asked = 2 * asked + 1  # in fixed rounds, since a longer search may find others
                found = self._round(node, depth, asked, found)
            if index >= len(found):
                return
            yield found[index]

    def _round(self, node: Node, depth: int, count: int, known: list[Instance]) -> list[Instance]:
        if (found := self._several.get((node, depth, count))) is not None:
            return found
        with self._lock, CacheFill():
            if (node, depth) in self._varying:
                return known
            texts = self._find_several(node, depth, count)
            found = [(text, self.judged(parse(text))) for text in texts]
        if found or not self.is_recursing:
            self._several[node, depth, count] = found
            self.grow(sum(_ENTRY_BYTES + 8 * len(text) for text in texts))
        return found

    def _find_several(self, node: Node, depth: int, count: int) -> list[bytes]:
        if (first := self.shortest(node, depth)) is None:
            return []
        self._varying.add((node, depth))
        try:
            others = start_of(node, self, depth).variations(4 * count + 60) if count > 1 else ()
            return list(dict.fromkeys([first, *islice(others, count)]))[:count]
        finally:
            self._varying.remove((node, depth))

    def is_written(self, text: bytes, node: Node, depth: int) -> bool:
        """Whether the recogniser takes `text`. A subset's instance may have keys out of order."""
        if (is_written := self._written.get((text, node, depth))) is None:
            with CacheFill():
                state = start_of(node, self, depth).feed(text)
            is_written = self._written[text, node, depth] = state is not None and state.accepting
            self.grow(_ENTRY_BYTES + len(text))
        return is_written
